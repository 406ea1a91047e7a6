# For `dagster dev`, which makes a temporary instance from this file. `backline up` has its own.
telemetry:
  enabled: false
nux:
  enabled: false
instance_class: {module: resources.runtime.instance, class: Instance}
run_launcher: {module: resources.runtime.launcher, class: Launcher}
run_coordinator:
  module: dagster
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: -1
    dequeue_interval_seconds: 1
    tag_concurrency_limits:
      - {key: backline/slots, value: {applyLimitPerUniqueValue: true}, limit: 4}
      - {key: backline/slots, value: stream, limit: 1}
      - {key: backline/slots, value: task, limit: 2}
      - {key: backline/slots, value: bug, limit: 2}
      - {key: dagster/backfill, limit: 2}
