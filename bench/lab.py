"""What the benchmarks share: running things on the reference device, and comparing them fairly."""
import json
import os
import shlex
import statistics
import subprocess
from pathlib import Path
from typing import Any, Callable, Optional

ROOT = Path(__file__).resolve().parent.parent
LAB = ROOT / "tests" / "lab"
RDMAMETER = shlex.quote(str(ROOT / "build" / "rdmameter"))
FLOOR = ROOT / "build" / "floor"
ROUNDS = 9

# The client's CPU. A machine's cores can differ from minute to minute, so all contenders get this one.
CPU = max(os.sched_getaffinity(0))


def lab(script: str) -> str:
    return shlex.quote(str(LAB / script))


def shell(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True, timeout=300).stdout


def row(options: str, device: str = "") -> Any:
    """rdmameter's last row, on the reference device with the given REFDEV_* settings."""
    return json.loads(shell(f"{device} {lab('refdev')} {RDMAMETER} {options} --cpu {CPU} --json"))["results"][-1]


def floor(mode: str, device: str = "", cpu: int = CPU) -> float:
    if not FLOOR.exists():
        subprocess.run(["cc", "-O2", ROOT / "bench" / "floor.c", "-libverbs", "-o", FLOOR], check=True)
    return float(shell(f"{device} {lab('refdev')} taskset -c {cpu} {shlex.quote(str(FLOOR))} {mode}").split()[0])


def perftest(command: str, column: int, device: str = "") -> float:
    """One figure of the last row that a perftest-style command prints."""
    return float(shell(f"{device} {lab('refdev')} {lab('pair')} {command} -F").splitlines()[-2].split()[column])


def usage(command: str) -> tuple[float, float]:
    """Seconds from start to exit, and peak memory in MiB, of a command on the reference device."""
    script = f"TIMEFORMAT=%3R; time /usr/bin/time -f %M {command} >/dev/null"
    kib, seconds = shell(f"{lab('refdev')} bash -c {shlex.quote(script)} 2>&1").split()[-2:]
    return float(seconds), float(kib) / 1024


def alternate(*contenders: Callable[[], float], rounds: int = ROUNDS) -> list[list[float]]:
    """Each contender's figures, taken in turns so that noise falls on all alike."""
    return [list(figures) for figures in zip(*([measure() for measure in contenders] for _ in range(rounds)))]


def medians(*contenders: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    return [statistics.median(figures) for figures in alternate(*contenders, rounds=rounds)]


def ratios(reference: Callable[[], float], *contenders: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """For each contender, the median of its ratios to the reference in the same round."""
    base, *others = alternate(reference, *contenders, rounds=rounds)
    return [statistics.median(a / b for a, b in zip(figures, base)) for figures in others]


def show(what: str, ours: float, theirs: Optional[float], target: str, digits: int = 2) -> None:
    peer = "-" if theirs is None else f"{theirs:.{digits}f}"
    print(f"{what:<64}{ours:>10.{digits}f}{peer:>10}  {target}", flush=True)


def heading(peer: str) -> None:
    print(f"{'':<64}{'rdmameter':>10}{peer:>10}  target")
