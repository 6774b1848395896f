"""What the tests of the compatible commands share: the matrix of runs, and readers for their output."""
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from harness import BUILD, free_port, wait_until

OURS = BUILD / "compat"
# Debian's perftest, or the one whose folder is named.
STOCK = Path(os.environ.get("STOCK_PERFTEST", "/usr/bin"))
RULE = "-" * 87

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
    ]
    if stock_version() >= 6.29:
        rows += [(SENDS, ["--send_with_imm"]), (WRITES, ["--write_with_imm", "--write_with_imm -e"]),
                 (["ib_write_bw"], ["--write_with_imm -b"])]
    return [(command, options) for commands, choices in rows for command in commands for options in choices]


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


def masked(text):
    """Without its numbers, and without the spaces that pad each to its column; all other spacing stays."""
    def unpad(match, width):
        return "N" + match[2][max(0, width - len(match[1])):]

    text = re.sub(r"(?m)^( \d+ +)(\d+)( +)(?=[\d.]+ +[\d.]+ *\t\t)",
                  lambda match: match[1] + "N" + match[3][max(0, 10 - len(match[2])):], text)
    text = re.sub(r"(\d+\.\d\d)\b( *)", lambda match: unpad(match, 7), text)
    return re.sub(r"0x[0-9a-f]+|\d+(\.\d+)?", "N", text)


def comparable(text, options):
    """Masked, and without the differences that docs/perftest.md lists."""
    text = text.replace(" WARNING: BW peak won't be measured in this run.\n", "")
    text = text.replace("-nan", "0.00")  # stock's deviation overflows when samples are tens of milliseconds apart
    text = re.sub(f"{RULE}\n(?={RULE}|\n\\*)", "", text)
    if "--reversed" in options:
        text = re.sub(r"\n\*+\n.*\n\*+\n", "", text)
    return masked(re.sub(r"(ibv_wr\* API +: )O(N|FF)", r"\1", text))


def check_run(ended, command, options, count, peer=None):
    """What holds for our end of every good run. A stock peer on a busy machine may give up on its clock, and say 0."""
    assert not re.search("error|fail", ended.out + ended.err, re.I)
    assert ended.out.endswith(RULE + "\n")
    if "#bytes" not in ended.out:
        assert command in ("ib_read_lat", "ib_atomic_lat")
        return
    assert rows(ended)
    for _, iterations, *figures in rows(ended):
        assert iterations > 0 if "-D" in options else iterations == count * (3 if "-q 3" in options else 1)
        assert figures[2 if "_bw" in command else 1] > 0 or "Correlation coefficient" in getattr(peer, "err", "")
