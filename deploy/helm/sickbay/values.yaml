# SPDX-License-Identifier: Apache-2.0
# docs/start-kubernetes.md shows how to install, and docs/kubernetes.md has the rest.

# The image that the Containerfile builds, in a registry that the cluster can pull from.
image:
  repository: sickbay
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# sickbay's own settings (docs/settings.md). They are merged over the three that the chart makes:
# root: /host, listen: 0.0.0.0:9742 and kubernetes.enabled: true. For example:
#   settings:
#     dry_run: true
#     kubernetes: {proxy_device_plugin: true, scope: gpu}
# With repair.reset_gpu, reboot or proof_command, the agent also shares the host's processes and
# may list pods, and the chart supplies the commands that reset and reboot.
settings: {}

# The port of a dcgm-exporter on the node's own IPv4 address, to read GPU metrics from. AKS's is 19400.
# With 0 they come from NVML.
exporterPort: 0

# On the host: the kubelet's --root-dir, which holds pod-resources/.
kubeletDir: /var/lib/kubelet
# On the host: where device plugins register. It does not depend on --root-dir.
devicePluginDir: /var/lib/kubelet/device-plugins

# Where the agent runs. Don't select on a label that is removed when a GPU is lost.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# The agent also tolerates its own taint, even if it is not in this list.
tolerations:
  - operator: Exists

priorityClassName: system-node-critical
# GKE refuses pods of a system priority class unless a ResourceQuota names it. Ours sets no limit.
resourceQuota:
  enabled: true
# The agent uses 15 to 60 MiB. The rest is for NVML. Don't request a GPU.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 512Mi}

# How many agents an upgrade replaces at once: a number or a percentage.
maxUnavailable: 10%

# The kubelet's checks of /healthz. Turn them off if it cannot reach settings.listen.
probes:
  enabled: true

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

rbac:
  # Lets the agent get pods. It needs a pod's UID for `kubectl describe pod` to show its Event.
  readPods: true

# Confines each agent to sickbay's own fields of its own Node. Needs Kubernetes 1.30.
admissionPolicy:
  enabled: true

# OpenShift's SecurityContextConstraints for the agent.
scc:
  enabled: false

podMonitor:
  enabled: false
  # azmonitoring.coreos.com for Azure's managed Prometheus.
  apiGroup: monitoring.coreos.com
  interval: 15s
  # The labels by which your Prometheus selects PodMonitors.
  labels: {}

prometheusRule:
  enabled: false
  # The labels by which your Prometheus selects PrometheusRules.
  labels: {}
  # Where you publish docs/runbooks.md. Each alert adds its #anchor.
  runbookUrl: docs/runbooks.md

# The Job that runs `sickbay release` after an uninstall, to remove every mark and condition.
releaseJob:
  enabled: true
  # Makes Helm print the Job's log. Helm reports an error if it cannot read that log.
  showLog: true
  # It also tolerates sickbay's taint and a cordon. Tolerating everything could put it on a dead node.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

# sickbay-fleet (docs/fleet.md). The chart gives its address to the agents.
fleet:
  enabled: false
  # A Secret in the release's namespace, with the keys token and read-token.
  secret: ""
  # Serve HTTPS. The Secret must then have tls.crt, tls.key and ca.crt too.
  tls: false
  # Use the Secret's postgresql-uri and postgresql-password, in place of SQLite on a volume.
  postgresql: false
  # Lets the server evict the pods of a node that waits for repair. settings.repair.evict needs it.
  # A pod with no controller, or with an emptyDir on disk, makes the repair wait instead, unless you
  # set settings.repair.evict_no_controller or settings.repair.evict_empty_dir.
  evict: false
  replicas: 1
  retention: 90d
  # SQLite's volume, which is kept after an uninstall. It must be a block device, not NFS.
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
