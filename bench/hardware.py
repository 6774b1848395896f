"""Compares rdmameter with the perftest on PATH, on real adapters. HOST needs both, and to be reached by ssh."""
import argparse
import json
import shlex
import statistics
import subprocess
import time
from functools import partial
from typing import Any

from lab import ROOT, alternate

# What is compared, rdmameter's arguments and key, and perftest's command and column.
CASES = [
    *((f"{op} bandwidth, 64 KiB, Gb/s", f"bw --op {op} --size 64k", "gbps", f"ib_{op}_bw -s 65536 --report_gbits", 3)
      for op in ("write", "read", "send")),
    ("write rate, 8 B, millions a second", "bw --op write --size 8", "mpps", "ib_write_bw -s 8", 4),
    *((f"{op} latency, 8 B, median us", f"lat --op {op} --size 8", "p50", f"ib_{op}_lat -s 8", 4)
      for op in ("write", "read", "send")),
]


def ours(args: argparse.Namespace, options: str) -> Any:
    command = [str(ROOT / "build" / "rdmameter"), *options.split(), args.host, "--count", str(args.count), "--json",
               "--ssh", "--ssh-command", args.ssh_command, "--remote-path", args.remote_path]
    command += ["--device", args.device] if args.device else []
    ended = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if ended.returncode:
        raise SystemExit(ended.returncode)
    return json.loads(ended.stdout)


def our_figure(args: argparse.Namespace, options: str, key: str) -> float:
    row = ours(args, options)["results"][0]
    return float(row[key] if key in row else row["latency_ns"][key] / 1000)


def their_figure(args: argparse.Namespace, ends: Any, command: str, column: int) -> float:
    """perftest is given the ports and GIDs that rdmameter chose. Its client does not wait for its server."""
    near, far = (["timeout", "120", *command.split(), "-F", "-n", str(args.count), "-d", end["device"], "-i",
                  str(end["port"]), *([] if end.get("lid") else ["-x", str(end["gid_index"])])] for end in ends)
    said = ""
    with subprocess.Popen([*shlex.split(args.ssh_command), args.host, shlex.join(far)], stdin=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL) as server:
        while server.poll() is None:
            time.sleep(0.5)
            client = subprocess.run([*near, args.host], capture_output=True, text=True)
            if client.returncode == 0:
                rows = [line.split() for line in client.stdout.splitlines() if line.strip()[:1].isdigit()]
                return float(rows[-1][column])
            said = client.stderr
    raise SystemExit(f"{command} failed\n{said}")


def summary(figures: list[float]) -> str:
    return f"{statistics.median(figures):.4g} ({min(figures):.4g} to {max(figures):.4g})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run hardware", description=__doc__)
    parser.add_argument("host", metavar="HOST")
    parser.add_argument("--device", help="a verbs device; by default rdmameter chooses")
    parser.add_argument("--count", type=int, default=100_000, help="operations in each run (%(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each tool, taken in turns (%(default)s)")
    parser.add_argument("--ssh-command", default="ssh")
    parser.add_argument("--remote-path", default=str(ROOT / "build" / "rdmameter"), help="rdmameter on HOST (as here)")
    args = parser.parse_args()
    ends = ours(args, "lat")["ends"]
    if any(end["transport"] != "verbs" for end in ends):
        raise SystemExit("perftest needs a verbs device at both ends")
    for end in ends:
        print("{host}: {device}, {link}, firmware {firmware}, kernel {kernel}".format_map(end))
    print(f"{'Median (least to most)':<38}{'rdmameter':>32}{'perftest':>32}{'ratio':>8}")
    for what, options, key, command, column in CASES:
        own, peer = alternate(partial(our_figure, args, options, key),
                              partial(their_figure, args, ends, command, column), rounds=args.rounds)
        ratio = statistics.median(own) / (statistics.median(peer) or float("nan"))
        print(f"{what:<38}{summary(own):>32}{summary(peer):>32}{ratio:>8.2f}", flush=True)


if __name__ == "__main__":
    main()
