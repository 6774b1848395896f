"""A real MPI job under `rdmameter trace`: ranks 0 and 1 in one guest, and 2 and 3 in the other."""
from contextlib import closing

import pytest

from harness import RDMAMETER, Host, wait_until
from traced import PROGRAMS

OVER_VERBS = ("--mca pml cm --mca mtl ofi --mca btl self --mca osc pt2pt --mca coll basic,libnbc "
              "--mca mpi_yield_when_idle 1 --mca mtl_ofi_provider_include verbs -x FI_PROVIDER=verbs,ofi_rxm "
              "-x FI_UNIVERSE_SIZE=16 -x FI_OFI_RXM_MSG_RX_SIZE=16 -x FI_OFI_RXM_MSG_TX_SIZE=16")
LONGEST = 900


class Chain:
    """Each rank trades messages with the next, so only ranks 1 and 2 use the cable."""

    def __init__(self, a, b):
        self.guests, self.folder = [a, a, b, b], a.folder / "chain"
        self.folder.mkdir()
        # mpirun starts its daemon in the other guest through this, in place of ssh.
        agent, daemon = self.folder / "agent", self.folder / "daemon"
        agent.write_text(f'#!/bin/sh\nshift\necho "$@" >{daemon}.new\nmv {daemon}.new {daemon}\nexec sleep {LONGEST}\n')
        agent.chmod(0o755)
        self.mpirun = a.spawn("mpirun --allow-run-as-root --bind-to none --leave-session-attached --mca plm_rsh_agent",
                              agent, f"--mca oob_tcp_if_include eth0 --host localhost:2,{b.address}:2 -n 4", OVER_VERBS,
                              RDMAMETER, "trace --hang-after 5s --output", self.folder / "trace.%r.json",
                              PROGRAMS / "chain", str(LONGEST), self.folder / "pid")
        self.until(daemon.exists, "mpirun")
        b.spawn("sh", daemon)
        self.until(lambda: len([file for file in self.folder.glob("pid.*") if file.read_text()]) == 4, "the ranks")

    def until(self, condition, what):
        found = wait_until(lambda: self.mpirun.outcome.exists() or condition(), what, 300)
        assert not self.mpirun.outcome.exists(), self.mpirun.wait().err
        return found

    def signal(self, rank, name):
        self.guests[rank].shell(f"kill -{name} $(cat {self.folder}/pid.{rank})")

    def merged(self):
        """Of the files that the ranks have saved by themselves."""
        files = sorted(self.folder.glob("trace.?.json"))
        with closing(Host()) as host:
            return host.json("report", *files).result if len(files) == 4 else {"findings": []}

    def named(self, *kinds):
        return [sorted(finding["ranks"]) for finding in self.merged()["findings"] if finding["kind"] in kinds]

    def links(self):
        return {(source, target) for source, target, _, _ in self.merged()["trace"]["traffic"]}

    def stuck(self):
        return {frozenset((row["rank"], row["peer_rank"])) for row in self.merged()["results"]
                if row["kind"] == "queue_pair" and row["outstanding"]}


@pytest.mark.full
def test_the_merged_report_names_a_stopped_rank_and_both_ends_of_a_cut_link(a, b):
    """Each rank saves in its own time, so when a finding appears some files may still tell of an earlier pause."""
    job = Chain(a, b)
    job.signal(3, "STOP")
    assert job.until(lambda: job.named("stopped_rank"), "a finding") == [[3]]
    job.until(lambda: job.links() == {(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)}, "traffic between neighbours")
    a.drop()
    b.drop()
    job.signal(3, "CONT")
    job.until(lambda: [1, 2] in job.named("stalled_link", "failed_link"), "a finding")
    wait_until(lambda: job.stuck() == {frozenset((1, 2))}, "work to be outstanding on the cut link alone")
