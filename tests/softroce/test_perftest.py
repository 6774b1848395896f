"""The compatible commands on a real kernel stack, against a stock perftest and against each other."""
import itertools

import pytest

from perftest_kit import OURS, STOCK, check_run, comparable, matrix, rows, stock_version

PORTS = itertools.count(19000)


def start_pair(a, b, command, both, client="", server="", folders=(OURS, OURS), address=None):
    port = next(PORTS)
    listening = b.spawn([folders[1] / command], both, server, f"-p {port}")
    if folders[0] != OURS:
        listed = "rdma resource show cm_id" if {"-R", "-z"} & set(both.split()) else "ss -ltn"
        b.shell(f"for i in $(seq 300); do {listed} | grep -q 'LISTEN.*:{port}' && break; sleep 0.05; done")
    return a.spawn([folders[0] / command], both, client, f"-p {port}", address or b.address), listening


def pair(*arguments, status=0, **settings):
    ends = [job.wait() for job in start_pair(*arguments, **settings)]
    assert [end.status for end in ends] == [status, status], "".join(end.out + end.err for end in ends)
    return ends


@pytest.mark.parametrize("command, options", matrix())
def test_both_roles_complete_against_stock(a, b, command, options):
    count = 5 if "-a" in options else 20
    both = f"-F {options}" + ("" if "-D" in options else f" -n {count}")
    both += " -s 512" if "-D" in options and "_bw" in command and "atomic" not in command else ""
    as_client, stock_server = pair(a, b, command, both, folders=(OURS, STOCK))
    stock_client, as_server = pair(a, b, command, both, folders=(STOCK, OURS))
    for ours, stock in (as_client, stock_client), (as_server, stock_server):
        check_run(ours, command, options, count)
        assert [figures[0] for figures in rows(ours)] == [figures[0] for figures in rows(stock)]
        if stock_version() >= 6.29:
            assert comparable(ours.out, options) == comparable(stock.out, options)
