groups:
  - name: gpu
    rules:
      - alert: Errors
        expr: sum by (gpu) (rate(DCGM_FI_DEV_XID_ERRORS{gpu="0"}[5m])) > 0
data:
  metrics: |
    DCGM_FI_DEV_GPU_TEMP, gauge, "Temperature, in C"
