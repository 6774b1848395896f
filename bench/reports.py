"""How well compare tells a slower device from the same one, and what a page costs."""
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from lab import RDMAMETER, ROOT, heading, lab, medians, shell, show

TRIALS = 20
REPAIRS = 3
SIMULATOR = ROOT / "build" / "tests" / "simulated-cluster"


def compare(old: Path, new: Path) -> "subprocess.CompletedProcess[str]":
    ended = subprocess.run([*shlex.split(RDMAMETER), "compare", old, new], stdout=subprocess.PIPE, text=True)
    assert ended.returncode in (0, 3, 4)
    return ended


def verdicts(folder: Path) -> None:
    """Each trial measures the device three times: as it was, the same again, and 10% slower."""
    for test, setting, usual, slower in (("bw", "REFDEV_GBPS", 100, 90),
                                         ("lat --op read", "REFDEV_LATENCY_NS", 1000, 1100)):
        statuses: dict[str, list[int]] = {"same": [], "slower": []}
        for _ in range(TRIALS):
            for name, value in ("old", usual), ("same", usual), ("slower", slower):
                shell(f"{setting}={value} {lab('refdev')} {RDMAMETER} {test} --repeat 5 --time 200ms "
                      f"--output {folder / name}")
            for name, seen in statuses.items():
                seen.append(compare(folder / "old", folder / name).returncode)
        show(f"{test}: exits 3 in {TRIALS} trials, 10% slower", statuses["slower"].count(3), None, ">= 19", 0)
        show(f"{test}: exits 0 in {TRIALS} trials, unchanged", statuses["same"].count(0), None, ">= 18", 0)
        show(f"{test}: exits 3 in {TRIALS} trials, unchanged", statuses["same"].count(3), None, "", 0)


def repair(folder: Path) -> None:
    """Five namespaces, of which one is slow and then is not."""
    mended = 0
    for _ in range(REPAIRS):
        for name, fault in ("old", "--slow 3"), ("new", ""):
            shell(f"{lab('cluster')} 5 {fault} {RDMAMETER} cluster --device fi:tcp --interface fab0 "
                  f"--output {folder / name} || test $? -ge 3")
        ended = compare(folder / "old", folder / "new")
        print(ended.stdout.splitlines()[0])
        mended += ended.returncode == 0 and "Mended: node3" in ended.stdout
    show(f"A repaired host is mended, with status 0, in {REPAIRS} trials", mended, None, f"= {REPAIRS}", 0)


def cost(path: Path, field: str) -> float:
    """One of time(1)'s figures for making a page."""
    return float(shell(f"/usr/bin/time -f {field} {RDMAMETER} report {path} --html {path}.html 2>&1").split()[-1])


def instructions(path: Path) -> float:
    log = shell(f"valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null "
                f"{RDMAMETER} report {path} --html {path}.html 2>&1")
    return float(log.split()[-1].replace(",", ""))


def simulate(folder: Path, hosts: int) -> Path:
    subprocess.run([SIMULATOR, str(hosts), "1", "5", "--output", folder / f"{hosts}.json"], capture_output=True)
    return folder / f"{hosts}.json"


def cluster(folder: Path) -> None:
    path = simulate(folder, 1024)
    show("A page of 1,024 hosts, s", medians(lambda: cost(path, "%e"), rounds=5)[0], None, "< 5")
    show("A page of 1,024 hosts, CPU s", cost(path, "%U") + cost(path, "%S"), None, "")
    show("A page of 1,024 hosts, MB", Path(f"{path}.html").stat().st_size / 1e6, None, "< 10")
    show("A page of 1,024 hosts, peak memory in MiB", cost(path, "%M") / 1024, None, "", 0)


def tenfold(result: Any) -> Any:
    return result | {"results": [row | {"params": row["params"] | {"queues": queues}}
                                 for queues in range(2, 12) for row in result["results"]]}


def growth(folder: Path) -> None:
    """Instructions stand for time: a usual page takes too little to be timed."""
    pairs = {"a cluster of 100 hosts": (simulate(folder, 100), simulate(folder, 316))}
    for name, options in ("sweep", "lat --op send,read --size 2..1M --repeat 3 --time 5ms"), \
            ("soak", "lat --op read --time 1s --interval 1ms"):
        usual, large = folder / f"{name}.json", folder / f"{name}-10.json"
        shell(f"REFDEV_LATENCY_NS=1000 {lab('refdev')} {RDMAMETER} {options} --output {usual}")
        large.write_text(json.dumps(tenfold(json.loads(usual.read_text()))))
        pairs[f"a {name}"] = usual, large
    for name, (usual, large) in pairs.items():
        show(f"Ten times {name}: times the instructions", instructions(large) / instructions(usual), None, "~ 10", 1)
        show(f"Ten times {name}: times the memory", cost(large, "%M") / cost(usual, "%M"), None, "~ 10", 1)


if __name__ == "__main__":
    heading("")
    shell(f"{shlex.quote(str(ROOT / 'scripts' / 'build'))} build -Dtests=enabled")
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        for section in (verdicts, repair, cluster, growth):
            if section.__name__ in sys.argv or len(sys.argv) == 1:
                section(Path(scratch))
