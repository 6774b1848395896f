"""Runs a command's ends with one fault, and judges how they ended. stand-ins/faults.c makes the fault."""
import json
import re
import signal
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from harness import Host, document, free_port, wait_until
from perftest_kit import rows

# A failure must be noticed, not waited out, so the ends are given a longer time-out than they have to end in.
LIMIT_SECONDS = 60
USUAL_TIMEOUT = "100s"
SAVED = "saved.json"
PARTIAL = "saved.json.partial"

# What a message must hold, by the name of the call that failed. The first match counts.
CAUSES = [
    (r".*alloc$|strdup|mmap64", r"out of memory|Cannot allocate memory|ENOMEM"),
    (r"pthread_create|fork", r"Resource temporarily unavailable"),
    (r"ibv_poll_cq", r"poll"),  # what it returns is not an errno value
    (r"_?ibv_|rdma_|listen", r"Input/output error|EIO"),
    (r"", r"Too many open files"),
]
# A run may do without these, or get by another way: when one call fails, and when all later ones do too.
NEEDLESS = (r"ibv_(close|de)|rdma_(destroy|ack|disconnect|notify|set_option)|ibv_create_qp_ex|ibv_get_async_event"
            r"|ibv_query_qp|_ibv_query_gid_ex|ibv_modify_qp \S+ in qp_set_rnr_timer"
            r"|(malloc|pthread_create) supervisor\.c")
RETRIED = r"ibv_reg_mr|(ibv|rdma)_create_qp"


class Fault(NamedTuple):
    role: str
    action: str
    name: str
    site: str
    nth: int


class End:
    """One process, in a folder of its own, and what the stand-in says of it."""

    def __init__(self, host, folder, role, command, fault):
        self.role, self.folder, self.log = role, folder / role, folder / f"{role}.log"
        self.folder.mkdir()
        self.steps = folder / f"{role}.steps"
        self.log.touch()
        self.steps.touch()
        faulty = bool(fault) and fault.role == role
        self.process = host.spawn(command, cwd=self.folder, env={
            "FAULT": " ".join(map(str, fault[1:])) if faulty else "", "FAULT_LOG": self.log, "TMPDIR": self.folder,
            "RDMAMETER_LOG": "step,peer", "RDMAMETER_LOG_FILE": self.steps})
        self.ended, self.dismissed = None, False

    def noted(self, word):
        return [line.split()[1:] for line in self.log.read_text().splitlines() if line.split()[0] == word]

    def has_called(self, *names):
        return any(call[0] in names for call in self.noted("call"))

    def is_over(self):
        return self.process.popen.poll() is not None

    def ran_out_of_memory(self):
        """With no memory even to report in, a process leaves at once."""
        return "rdmameter: error: out of memory\n" in self.ended.err

    def lines(self):
        """The whole lines of --jsonl."""
        return [json.loads(line) for line in self.ended.out.split("\n")[:-1] if line.startswith('{"test"')]

    def wait(self):
        wait_until(self.is_over, f"the {self.role} to end", LIMIT_SECONDS)
        self.ended = self.process.wait()


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"


def figures(end):
    """Which figures an end gave, without their values."""
    if not end.ended.out.startswith("{"):
        return [len(row) for row in rows(end.ended)], re.findall(r"(?m)^([a-z ]+): +\d+\.\d\d", end.ended.out)
    unsteady = {"memory_each_bytes", "cm_resent", "starved", "tail"}
    return [(row["status"], set(row) - unsteady) for row in end.lines()[-1:] or end.ended.rows]


