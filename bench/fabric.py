"""How often location names the right part, and what locate costs.

Arguments: the sections `cost`, `accuracy` and `large` (up to 4,096 hosts); `tiny` only tries them, at a small size.
"""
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
TINY = "tiny" in sys.argv


def simulate(folder: Path, mode: str, trials: int, *result: Path) -> dict[str, int]:
    command = [SIMULATOR, folder / "ibnetdiscover.txt", folder / "dump_fts.txt", mode, trials, *result]
    counts: dict[str, int] = json.loads(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))
    return counts


def score(folder: Path, name: str, trials: int) -> None:
    trials = 4 if TINY else trials
    for mode in "saved", "cover":
        counts = simulate(folder, mode, trials)
        show(f"{name}, {mode}: % of {counts['faults']} faults named", 100 * (counts["exact"] + counts["in_pair"]) /
             counts["faults"], None, ">= 98", 1)
        show(f"{name}, {mode}: % of runs blame the healthy", 100 * counts["false_blame"] / trials, None, "< 1", 1)
    show(f"{name}: rounds of cover", counts["rounds"], None, "<= 64", 0)


def accuracy(folder: Path) -> None:
    for hosts, rails, spines in [(32, 2, 4), (64, 1, 4), (128, 8, 8), (256, 2, 16)][:2 if TINY else None]:
        subprocess.run([LAB / "fattree", str(hosts), str(rails), str(spines), folder], check=True)
        score(folder, f"OpenSM, {hosts} x {rails}", 200)
    for hosts, radix, trials in [(64, 4, 400), (512, 8, 100)][:1 if TINY else None]:
        fat_tree(hosts, per_leaf=radix, per_pod=radix).save(folder)
        score(folder, f"3 tiers, {hosts}", trials)
        counts = simulate(folder, "no-routes", 4 if TINY else trials)
        show(f"3 tiers, {hosts}, no routes: % of runs blame the healthy",
             100 * counts["false_blame"] / counts["trials"], None, "< 1", 1)


def large(folder: Path) -> None:
    for hosts, per_pod in [(64, None), (256, 4)] if TINY else [(1024, None), (4096, 16)]:
        fat_tree(hosts, per_leaf=16, per_pod=per_pod).save(folder)
        score(folder, f"{3 if per_pod else 2} tiers, {hosts}", 40)


def locate_cost(folder: Path, hosts: int) -> tuple[int, float, float]:
    """Links, seconds and MiB, for all pairs on 8 rails with three faults. Each rail is a pod."""
    per_leaf = 4 if TINY else 32
    options = fat_tree(hosts, rails=8, per_leaf=per_leaf, per_pod=hosts // per_leaf).save(folder)
    simulate(folder, "saved", 1, folder / "result.json")
    result = json.loads(shell(f"/usr/bin/time -o {folder}/time -f '%e %M' {RDMAMETER} locate {folder}/result.json "
                              f"{shlex.join(options)} --json; test $? = 3"))
    seconds, kib = (folder / "time").read_text().split()[-2:]
    return result["results"][-1]["links"], float(seconds), float(kib) / 1024


def cost(folder: Path) -> None:
    few, many = (32, 100) if TINY else (320, 1024)
    small, full = locate_cost(folder, few), locate_cost(folder, many)
    show(f"locate, {many:,} hosts with 8 rails, s", full[1], None, "< 10")
    show(f"locate, {many:,} hosts with 8 rails, MiB", full[2], None, "< 2048", 0)
    for what, before, after in zip(("links", "time", "memory"), small, full):
        show(f"From {few} to {many:,} hosts: times the {what}", after / before, None, "~ 10", 1)


if __name__ == "__main__":
    print("No simulated fault is on a part that no route uses, or on a cable of a switch that is faulty itself.")
    print("A fault counts as named if it is alone or in a pair. Rails of two leaves (32 x 2) cannot reach 98%.")
    heading("")
    shell(f"{shlex.quote(str(ROOT / 'scripts' / 'build'))} build -Dtests=enabled")
    asked = [name for name in sys.argv[1:] if name != "tiny"] or ["cost", "accuracy"]
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        for section in (cost, accuracy, large):
            if section.__name__ in asked:
                section(Path(scratch))
