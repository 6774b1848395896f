"""turns [cost|lab [RUNS]]: what a turn of `cluster` costs beyond its window, and how long the lab's hosts take."""
import json
import re
import statistics
import subprocess
import sys
import time

from lab import LAB, ROOT, ROUNDS

RDMAMETER = ROOT / "build" / "rdmameter"
ON_ONE_HOST = (f"{LAB}/refdev mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo "
               "--mca pml ob1 --mca btl self,vader -n 2").split()
HOSTS, RAILS, CPUS = 1024, 8, 96
TURNS = 2 * (HOSTS - 1)  # of each test
RUNS = int(sys.argv[2]) if sys.argv[2:] else 3


def seconds(*command: object) -> float:
    began = time.monotonic()
    ended = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    if ended.returncode not in (0, 3, 4):
        sys.exit(ended.stderr.decode())
    return time.monotonic() - began


def real_turn(test: str, *options: str) -> float:
    """Seconds from the first turn's start to the second's, with two real ranks at 400 Gb/s, by their log."""
    command = ["env", "REFDEV_GBPS=400", "REFDEV_LATENCY_NS=1000", *ON_ONE_HOST, str(RDMAMETER), "cluster", "--verbose",
               "--retest-time", "1ms", "--test", test, *options]
    gaps = []
    for _ in range(ROUNDS):
        log = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600).stderr
        gates = re.findall(r"^(\S+:\w+):\w+: (\d+) us.*got 'gate'$", log, re.M)
        first, second = [int(at) for process, at in gates if process == gates[0][0]][:2]
        gaps.append((second - first) / 1e6)
    return statistics.median(gaps)


def turn_at_scale(test: str, window: float) -> float:
    """Seconds for a turn of the real rank 0, whose imagined ranks each answer after so long."""
    command = [ROOT / "build" / "tests" / "simulated-ranks", HOSTS, RAILS, CPUS, round(window * 1e6), "--test", test,
               "--pattern", "quick", "--rounds", 10]
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    return float(json.loads(ended.stderr.splitlines()[-1])["seconds_per_turn"])


def cost() -> None:
    beyond = real_turn("bw", "--time", "20ms", "--warmup", "0") - 0.02
    print(f"a turn of 2 ranks, not connected ahead, beyond its window: {beyond * 1e3:.1f} ms")
    total = 0.0
    for test in "bw", "lat":
        alone = real_turn(test)
        at_scale = turn_at_scale(test, alone)
        total += TURNS * at_scale
        print(f"{test}: a default turn takes {alone * 1e3:.1f} ms with 2 ranks, and {at_scale * 1e3:.1f} ms with "
              f"{HOSTS} hosts of {RAILS} rails; {TURNS} turns take {TURNS * at_scale:.0f} s", flush=True)
    print(f"all pairs of {HOSTS} hosts with {RAILS} rails: {total / 60:.1f} min")


def lab_seconds(hosts: str, rails: str, *options: str) -> float:
    command = [LAB / "cluster", *hosts.split(), RDMAMETER, "cluster", "--device", "fi:tcp", "--interface", rails]
    times = [seconds(*command, *options) for _ in range(RUNS)]
    median = statistics.median(times)
    print("cluster", hosts, *options, f"takes {median:.1f} s ({min(times):.1f} to {max(times):.1f})", flush=True)
    return median


def lab() -> None:
    lab_seconds("8 --slow 3 --cut 2,5", "fab0")
    for hosts, *options in [["8"], ["4", "--test", "bw"]]:
        one, two = lab_seconds(hosts, "fab0", *options), lab_seconds(f"{hosts} --rail 200", "fab0,fab1", *options)
        print(f"two rails take {two / one:.2f} times as long as one")


if __name__ == "__main__":
    for part in cost, lab:
        if sys.argv[1:2] in ([], [part.__name__]):
            part()
