"""cmtime with -C on a real kernel stack, between two guests."""
import os

import pytest

from cmtime_table import form, tables
from harness import BUILD

OURS, STOCK = BUILD / "compat" / "cmtime", os.environ.get("STOCK_CMTIME")


def run(port, *processes, options="", status=0):
    """Each is a guest, a program and its own options. The first is the root, for which stock does not wait."""
    root = processes[0][0]
    started = []
    for guest, program, own in processes:
        started.append(guest.spawn(program, f"-C {root.address} -p {port} -B eth0 -P {len(processes)}", options, own))
        if len(started) == 1:
            root.await_listener(port, cm=False)
    return [process.wait().expect(status) for process in started]


def test_each_round_times_every_step(a, b):
    listener, connector = (tables(end.out) for end in run(7500, (b, OURS, "-L"), (a, OURS, ""), options="-c 30 -n 2"))
    assert [title for title, _ in listener] == [title for title, _ in connector] == [("qp_conn", 30), ("cm_conn", 30)]
    assert all(0 < row["max"] >= row["min"] for row in connector[0][1].values())
    assert listener[0][1]["rts qp"]["sum"] > 0 == listener[0][1]["resolve addr"]["sum"]
    assert "type RC" not in b.shell("rdma resource show qp").out


@pytest.mark.full
def test_many_processes_share_the_connections_and_m_stands_in_for_qps(a, b):
    ends = run(7501, (a, OURS, "-q 1000"), (b, OURS, "-L -q 2000"), (b, OURS, "-L -q 3000"), options="-c 5 -m 20000")
    assert [[title for title, _ in tables(end.out)] for end in ends] == [[("cm_conn", 10)], *[[("cm_conn", 5)]] * 2]
    assert all(tables(end.out)[0][1][step]["min"] >= 20000 for end in ends for step in ("create qp", "rtr qp"))


@pytest.mark.full
def test_counts_that_differ_end_both(a, b):
    _, connector = run(7502, (b, OURS, "-L -c 3"), (a, OURS, "-c 6"), options="-t 300", status=1)
    assert "of 6 connections finished" in connector.err and not tables(connector.out)


@pytest.mark.skipif(not STOCK, reason="it needs a cmtime of rdma-core 59 or later: set STOCK_CMTIME")
@pytest.mark.parametrize("options", ["-c 30", "-c 10 -n 2 -m 100"])
def test_it_works_against_the_newest_in_every_role_and_prints_the_same(a, b, options):
    forms = {"-L": set(), "": set()}
    for port, (root, leaf, root_role, leaf_role) in enumerate(
            [(OURS, STOCK, "-L", ""), (OURS, STOCK, "", "-L"), (STOCK, OURS, "-L", ""), (STOCK, OURS, "", "-L")], 7510):
        ends = run(port, (a, root, root_role), (b, leaf, leaf_role), options=options)
        for role, end in zip((root_role, leaf_role), ends):
            forms[role].add(form(end.out))
    assert [len(each) for each in forms.values()] == [1, 1], forms
    ends = run(7515, (a, OURS, "-L -q 2000"), (a, STOCK, "-L -q 3000"), (b, STOCK, "-q 4000"), (b, OURS, "-q 5000"),
               options=options)
    assert len({tables(end.out)[0][0] for end in ends}) == 1
