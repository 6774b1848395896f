"""Agents of `watch` and a real Prometheus, on loopback or in the lab's namespaces."""
import json
import os
import urllib.parse
import urllib.request
from itertools import cycle

from prometheus_client.parser import text_string_to_metric_families

from harness import ROOT, free_port, wait_until

ALERTS = ROOT / "deploy" / "alerts.yml"
QUICK = "--interval 20ms --timeout 400ms"
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def find(self, name, **labels):
        return [sample for sample in self.samples
                if sample.name == f"rdmameter_{name}" and labels.items() <= sample.labels.items()]

    def values(self, name, **labels):
        return [sample.value for sample in self.find(name, **labels)]

    def total(self, name, **labels):
        assert self.values(name, **labels), f"no {name} with {labels} in\n{self.text}"
        return sum(self.values(name, **labels))


class Agent:
    """The agent of one loopback address. The agents of a cluster share a port.

    It has one CPU with its emulated adapter, since an adapter that is held up while its agent runs is real loss.
    """
    cpus = cycle(os.sched_getaffinity(0))

    def __init__(self, machine, name, port, hosts, options=QUICK):
        self.name, self.port = name, port
        self.process = machine.spawn(f"taskset -c {next(self.cpus)}", machine.program,
                                     f"watch --name {name} --listen {name}:{port} --port {port} --hosts", [hosts],
                                     options).wait_for("is listening")

    def scrape(self):
        with fetch(f"http://{self.name}:{self.port}/metrics", timeout=60) as answer:
            return Metrics(answer.read().decode())

    def until(self, condition, what="the metrics to change"):
        return wait_until(lambda: condition(metrics := self.scrape()) and metrics, what)

    def probes(self, links, more=20, **labels):
        """Waits until each of so many links has had more answers."""
        def answered(metrics):
            return [sent - lost for sent, lost in zip(metrics.values("probes_sent_total", **labels),
                                                      metrics.values("probes_lost_total", **labels))]

        before = answered(self.until(lambda metrics: len(answered(metrics)) == links, f"{links} links"))
        return self.until(lambda metrics: all(now >= then + more for now, then in zip(answered(metrics), before)),
                          "answers on every link")


class Prometheus:
    def __init__(self, machine, folder, config):
        self.url = f"http://127.0.0.1:{free_port()}"
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.process = machine.spawn("prometheus --storage.tsdb.retention.time=100y",
                                     [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data",
                                      f"--web.listen-address={self.url.removeprefix('http://')}"])
        self.process.wait_for("ready to receive")

    def query(self, query, **fields):
        form = urllib.parse.urlencode({"query": query, **fields}).encode()
        with fetch(f"{self.url}/api/v1/query", form, timeout=60) as answer:
            return json.load(answer)["data"]["result"]
