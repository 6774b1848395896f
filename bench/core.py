"""The tool's own cost and error, beside the perftest that is first on PATH. Arguments pick sections."""
import os
import subprocess
import sys
import time

from lab import CPU, RDMAMETER, alternate, floor, heading, lab, medians, perftest, ratios, row, shell, show, usage

LATENCY = "REFDEV_LATENCY_NS=1000"


def cost() -> None:
    for what, op, queues, builder, limit in (
        ("write", "write", 1, 0, 25), ("read", "read", 1, 0, 25), ("send", "send", 1, 0, 35),
        ("write through ibv_wr_*", "write", 1, 1, 35), ("write, 64 queues", "write", 64, 0, 35),
        ("write through ibv_wr_*, 64 queues", "write", 64, 1, 45),
    ):
        count = f"REFDEV_WR={builder} {lab('owncost')}"
        ours = float(shell(f"{count} {RDMAMETER} bw --op {op} --size 8 --queues {queues}"))
        # perftest uses ibv_wr_* only on the adapters that it has in a table. It seeks a peak only in short runs.
        theirs = None if builder else float(shell(f"{count} ib_{op}_bw -s 8 -F -N -q {queues}"))
        show(f"Own instructions per 8-byte {what}", ours, theirs, f"<= {limit}", 1)


def fi_pingpong_ns(count: int) -> float:
    command = f"fi_pingpong -p shm -e rdm -S 8 -I {count}"
    with subprocess.Popen(f"exec timeout 60 taskset -c {min(os.sched_getaffinity(0))} {command}", shell=True,
                          stdout=subprocess.DEVNULL):
        while ":B9E8 " not in shell("cat /proc/net/tcp"):  # its control port, 47592
            time.sleep(0.05)
        millions_a_second = shell(f"taskset -c {CPU} {command} 127.0.0.1").split()[-1]
    return 1000 / float(millions_a_second)


def rate() -> None:
    # A neighbour on the same physical core can halve a single run's rate, so this takes many.
    ours, theirs = ratios(lambda: floor("rate"), lambda: float(row("bw --size 8 --count 20M")["mpps"]),
                          lambda: perftest("ib_write_bw -s 8 -n 20000000", 4), rounds=61)
    show("8-byte write rate, as a share of the floor's", ours, theirs, ">= 0.85")
    mean = f"{RDMAMETER} lat --device fi:shm --count 200k --cpu {CPU} --csv | cut -d, -f23 | tail -1"
    # Where two virtual CPUs only sometimes share a cache, both tools jump between two levels.
    peer, own = alternate(lambda: fi_pingpong_ns(200_000), lambda: float(shell(mean)), rounds=21)
    for which, rank in (("median", len(own) // 2), ("best", 0)):
        show(f"Mean send latency on fi:shm over fi_pingpong's, {which} runs", sorted(own)[rank] / sorted(peer)[rank],
             None, "<= 1")


def truth() -> None:
    def median_us(options: str, device: str) -> float:
        return float(row(f"lat --op read --count 50k {options}", device)["latency_ns"]["p50"]) / 1000

    ours, slow, theirs = ratios(lambda: floor("latency", LATENCY), lambda: median_us("", LATENCY),
                                lambda: median_us("--clock monotonic", f"{LATENCY} REFDEV_CLOCK_NS=1100"),
                                lambda: perftest("ib_read_lat -s 8 -n 50000", 4, LATENCY), rounds=5)
    show("Median read latency, % over the floor's", 100 * ours - 100, 100 * theirs - 100, "within 1")
    show("The same with a clock that takes 1.1 us to read", 100 * slow - 100, None, "within 3")
    stall = f"{LATENCY} REFDEV_SPIKE_NS=5000000 REFDEV_SPIKE_EVERY=1000"
    latency = row("lat --op read --count 1000", stall)["latency_ns"]
    figures = ("maximum", "max", 3, 5002), ("mean", "mean", 5, 7), ("deviation", "stdev", 6, 158)
    for what, key, column, true in figures:
        show(f"One 5 ms stall in 1000 reads of 2 us: {what}, us", latency[key] / 1000,
             perftest("ib_read_lat -s 8 -n 1000", column, stall), f"about {true}")
    line = "REFDEV_GBPS=400"
    rows = [row("bw", line) for _ in range(5)]
    show("Bandwidth of a 400 Gb/s link", sorted(each["gbps"] for each in rows)[2],
         perftest("ib_write_bw --report_gbits", 3, line), "396 to 400.4")
    show("Its highest peak", max(each["peak_gbps"] for each in rows),
         perftest("ib_write_bw --report_gbits", 2, line), "<= 400.4")


def scale() -> None:
    pair = lab("pair")
    ours, theirs = medians(lambda: usage(f"{RDMAMETER} lat --count 1000")[0],
                           lambda: usage(f"{pair} ib_send_lat -F")[0], rounds=5)
    show("1000 exchanges from start to exit, ms", 1000 * ours, 1000 * theirs, "< 100", 0)
    for power in (4, 8):
        # perftest sorts every sample, which at 10^8 takes longer than all the rest.
        peer = usage(f"{pair} ib_read_lat -F -n {10**power}")[1] if power < 8 or "all" in sys.argv else None
        show(f"Memory for 10^{power} samples, MiB", usage(f"{RDMAMETER} lat --op read --count 1e{power}")[1], peer,
             "the same", 1)

    def set_up(queues: int) -> float:
        return usage(f"{RDMAMETER} bw --size 8 --count 1 --warmup 0 --queues {queues}")[0]

    def peer_set_up(queues: int) -> float:
        return usage(f"{pair} ib_read_bw -F -N -s 8 -n 5 -q {queues}")[0]

    show("Time to set up 10,000 queues, over that for 1,000", ratios(lambda: set_up(1000), lambda: set_up(10_000))[0],
         peer_set_up(10_000) / peer_set_up(1000), "about 10, or less", 1)
    show("Time to set up 10,000 queues, s", medians(lambda: set_up(10_000), rounds=3)[0], peer_set_up(10_000), "")


if __name__ == "__main__":
    print("perftest", shell("ib_write_bw --version || true").strip())
    heading("perftest")
    for section in (cost, rate, truth, scale):
        if section.__name__ in sys.argv or set(sys.argv[1:]) <= {"all"}:
            section()
