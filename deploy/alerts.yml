# Prometheus alert rules for `rdmameter watch`. Scrape every 30 s or more often. Each clears by itself.
groups:
  - name: rdmameter
    interval: 15s
    rules:
      - alert: RdmaProbeLoss
        expr: |
          increase(rdmameter_probes_lost_total[2m]) >= 3
          and increase(rdmameter_probes_lost_total[2m]) > 0.001 * increase(rdmameter_probes_sent_total[2m])
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }} is losing probes to {{ $labels.peer_host }}"
          description: "`rdmameter locate` with the URL of Prometheus names the host, cable or switch."

      - alert: RdmaSlowRoundTrip
        expr: |
          histogram_quantile(0.5, rate(rdmameter_probe_rtt_seconds_bucket[2m])) > 0.001
          unless rate(rdmameter_probes_untimed_total[2m]) > rate(rdmameter_probe_rtt_seconds_count[2m])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }} to {{ $labels.peer_host }} and back takes over 1 ms"
          description: "Look at the congestion and pause counters on that path."

      - alert: RdmaPortDown
        expr: rdmameter_port_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }} is down"
          description: "Check the cable, the switch and, on InfiniBand, the subnet manager."

      # The adapter also counts a flap that is over before the agent looks.
      - alert: RdmaPortFlapping
        expr: |
          max without (counter) (
            round(increase(rdmameter_port_downs_total[15m])) >= 3
            or round(increase(rdmameter_port_counter_total{counter="link_downed"}[15m])) >= 3
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }} went down three times or more in 15 minutes"
          description: "Clean or replace the cable and its transceivers."

      - alert: RdmaSymbolErrors
        expr: increase(rdmameter_port_counter_total{counter="symbol_error"}[1h]) > 120
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }} had over 120 symbol errors in an hour"
          description: "Clean or replace the cable and its transceivers."

      - alert: RdmaErrorCounterSaturated
        expr: |
          rdmameter_port_counter_total{counter="symbol_error"} == 65535
          or rdmameter_port_counter_total{counter="link_downed"} == 255
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }}: {{ $labels.counter }} has stopped at its maximum"
          description: "It can show no more errors. Check the cable, and reset the counters with `perfquery -R`."

      # The rest say that part of the fabric is not watched, and nothing against it.
      - alert: RdmameterAgentDown
        expr: max by (job, peer_host) (rdmameter_peer_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No agent has a reply from the agent on {{ $labels.peer_host }}"
          description: "Check that it runs, has the same list of hosts, and that UDP to its port passes."

      - alert: RdmameterRailNotProbed
        expr: max by (job, peer_host, device) (rdmameter_peer_port_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer_host }} has no working port that faces its peers' {{ $labels.device }}"
          description: "The agent's log there says which ports it left out or cannot use."

      - alert: RdmameterPortLeftOut
        expr: rdmameter_watch_ports_left_out > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has a port that looks like a rail, but is down or slow"
          description: "The agent's log there names it. Bring it up, or give the agent the rails with --device."

      - alert: RdmameterLinkNotProbed
        expr: |
          increase(rdmameter_probes_sent_total[5m]) == 0
          and on (job, agent, device, peer_host) rdmameter_peer_port_up == 1
          and on (job, agent, device) rdmameter_port_probing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} {{ $labels.device }} has stopped probing {{ $labels.peer_host }}"
          description: "Both ports are up. Read both agents' logs, and check that UDP passes both ways."
