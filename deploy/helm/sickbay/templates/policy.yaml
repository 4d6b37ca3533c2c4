{{- /*
Three variables about a part of the Node: NAMEBefore, NAMEAfter, and NAMEChanged, which lists
what was added, altered or removed. That is keys for a map, and whole items for a list.
dyn() lets a structure be read as a map, so that a field which Kubernetes adds later is covered.
*/}}
{{- define "sickbay.changedKeys" -}}
- name: {{ .name }}Before
  expression: dyn(oldObject).{{ .path }}.orValue({})
- name: {{ .name }}After
  expression: dyn(object).{{ .path }}.orValue({})
- name: {{ .name }}Changed
  expression: >-
    variables.{{ .name }}Before.filter(k, !(k in variables.{{ .name }}After)) +
    variables.{{ .name }}After.filter(k, !(k in variables.{{ .name }}Before) ||
    variables.{{ .name }}Before[k] != variables.{{ .name }}After[k])
{{- end }}

{{- define "sickbay.changedItems" -}}
- name: {{ .name }}Before
  expression: dyn(oldObject).{{ .path }}.orValue([])
- name: {{ .name }}After
  expression: dyn(object).{{ .path }}.orValue([])
- name: {{ .name }}Changed
  expression: >-
    variables.{{ .name }}Before.filter(item, !(item in variables.{{ .name }}After)) +
    variables.{{ .name }}After.filter(item, !(item in variables.{{ .name }}Before))
{{- end }}

{{- /* A token that is bound to a pod has the name of the pod's node. Other tokens are refused. */}}
{{- define "sickbay.agentsOnly" -}}
failurePolicy: Fail
matchConditions:
  - name: from-an-agent
    expression: >-
      request.userInfo.username ==
      'system:serviceaccount:{{ .Release.Namespace }}:{{ include "sickbay.name" . }}'
variables:
  - name: ownNode
    expression: >-
      request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end }}

{{- if .Values.admissionPolicy.enabled }}
{{- $name := include "sickbay.name" . }}
{{- $settings := include "sickbay.settings" . | fromYaml -}}
# SPDX-License-Identifier: Apache-2.0
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-nodes
  labels: {{- include "sickbay.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status]
  {{- include "sickbay.agentsOnly" . | nindent 2 }}
    {{- range $part := list "metadata" "spec" "status" }}
    {{- include "sickbay.changedKeys" (dict "name" $part "path" (print "?" $part)) | nindent 4 }}
    {{- end }}
    {{- include "sickbay.changedKeys" (dict "name" "labels" "path" "metadata.?labels") | nindent 4 }}
    {{- include "sickbay.changedKeys" (dict "name" "annotations" "path" "metadata.?annotations") | nindent 4 }}
    {{- include "sickbay.changedItems" (dict "name" "taints" "path" "?spec.?taints") | nindent 4 }}
    {{- include "sickbay.changedItems" (dict "name" "conditions" "path" "?status.?conditions") | nindent 4 }}
  validations:
    - expression: object.metadata.name == variables.ownNode
      message: a sickbay agent may change only its own node
      reason: Forbidden
    # The API server itself writes the last three.
    - expression: >-
        variables.metadataChanged.all(k,
        k in ['labels', 'annotations', 'managedFields', 'resourceVersion', 'generation'])
      message: of a node's metadata, a sickbay agent may change only labels and annotations
      reason: Forbidden
    {{- if dig "kubernetes" "withdraw_by_label" false $settings }}
    - expression: >-
        variables.labelsChanged.all(k,
        k.startsWith('sickbay/') || k == 'nvidia.com/gpu.deploy.device-plugin')
      message: a sickbay agent may change only labels that begin sickbay/, and the device plugin's
      reason: Forbidden
    {{- else }}
    # The agent may still undo a withdrawal that it made while withdraw_by_label was on.
    - expression: >-
        variables.labelsChanged.all(k,
        k.startsWith('sickbay/') || (k == 'nvidia.com/gpu.deploy.device-plugin' &&
        k in variables.labelsBefore && variables.labelsBefore[k] == 'false'))
      message: a sickbay agent may change only labels that begin sickbay/
      reason: Forbidden
    {{- end }}
    # Slinky's reason is matched by value, so that somebody else's cannot be changed.
    - expression: >-
        variables.annotationsChanged.all(k,
        k.startsWith('sickbay/') || (k == 'nodeset.slinky.slurm.net/node-cordon-reason' &&
        [variables.annotationsBefore, variables.annotationsAfter].all(annotations,
        !(k in annotations) || annotations[k].startsWith('sickbay: '))))
      message: >-
        a sickbay agent may change only annotations that begin sickbay/, and its own reason for Slinky
      reason: Forbidden
    - expression: variables.specChanged.all(k, k in ['taints', 'unschedulable'])
      message: of a node's spec, a sickbay agent may change only taints and unschedulable
      reason: Forbidden
    # Matched by value, so that a taint with an earlier taint_key can be removed.
    - expression: >-
        variables.taintsChanged.all(t,
        has(t.value) && t.value == 'by-sickbay' && t.effect == 'NoSchedule')
      message: a sickbay agent may change only NoSchedule taints whose value is by-sickbay
      reason: Forbidden
    - expression: variables.statusChanged.all(k, k == 'conditions')
      message: of a node's status, a sickbay agent may change only conditions
      reason: Forbidden
    - expression: variables.conditionsChanged.all(c, c.type in ['GPUUnhealthy', 'HostUnhealthy'])
      message: a sickbay agent may change only the conditions GPUUnhealthy and HostUnhealthy
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-events
  labels: {{- include "sickbay.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [events]
  {{- include "sickbay.agentsOnly" . | nindent 2 }}
  validations:
    - expression: variables.ownNode != '' && object.?source.?host.orValue('') == variables.ownNode
      message: a sickbay agent's events must give its own node as their source
      reason: Forbidden
    # An Event does not say where its pod runs.
    - expression: >-
        object.involvedObject.?kind.orValue('') == 'Pod' ||
        (object.involvedObject.?kind.orValue('') == 'Node' &&
        object.involvedObject.?name.orValue('') == variables.ownNode)
      message: a sickbay agent's events must be about its own node or a pod
      reason: Forbidden
{{- range list "nodes" "events" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "sickbay.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}-{{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
