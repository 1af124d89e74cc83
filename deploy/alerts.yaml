# Prometheus alert rules for "tailrace run --listen". The runbook is docs/operations.md.
# Each process reports on every sink, so the rules take the worst over an owner and its standbys.
groups:
  - name: tailrace
    rules:
      - alert: TailraceAbsent
        expr: |
          max by (pipeline) (max_over_time(tailrace_up[1d]))
          unless max by (pipeline) (tailrace_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No process reports on {{ $labels.pipeline }}, and its slots keep WAL.
      - alert: TailraceSinkStalled
        expr: max by (pipeline, sink) (tailrace_sink_flowing) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Nothing is reaching {{ $labels.sink }}.
      - alert: TailraceSinkLagging
        expr: max by (pipeline, sink) (tailrace_sink_lag_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sink }} is {{ $value | humanizeDuration }} behind."
      - alert: TailraceLogRunningOut
        expr: |
          min by (pipeline, sink) (tailrace_sink_time_to_cap_seconds) < 3600
          or max by (pipeline, sink) (tailrace_sink_retained_bytes / (tailrace_sink_retained_bytes + tailrace_sink_headroom_bytes)) > 0.75
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The source will soon give up log that {{ $labels.sink }} needs.
      - alert: TailraceLogLost
        expr: max by (pipeline, sink) (tailrace_sink_log_lost) == 1
        labels: { severity: critical }
        annotations:
          summary: The source has given up log that {{ $labels.sink }} never got.
      - alert: TailraceWalPilingUp
        expr: max by (pipeline) (tailrace_sink_retained_bytes or tailrace_outbox_retained_bytes) > 10e9
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The source keeps {{ $value | humanize }}B of WAL for {{ $labels.pipeline }}.
      - alert: TailraceOpenTransaction
        expr: max by (pipeline) (tailrace_sink_open_transaction_seconds) > 1800
        labels: { severity: warning }
        annotations:
          summary: An open transaction keeps the source's WAL. "tailrace status" names it.
      - alert: TailraceDecodingSpills
        expr: max by (pipeline, sink) (increase(tailrace_sink_spilled_bytes_total[15m])) > 5e9
        labels: { severity: warning }
        annotations:
          summary: Decoding a huge transaction for {{ $labels.sink }} is using the source's disk.
      - alert: TailraceSinkNeedsAPerson
        expr: max by (pipeline, sink) (tailrace_sink_problems) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '"tailrace status" reports a problem with {{ $labels.sink }}.'
      - alert: TailraceOutboxStalled
        expr: max by (pipeline) (tailrace_outbox_oldest_age_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: An event has waited {{ $value | humanizeDuration }} in the outbox.
      - alert: TailraceOutboxNeedsAPerson
        expr: max by (pipeline) (tailrace_outbox_problems) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The outbox has dead letters or stuck sagas, has no relay, or cannot be read.
      - alert: TailraceConsumerLagging
        expr: max by (pipeline, group) (tailrace_outbox_group_lag_events) > 10000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Consumer group {{ $labels.group }} is {{ $value }} events behind.
