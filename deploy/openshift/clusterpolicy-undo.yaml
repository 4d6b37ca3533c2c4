# SPDX-License-Identifier: Apache-2.0
# Points NVIDIA's device plugin at the kubelet again. Apply it BEFORE uninstalling sickbay or
# turning its proxy off:
#
#   oc patch clusterpolicy gpu-cluster-policy --type merge --patch-file clusterpolicy-undo.yaml
#
# A merge patch REPLACES a list. Put any entries of your own in place of the null.
spec:
  devicePlugin:
    env: null
  # The toleration does no harm, and changing the list can restart the driver on every node.
  # To remove it anyway:
  # daemonsets:
  #   tolerations:
  #     - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
