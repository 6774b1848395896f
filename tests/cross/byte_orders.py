"""Both protocols between a big-endian machine and a little-endian one, on Soft-RoCE. `scripts/cross` runs this."""
import itertools
from contextlib import closing
from pathlib import Path

import pytest

from cross import wire
from harness import BUILD, OPS, Ended, Host, wait_until
from perftest_kit import check_run, rows

PORTS = itertools.count(19000)
OURS, STOCK = "/mnt/compat", "/usr/bin"


class Guest:
    def __init__(self, host, share, architecture, build, address, machine):
        self.folder, self.address, self.machine, self.count = share / architecture, address, machine, 0
        self.folder.mkdir()
        self.emulator = host.spawn("setpriv --pdeathsig KILL", Path(__file__).with_name("guest"), architecture, build,
                                   share)

    def start(self, line):
        """Starts a shell command, and returns a function that waits for its end."""
        job = self.folder / f"{self.count}.job"
        self.count += 1
        job.with_suffix(".new").write_text(line)
        job.with_suffix(".new").rename(job)

        def text(suffix):
            return job.with_suffix(suffix).read_text() if job.with_suffix(suffix).exists() else ""

        def wait():
            self.wait_until(lambda: text(".status"), line)
            return Ended(int(text(".status")), text(".out"), text(".err"))
        return wait

    def run(self, line):
        return self.start(line)().expect()

    def wait_until(self, condition, what):
        wait_until(lambda: condition() or self.emulator.popen.poll() is not None, what, 600)
        assert condition(), self.emulator.out + self.emulator.err

    def measure(self, far, arguments):
        ended = self.run(f"/mnt/rdmameter {arguments} {far.address} --timeout 60s --json")
        assert [end["architecture"] for end in ended.result["ends"]] == [self.machine, far.machine]
        return ended


@pytest.fixture(scope="module")
def guests(tmp_path_factory):
    share = tmp_path_factory.mktemp("guests")
    wire.lay(share / "wire")
    with closing(Host()) as host:
        little = Guest(host, share, "amd64", BUILD, "192.0.2.1", "x86_64")
        big = Guest(host, share, "s390x", BUILD / "cross" / "s390x", "192.0.2.2", "s390x")
        for guest in little, big:
            guest.start("/mnt/rdmameter serve --timeout 60s")
            guest.run("true")
        yield little, big


@pytest.fixture(params=["from-little", "from-big"])
def ends(request, guests):
    """The client and the server."""
    return guests if request.param == "from-little" else guests[::-1]


@pytest.mark.parametrize("options, ops, operations", [
    ("lat --verify", OPS, 20),
    ("bw --verify", OPS, 20),
    ("lat --reverse", OPS, 20),
    ("bw --bidir --cm --queues 3", OPS, 120),
    ("bw --op send --credits --recv-depth 8", ["send"], 20),
    ("lat --op send,send-imm --qp-type ud --verify", OPS[:2], 20),
])
def test_our_protocol_delivers_every_operation(ends, options, ops, operations):
    ended = ends[0].measure(ends[1], options + " --size 1k --count 20" + ("" if "--op" in options else " --op all"))
    assert [(row["op"], row["status"], row["operations"]) for row in ended.rows] == [
        (op, "ok", operations) for op in ops]
    assert all(row.get("verified") for row in ended.rows) == ("--verify" in options)


@pytest.mark.parametrize("method", ["cm", "manual"])
def test_our_protocol_makes_connections(ends, method):
    ended = ends[0].measure(ends[1], f"connect --method {method} --count 5")
    assert {(row["operations"], row["failed"]) for row in ended.rows if row["step"] == "total"} == {(5, 0)}


@pytest.mark.parametrize("folders", [(OURS, STOCK), (STOCK, OURS), (OURS, OURS)], ids="-".join)
@pytest.mark.parametrize("command, options", [
    ("ib_write_bw", "-s 2048 -q 3"), ("ib_send_bw", "-s 2048 -b"), ("ib_read_bw", "-s 2048 -R"), ("ib_atomic_bw", ""),
    ("ib_write_lat", ""), ("ib_send_lat", "-c UD"), ("ib_read_lat", "-z"),
])
def test_perftests_protocol_completes(ends, command, options, folders):
    port = next(PORTS)
    client, server = [f"{folder}/{command} -F -n 20 {options} -p {port}" + " --timeout 60" * (folder == OURS)
                      for folder in folders]
    served = ends[1].start(server)
    listed = "/usr/bin/rdma resource show cm_id" if {"-R", "-z"} & set(options.split()) else "/bin/ss -ltn"
    ends[1].run(f"for i in $(seq 600); do {listed} | grep -q 'LISTEN.*:{port}' && exit; sleep 0.1; done; exit 1")
    ended = [ends[0].run(f"{client} {ends[1].address}"), served().expect()]
    for end, folder in zip(ended, folders):
        if folder == OURS:
            check_run(end, command, options, 20)
    if command in ("ib_write_bw", "ib_read_bw", "ib_atomic_bw"):  # the server prints the figures that it was sent
        assert rows(ended[1]) == [pytest.approx(figures, abs=0.011) for figures in rows(ended[0])]
