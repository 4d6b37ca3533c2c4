# SPDX-License-Identifier: Apache-2.0
# GKE Standard with Google's device plugin, which can be neither proxied nor stopped by sickbay.
# The taint alone keeps pods off a bad GPU, so the scope must be the node.
settings:
  kubernetes:
    proxy_device_plugin: false
    withdraw_by_label: false
    scope: node
    # The prefix keeps the taint out of the autoscaler's template for new nodes.
    taint_key: status-taint.cluster-autoscaler.kubernetes.io/sickbay
  repair:
    # Used only with reset_gpu. GKE installs the driver in this folder.
    reset_command: >-
      driver=/home/kubernetes/bin/nvidia;
      exec nsenter --target 1 --mount -- env LD_LIBRARY_PATH=$driver/lib64
      $driver/bin/nvidia-smi --gpu-reset -i "$SICKBAY_GPUS"

# GKE sets this label from the node pool, so it stays when a GPU is lost.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]
