"""Whether figures stay true beside a busy loop, at any pace and in short intervals. Arguments pick sections."""
import json
import math
import os
import random
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Iterator

from lab import CPU, RDMAMETER, ROOT, floor, heading, lab, perftest, row, shell, show

LATENCY = "REFDEV_LATENCY_NS=1000"
LINE = "REFDEV_GBPS=400"
IB_WRITE_BW = shlex.quote(str(ROOT / "build" / "compat" / "ib_write_bw"))


@contextmanager
def busy_loop(cpu: int, after_seconds: float = 0) -> Iterator[None]:
    script = f"sleep {after_seconds}; while :; do :; done"
    with subprocess.Popen(["timeout", "300", "taskset", "-c", str(cpu), "sh", "-c", script]) as loop:
        try:
            yield
        finally:
            loop.terminate()


def free_row(options: str, device: str = LINE) -> Any:
    """A row of a run that chooses its own CPU."""
    return json.loads(shell(f"{device} {lab('refdev')} {RDMAMETER} {options} --timeout 60s --json"))["results"][-1]


def percent_off(figure: float, truth: float) -> float:
    return abs(100 * figure / truth - 100)


def latency() -> None:
    truth_ns = 1000 * statistics.median(floor("latency", LATENCY) for _ in range(5))
    for what, options, clock in (("", "", ""), (", 3 us clock", "--clock monotonic", "REFDEV_CLOCK_NS=3000")):
        with busy_loop(CPU):
            runs = [row(f"lat --op read --time 500ms {options}", f"{LATENCY} {clock}")["latency_ns"] for _ in range(20)]
        show(f"20 runs beside a busy loop{what}: least minimum / 2 us", min(run["min"] for run in runs) / 2000, None,
             ">= 0.98", 3)
        show("  the worst median, % off the floor's", max(percent_off(run["p50"], truth_ns) for run in runs), None,
             "<= 1")


def paced_case(pick: random.Random) -> str:
    """A run of about half a second, at a rate that both the link and one CPU can reach."""
    size = 8 << pick.randrange(23)
    queues = min(pick.choice([1, 2, 7, 64, 256]), (256 << 20) // size)
    rate = round(2 * (min(2e6, 360e9 / 8 / size) / 2) ** pick.random())
    count = math.ceil(rate / 2 / queues)
    length = f"--count {count}" if pick.random() < 0.5 and count * queues <= 2 * rate else "--time 500ms"
    return f"--size {size} --queues {queues} --rate {rate} {length}"


def pace() -> None:
    pick = random.Random(1)
    cases = ["--size 1M --queues 256 --rate 1Gbps --time 1s", "--rate 1", "--size 32M --rate 2", "--size 8 --rate 2",
             "--rate 9 --queues 7 --threads 2", *(paced_case(pick) for _ in range(50))]
    rows = {case: free_row(f"bw {case} --interval 10ms" if "--time" in case else f"bw {case}") for case in cases}
    off, worst = max((percent_off(got["achieved_per_second"], got["offered_per_second"]), case)
                     for case, got in rows.items())
    show(f"{len(rows)} paced runs: the worst, % off the offered rate", off, None,
         f"<= 1 ({worst}; {sum('starved' in got for got in rows.values())} starved)")
    show("  the highest interval or peak, Gb/s", max(map(highest_gbps, rows.values())), None, "<= 404")
    for options, truth in (("-D 2 --rate_limit=5 --rate_units=M", 5), ("-s 8M -D 5 --rate_limit=1 --report_gbits", 1)):
        command = f"{IB_WRITE_BW} {options} --rate_limit_type=SW"
        show(f"ib_write_bw {options}", perftest(command, 3, LINE), None, str(truth))


def highest_gbps(got: Any) -> float:
    return float(max([got["peak_gbps"] or got["gbps"], *(each["gbps"] for each in got.get("intervals", []))]))


def intervals() -> None:
    for options in ("--size 8M --queues 64", "--size 32M", "--size 64k"):
        for interval in ("1ms", "10ms"):
            got = free_row(f"bw {options} --interval {interval} --time 500ms")
            median = statistics.median(each["gbps"] for each in got["intervals"])
            show(f"{options}, {interval} intervals: the highest, Gb/s", highest_gbps(got), None,
                 f"<= 404 (the median is {median:.1f})")


def starved() -> None:
    def judge(what: str, rows: list[Any]) -> None:
        wrong = sum(percent_off(got["gbps"], 400) > 5 and "starved" not in got for got in rows)
        show(f"{what}: unmarked and over 5% off", wrong, None,
             f"0 ({sum('starved' in got for got in rows)} of {len(rows)} starved; "
             f"least {min(got['gbps'] for got in rows):.0f} Gb/s)", 0)

    with busy_loop(CPU):
        judge("Pinned beside a busy loop", [row(f"bw --time {ms}ms", LINE) for ms in (5, 20, 100, 500) * 3])
        judge("Free, with a busy loop on one CPU", [free_row("bw --time 500ms") for _ in range(5)])
    late = []
    for cpu in sorted(os.sched_getaffinity(0))[:2] * 3:
        with busy_loop(cpu, after_seconds=0.4):
            late.append(free_row("bw --time 1s"))
    judge("Free, and a busy loop starts mid-run", late)
    with ThreadPoolExecutor(2) as pool:
        judge("Two runs at once", list(pool.map(free_row, ["bw --time 500ms"] * 10)))
    kinds = ("bw --time 300ms", "lat --op read --time 300ms", "lat --time 300ms", "bw --op send --time 300ms",
             "lat --count 1000")
    show("Starved rows in 100 runs on a quiet machine", sum("starved" in free_row(kind) for kind in kinds * 20), None,
         "0", 0)


def sweep() -> None:
    """A message takes 52 us on the link and is complete 1 ms later, so 20 in flight fill it. The grid has 16 and 32."""
    line = "bw --queues 1..16 --depth 1,8,64 --signal-every 1 --time 200ms --json"
    device = "REFDEV_LATENCY_NS=500000 REFDEV_GBPS=10"
    named = [json.loads(shell(f"{device} {lab('refdev')} {RDMAMETER} {line}"))["sweeps"][0]["cheapest"]["setting"]
             for _ in range(3)]
    show("Sweeps of 3 that name 4 QPs at depth 8", named.count({"queues": 4, "depth": 8}), None, "3", 0)


def tail() -> None:
    planted = "REFDEV_LATENCY_NS=5000 REFDEV_SPIKE_NS=200000 REFDEV_SPIKE_EVERY=975"
    rows = [free_row("lat --op read", planted) for _ in range(5)]
    periods = [(got["tail"].get("period_ns", 0), 975e9 * got["seconds"] / got["operations"]) for got in rows]
    show("A stall every 10 ms: worst error of its period, %", max(percent_off(*pair) for pair in periods), None,
         f"1 (periods {min(periods)[0] / 1e6:.2f} to {max(periods)[0] / 1e6:.2f} ms)", 2)
    show("Those blamed on time off the CPU, of 5", sum(got["tail"]["off_cpu"] for got in rows), None, "0", 0)
    with busy_loop(CPU):
        rows = [row("lat --op read --time 300ms", LATENCY) for _ in range(5)]
    show("Beside a busy loop, blamed on it, of 5", sum(got["tail"]["off_cpu"] for got in rows), None, "5", 0)


if __name__ == "__main__":
    heading("")
    for section in (latency, pace, intervals, starved, sweep, tail):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
