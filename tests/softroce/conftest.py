"""Two Soft-RoCE guests, booted once for all the tests in this folder."""
import json
import re
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from harness import LAB, PATIENCE, RDMAMETER, Ended, Host, wait_until, words


class Job:
    def __init__(self, guest, number):
        self.guest, self.number = guest, number
        self.outcome = guest.folder / f"{number}.done"

    def signal(self, name):
        """Signals its whole group, if it is still running."""
        if not self.outcome.exists():
            pid_file = f"/run/job{self.number}.pid"
            self.guest.shell(f"until [ -s {pid_file} ]; do :; done; kill -{name} -$(cat {pid_file}) || true")

    def wait(self, seconds=PATIENCE):
        emulator = self.guest.emulator
        wait_until(lambda: self.outcome.exists() or emulator.popen.poll() is not None, "a job in a guest", seconds)
        assert self.outcome.exists(), emulator.out + emulator.err
        return Ended(*json.loads(self.outcome.read_text()))


class Guest:
    def __init__(self, emulator, folder):
        self.emulator, self.folder, self.count = emulator, folder, 0
        self.address, self.address6 = f"192.0.2.{folder.name}", f"2001:db8::{folder.name}"
        self.started, self.undo = [], []

    def script(self, text):
        """Starts a shell script."""
        (self.folder / "next").write_text(text)
        (self.folder / "next").rename(self.folder / f"{self.count}.job")
        self.count += 1
        return Job(self, self.count - 1)

    def shell(self, text, undo=None):
        """Runs a shell script. `undo` is another, for when the test ends."""
        self.undo += [undo] if undo else []
        return self.script(text).wait().expect()

    def spawn(self, *argv):
        """Starts any program, which is killed when the test ends."""
        self.started.append(self.script("exec " + shlex.join(words(*argv))))
        return self.started[-1]

    def run(self, *arguments, status=0):
        return self.spawn(RDMAMETER, *arguments).wait().expect(status)

    def json(self, *arguments, status=0):
        return self.run(*arguments, "--json", status=status)

    def await_listener(self, port, cm):
        """Waits until something listens on an rdma_cm port, or else on a TCP port."""
        listed = "rdma resource show cm_id" if cm else "ss -ltn"
        wait_until(lambda: re.search(rf"LISTEN.*:{port}\b", self.shell(listed).out), f"a listener on port {port}")

    def netem(self, settings):
        self.shell(f"tc qdisc add dev eth0 root netem {settings}", undo="tc qdisc del dev eth0 root")

    def drop(self, match=""):
        """Drops the RDMA packets that arrive and have the nftables match."""
        self.shell("nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }; "
                   f"add rule inet t in udp dport 4791 {match} drop'", undo="nft delete table inet t")

    def restore(self):
        while self.started:
            self.started.pop().signal("KILL")
        while self.undo:
            self.shell(self.undo.pop())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A case in a guest takes seconds, so all of a test's cases but the first are left to scripts/test --full."""
    seen = set()
    for item in items:
        if Path(__file__).parent in item.path.parents and (item.path, item.originalname) in seen:
            item.add_marker(pytest.mark.full)
        seen.add((item.path, item.originalname))


@pytest.fixture(scope="package")
def booted(tmp_path_factory):
    share = tmp_path_factory.mktemp("guests")
    folders = [share / "1", share / "2"]
    for folder in folders:
        folder.mkdir()
    with closing(Host()) as host:
        # The guests end with the tests, however those do.
        emulator = host.spawn("setpriv --pdeathsig TERM", LAB / "softroce",
                              "--hosts 2 --timeout 3600 /usr/bin/python3 -IS",
                              Path(__file__).with_name("agent.py"), cwd=share)
        guests = [Guest(emulator, folder) for folder in folders]
        for job in [guest.script(f"ip addr add {guest.address6}/64 dev eth0 nodad") for guest in guests]:
            job.wait(600).expect()
        guests[1].script(f"exec {shlex.quote(str(RDMAMETER))} serve --timeout 60s")
        yield guests
        for guest in guests:
            guest.script("")
        emulator.wait()


@pytest.fixture
def a(booted):
    """The first guest."""
    yield booted[0]
    booted[0].restore()


@pytest.fixture
def b(booted):
    """The second guest, where `rdmameter serve` is running."""
    yield booted[1]
    booted[1].restore()
