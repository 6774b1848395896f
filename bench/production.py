"""Schedules, threads and soaks on the reference device."""
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import LAB, RDMAMETER, ROOT, floor, heading, lab, ratios, row, shell, show

LATENCY = "REFDEV_LATENCY_NS=1000"
CPUS = sorted(os.sched_getaffinity(0))[:2]


def open_loop() -> None:
    stalls = f"{LATENCY} REFDEV_SPIKE_NS=20000000 REFDEV_SPIKE_EVERY=10000"
    for what, rate, target in (("at 50k a second", "--rate 50k", "> 15000"), ("in a closed loop", "", "about 2")):
        show(f"p99 with a 20 ms stall in every 10,000 reads, {what}, us",
             row(f"lat --op read {rate}", stalls)["latency_ns"]["p99"] / 1000, None, target)
    for test in ("lat", "bw"):
        for rate in ("1k", "10k", "100k", "1M"):
            got = row(f"{test} --op read --size 8 --rate {rate}", LATENCY)
            show(f"{test}: achieved rate, % off {rate} a second",
                 100 * got["achieved_per_second"] / got["offered_per_second"] - 100, None, "within 1")


def threads() -> None:
    def two_floors() -> float:
        with ThreadPoolExecutor() as pool:
            return sum(pool.map(lambda cpu: floor("rate", cpu=cpu), CPUS))

    ours = f"{lab('refdev')} {RDMAMETER} bw --size 8 --threads 2 --time 150ms --csv | cut -d, -f12 | tail -1"
    show("Two threads of 8-byte writes, as a share of two floors",
         ratios(two_floors, lambda: float(shell(ours)), rounds=15)[0], None, ">= 0.85")
    for options in ("--threads 2 --queues 2", "--interval 100ms"):
        show(f"Own instructions per 8-byte write, {options}",
             float(shell(f"{lab('owncost')} {RDMAMETER} bw --op write --size 8 {options}")), None, "<= 25", 1)


def soak() -> None:
    script = f"echo $$; exec {RDMAMETER} bw --size 8 --forever --interval 1ms --jsonl"
    with subprocess.Popen([LAB / "refdev", "sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          cwd=ROOT) as run:
        assert run.stdout
        pid = int(run.stdout.readline())
        for count, _ in enumerate(run.stdout, 1):
            if count in (5000, 100_000):
                resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
                show(f"Memory after {count:,} intervals, MiB", resident / 2**20, None, "the same")
            if count == 100_000:
                os.kill(pid, signal.SIGINT)


if __name__ == "__main__":
    import sys
    heading("")
    for section in (open_loop, threads, soak):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
