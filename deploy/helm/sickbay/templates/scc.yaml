{{- if .Values.scc.enabled -}}
# SPDX-License-Identifier: Apache-2.0
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: {{ include "sickbay.name" . }}
  labels: {{- include "sickbay.labels" . | nindent 4 }}
allowPrivilegedContainer: true
allowPrivilegeEscalation: true
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: {{ include "sickbay.entersHost" . | default "false" }}
allowHostPorts: false
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
{{- end }}
