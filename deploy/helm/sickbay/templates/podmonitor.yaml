{{- if .Values.podMonitor.enabled -}}
# SPDX-License-Identifier: Apache-2.0
apiVersion: {{ .Values.podMonitor.apiGroup }}/v1
kind: PodMonitor
metadata:
  name: {{ include "sickbay.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sickbay.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "sickbay.agentSelector" . | nindent 6 }}
  {{- if eq .Values.podMonitor.apiGroup "azmonitoring.coreos.com" }}
  # The limits of Azure's managed Prometheus.
  labelLimit: 63
  labelNameLengthLimit: 511
  labelValueLengthLimit: 1023
  {{- end }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval }}
      honorLabels: true
      relabelings:
        # So that `up` names the node too.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        {{- if dig "gpu" "export" false .Values.settings }}
        # Otherwise an unused GPU would get the labels of the agent's own pod.
        - {action: labeldrop, regex: namespace|pod|container}
        {{- end }}
{{- end }}
