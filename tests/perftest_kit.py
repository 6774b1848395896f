"""What the tests of the compatible commands share: the matrix of runs, and readers for their output."""
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from harness import BUILD, TRIES, free_port, wait_until
from perftest_formats import RULE, check_format

OURS = BUILD / "compat"
# Debian's perftest, or the one whose folder is named.
STOCK = Path(os.environ.get("STOCK_PERFTEST", "/usr/bin"))
UNTIMED = "Correlation coefficient"  # what a stock end says when it has failed to time its clock

BW = ["ib_send_bw", "ib_write_bw", "ib_read_bw", "ib_atomic_bw"]
LAT = ["ib_send_lat", "ib_write_lat", "ib_read_lat", "ib_atomic_lat"]
OLD = ["ib_rdma_bw", "ib_rdma_lat", "ib_write_bw_postlist"]
SENDS = ["ib_send_bw", "ib_send_lat"]
WRITES = ["ib_write_bw", "ib_write_lat"]
SIZED = [command for command in BW + LAT if "atomic" not in command]


@cache
def stock_version():
    return float(subprocess.run([STOCK / "ib_send_bw", "-V"], capture_output=True, text=True).stdout.split()[-1])


def matrix():
    """Each command with each option that changes what crosses the wire."""
    rows = [
        (BW + LAT, ["", "-R", "-z", "-D 1"]),
        (SIZED, ["-a"]),
        (BW, ["-b", "-q 3", "-l 5"]),
        (sorted(set(BW + LAT) - set(WRITES)), ["-e"]),
        (SENDS + WRITES, ["-c UC"]),
        (SENDS, ["-c UD", "-c UD -R", "--use-srq"]),
        (["ib_send_bw"], ["-b -D 1", "-R -q 3 -b", "-c UD -a"]),
        (["ib_write_bw", "ib_send_lat"], ["--reversed"]),
        (["ib_write_lat"], ["-R -D 1"]),
        (SENDS, ["--send_with_imm"]),
        (WRITES, ["--write_with_imm", "--write_with_imm -e"]),
        (["ib_write_bw"], ["--write_with_imm -b"]),
    ]
    return [(command, options) for commands, choices in rows for command in commands for options in choices]


def refdev_matrix():
    """Without what needs a kernel."""
    return [case for case in matrix() if not re.search("-R|-z|-e|UD|srq", case[1])]


def sampled(cases, every):
    """Keeps one case in `every`, and leaves the rest to scripts/test --full."""
    return [pytest.param(*case, marks=pytest.mark.full if i % every else ()) for i, case in enumerate(cases)]


def listens(port):
    return any(re.search(f":{port:04X} [0-9A-F:]* 0A ", Path(f"/proc/net/{name}").read_text())
               for name in ("tcp", "tcp6") if Path(f"/proc/net/{name}").exists())


def serve(host, command, *options, folder=OURS, **settings):
    """A waiting server on this machine. Its `at` holds the arguments that reach it."""
    port = free_port()
    server = host.spawn([folder / command], *options, f"-p {port}", **settings)
    wait_until(lambda: listens(port) or server.popen.poll() is not None, "the server to listen")
    server.port, server.at = port, f"-p {port} 127.0.0.1"
    return server


def start_pair(host, command, both="", client="", server="", folders=(OURS, OURS), **settings):
    listening = serve(host, command, both, server, folder=folders[1], **settings)
    return host.spawn([folders[0] / command], both, client, listening.at, **settings), listening


def pair(host, *arguments, status=0, **settings):
    """Runs both ends, and returns the client and the server."""
    return [end.wait().expect(status) for end in start_pair(host, *arguments, **settings)]


def rows(ended):
    return [[float(word) for word in line.split()] for line in ended.out.splitlines() if re.match(r" \d+ ", line)]


def row(ended):
    (only,) = rows(ended)
    return only


def banner(ended):
    pairs = re.findall(r"(?:^ |\t)([A-Za-z][^:\n]*?)\s*: (\S+)", ended.out, re.M)
    return {key: value for key, value in pairs}


def check_run(ended, command, options, count):
    """What holds for our end of every good run."""
    assert not re.search("error|fail", ended.out + ended.err, re.I)
    assert ended.out.endswith(RULE + "\n")
    if "#bytes" not in ended.out:
        assert command in ("ib_read_lat", "ib_atomic_lat") and "Waiting for client" in ended.out
        return
    assert rows(ended)
    for _, iterations, *figures in rows(ended):
        assert iterations > 0 if "-D" in options else iterations == count * (3 if "-q 3" in options else 1)
        # In a slow guest a small message's bandwidth, or a large one's rate, rounds to 0.
        assert (max(figures[1:3]) if "_bw" in command else figures[0]) > 0


def calibrated(run):
    """The ends of run(), which is repeated if a stock end was held up as it timed its clock, and so reported 0."""
    for _ in range(TRIES):
        ends = run()
        # Of a stock end's figures, only its last bandwidth reaches ours.
        if not any(UNTIMED in ended.err and "BW" in ended.out and not last[3]
                   for ended in ends for last in rows(ended)[-1:]):
            return ends
    pytest.fail("the stock perftest cannot time its clock")


def check_both_roles(run, device, command, options, count):
    """run(folders) gives a client and a server. Ours takes each role against a stock end, and prints what that does."""
    if "_with_imm" in options and stock_version() < 6.29:
        pytest.skip("immediates need a stock perftest 6.29: set STOCK_PERFTEST")
    as_client, stock_server = calibrated(lambda: run((OURS, STOCK)))
    stock_client, as_server = calibrated(lambda: run((STOCK, OURS)))
    for role, ours, stock in ("client", as_client, stock_client), ("server", as_server, stock_server):
        check_run(ours, command, options, count)
        assert [figures[0] for figures in rows(ours)] == [figures[0] for figures in rows(stock)]
        is_model = stock_version() == 6.29 and UNTIMED not in stock.err
        check_format(device, command, options, role, ours.out, stock.out if is_model else None)
