# For `promtool test rules`: each alert fires when it should, stays quiet when it should, and clears.
rule_files: [../deploy/alerts.yml]
evaluation_interval: 15s
tests:
  - name: loss
    interval: 15s
    input_series:
      - {series: 'rdmameter_probes_sent_total{agent="a", device="d", peer_host="cut"}', values: 0+15x80}
      - {series: 'rdmameter_probes_lost_total{agent="a", device="d", peer_host="cut"}', values: 0x20 15+15x7 120x52}
      - {series: 'rdmameter_probes_sent_total{agent="a", device="d", peer_host="one-loss"}', values: 0+15x80}
      - {series: 'rdmameter_probes_lost_total{agent="a", device="d", peer_host="one-loss"}', values: 0x20 1x60}
      - {series: 'rdmameter_probes_sent_total{agent="a", device="d", peer_host="restarted"}', values: 900+15x20 0+15x60}
      - {series: 'rdmameter_probes_lost_total{agent="a", device="d", peer_host="restarted"}', values: 50x20 0x60}
    promql_expr_test:
      - {expr: &firing 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 5m30s
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmaProbeLoss", alertstate="firing", severity="critical", agent="a", device="d",
              peer_host="cut"}
      - {expr: *firing, eval_time: 9m30s, exp_samples: []}
    alert_rule_test:
      - alertname: RdmaProbeLoss
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, agent: a, device: d, peer_host: cut}
            exp_annotations:
              summary: a d is losing probes to cut
              description: "`rdmameter locate` with the URL of Prometheus names the host, cable or switch."

  - name: a slow round trip
    interval: 30s
    input_series:
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="slow", le="0.001"}', values: 0+30x9 270x11 300+30x20}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="slow", le="0.025"}', values: 0+30x42}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="slow", le="+Inf"}', values: 0+30x42}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="starved", le="0.025"}', values: 0+2x42}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="starved", le="+Inf"}', values: 0+2x42}
      - {series: 'rdmameter_probe_rtt_seconds_count{peer_host="starved"}', values: 0+2x42}
      - {series: 'rdmameter_probes_untimed_total{peer_host="starved"}', values: 0+28x42}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="tail", le="0.001"}', values: 0+25x42}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="tail", le="0.025"}', values: 0+30x42}
      - {series: 'rdmameter_probe_rtt_seconds_bucket{peer_host="tail", le="+Inf"}', values: 0+30x42}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmaSlowRoundTrip", alertstate="firing", severity="warning", peer_host="slow"}
      - {expr: *firing, eval_time: 14m, exp_samples: []}

  - name: a port that is down
    interval: 30s
    input_series:
      - {series: 'rdmameter_port_up{device="down"}', values: 1x3 0x5 1x10}
      - {series: 'rdmameter_port_up{device="brief"}', values: 1x6 0 1x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m45s
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmaPortDown", alertstate="firing", severity="critical", device="down"}
      - {expr: *firing, eval_time: 5m15s, exp_samples: []}

  - name: flapping
    interval: 30s
    input_series:
      - {series: 'rdmameter_port_downs_total{device="seen"}', values: 0x30 1 2 3x60}
      - {series: 'rdmameter_port_counter_total{device="seen", counter="link_downed"}', values: 7x30 8 9 10x60}
      - {series: 'rdmameter_port_downs_total{device="quick"}', values: 0x90}
      - {series: 'rdmameter_port_counter_total{device="quick", counter="link_downed"}', values: 0x30 4x60}
      - {series: 'rdmameter_port_downs_total{device="twice"}', values: 0x30 1 2x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmaPortFlapping", alertstate="firing", severity="critical", device="seen"}
          - value: 1
            labels: ALERTS{alertname="RdmaPortFlapping", alertstate="firing", severity="critical", device="quick"}
      - {expr: *firing, eval_time: 33m, exp_samples: []}

  - name: symbol errors
    interval: 1m
    input_series:
      - {series: 'rdmameter_port_counter_total{device="bad", counter="symbol_error"}', values: 0x60 10+10x19 200x80}
      - {series: 'rdmameter_port_counter_total{device="fair", counter="symbol_error"}', values: 5000+1x160}
      - {series: 'rdmameter_port_counter_total{device="busy", counter="port_xmit_wait"}', values: 0+1000x160}
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmaSymbolErrors", alertstate="firing", severity="warning", device="bad",
              counter="symbol_error"}
      - {expr: *firing, eval_time: 140m, exp_samples: []}

  - name: counters that have stopped at their maximum, until they are reset
    interval: 1m
    input_series:
      - {series: 'rdmameter_port_counter_total{counter="symbol_error"}', values: 65535x9 0x5}
      - {series: 'rdmameter_port_counter_total{counter="link_downed"}', values: 255x9 0x5}
      - {series: 'rdmameter_port_counter_total{counter="port_xmit_packets"}', values: 255x4 65535x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmaErrorCounterSaturated", alertstate="firing", severity="warning",
              counter="symbol_error"}
          - value: 1
            labels: ALERTS{alertname="RdmaErrorCounterSaturated", alertstate="firing", severity="warning",
              counter="link_downed"}
      - {expr: *firing, eval_time: 11m, exp_samples: []}

  - name: what is not watched
    interval: 1m
    input_series:
      - {series: 'rdmameter_peer_up{agent="a", peer_host="stopped"}', values: 0x9 1x5}
      - {series: 'rdmameter_peer_up{agent="b", peer_host="stopped"}', values: 0x9 1x5}
      - {series: 'rdmameter_peer_up{agent="a", peer_host="b"}', values: 0x15}
      - {series: 'rdmameter_peer_up{agent="c", peer_host="b"}', values: 1x15}
      - {series: 'rdmameter_peer_port_up{agent="a", device="d", peer_host="c"}', values: 0x9 1x5}
      - {series: 'rdmameter_watch_ports_left_out{agent="c"}', values: 1x9 0x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmameterAgentDown", alertstate="firing", severity="warning", peer_host="stopped"}
          - value: 1
            labels: ALERTS{alertname="RdmameterRailNotProbed", alertstate="firing", severity="warning", device="d",
              peer_host="c"}
          - value: 1
            labels: ALERTS{alertname="RdmameterPortLeftOut", alertstate="firing", severity="warning", agent="c"}
      - {expr: *firing, eval_time: 11m, exp_samples: []}

  - name: a link that is not probed, though all is up
    interval: 1m
    input_series:
      - {series: 'rdmameter_port_probing{agent="a"}', values: 1x20}
      - {series: 'rdmameter_probes_sent_total{agent="a", peer_host="stuck"}', values: 60x14 120+60x5}
      - {series: 'rdmameter_peer_port_up{agent="a", peer_host="stuck"}', values: 1x20}
      - {series: 'rdmameter_probes_sent_total{agent="a", peer_host="stopped"}', values: 60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="RdmameterLinkNotProbed", alertstate="firing", severity="warning", agent="a",
              peer_host="stuck"}
      - {expr: *firing, eval_time: 16m, exp_samples: []}
