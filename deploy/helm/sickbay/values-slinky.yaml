# SPDX-License-Identifier: Apache-2.0
# Slurm in pods, run by Slinky's slurm-operator. It drains a Slurm node when the Kubernetes node is
# cordoned, and ignores a taint. Give this file after the one for your cloud.
settings:
  kubernetes:
    cordon: true
    slinky_reason: true
    # With the scope gpu there is no cordon, and a running slurmd pod keeps its bad GPU.
    scope: node
  # The operator drains and resumes the Slurm node. It leaves alone a drain that is not its own.
  slurm:
    enabled: false
