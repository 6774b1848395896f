"""How often location names the right part, and what locate costs. The argument `large` goes up to 4,096 hosts."""
import json
import shlex
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from lab import LAB, RDMAMETER, ROOT, heading, shell, show

sys.path.append(str(ROOT / "tests"))
fat_tree = import_module("fabrics").fat_tree
SIMULATOR = ROOT / "build" / "tests" / "simulated-fabric"


def simulate(folder: Path, mode: str, trials: int, *result: Path) -> dict[str, int]:
    command = [SIMULATOR, folder / "ibnetdiscover.txt", folder / "dump_fts.txt", mode, trials, *result]
    counts: dict[str, int] = json.loads(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))
    return counts


def score(folder: Path, name: str, trials: int) -> None:
    for mode in "saved", "cover":
        counts = simulate(folder, mode, trials)
        show(f"{name}, {mode}: % of {counts['faults']} faults named", 100 * (counts["exact"] + counts["in_pair"]) /
             counts["faults"], None, ">= 98", 1)
        show(f"{name}, {mode}: % of runs blame the healthy", 100 * counts["false_blame"] / trials, None, "< 1", 1)
    show(f"{name}: rounds of cover", counts["rounds"], None, "<= 64", 0)


def accuracy(folder: Path) -> None:
    for hosts, rails, spines in (64, 1, 4), (128, 8, 8), (256, 2, 16):
        subprocess.run([LAB / "fattree", str(hosts), str(rails), str(spines), folder], check=True)
        score(folder, f"OpenSM, {hosts} x {rails}", 200)
    for hosts, radix, trials in (64, 4, 400), (512, 8, 100):
        fat_tree(hosts, per_leaf=radix, per_pod=radix).save(folder)
        score(folder, f"3 tiers, {hosts}", trials)


def large(folder: Path) -> None:
    for hosts, per_pod in (1024, None), (4096, 16):
        fat_tree(hosts, per_leaf=16, per_pod=per_pod).save(folder)
        score(folder, f"{3 if per_pod else 2} tiers, {hosts}", 40)


def locate_cost(folder: Path, hosts: int, per_pod: int) -> tuple[float, float]:
    """Seconds and MiB, for all pairs on 8 rails with three faults."""
    options = fat_tree(hosts, rails=8, per_leaf=32, per_pod=per_pod).save(folder)
    simulate(folder, "saved", 1, folder / "result.json")
    seconds, kib = shell(f"/usr/bin/time -f '%e %M' {RDMAMETER} locate {folder / 'result.json'} {shlex.join(options)} "
                         "2>&1 || test $? = 3").split()[-2:]
    return float(seconds), float(kib) / 1024


def cost(folder: Path) -> None:
    small, full = locate_cost(folder, 320, 10), locate_cost(folder, 1024, 32)
    show("locate, 1,024 hosts with 8 rails, s", full[0], None, "< 10")
    show("locate, 1,024 hosts with 8 rails, MiB", full[1], None, "< 2048", 0)
    show("Ten times the links: times the time", full[0] / small[0], None, "~ 10", 1)
    show("Ten times the links: times the memory", full[1] / small[1], None, "~ 10", 1)


if __name__ == "__main__":
    heading("")
    shell(f"{shlex.quote(str(ROOT / 'scripts' / 'build'))} build -Dtests=enabled")
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        for section in (cost, accuracy, large):
            if section.__name__ in (sys.argv[1:] or ["cost", "accuracy"]):
                section(Path(scratch))
