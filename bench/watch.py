"""What the agent of `watch` costs, and how soon the shipped rules notice a cut. Arguments pick sections."""
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

from lab import LAB, ROOT, heading, show

PORT = 19510
RAILS = 8
NEW_HOST = ("import json, pathlib, sys, lab.softnic_layouts as layouts\n"
            "fabric = layouts.Fabric(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]))\n"
            "print(json.dumps([fabric.add_host('rails') for _ in range(int(sys.argv[3]))]))")


@contextmanager
def agents(count: int, *options: str) -> Iterator[int]:
    """Hosts with eight emulated mlx5 adapters each. Gives the process of the first one's agent."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, ExitStack() as running:
        hosts = json.loads(subprocess.check_output(
            [sys.executable, "-Bc", NEW_HOST, folder, ROOT / "build", str(count)], cwd=LAB.parent))
        started = []
        for number, environment in enumerate(hosts, 1):
            name = f"127.0.0.{number}"
            started.append(running.enter_context(subprocess.Popen(
                [str(ROOT / "build" / "rdmameter"), "watch", "--hosts", f"127.0.0.[1-{count}]", "--name", name,
                 "--listen", f"{name}:{PORT}", "--port", str(PORT), *options],
                env=os.environ | environment, stderr=subprocess.DEVNULL)))
            running.callback(started[-1].terminate)
        time.sleep(6)
        yield started[0].pid


def scrape(name: str = "sent") -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{PORT}/metrics") as page:
        return sum(map(int, re.findall(rf"^rdmameter_probes_{name}_total.* (\d+)$", page.read().decode(), re.M)))


def resident_kib(pid: int) -> int:
    return int(re.findall(r"^Rss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[0])


def cpu_seconds(pid: int) -> float:
    """Of the agent's own threads, and not that of the emulated adapters."""
    tasks = [task for task in Path(f"/proc/{pid}/task").iterdir()
             if task.name == str(pid) or (task / "comm").read_text().startswith(("prober", "MHD"))]
    assert len(tasks) == 3
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def cost() -> None:
    with agents(9) as pid:
        probes, cpu, began = scrape(), cpu_seconds(pid), time.monotonic()
        for _ in range(2):
            time.sleep(15)
            sent = scrape() - probes
        seconds = time.monotonic() - began
        show("8 rails, 8 peers, scraped every 15 s: % of a CPU per adapter",
             100 * (cpu_seconds(pid) - cpu) / seconds / RAILS, None, f"< 0.5 ({sent / seconds:.0f} probes a second)", 3)
        show("  resident MiB, with the emulator's", resident_kib(pid) / 1024, None, "< 20", 1)


def growth() -> None:
    """Each link's ring of 8192 open probes is first gone round once. The emulator loses what it has no CPU for."""
    deadline = time.monotonic() + 400

    def after(probes: int) -> int:
        while (sent := scrape()) < probes and time.monotonic() < deadline:
            time.sleep(1)
        return sent

    with agents(2, "--interval", "1ms") as pid:
        first = after(10000 * RAILS)
        before = resident_kib(pid)
        sent = after(first + 1000000) - first
        show(f"Growth over {sent} probes, KiB", resident_kib(pid) - before, None,
             f"0 (from {before}; {scrape('lost')} lost)", 0)


def alert() -> None:
    with tempfile.TemporaryDirectory() as folder:
        seen = json.loads(subprocess.check_output(
            [LAB / "cluster", "6", "--head", sys.executable, ROOT / "tests" / "watch_lab.py", folder, "shipped"]))
    named = [finding["hosts"] for finding in seen["cut"]["findings"]]
    show("From a cut to its alert, scraped every 15 s: seconds", seen["seconds_to_fire"], None, f"< 60 ({named})", 0)
    show("From the repair until it clears: seconds", seen["seconds_to_clear"], None, "", 0)


if __name__ == "__main__":
    heading("")
    for section in (cost, growth, alert):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
