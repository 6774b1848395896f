"""cluster [verdict|large|scale|largest|lab]: how often the verdict is right, what it costs, and how long a test takes.

`large` is the verdict on 1,024 and 4,096 hosts, and `largest` the cost of 4,096 with 8 rails. They run only if named.
`lab` takes options, such as `lab --cases leaf rail --runs 5 --test bw`.
"""
import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Callable, NamedTuple

from lab import LAB, ROOT

sys.path.append(str(ROOT / "tests"))
planted = import_module("planted")

SIMULATED = ROOT / "build" / "tests" / "simulated-cluster"
RDMAMETER = ROOT / "build" / "rdmameter"
HOSTS = tuple(f"node{k}" for k in range(1, 9))

# The lab's options, the interfaces, and the findings that are right.
LAB_CASES: dict[str, tuple[str, str, set[tuple[str, ...]]]] = {
    "healthy": ("8", "fab0", set()),
    "slow-cut": ("8 --slow 3 --cut 2,5", "fab0", {("slow", "node3"), ("unreachable", "node2", "node5")}),
    "leaf": ("8 --leaf 5,100", "fab0", {("slow_group", *HOSTS[4:])}),
    "leaf-slow": ("8 --leaf 5,100 --slow 6", "fab0", {("slow_group", *HOSTS[4:]), ("slow", "node6")}),
    "rail": ("8 --rail 50", "fab0,fab1", {("slow_rail", *HOSTS)}),
}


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


def run_in_lab(case: str, test: str) -> tuple[bool, int, float]:
    """Whether the verdict was right, the exit status and the seconds."""
    options, interfaces, truth = LAB_CASES[case]
    began = time.monotonic()
    ended = subprocess.run([str(LAB / "cluster"), *options.split(), str(RDMAMETER), "cluster", "--device", "fi:tcp",
                            "--interface", interfaces, "--test", test, "--json"],
                           stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    seconds = time.monotonic() - began
    if not ended.stdout:
        sys.exit(ended.stderr)
    result = json.loads(ended.stdout)
    found = {(finding["kind"], *finding["hosts"]) for finding in result["findings"]}
    right = found == truth and ended.returncode in ((3,) if truth else (0, 4))
    said = [" ".join(finding) for finding in sorted(found)] or ["no finding"]
    said += [f"not judged: {entry['code']}" for entry in result.get("not_judged", [])]
    print(f"  {case}: {'right' if right else 'WRONG'}, exit {ended.returncode}, {seconds:.1f} s: {'; '.join(said)}",
          flush=True)
    return right, ended.returncode, seconds


def lab(cases: list[str], runs: int, test: str) -> None:
    for case in cases:
        rights, statuses, times = zip(*(run_in_lab(case, test) for _ in range(runs)))
        print(f"cluster {LAB_CASES[case][0]}: right in {sum(rights)} of {runs}, {statuses.count(4)} of all with "
              f"status 4, in {min(times):.0f} to {max(times):.0f} s", flush=True)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {"verdict": verdict, "large": large, "scale": scale, "largest": largest,
                                            "lab": lambda: lab(asked.cases, asked.runs, asked.test)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["verdict", "scale", "lab"])
    parser.add_argument("--cases", nargs="+", choices=LAB_CASES, default=list(LAB_CASES))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--test", default="bw,lat")
    asked = parser.parse_args()
    if set(asked.parts) - set(parts) or asked.runs < 1:
        parser.error(f"the parts are {', '.join(parts)}, and there must be a run")
    for part in asked.parts:
        parts[part]()


if __name__ == "__main__":
    main()
