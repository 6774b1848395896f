"""cluster [verdict|large|scale|largest|lab]: how often the verdict is right, what it costs, and how long a test takes.

`large` is the verdict on 1,024 and 4,096 hosts, and `largest` the cost of 4,096 with 8 rails. They run only if named.
"""
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from lab import LAB, ROOT

sys.path.append(str(ROOT / "tests"))
planted = import_module("planted")

SIMULATED = ROOT / "build" / "tests" / "simulated-cluster"
RDMAMETER = ROOT / "build" / "rdmameter"
RUNS_IN_LAB = 10
HOSTS = tuple(f"node{k}" for k in range(1, 9))

# The lab's options, the interfaces, and the findings that are right.
LAB_CASES: list[tuple[str, str, set[tuple[str, ...]]]] = [
    ("8", "fab0", set()),
    ("8 --slow 3 --cut 2,5", "fab0", {("slow", "node3"), ("unreachable", "node2", "node5")}),
    ("8 --leaf 5,100", "fab0", {("slow_group", *HOSTS[4:])}),
    ("8 --leaf 5,100 --slow 6", "fab0", {("slow_group", *HOSTS[4:]), ("slow", "node6")}),
    ("8 --rail 50", "fab0,fab1", {("slow_rail", *HOSTS)}),
]


class Run(NamedTuple):
    status: int
    last_line: str
    seconds: float
    gib: float


def timed(*command: object, env: dict[str, str]) -> Run:
    """The seconds are of CPU time."""
    ended = subprocess.run(["/usr/bin/time", "-qf", "\n%U %S %M", *map(str, command)], env=os.environ | env,
                           stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, timeout=1800)
    *_, last_line, usage = ended.stderr.splitlines()
    user, system, kib = map(float, usage.split())
    return Run(ended.returncode, last_line, user + system, kib / 2**20)


def score(runs_by_hosts: dict[int, int]) -> None:
    print(f"{'hosts':>6}{'runs':>7}{'faults':>8}{'named':>8}{'runs with false blame':>24}{'faulty runs that pass':>24}")
    for hosts, runs in runs_by_hosts.items():
        faults = missed = false = passed = 0
        for seed in range(runs):
            run = timed(SIMULATED, hosts, 1000 + seed, seed % 6, env=planted.MIXED)
            summary = json.loads(run.last_line)
            faults += len(summary["planted"])
            missed += len(planted.missed(summary))
            false += bool(planted.false(summary))
            passed += bool(summary["planted"]) and run.status == 0
        print(f"{hosts:>6}{runs:>7}{faults:>8}{faults - missed:>8}{false:>24}{passed:>24}", flush=True)


def verdict() -> None:
    score({16: 1200, 32: 600, 64: 600, 256: 180})


def large() -> None:
    score({1024: 36, 4096: 6})


def cost(cases: list[tuple[int, int, str]]) -> None:
    print(f"{'hosts':>6}{'rails':>6}{'pattern':>8}{'turns':>7}{'seconds':>9}{'GiB':>6}{'MB':>8}"
          f"{'report: seconds':>17}{'GiB':>6}")
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved")
        for hosts, rails, pattern in cases:
            run = timed(SIMULATED, hosts, 1, 5, "--pattern", pattern, "--output", saved,
                        env=planted.MIXED | {"SIMULATED_RAILS": str(rails)})
            report = timed(RDMAMETER, "report", saved, env={})
            if report.status:
                sys.exit(f"report did not open it: {report.last_line}")
            print(f"{hosts:>6}{rails:>6}{pattern:>8}{json.loads(run.last_line)['turns']:>7}{run.seconds:>9.2f}"
                  f"{run.gib:>6.2f}{saved.stat().st_size / 1e6:>8.2f}{report.seconds:>17.2f}{report.gib:>6.2f}",
                  flush=True)
            saved.unlink()


def scale() -> None:
    sizes = (64, 1), (1024, 1), (1024, 8), (4096, 1)
    cost([(hosts, rails, pattern) for hosts, rails in sizes for pattern in ("pairs", "quick")])


def largest() -> None:
    cost([(4096, 8, "pairs")])


def lab() -> None:
    for options, interfaces, truth in LAB_CASES:
        right, unjudged, times = 0, 0, []
        statuses = (3,) if truth else (0, 4)
        for _ in range(RUNS_IN_LAB):
            began = time.monotonic()
            ended = subprocess.run([str(LAB / "cluster"), *options.split(), str(RDMAMETER), "cluster",
                                    "--device", "fi:tcp", "--interface", interfaces, "--json"],
                                   stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
            times.append(time.monotonic() - began)
            found = {(finding["kind"], *finding["hosts"]) for finding in json.loads(ended.stdout)["findings"]}
            right += found == truth and ended.returncode in statuses
            unjudged += ended.returncode == 4
        print(f"cluster {options}: right in {right} of {RUNS_IN_LAB}, {unjudged} of all with status 4, "
              f"in {min(times):.0f} to {max(times):.0f} s", flush=True)


if __name__ == "__main__":
    parts: list[Any] = [verdict, large, scale, largest, lab]
    for part in parts:
        if part.__name__ in (sys.argv[1:] or ["verdict", "scale", "lab"]):
            part()
