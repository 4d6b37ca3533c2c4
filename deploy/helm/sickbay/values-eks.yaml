# SPDX-License-Identifier: Apache-2.0
# EKS, with Amazon Linux or Bottlerocket. Bottlerocket runs the device plugin as a service of the
# host, which can be neither proxied nor stopped by a label. So the scope must be the node.
settings:
  kubernetes:
    proxy_device_plugin: false
    withdraw_by_label: false
    scope: node

# No label is on the GPU nodes of every kind of node group, so the agent runs on all nodes.
# Fargate runs no DaemonSet.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
