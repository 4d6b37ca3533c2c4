{{- $name := include "sickbay.name" . }}
{{- $settings := include "sickbay.settings" . | fromYaml }}
{{- $kubelet := dig "kubernetes" "kubelet_dir" "/var/lib/kubelet" $settings }}
{{- $proxy := dig "kubernetes" "proxy_device_plugin" false $settings }}
{{- $state := dig "state_dir" "/var/lib/sickbay" $settings }}
{{- $run := dig "socket" "/run/sickbay/agent.sock" $settings | dir -}}
# SPDX-License-Identifier: Apache-2.0
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sickbay.agentSelector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
      # Two agents cannot share a node's state and sockets.
      maxSurge: 0
  template:
    metadata:
      labels: {{- include "sickbay.agentSelector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "sickbay.settings" . | sha256sum | quote }}
        {{- if .Values.scc.enabled }}
        openshift.io/required-scc: {{ $name }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ include "sickbay.pullSecrets" . }}
      enableServiceLinks: false
      {{- if include "sickbay.entersHost" . }}
      # For repair: to see which processes have a GPU open, and to run the host's commands.
      hostPID: true
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        - {{ include "sickbay.ownToleration" . }}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      containers:
        - name: agent
          {{- include "sickbay.image" . | nindent 10 }}
          command: [sickbayd]
          {{- with .Values.exporterPort }}
          args: [--set, "gpu.exporter_url=http://$(HOST_IP):{{ . }}/metrics"]
          {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- if .Values.exporterPort }}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ splitList ":" $settings.listen | last }}
          {{- if .Values.probes.enabled }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 3
          {{- end }}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # Only a privileged container can open /dev/kmsg and /dev/nvidia* without requesting a GPU.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: settings, mountPath: /etc/sickbay, readOnly: true}
            - name: host
              mountPath: /host
              readOnly: true
              # The GPU Operator may mount its driver root after the agent has started.
              mountPropagation: HostToContainer
            - {name: state, mountPath: {{ quote $state }}}
            - {name: run, mountPath: {{ quote $run }}}
            - {name: tmp, mountPath: /tmp}
            - name: pod-resources
              mountPath: {{ printf "%s/pod-resources" $kubelet | clean | quote }}
              readOnly: true
            {{- if $proxy }}
            - name: device-plugins
              mountPath: {{ printf "%s/device-plugins" $kubelet | clean | quote }}
            {{- end }}
            {{- if .Values.fleet.enabled }}
            - {name: fleet, mountPath: /run/fleet, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
        - name: host
          hostPath: {path: /, type: Directory}
        - name: state
          hostPath: {path: {{ quote $state }}, type: DirectoryOrCreate}
        - name: run
          hostPath: {path: {{ quote $run }}, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        # Mount the directory, because the kubelet creates a new socket when it restarts.
        - name: pod-resources
          hostPath:
            path: {{ printf "%s/pod-resources" .Values.kubeletDir | clean | quote }}
            type: Directory
        {{- if $proxy }}
        - name: device-plugins
          hostPath: {path: {{ quote .Values.devicePluginDir }}, type: Directory}
        {{- end }}
        {{- if .Values.fleet.enabled }}
        # Optional, because a missing Secret must not keep the agent from starting.
        - name: fleet
          secret:
            secretName: {{ quote .Values.fleet.secret }}
            optional: true
            items: [{key: token, path: token}, {key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
