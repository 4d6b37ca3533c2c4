# SPDX-License-Identifier: Apache-2.0
# OpenShift with the GPU Operator. Once the agents run, patch the ClusterPolicy as
# docs/kubernetes.md describes.
settings:
  kubernetes:
    proxy_device_plugin: true

scc:
  enabled: true

# These two need monitoring for user-defined projects.
podMonitor:
  enabled: true
prometheusRule:
  enabled: true
