"""cluster [verdict|scale|lab]: how often the verdict is right, what it costs, and how long a test takes."""
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from lab import LAB, ROOT

SIMULATED = ROOT / "build" / "tests" / "simulated-cluster"
RUNS = {16: 1200, 64: 600, 256: 300, 1024: 60, 4096: 12}
RUNS_IN_LAB = 10


def causes(findings: Any) -> set[tuple[str, ...]]:
    return {(finding["kind"], *finding["hosts"]) for finding in findings}


def simulate(hosts: int, seed: int, faults: int, *options: str) -> tuple[Any, float, float]:
    """Its summary, seconds and GiB."""
    command = ["/usr/bin/time", "-qf", "\n%e %M", str(SIMULATED), str(hosts), str(seed), str(faults), *options]
    *_, summary, usage = subprocess.run(command, capture_output=True, text=True, timeout=600).stderr.splitlines()
    return json.loads(summary), float(usage.split()[0]), float(usage.split()[1]) / 2**20


def verdict() -> None:
    print(f"{'hosts':>6}{'runs':>7}{'faults':>8}{'named':>8}{'runs with false blame':>24}")
    for hosts, runs in RUNS.items():
        planted = named = false = 0
        for seed in range(runs):
            summary = simulate(hosts, 1000 + seed, seed % 6)[0]
            truth, found = causes(summary["planted"]), causes(summary["found"])
            planted, named, false = planted + len(truth), named + len(truth & found), false + bool(found - truth)
        print(f"{hosts:>6}{runs:>7}{planted:>8}{named:>8}{false:>24}", flush=True)


def scale() -> None:
    print(f"{'hosts':>6}{'pattern':>8}{'turns':>7}{'seconds':>9}{'GiB':>7}{'with --output: seconds':>24}{'MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for hosts in 64, 1024, 4096:
            for pattern in "pairs", "quick":
                summary, seconds, gib = simulate(hosts, 1, 5, "--pattern", pattern)
                saving = simulate(hosts, 1, 5, "--pattern", pattern, "--output", f"{folder}/saved")[1]
                print(f"{hosts:>6}{pattern:>8}{summary['turns']:>7}{seconds:>9.2f}{gib:>7.2f}{saving:>24.2f}"
                      f"{Path(folder, 'saved').stat().st_size / 1e6:>9.2f}", flush=True)


def lab() -> None:
    for hosts, truth in (("8 --slow 3 --cut 2,5", {("slow", "node3"), ("unreachable", "node2", "node5")}),
                         ("8", set())):
        right, unjudged, times = 0, 0, []
        statuses = (3,) if truth else (0, 4)
        for _ in range(RUNS_IN_LAB):
            began = time.monotonic()
            ended = subprocess.run([str(LAB / "cluster"), *hosts.split(), str(ROOT / "build" / "rdmameter"), "cluster",
                                    "--device", "fi:tcp", "--interface", "fab0", "--json"],
                                   stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
            times.append(time.monotonic() - began)
            right += causes(json.loads(ended.stdout)["findings"]) == truth and ended.returncode in statuses
            unjudged += ended.returncode == 4
        print(f"cluster {hosts}: right in {right} of {RUNS_IN_LAB}, {unjudged} of all with status 4, "
              f"in {min(times):.0f} to {max(times):.0f} s")


if __name__ == "__main__":
    for part in verdict, scale, lab:
        if sys.argv[1:] in ([], [part.__name__]):
            part()
