rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a standby that sees changes flow raises nothing, and a stall does
    interval: 1m
    input_series:
      - { series: 'tailrace_sink_flowing{pipeline="shop",sink="search",instance="a"}', values: 0x20 }
      - { series: 'tailrace_sink_flowing{pipeline="shop",sink="search",instance="b"}', values: 1x9 0x10 }
    promql_expr_test:
      - { expr: 'count(ALERTS)', eval_time: 9m, exp_samples: [] }
      - { expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{ labels: '{alertname="TailraceSinkStalled"}', value: 1 }] }
  - name: a relay that is gone is missed
    interval: 1m
    input_series:
      - { series: 'tailrace_up{pipeline="shop"}', values: 1x5 stale }
      - { series: 'tailrace_up{pipeline="billing"}', values: 1x20 }
    promql_expr_test:
      - { expr: 'count by (alertname, pipeline) (ALERTS{alertstate="firing"})', eval_time: 10m, exp_samples: [{ labels: '{alertname="TailraceAbsent",pipeline="shop"}', value: 1 }] }
  - name: a slot near its cap
    interval: 1m
    input_series:
      - { series: 'tailrace_sink_retained_bytes{pipeline="shop",sink="search"}', values: 0+50x19 }
      - { series: 'tailrace_sink_headroom_bytes{pipeline="shop",sink="search"}', values: 1000-50x19 }
    promql_expr_test:
      - { expr: 'count(ALERTS)', eval_time: 14m, exp_samples: [] }
      - { expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 19m, exp_samples: [{ labels: '{alertname="TailraceLogRunningOut"}', value: 1 }] }
