# SPDX-License-Identifier: Apache-2.0
# sickbay's alerts, for Prometheus's rule_files and for the chart's PrometheusRule.
#
# A GPU with several findings gives one alert. `a or on (...) b` takes b only where there is no a,
# which picks the most specific finding. `unless` drops an alert if a more serious one fires. The
# order is: unreachable, replacement, reboot, reset.
#
# `cluster` is kept for servers that hold several clusters. It need not exist.
groups:
  - name: sickbay
    rules:
      - alert: NodeHasUnreachableGPU
        # The subject is plain "gpu" when a GPU is missing and it is not known which.
        expr: |
          group by (cluster, node, subject, uuid, reason) (
            sickbay_failure{reason="GPUUnreachable", uuid!=""}
            or on (cluster, node, subject) sickbay_failure{reason="GPUUnreachable", subject!="gpu"}
            or on (cluster, node) sickbay_failure{reason="GPUUnreachable"}
          )
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.node }}: {{ $labels.subject }}{{ with $labels.uuid }} ({{ . }}){{ end }}
            is unreachable
          description: Work on this GPU fails. Drain the node and reboot it.
          runbook_url: docs/runbooks.md#nodehasunreachablegpu

      - alert: NodeGPUNeedsReset
        expr: |
          group by (cluster, node, subject, uuid, reason) (
            sickbay_failure{remedy="reset-gpu", uuid!="", reason="GPUMemoryError"}
            or on (cluster, node, subject) sickbay_failure{remedy="reset-gpu", uuid!=""}
            or on (cluster, node, subject) sickbay_failure{remedy="reset-gpu", reason="GPUMemoryError"}
            or on (cluster, node, subject) sickbay_failure{remedy="reset-gpu", subject=~"gpu.*"}
          )
          unless on (cluster, node, subject) sickbay_failure{reason="GPUUnreachable"}
          unless on (cluster, node, subject) sickbay_failure{remedy=~"reboot|replace"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.node }}: {{ $labels.subject }}{{ with $labels.uuid }} ({{ . }}){{ end }}
            needs a reset ({{ $labels.reason }})
          description: Stop the pods on this GPU and reset it, or reboot the node.
          runbook_url: docs/runbooks.md#nodegpuneedsreset

      - alert: NodeGPUNeedsReplacement
        expr: |
          group by (cluster, node, subject, uuid, reason) (
            sickbay_failure{remedy="replace", uuid!="", reason="GPUMemoryError"}
            or on (cluster, node, subject) sickbay_failure{remedy="replace", uuid!=""}
            or on (cluster, node, subject) sickbay_failure{remedy="replace", reason="GPUMemoryError"}
            or on (cluster, node, subject) sickbay_failure{remedy="replace", subject=~"gpu.*"}
          )
          unless on (cluster, node, subject) sickbay_failure{reason="GPUUnreachable"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.node }}: {{ $labels.subject }}{{ with $labels.uuid }} ({{ . }}){{ end }}
            needs replacing ({{ $labels.reason }})
          description: No reset or reboot will cure it. Save a bundle and tell the vendor.
          runbook_url: docs/runbooks.md#nodegpuneedsreplacement

      - alert: SickbayCoverageLost
        # No alert during a pause, or in the first 45 minutes of the GPU Operator's maintenance.
        expr: |
          group by (cluster, node, source) (
            sickbay_source_state{state="blind"} == 1
            unless (
              sickbay_source_state{source="nvml"} and on (cluster, node) sickbay_paused == 1
            )
            unless (
              sickbay_source_state{source=~"nvml|device_plugin"}
              and on (cluster, node) sickbay_driver_maintenance == 1
              unless on (cluster, node) (
                sickbay_driver_maintenance offset 45m == 1
                unless on (cluster, node) min_over_time(sickbay_driver_maintenance[45m]) == 0
              )
            )
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: sickbay's source {{ $labels.source }} is blind"
          description: A fault on this node may go unnoticed, or may not be acted on.
          runbook_url: docs/runbooks.md#sickbaycoveragelost

      - alert: SickbayHeldBack
        expr: |
          group by (cluster, node, subject, reason) (
            sickbay_held_back{reason="GPUUnreachable"}
            or on (cluster, node, subject) sickbay_held_back{reason="GPUNeedsReboot"}
            or on (cluster, node, subject) sickbay_held_back{reason="GPUNeedsReset"}
            or on (cluster, node, subject) sickbay_held_back
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.node }}: {{ $labels.subject }} seems broken ({{ $labels.reason }}),
            but the budget keeps it in service
          description: Pods still land here. Find out whether the fault is real.
          runbook_url: docs/runbooks.md#sickbayheldback

      - alert: SickbayAgentDown
        # An agent whose pod is gone has no `up`. kube_node_info shows that its node still exists.
        expr: |
          group by (cluster, node) (up{job=~".*sickbay.*", node!=""} == 0)
          or group by (cluster, instance) (up{job=~".*sickbay.*", node=""} == 0)
          or group by (cluster, node) (
            last_over_time(sickbay_build_info[6h])
            unless on (cluster, node) sickbay_build_info
            and on (cluster, node) kube_node_info
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.node $labels.instance }}: the sickbay agent is down"
          description: Nothing watches this node. With the proxy on, it offers no GPUs either.
          runbook_url: docs/runbooks.md#sickbayagentdown

      - alert: NodeHasFailure
        # For the findings that the first three alerts do not cover.
        expr: |
          group by (cluster, node, subject, reason) (
            sickbay_failure{reason="GPUDriverHung"}
            or on (cluster, node, subject) sickbay_failure{reason="GPUNeedsReboot"}
            or on (cluster, node, subject) sickbay_failure{reason="GPUMemoryError"}
            or on (cluster, node, subject) sickbay_failure{reason!="GPUNeedsReset"}
            or on (cluster, node, subject) sickbay_failure
          )
          unless on (cluster, node, subject) sickbay_failure{reason="GPUUnreachable"}
          unless on (cluster, node, subject) sickbay_failure{remedy="replace", subject=~"gpu.*"}
          unless on (cluster, node, subject) (
            sickbay_failure{remedy="reset-gpu", subject=~"gpu.*"}
            unless on (cluster, node, subject) sickbay_failure{remedy="reboot"}
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: {{ $labels.subject }} has failed ({{ $labels.reason }})"
          description: Work on this node will fail. `sickbay explain` gives the remedy.
          runbook_url: docs/runbooks.md#nodehasfailure

      - alert: SickbayBudgetExceeded
        expr: count by (cluster) (group by (cluster, node) (sickbay_budget_exceeded == 1))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes have certain failures, which is more than the budget"
          description: So many at once usually have one cause, such as a driver, power or cooling.
          runbook_url: docs/runbooks.md#sickbaybudgetexceeded

      - alert: NodeGPUCountDisagrees
        expr: |
          group by (cluster, node, rule) (
            sickbay_finding{rule=~"kubernetes[.](over|under)count", state="active"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.node }}: the kubelet offers
            {{ if eq $labels.rule "kubernetes.overcount" }}more{{ else }}fewer{{ end }}
            GPUs than are fit
          description: >-
            {{ if eq $labels.rule "kubernetes.overcount" -}}
            Turn on the proxy or withdraw_by_label, or else rely on the taint.
            {{- else -}}
            Restart NVIDIA's device plugin on this node.
            {{- end }}
          runbook_url: docs/runbooks.md#nodegpucountdisagrees

      - alert: NodeJobsStalled
        expr: group by (cluster, node) (sickbay_job_wait_seconds >= 3600)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: jobs have been stalled for an hour"
          description: Most stalls clear by themselves, and this one has not.
          runbook_url: docs/runbooks.md#nodejobsstalled

      - alert: NodeRepairHandedOver
        expr: group by (cluster, node) (sickbay_finding{rule="repair.handed-over", state="active"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: repair has stopped, and the node needs a person"
          description: It stays out of service. `sickbay explain` says what was tried.
          runbook_url: docs/runbooks.md#noderepairhandedover
