# Alerting rules for the metrics of `-o prometheus`. See docs/metrics.md.
groups:
  - name: streamctl
    rules:
      - alert: StreamctlFailedOrStopped
        expr: >
          streamctl_run_exit_code != 0
          or time() - streamctl_run_timestamp_seconds > 2 * 3600
          or absent(streamctl_run_exit_code{command="doctor"})
        for: 15m
        annotations:
          summary: "streamctl {{ $labels.command }} {{ $labels.target }} has failed, found a problem or stopped running"
      - alert: StreamsRestartWouldBeSlow
        expr: sum by (instance, application_id) (streamctl_doctor_replay_records) > 5e6
        for: 1h
        annotations:
          summary: "{{ $labels.application_id }} on {{ $labels.instance }} would replay {{ $value }} records at its next start"
      - alert: StreamsSnapshotIsOld
        expr: time() - streamctl_snapshot_last_timestamp_seconds > 12 * 3600 or streamctl_snapshot_readable == 0
        annotations:
          summary: "{{ $labels.repository }} has no snapshot from the last 12 hours"
