{{/* SPDX-License-Identifier: Apache-2.0 */}}

{{/* Short enough that a Job's name, with its suffix, still fits in a label. */}}
{{- define "sickbay.name" -}}
{{- $name := .Release.Name | trunc 45 | trimAll "-." -}}
{{- contains "sickbay" $name | ternary $name (printf "%s-sickbay" $name) -}}
{{- end }}

{{- define "sickbay.labels" -}}
app.kubernetes.io/name: sickbay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "sickbay.agentSelector" -}}
app.kubernetes.io/name: sickbay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: agent
{{- end }}

{{- define "sickbay.fleetSelector" -}}
app.kubernetes.io/name: sickbay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: fleet
{{- end }}

{{/* The repair settings that are on for any node or group of nodes, as a JSON map. */}}
{{- define "sickbay.repairs" -}}
{{- $settings := .Values.settings | default dict -}}
{{- $on := dict -}}
{{- range prepend ($settings.groups | default list) $settings -}}
{{- range $key, $value := .repair }}{{ if $value }}{{ $_ := set $on $key true }}{{ end }}{{ end -}}
{{- end -}}
{{- toJson $on -}}
{{- end }}

{{/* Not empty if any agent must check that its node is idle, and run commands on it. */}}
{{- define "sickbay.entersHost" -}}
{{- $on := include "sickbay.repairs" . | fromJson -}}
{{- if or $on.reset_gpu $on.reboot $on.proof_command }}true{{ end -}}
{{- end }}

{{/* A driver in a container has its own nvidia-smi, which must run in that driver's root. */}}
{{- define "sickbay.resetCommand" -}}
{{- $driver := dig "gpu" "driver_root" "/run/nvidia/driver" (.Values.settings | default dict) -}}
root={{ printf "/proc/1/root/%s" $driver | clean | replace "'" "'\\''" | squote }};
{{- print " " }}[ -x "$root/usr/bin/nvidia-smi" ] || root=/proc/1/root;
{{- print " " }}exec nsenter --target 1 --mount --root="$root" -- nvidia-smi --gpu-reset -i "$SICKBAY_GPUS"
{{- end }}

{{/* The settings file of the agent and of the fleet. */}}
{{- define "sickbay.settings" -}}
{{- $needed := dict "root" "/host" "listen" "0.0.0.0:9742" "kubernetes" (dict "enabled" true) -}}
{{- if .Values.fleet.enabled -}}
{{- $url := printf "%s://%s-fleet.%s.svc:9743" (.Values.fleet.tls | ternary "https" "http") (include "sickbay.name" .) .Release.Namespace -}}
{{- $_ := set $needed "fleet" (dict "url" $url "token_file" "/run/fleet/token") -}}
{{- if .Values.fleet.tls }}{{ $_ = set $needed.fleet "ca_file" "/run/fleet/ca.crt" }}{{ end -}}
{{- end -}}
{{- $on := include "sickbay.repairs" . | fromJson -}}
{{- $commands := dict -}}
{{- if $on.reset_gpu }}{{ $_ := set $commands "reset_command" (include "sickbay.resetCommand" .) }}{{ end -}}
{{- if $on.reboot }}{{ $_ := set $commands "reboot_command" "exec nsenter --target 1 --mount -- systemctl reboot" }}{{ end -}}
{{- if $commands }}{{ $_ := set $needed "repair" $commands }}{{ end -}}
{{- mergeOverwrite $needed (deepCopy (.Values.settings | default dict)) | toYaml -}}
{{- end }}

{{- define "sickbay.taintKey" -}}
{{- include "sickbay.settings" . | fromYaml | dig "kubernetes" "taint_key" "sickbay/unhealthy" -}}
{{- end }}

{{- define "sickbay.ownToleration" -}}
{key: {{ include "sickbay.taintKey" . | quote }}, operator: Exists, effect: NoSchedule}
{{- end }}

{{- define "sickbay.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "sickbay.pullSecrets" -}}
{{- $secrets := list -}}
{{- range .Values.image.pullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end -}}
{{- toJson $secrets -}}
{{- end }}
