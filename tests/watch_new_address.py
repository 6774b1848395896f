"""On the head of `lab/cluster 2 --head`: node1 gets another address. Prints each agent's rails once it probes again."""
import subprocess
from contextlib import closing
from pathlib import Path

from harness import NO_DEVICES, RDMAMETER, Host, wait_until
from watching import Metrics, fetch


def scrape(node):
    return Metrics(fetch(f"http://{node}:9510/metrics", timeout=60).read().decode())


def answered(node):
    metrics = scrape(node)
    return sum(metrics.values("probes_sent_total")) - sum(metrics.values("probes_lost_total"))


def wait_for_answers(node):
    wait_until(lambda: sum(scrape(node).values("peer_up")) == 1, "a reply")
    before = answered(node)
    wait_until(lambda: answered(node) >= before + 5, "answers")


with closing(Host(LD_PRELOAD=NO_DEVICES, no_proxy="*")) as head:
    agents = [head.spawn("/run/enter", name, "exec", RDMAMETER, "watch --hosts node1,node2 --device fi:tcp",
                         "--interval 20ms --timeout 100ms").wait_for("is listening") for name in ("node1", "node2")]
    wait_for_answers("node1")
    subprocess.run("ip -n node1 addr flush mgmt0 && ip -n node1 addr add 192.0.2.11/24 dev mgmt0", shell=True,
                   check=True)
    hosts = Path("/run/hosts")
    hosts.write_text(hosts.read_text().replace("192.0.2.1 ", "192.0.2.11 "))
    agents[0].wait_for("listed address is now 192.0.2.11")
    for name in "node2", "node1":
        wait_for_answers(name)
        print(*(each.labels["interface"] for each in scrape(name).find("port_info")))
