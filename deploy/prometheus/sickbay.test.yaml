# SPDX-License-Identifier: Apache-2.0
# promtool test rules deploy/prometheus/sickbay.test.yaml
#
# Most cases read ALERTS, so that they fail on an extra alert as well as on a missing one.
rule_files: [sickbay.rules.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy node, with findings that leave it in service
    interval: 1m
    input_series:
      - {series: 'up{job="sickbay",node="n1"}', values: 1x30}
      - {series: 'kube_node_info{node="n1"}', values: 1x30}
      - {series: 'sickbay_build_info{node="n1"}', values: 1x30}
      - {series: 'sickbay_source_state{node="n1",source="nvml",state="ok"}', values: 1x30}
      - {series: 'sickbay_source_state{node="n1",source="nvml",state="blind"}', values: 0x30}
      - {series: 'sickbay_source_state{node="n1",source="pci",state="absent"}', values: 1x30}
      - {series: 'sickbay_budget_exceeded{node="n1"}', values: 0x30}
      - series: sickbay_finding{node="n1",rule="gpu.contained",state="active",remedy="reset-gpu"}
        values: 1x30
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: a lost GPU fires at once, once, and ends when the GPU returns
    interval: 1m
    input_series:
      - series: sickbay_failure{node="n1",rule="gpu.lost",subject="gpu/0000:3b:00.0",uuid="GPU-a",reason="GPUUnreachable",remedy="reboot"}
        values: _ 1x14 stale
      - series: sickbay_failure{node="n1",rule="gpu.xid",code="79",subject="gpu/0000:3b:00.0",reason="GPUUnreachable",remedy="reboot"}
        values: _ 1x14 stale
      - series: sickbay_failure{node="n1",rule="gpu.xid",code="154",subject="gpu/0000:3b:00.0",uuid="GPU-a",reason="GPUNeedsReboot",remedy="reboot"}
        values: _ 1x14 stale
      - series: sickbay_failure{node="n1",rule="gpu.remap-failed",subject="gpu/0000:3b:00.0",uuid="GPU-a",reason="GPUNeedsReplacement",remedy="replace"}
        values: _ 1x14 stale
      - series: sickbay_failure{node="n1",rule="gpu.missing",subject="gpu",reason="GPUUnreachable",remedy="reboot"}
        values: _ 1x14 stale
    alert_rule_test:
      - {alertname: NodeHasUnreachableGPU, eval_time: 0m, exp_alerts: []}
      - alertname: NodeHasUnreachableGPU
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, node: n1, subject: "gpu/0000:3b:00.0", uuid: GPU-a, reason: GPUUnreachable}
            exp_annotations:
              summary: "n1: gpu/0000:3b:00.0 (GPU-a) is unreachable"
              description: Work on this GPU fails. Drain the node and reboot it.
              runbook_url: docs/runbooks.md#nodehasunreachablegpu
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 15m, exp_samples: [{labels: "{}", value: 1}]}
      - {expr: ALERTS, eval_time: 16m, exp_samples: []}

  - name: each lost GPU has its own alert, and so has a count that is short
    interval: 1m
    input_series:
      - {series: 'sickbay_failure{node="n1",subject="gpu/a",uuid="GPU-a",reason="GPUUnreachable",remedy="reboot"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",subject="gpu/b",reason="GPUUnreachable",remedy="reboot"}', values: 1x5}
      - {series: 'sickbay_failure{node="n2",subject="gpu",reason="GPUUnreachable",remedy="reboot"}', values: 1x5}
    promql_expr_test:
      - expr: &firing count by (alertname, node, subject) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="NodeHasUnreachableGPU",node="n1",subject="gpu/a"}', value: 1}
          - {labels: '{alertname="NodeHasUnreachableGPU",node="n1",subject="gpu/b"}', value: 1}
          - {labels: '{alertname="NodeHasUnreachableGPU",node="n2",subject="gpu"}', value: 1}

  - name: a memory error and all that follows from it ask for one reset
    interval: 1m
    input_series:
      - {series: 'sickbay_failure{node="n1",rule="gpu.ecc",subject="gpu/a",uuid="GPU-a",reason="GPUMemoryError",remedy="reset-gpu"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",code="48",subject="gpu/a",reason="GPUMemoryError",remedy="reset-gpu"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",code="154",subject="gpu/a",uuid="GPU-a",reason="GPUNeedsReset",remedy="reset-gpu"}', values: 1x5}
    alert_rule_test:
      - {alertname: NodeGPUNeedsReset, eval_time: 0m, exp_alerts: []}
      - alertname: NodeGPUNeedsReset
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, subject: gpu/a, uuid: GPU-a, reason: GPUMemoryError}
            exp_annotations:
              summary: "n1: gpu/a (GPU-a) needs a reset (GPUMemoryError)"
              description: Stop the pods on this GPU and reset it, or reboot the node.
              runbook_url: docs/runbooks.md#nodegpuneedsreset
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: [{labels: "{}", value: 1}]}

  - name: a replacement outranks a reset
    interval: 1m
    input_series:
      - {series: 'sickbay_failure{node="n1",subject="gpu/a",uuid="GPU-a",reason="GPUMemoryError",remedy="reset-gpu"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",subject="gpu/a",uuid="GPU-a",reason="GPUNeedsReplacement",remedy="replace"}', values: 1x5}
    alert_rule_test:
      - {alertname: NodeGPUNeedsReplacement, eval_time: 0m, exp_alerts: []}
      - alertname: NodeGPUNeedsReplacement
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, subject: gpu/a, uuid: GPU-a, reason: GPUNeedsReplacement}
            exp_annotations:
              summary: "n1: gpu/a (GPU-a) needs replacing (GPUNeedsReplacement)"
              description: No reset or reboot will cure it. Save a bundle and tell the vendor.
              runbook_url: docs/runbooks.md#nodegpuneedsreplacement
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: [{labels: "{}", value: 1}]}

  - name: a reboot outranks a reset
    interval: 1m
    input_series:
      - {series: 'sickbay_failure{node="n1",subject="gpu/a",reason="GPUMemoryError",remedy="reset-gpu"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",subject="gpu/a",reason="GPUNeedsReboot",remedy="reboot"}', values: 1x5}
    alert_rule_test:
      - {alertname: NodeHasFailure, eval_time: 0m, exp_alerts: []}
      - alertname: NodeHasFailure
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, subject: gpu/a, reason: GPUNeedsReboot}
            exp_annotations:
              summary: "n1: gpu/a has failed (GPUNeedsReboot)"
              description: Work on this node will fail. `sickbay explain` gives the remedy.
              runbook_url: docs/runbooks.md#nodehasfailure
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: [{labels: "{}", value: 1}]}

  - name: what is no GPU is not called one, whatever its remedy
    interval: 1m
    input_series:
      - {series: 'sickbay_failure{node="n1",subject="node",reason="MemoryFailed",remedy="replace"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",subject="nvswitch/a",reason="NVSwitchFailed",remedy="reset-gpu"}', values: 1x5}
      - {series: 'sickbay_failure{node="n1",subject="gpu/a",reason="GPUNeedsReset",remedy="reset-gpu"}', values: 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="NodeHasFailure",node="n1",subject="node"}', value: 1}
          - {labels: '{alertname="NodeHasFailure",node="n1",subject="nvswitch/a"}', value: 1}
          - {labels: '{alertname="NodeGPUNeedsReset",node="n1",subject="gpu/a"}', value: 1}

  - name: a source stays blind
    interval: 1m
    input_series:
      - {series: 'sickbay_source_state{node="n1",source="nvml",state="blind"}', values: 1x10 0}
      - {series: 'sickbay_paused{node="n1"}', values: 0x11}
      - {series: 'sickbay_driver_maintenance{node="n1"}', values: 0x11}
    alert_rule_test:
      - {alertname: SickbayCoverageLost, eval_time: 9m, exp_alerts: []}
      - alertname: SickbayCoverageLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, source: nvml}
            exp_annotations:
              summary: "n1: sickbay's source nvml is blind"
              description: A fault on this node may go unnoticed, or may not be acted on.
              runbook_url: docs/runbooks.md#sickbaycoveragelost
      - {alertname: SickbayCoverageLost, eval_time: 11m, exp_alerts: []}

  - name: a pause and maintenance excuse only what they blind, and maintenance not for ever
    interval: 1m
    input_series:
      - {series: 'sickbay_paused{node="paused"}', values: 1x60}
      - {series: 'sickbay_source_state{node="paused",source="nvml",state="blind"}', values: 1x60}
      - {series: 'sickbay_source_state{node="paused",source="kubernetes",state="blind"}', values: 1x30 0x29}
      - {series: 'sickbay_driver_maintenance{node="stuck"}', values: 1x60}
      - {series: 'sickbay_source_state{node="stuck",source="nvml",state="blind"}', values: 1x60}
      - {series: 'sickbay_source_state{node="stuck",source="kernel_log",state="blind"}', values: 1x30 0x29}
      - {series: 'sickbay_driver_maintenance{node="twice"}', values: 1x20 0x19 1x19}
      - {series: 'sickbay_source_state{node="twice",source="device_plugin",state="blind"}', values: 1x20 0x19 1x19}
    promql_expr_test:
      - expr: &blind count by (node, source) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{node="paused",source="kubernetes"}', value: 1}
          - {labels: '{node="stuck",source="kernel_log"}', value: 1}
      - expr: *blind
        eval_time: 60m
        exp_samples: [{labels: '{node="stuck",source="nvml"}', value: 1}]

  - name: the budget holds a GPU back, but not merely while the agent counts
    interval: 1m
    input_series:
      - {series: 'sickbay_held_back{node="n1",code="109",subject="gpu/a",reason="GPUNeedsReset"}', values: 1x5}
      - {series: 'sickbay_held_back{node="n1",code="120",subject="gpu/a",reason="GPUNeedsInspection"}', values: 1x5}
      - {series: 'sickbay_held_back{node="n2",code="109",subject="gpu/a",reason="GPUNeedsReset"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: SickbayHeldBack, eval_time: 1m, exp_alerts: []}
      - alertname: SickbayHeldBack
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, node: n1, subject: gpu/a, reason: GPUNeedsReset}
            exp_annotations:
              summary: "n1: gpu/a seems broken (GPUNeedsReset), but the budget keeps it in service"
              description: Pods still land here. Find out whether the fault is real.
              runbook_url: docs/runbooks.md#sickbayheldback

  - name: an agent does not answer, and is one alert though it is also gone
    interval: 1m
    input_series:
      - {series: 'up{job="sickbay/sickbay",node="n1",instance="a:9742"}', values: 1 0x10}
      - {series: 'sickbay_build_info{node="n1"}', values: 1 stale}
      - {series: 'kube_node_info{node="n1"}', values: 1x10}
      - {series: 'up{job="sickbay",instance="b:9742"}', values: 1 0x10}
      - {series: 'up{job="kubelet",node="n3"}', values: 0x10}
    alert_rule_test:
      - {alertname: SickbayAgentDown, eval_time: 5m, exp_alerts: []}
      - alertname: SickbayAgentDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: "n1: the sickbay agent is down"
              description: &down Nothing watches this node. With the proxy on, it offers no GPUs either.
              runbook_url: docs/runbooks.md#sickbayagentdown
          - exp_labels: {severity: warning, instance: "b:9742"}
            exp_annotations:
              summary: "b:9742: the sickbay agent is down"
              description: *down
              runbook_url: docs/runbooks.md#sickbayagentdown

  - name: an agent is gone, but not with its node or for an upgrade
    interval: 1m
    input_series:
      - {series: 'sickbay_build_info{node="gone"}', values: 1 stale}
      - {series: 'kube_node_info{node="gone"}', values: 1x20}
      - {series: 'sickbay_build_info{node="deleted"}', values: 1 stale}
      - {series: 'kube_node_info{node="deleted"}', values: 1 1 stale}
      - {series: 'sickbay_build_info{node="upgraded",version="1"}', values: 1 stale}
      - {series: 'sickbay_build_info{node="upgraded",version="2"}', values: _ _ 1x18}
      - {series: 'kube_node_info{node="upgraded"}', values: 1x20}
      - {series: 'kube_node_info{node="never-had-one"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="SickbayAgentDown",node="gone"}', value: 1}]

  - name: certain failures exceed the budget, in one alert for the cluster
    interval: 1m
    input_series:
      - {series: 'sickbay_budget_exceeded{node="n1"}', values: 1x2 0}
      - {series: 'sickbay_budget_exceeded{node="n2"}', values: 1x2 0}
      - {series: 'sickbay_budget_exceeded{node="n3"}', values: 0x3}
    alert_rule_test:
      - alertname: SickbayBudgetExceeded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 2 nodes have certain failures, which is more than the budget
              description: So many at once usually have one cause, such as a driver, power or cooling.
              runbook_url: docs/runbooks.md#sickbaybudgetexceeded
      - {alertname: SickbayBudgetExceeded, eval_time: 3m, exp_alerts: []}

  - name: allocatable disagrees, either way, unless that is silenced
    interval: 1m
    input_series:
      - {series: 'sickbay_finding{node="n1",rule="kubernetes.overcount",state="active"}', values: 1x10}
      - {series: 'sickbay_finding{node="n2",rule="kubernetes.undercount",state="active"}', values: 1x10}
      - {series: 'sickbay_finding{node="n3",rule="kubernetes.overcount",state="silenced"}', values: 1x10}
    alert_rule_test:
      - {alertname: NodeGPUCountDisagrees, eval_time: 9m, exp_alerts: []}
      - alertname: NodeGPUCountDisagrees
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, rule: kubernetes.overcount}
            exp_annotations:
              summary: "n1: the kubelet offers more GPUs than are fit"
              description: Turn on the proxy or withdraw_by_label, or else rely on the taint.
              runbook_url: docs/runbooks.md#nodegpucountdisagrees
          - exp_labels: {severity: warning, node: n2, rule: kubernetes.undercount}
            exp_annotations:
              summary: "n2: the kubelet offers fewer GPUs than are fit"
              description: Restart NVIDIA's device plugin on this node.
              runbook_url: docs/runbooks.md#nodegpucountdisagrees

  - name: a stall is an alert only once it has lasted
    interval: 30m
    input_series:
      - {series: 'sickbay_job_wait_seconds{node="n1"}', values: 0 1800 3600}
    alert_rule_test:
      - {alertname: NodeJobsStalled, eval_time: 30m, exp_alerts: []}
      - alertname: NodeJobsStalled
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: "n1: jobs have been stalled for an hour"
              description: Most stalls clear by themselves, and this one has not.
              runbook_url: docs/runbooks.md#nodejobsstalled

  - name: a repair that has been handed over
    interval: 1m
    input_series:
      - {series: 'sickbay_finding{node="n1",rule="repair.handed-over",state="active"}', values: 1x2}
    alert_rule_test:
      - {alertname: NodeRepairHandedOver, eval_time: 0m, exp_alerts: []}
      - alertname: NodeRepairHandedOver
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: "n1: repair has stopped, and the node needs a person"
              description: It stays out of service. `sickbay explain` says what was tried.
              runbook_url: docs/runbooks.md#noderepairhandedover
