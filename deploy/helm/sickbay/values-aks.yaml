# SPDX-License-Identifier: Apache-2.0
# AKS with its managed device plugin, which can be neither proxied nor stopped by a label.
# The taint alone keeps pods off a bad GPU, so the scope must be the node.
settings:
  kubernetes:
    proxy_device_plugin: false
    withdraw_by_label: false
    scope: node
    # Set this if pools autoscale. The prefix keeps the taint out of the template for new nodes.
    # taint_key: status-taint.cluster-autoscaler.kubernetes.io/sickbay

# AKS sets this from the pool's VM size, so it stays when a GPU is lost.
nodeSelector:
  kubernetes.azure.com/accelerator: nvidia

# Turn it on if the cluster has the managed Prometheus add-on, which provides this API group.
podMonitor:
  enabled: false
  apiGroup: azmonitoring.coreos.com
