{{- /* Helm creates these after it has deleted the rest, and deletes them when the Job has succeeded. */}}
{{- define "sickbay.releaseMetadata" -}}
name: {{ include "sickbay.name" . }}-release
labels: {{- include "sickbay.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.releaseJob.enabled }}
{{- $name := printf "%s-release" (include "sickbay.name" .) -}}
# SPDX-License-Identifier: Apache-2.0
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "sickbay.releaseMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sickbay.releaseMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "sickbay.releaseMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "sickbay.releaseMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "2"
    {{- if .Values.releaseJob.showLog }}
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
    {{- end }}
spec:
  backoffLimit: 2
  # A stuck Job must not start days later and remove the marks of a new installation.
  activeDeadlineSeconds: 600
  template:
    metadata:
      labels:
        {{- include "sickbay.labels" . | nindent 8 }}
        app.kubernetes.io/component: release
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ include "sickbay.pullSecrets" . }}
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: sickbay/mark, operator: DoesNotExist}]
      # The Job must be able to run even if every node is marked.
      tolerations:
        - {{ include "sickbay.ownToleration" . }}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        {{- with .Values.releaseJob.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: release
          {{- include "sickbay.image" . | nindent 10 }}
          # Helm waits five minutes for a hook.
          command: [sickbay, release, --for, 4m]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            {{- /* OpenShift chooses the user, and refuses one outside the project's range. */}}
            {{- if not .Values.scc.enabled }}
            runAsUser: 65534
            runAsGroup: 65534
            {{- end }}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
