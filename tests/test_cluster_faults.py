"""`cluster` while a rank pauses, freezes, is killed or loses its network."""
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness import MPIRUN, RDMAMETER, document, wait_until
from test_cluster import TCP, blamed, in_lab, matrices, passed

TIMEOUT_SECONDS = 2
full = pytest.mark.full


class Job:
    """Four hosts, once something has been measured. Their processes are known by a mark in the environment."""

    def __init__(self, host, folder):
        self.host, self.saved = host, folder / "saved.json"
        self.partial = folder / "saved.json.partial"
        host.environment["JOB_MARK"] = str(folder)

    def start(self, timeout=TIMEOUT_SECONDS):
        # A window that settles would leave a test about a second to find a rank and stop it.
        options = f"{TCP} --test bw --time 1s --timeout {timeout}s --output {self.saved}"
        self.launcher = in_lab(self.host, "4", options)
        wait_until(self.partial.exists, "a checkpoint")

    def processes(self, variable=""):
        wanted, found = {f"JOB_MARK={self.saved.parent}", variable}, []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if wanted <= set(path.read_text(errors="replace").split("\0")):
                    found.append(int(path.parent.name))
        return found

    def on_host(self, rank):
        """The rank and its children."""
        return self.processes(f"OMPI_COMM_WORLD_RANK={rank}")

    def rank(self, rank):
        family = self.on_host(rank)
        for pid in family:
            with suppress(OSError):
                if int(Path(f"/proc/{pid}/stat").read_text().split()[3]) not in family:
                    return pid

    def unplug(self, rank):
        for interface in "mgmt0", "fab0":
            subprocess.run(f"nsenter -t {self.rank(rank)} -U -n --preserve-credentials ip link set {interface} down"
                           .split(), check=True)

    def wait_for_ranks(self):
        wait_until(lambda: not self.processes("OMPI_COMM_WORLD_SIZE=4"), "every rank to end")

    def result(self):
        result = document((self.saved if self.saved.exists() else self.partial).read_text())
        assert matrices(result)[0]["gbps"] > 0
        return result


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@pytest.fixture
def job(host, tmp_path):
    job = Job(host, tmp_path)
    yield job
    send(job.processes(), signal.SIGKILL)


@pytest.mark.parametrize("rank, whole_host, timeout", [
    (0, False, TIMEOUT_SECONDS), pytest.param(2, True, TIMEOUT_SECONDS, marks=full),
    pytest.param(0, False, 10, marks=full)])
def test_a_pause_blames_nothing_and_loses_no_link(job, rank, whole_host, timeout):
    job.start(timeout)
    paused = job.on_host(rank) if whole_host else [job.rank(rank)]
    send(paused, signal.SIGSTOP)
    time.sleep(2.5 * timeout + 1)
    send(paused, signal.SIGCONT)
    result = passed(job.launcher.wait(), job.result())
    (row,) = matrices(result)
    assert (row["links"], row["failed"]) == (12, 0)
    assert "intermittent" not in [warning["code"] for warning in result["warnings"]]


@full
def test_a_frozen_rank_is_blamed_and_the_rest_go_on(job):
    job.start()
    os.kill(job.rank(2), signal.SIGSTOP)
    job.launcher.wait().expect(3)
    job.wait_for_ranks()
    result = job.result()
    values = matrices(result)[0]["matrix"]["values"]
    assert blamed(result) == [("unreachable", "node3")]
    assert all(values[sender][receiver] for sender in (0, 1, 3) for receiver in (0, 1, 3) if sender != receiver)


@full
def test_the_others_end_the_job_when_rank_0_freezes(job):
    job.start()
    os.kill(job.rank(0), signal.SIGSTOP)
    assert "has not heard from rank 0" in job.launcher.wait().expect(1).err
    job.wait_for_ranks()
    assert job.result()["error"] and not job.result()["findings"]


@full
def test_the_launcher_ends_when_a_host_loses_all_networking(job):
    job.start(timeout=10)
    job.unplug(2)
    assert job.launcher.wait().status != 0
    assert job.result()["error"] and not job.result()["findings"]


@full
@pytest.mark.parametrize("rank, causes", [(0, []), (2, [("unreachable", "node3")])])
def test_every_rank_ends_even_if_the_launcher_misses_that(job, rank, causes):
    job.host.environment["OMPI_MCA_oob_tcp_keepalive_time"] = "0"
    job.start()
    job.unplug(rank)
    job.wait_for_ranks()
    job.launcher.wait_for("the test is over")
    result = job.result()
    assert blamed(result) == causes
    assert causes or "no longer hears from 3 of the 3 other ranks" in result["error"]["message"]


def test_ranks_that_are_killed_leave_no_file(host, tmp_path):
    script = f"""mount -t tmpfs none /dev/shm && mount -t tmpfs none $TMPDIR || exit
        {MPIRUN} -n 3 {RDMAMETER} cluster --test bw --time 60s --verbose
        echo left: $(ls -A /dev/shm) $(ls -A $TMPDIR)"""
    shell = host.spawn("unshare -rm sh -c", [script], env={"TMPDIR": tmp_path}).wait_for("): run\n", 2)
    (launcher,) = shell.children()
    send(map(int, Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()), signal.SIGKILL)
    assert shell.wait().out.endswith("left:\n")
