# For `dagster dev`, which makes a temporary instance from this file. `backline up` has its own.
telemetry:
  enabled: false
nux:
  enabled: false
