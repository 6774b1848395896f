"""watch_lab.py FOLDER quick|shipped: runs on the head of `lab/cluster 6 --head`, and prints what it saw as JSON.

It cuts a pair, repairs it, and stops an agent. `quick` shortens every interval and the rules' two minutes.
"""
import json
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import NO_DEVICES, RDMAMETER, Host, wait_until
from watching import ALERTS, Prometheus, fetch

NODES = [f"node{k}" for k in range(1, 7)]


def nft(node, commands):
    subprocess.run(["ip", "netns", "exec", node, "nft", commands], check=True)


def timed(condition, what):
    began = time.monotonic()
    return wait_until(condition, what, 400), round(time.monotonic() - began, 1)


def run(host, folder, quick):
    rules = ALERTS.read_text()
    (folder / "rules.yml").write_text(rules.replace("[2m]", "[6s]").replace("15s", "500ms") if quick else rules)
    agents = {node: host.spawn("/run/enter", node, "exec", RDMAMETER, "watch --hosts 'node[1-6]' --device fi:tcp",
                               "--interface fab0", "--interval 100ms" * quick) for node in NODES}
    prometheus = Prometheus(host, folder, {
        "global": {"scrape_interval": "500ms" if quick else "15s"}, "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "rdmameter", "static_configs": [{"targets": [f"{n}:9510" for n in NODES]}]}]})

    def alerts():
        return sorted([each["metric"].get(key) for key in ("alertname", "agent", "peer_host")]
                      for each in prometheus.query('ALERTS{alertstate="firing"}'))

    def locate():
        ended = host.start("locate", prometheus.url, "--json --span", "5s" if quick else "1min").wait()
        return {"status": ended.status, **ended.result}

    def count(query):
        return len(prometheus.query(query))

    def locate_with_fresh_data():
        """A scrape that outlasts its interval fails, and that agent's data is then rightly called stale or missing."""
        def attempt():
            result = locate()
            has_gap = any(entry["code"] in ("stale", "no_data") for entry in result.get("not_judged", []))
            return None if has_gap and count("min_over_time(up[30s]) == 0") else result
        return wait_until(attempt, "every scrape to succeed")

    wait_until(lambda: count("increase(rdmameter_probes_sent_total[1m]) >= 20") == 30, "probes on every link")
    seen = {"healthy": locate_with_fresh_data(), "alerts_before": alerts(),
            "metrics": fetch("http://node1:9510/metrics").read().decode()}

    for node, other in ("node2", 5), ("node5", 2):
        nft(node, "add table ip cut; add chain ip cut in { type filter hook input priority 0; }; "
                  f"add rule ip cut in ip saddr 198.51.100.{other} drop")
    _, seen["seconds_to_fire"] = timed(alerts, "an alert")
    wait_until(lambda: len(alerts()) >= 2 and count("rdmameter_peer_reachable == 0") >= 2, "both ends to see it")
    seen.update(alerts=alerts(), cut=locate_with_fresh_data())

    for node in "node2", "node5":
        nft(node, "delete table ip cut")
    _, seen["seconds_to_clear"] = timed(lambda: not alerts(), "the alert to clear")
    seen["repaired"] = locate_with_fresh_data()

    agents["node4"].signal(signal.SIGTERM)
    wait_until(lambda: count("rdmameter_peer_up == 0") == 5, "the others to miss the agent")
    seen.update(stopped=locate(), alerts_after=alerts(), log=agents["node2"].err,
                lossy_links=count("max_over_time(rdmameter_probes_lost_total[1h]) > 0"))
    return seen


if __name__ == "__main__":
    with closing(Host(LD_PRELOAD=NO_DEVICES, no_proxy="*")) as head:
        print(json.dumps(run(head, Path(sys.argv[1]), sys.argv[2] == "quick")))
