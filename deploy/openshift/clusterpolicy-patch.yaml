# SPDX-License-Identifier: Apache-2.0
# Points NVIDIA's device plugin at sickbay's proxy, and lets the GPU Operator's pods return to a
# marked node. Apply it once an agent runs on every GPU node, and read docs/kubernetes.md first:
#
#   oc patch clusterpolicy gpu-cluster-policy --type merge --patch-file clusterpolicy-patch.yaml
#
# A merge patch REPLACES a list. Copy into this file the current entries of these two lists:
#
#   oc get clusterpolicy gpu-cluster-policy \
#     -o jsonpath='{.spec.devicePlugin.env}{"\n"}{.spec.daemonsets.tolerations}{"\n"}'
#
# clusterpolicy-undo.yaml undoes it.
spec:
  devicePlugin:
    env:
      - name: KUBELET_SOCKET
        value: /var/lib/kubelet/device-plugins/sickbay/registration.sock
  daemonsets:
    tolerations:
      # The Operator's default. It is repeated because this list replaces the default.
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # The setting kubernetes.taint_key.
      - {key: sickbay/unhealthy, operator: Exists, effect: NoSchedule}
