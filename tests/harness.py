"""Runs the real executables, here or in a guest, and checks every result against the schema."""
import json
import os
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("RDMAMETER_BUILD", "build")
LAB = ROOT / "tests" / "lab"
RDMAMETER = BUILD / "rdmameter"
NO_DEVICES = str(BUILD / "tests" / "no-devices.so")
SCHEMA = jsonschema.Draft7Validator(json.loads((ROOT / "docs" / "result.schema.json").read_text()))
# Ranks of one host, which speak through shared memory and leave the devices alone.
MPIRUN = ("mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo "
          "--mca pml ob1 --mca btl self,vader")
OPS = ["send", "send-imm", "write", "write-imm", "read", "fetch-add", "cmp-swap"]
SANITIZERS = {
    "ASAN_OPTIONS": "verify_asan_link_order=0:exitcode=99",
    "UBSAN_OPTIONS": "halt_on_error=1:exitcode=99",
    "LSAN_OPTIONS": f"print_suppressions=0:suppressions={ROOT}/tests/leaks.txt",
    "LD_LIBRARY_PATH": str(BUILD / "sanitized"),
}

# Only a bound on a hang. No test passes or fails by how fast the machine is.
PATIENCE = 120
TRIES = 8
CLAIMS = deque(maxlen=100)  # of free_port()


def refdev_library():
    return subprocess.check_output([LAB / "refdev", "printenv", "LD_PRELOAD"], text=True).strip()


def words(*arguments):
    """Splits each str at spaces, and keeps anything else, such as a Path or a list's items, whole."""
    return [str(word) for argument in arguments for word in
            (argument.split() if isinstance(argument, str) else argument if isinstance(argument, list) else [argument])]


def wait_until(condition, what="a condition", seconds=PATIENCE):
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"gave up waiting for {what}"
        # Under emulation, looking too often would starve what is waited for.
        time.sleep(min(0.01 + waited / 10, 0.2))
    return value


def best_of(run, good):
    """Repeats a run until it is good, for a figure that a busy machine can only make worse. Returns that run."""
    seen = [run()]
    while not good(seen[-1]):
        assert len(seen) < TRIES, f"none is good: {seen}"
        seen.append(run())
    return seen[-1]


def document(text):
    result = json.loads(text)
    SCHEMA.validate(result)
    return result


class Ended:
    """A process that has ended."""

    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    def expect(self, status=0):
        assert self.status == status, f"exit status {self.status}\n{self.err}\n{self.out[:2000]}"
        return self

    @property
    def result(self):
        assert self.out, f"no output, and exit status {self.status}\n{self.err}"
        return document(self.out)

    @property
    def rows(self):
        return self.result["results"]

    @property
    def row(self):
        (row,) = self.rows
        return row

    @property
    def error(self):
        return self.result["error"]


class Process:
    def __init__(self, argv, **options):
        self.files = [tempfile.NamedTemporaryFile(), tempfile.NamedTemporaryFile()]
        options = {"stdin": subprocess.DEVNULL, "stdout": self.files[0], "stderr": self.files[1], **options}
        self.popen = subprocess.Popen(argv, start_new_session=True, **options)
        self.pid = self.popen.pid

    out = property(lambda self: Path(self.files[0].name).read_text(errors="replace"))
    err = property(lambda self: Path(self.files[1].name).read_text(errors="replace"))

    def wait_for(self, text, times=1):
        """Waits until standard error has held the text so many times."""
        wait_until(lambda: self.popen.poll() is not None or self.err.count(text) >= times, repr(text))
        assert self.err.count(text) >= times, self.err
        return self

    def children(self):
        found = []
        for task in Path(f"/proc/{self.pid}/task").glob("*"):
            with suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
                found += map(int, (task / "children").read_text().split())
        return found

    def signal(self, number):
        """Signals its whole group, as a terminal does."""
        os.killpg(self.pid, number)

    def wait(self, seconds=PATIENCE):
        return Ended(self.popen.wait(seconds), self.out, self.err)

    def kill(self):
        """The process goes before its children, or it could react to their end."""
        if self.popen.poll() is None:
            children = self.children()
            self.signal(signal.SIGKILL)
            for pid in children:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.popen.wait()


class Host:
    """This machine, with some environment. It kills what it started when the test ends."""

    def __init__(self, program=RDMAMETER, **environment):
        self.program, self.started = program, []
        self.environment = {**os.environ, **environment}

    def unplug_for(self, options):
        """Takes the verbs devices away if the options name libfabric, which crashes on the reference device."""
        if "fi:" in options:
            self.environment["LD_PRELOAD"] = NO_DEVICES
        return self

    def spawn(self, *argv, env=None, **options):
        """Starts any program."""
        environment = {**self.environment, **{name: str(value) for name, value in (env or {}).items()}}
        self.started.append(Process(words(*argv), env=environment, **options))
        return self.started[-1]

    def start(self, *arguments, **options):
        return self.spawn(self.program, *arguments, **options)

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).wait().expect(status)

    def json(self, *arguments, **options):
        return self.run(*arguments, "--json", **options)

    def serve(self, *arguments, port=None, **options):
        """A server on loopback. Its `at` holds the arguments that reach it."""
        port = port or free_port()
        server = self.start(f"serve --bind 127.0.0.1 --port {port}", *arguments, **options).wait_for("listening")
        server.port, server.at = port, f"127.0.0.1 --port {port}"
        return server

    def close(self):
        for process in self.started:
            process.kill()


def free_port():
    """A port that stays free: it is below those that the kernel hands out, and claimed against other test processes."""
    for _ in range(100):
        port, claim = 20000 + secrets.randbelow(12768), socket.socket(socket.AF_UNIX)
        with suppress(OSError), socket.socket() as probe:
            claim.bind(f"\0rdmameter-test-port-{port}")
            probe.bind(("", port))
            CLAIMS.append(claim)
            return port
    raise OSError("no port is free")