class Trial:
    def __init__(self, scene, fault=None):
        self.scene, self.fault, self.ends = scene, fault, {}
        self.stops = bool(fault) and fault.action in ("kill", "freeze")
        self.freezes = self.stops and fault.action == "freeze"

    def start(self, host, folder, role, port):
        timeout = self.scene.short_timeout if self.freezes else USUAL_TIMEOUT
        command = getattr(self.scene, role).format(port=port, timeout=timeout, saved=SAVED).split()
        self.ends[role] = End(host, folder, role, [self.scene.folder / command[0], *command[1:]], self.fault)
        return self.ends[role]

    def is_victim(self, end):
        return self.stops and bool(end.noted("fault"))

    def await_server(self, server):
        """A server that has no client, or serves for ever, is right to go on waiting."""
        if not (server.is_over() or "serving" in server.process.err or server.has_called("send")):
            server.dismissed = True
            with suppress(ProcessLookupError):
                server.process.signal(signal.SIGTERM)
        wait_until(lambda: server.is_over() or self.is_victim(server), "the server to end", LIMIT_SECONDS)

    def play(self, host, folder):
        port = free_port()
        server = self.scene.server and self.start(host, folder, "server", port)
        if server:
            wait_until(lambda: server.has_called("listen", "rdma_listen") or server.is_over() or self.is_victim(server),
                       "the server to listen or end", LIMIT_SECONDS)
        if not server or server.has_called("listen", "rdma_listen"):
            client = self.start(host, folder, "client", port)
            wait_until(lambda: client.is_over() or self.is_victim(client) or self.never_dialled(client, server),
                       "the client to end", LIMIT_SECONDS)
        if server:
            self.await_server(server)
        for end in self.ends.values():
            if self.is_victim(end):
                end.process.kill()
            end.wait()

    def never_dialled(self, client, server):
        """A client is right to go on dialling a server that ended before they met."""
        if server and server.is_over() and not client.dismissed and not client.has_called(*self.scene.met_by):
            client.dismissed = True
            with suppress(ProcessLookupError):
                client.process.signal(signal.SIGTERM)

    def run(self, healthy=None):
        """Raises AssertionError if it did not end as it must. Without a fault, it is its own `healthy` run."""
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile(dir="/dev/shm") as wire:
            with closing(Host(REFDEV_FILE=wire.name, **self.scene.environment)) as host:
                try:
                    self.play(host, Path(folder))
                    self.calls = {role: end.noted("call") for role, end in self.ends.items()}
                    self.struck = any(end.noted("fault") for end in self.ends.values())
                    self.absorbed = all(end.ended.status == 0 or end.dismissed for end in self.ends.values())
                    self.judge(healthy or self)
                except AssertionError as flaw:
                    raise AssertionError(self.describe(flaw)) from None
        return self

    def judge(self, healthy):
        for end in self.ends.values():
            if not self.is_victim(end):
                self.judge_status(end, healthy)
                self.judge_remains(end)
        if "client" in self.ends and "{saved}" in self.scene.client:
            self.judge_kept(self.ends["client"])
        if self.stops or not self.struck:
            return
        if self.absorbed:
            excused = [NEEDLESS, self.scene.needless, RETRIED * (self.fault.action == "fail")]
            call = f"{self.fault.name} {self.place(self.fault.role, self.fault.site)}"
            assert re.match("|".join(filter(None, excused)), call), "unnoticed"
        else:
            cause = next(cause for names, cause in CAUSES if re.match(names, self.fault.name))
            told = [end.ended.err + end.ended.out for end in self.ends.values()]
            assert re.search(cause, "".join(told)), "the cause is not named"

    def judge_status(self, end, healthy):
        ended = end.ended
        if end.dismissed and ended.status in (130, 128 + signal.SIGTERM, -signal.SIGTERM):
            return
        if ended.status == 0:
            assert figures(end) == figures(healthy.ends[end.role]), f"the {end.role} lacks figures, and says nothing"
            return
        assert self.struck or self.stops, f"the {end.role} failed without a fault"
        assert ended.status == 1, f"the {end.role} has the wrong status"
        assert ended.err.strip(), f"the {end.role} does not say why"
        # On a busy machine, a step of its own can outlast the short time-out first.
        why = self.scene.names_peer + "|no progress for" * self.freezes
        assert not self.stops or re.search(why, ended.err), f"the {end.role} does not name its peer"
        if ended.out.startswith("{") and not end.lines():
            assert ended.error or ended.result["findings"], "the result has no error"

    def judge_remains(self, end):
        leaks = [] if end.ran_out_of_memory() else end.noted("leak")
        assert not leaks, f"the {end.role} leaks {[(name, self.place(end.role, site)) for name, site in leaks[:5]]}"
        wait_until(lambda: not any(is_running(pid) for pid, in end.noted("process")), "a stray process", LIMIT_SECONDS)
        for file in end.folder.iterdir():
            allowed = [SAVED, PARTIAL] if end.ran_out_of_memory() else [SAVED]
            assert file.name in allowed, f"the {end.role} left {file.name}"
            (document if "--output" in getattr(self.scene, end.role) else json.loads)(file.read_text())

    def judge_kept(self, client):
        """What the client's log or output shows as measured before the blow is in its file, even if it was killed."""
        files = [file for file in (client.folder / SAVED, client.folder / PARTIAL) if file.exists()]
        if "--output" not in self.scene.client:
            kept = json.loads(files[0].read_text())["results"] if files else {}
            assert kept or not rows(client.ended), "a row was printed and not saved"
            return
        kept = [row for row in (document(files[0].read_text())["results"] if files else [])
                if row.get("operations") or row.get("directions")]
        steps, gone = client.steps.read_text(), self.is_victim(client) or client.ran_out_of_memory()
        # A row is whole once the far end's count has come. A client that lives also keeps what only it has counted.
        measured = steps.count("got 'ran'") - client.ran_out_of_memory()
        if not gone and "--reverse" not in self.scene.client:
            measured = max(measured, len(re.findall(r"got 'armed'(?:(?!run failed).)*?run done", steps, re.S)))
        assert len(kept) >= measured, f"{measured} rows were measured, and {len(kept)} saved"
        # A batch of connections that ran to its end counts those that failed, and is whole.
        assert all(row.get("cut_short") or row.get("failed") and not row.get("unfinished")
                   for row in kept if row["status"] != "ok"), "a cut row is not marked"
        # The last interval may have been printed as the blow came. Of a killed client, the first at least is on disk.
        counts = [line["operations"] for line in client.lines() if line.get("step") == "interval"][:-1]
        least = next(filter(None, counts), 0) if gone or "--reverse" in self.scene.client else sum(counts)
        assert sum(row.get("operations", 0) for row in kept) >= least, "intervals were printed and not saved"

    def place(self, role, site):
        program = self.scene.folder / getattr(self.scene, role).split()[0]
        lines = subprocess.check_output(["addr2line", "-ifse", program, hex(int(site, 16) - 1)], text=True)
        return " < ".join(f"{line} in {function}" for function, line in re.findall(r"(\S+)\n(\S*:\S+)", lines))

    def describe(self, flaw):
        text = f"{self.scene.name}: {flaw}"
        if self.fault:
            text += f"\n  {' '.join(map(str, self.fault))}, at {self.place(self.fault.role, self.fault.site)}"
        for end in self.ends.values():
            text += f"\n  {end.role}, status {end.process.popen.poll()}: {end.process.err[-1500:].strip()}"
        return text
