{{- /* dig, because an upgrade with --reuse-values may lack this value. */}}
{{- $enabled := dig "enabled" true (.Values.resourceQuota | default dict) }}
{{- if and $enabled (hasPrefix "system-" (.Values.priorityClassName | default "")) -}}
# SPDX-License-Identifier: Apache-2.0
# GKE admits a pod of a system priority class only if a quota in its namespace names that class.
# This one sets no limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "sickbay.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
