{{- if and .Values.fleet.evict (not .Values.fleet.enabled) }}
{{- fail "fleet.evict needs fleet.enabled" }}
{{- end }}
{{- if and (include "sickbay.repairs" . | fromJson).evict (not .Values.fleet.evict) }}
{{- fail "settings.repair.evict needs fleet.evict, because only the server may evict" }}
{{- end }}
{{- if and (dig "fleet" "evict" false (.Values.settings | default dict)) (not .Values.fleet.evict) }}
{{- fail "in place of settings.fleet.evict set fleet.evict, which also grants the rights" }}
{{- end }}
{{- if .Values.fleet.enabled }}
{{- $fleet := .Values.fleet }}
{{- $name := printf "%s-fleet" (include "sickbay.name" .) }}
{{- $secret := required "fleet.secret must name the Secret that holds the token" $fleet.secret }}
{{- if and (gt (int $fleet.replicas) 1) (not $fleet.postgresql) }}
{{- fail "fleet.replicas above 1 needs fleet.postgresql" }}
{{- end -}}
# SPDX-License-Identifier: Apache-2.0
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
rules:
  # To distinguish a deleted Node from one that has stopped reporting.
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  {{- if $fleet.evict }}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
spec:
  selector: {{- include "sickbay.fleetSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 9743, targetPort: http}
{{- if not $fleet.postgresql }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $fleet.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $fleet.storage }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
spec:
  replicas: {{ $fleet.replicas }}
  selector:
    matchLabels: {{- include "sickbay.fleetSelector" . | nindent 6 }}
  strategy:
    type: {{ $fleet.postgresql | ternary "RollingUpdate" "Recreate" }}
  template:
    metadata:
      labels: {{- include "sickbay.fleetSelector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "sickbay.settings" . | sha256sum | quote }}
        # Its emptyDir holds only temporary files, so it must not make its node's repair wait.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ include "sickbay.pullSecrets" . }}
      enableServiceLinks: false
      nodeSelector: {{ toJson $fleet.nodeSelector }}
      tolerations: {{ toJson $fleet.tolerations }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- if not .Values.scc.enabled }}
        # OpenShift chooses these itself.
        runAsUser: 65534
        fsGroup: 65534
        {{- end }}
      containers:
        - name: fleet
          {{- include "sickbay.image" . | nindent 10 }}
          command: [sickbay-fleet]
          args:
            - --listen=0.0.0.0:9743
            - --retention={{ $fleet.retention }}
            - --token-file=/run/fleet/token
            - --read-token-file=/run/fleet/read-token
            {{- if $fleet.evict }}
            - --set=fleet.evict=true
            {{- end }}
            {{- if $fleet.tls }}
            - --tls-cert=/run/fleet/tls.crt
            - --tls-key=/run/fleet/tls.key
            {{- end }}
          {{- if $fleet.postgresql }}
            - --db=$(DATABASE)
          # This keeps the password out of the command line.
          env:
            - name: DATABASE
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: postgresql-uri}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: postgresql-password, optional: true}
          {{- else }}
            - --db=/data/fleet.db
          {{- end }}
          ports:
            - {name: http, containerPort: 9743}
          {{- range list "readinessProbe" "livenessProbe" }}
          {{ . }}:
            httpGet: {path: /healthz, port: http, scheme: {{ $fleet.tls | ternary "HTTPS" "HTTP" }}}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources: {{ toJson $fleet.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/sickbay, readOnly: true}
            - {name: secret, mountPath: /run/fleet, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not $fleet.postgresql }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "sickbay.name" . }}}
        - name: secret
          secret: {secretName: {{ quote $secret }}}
        - name: tmp
          emptyDir: {}
        {{- if not $fleet.postgresql }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $name }}}
        {{- end }}
{{- end }}
