"""The compatible commands against a stock perftest, on the reference device."""
import re

import pytest

from perftest_kit import OURS, STOCK, check_run, comparable, matrix, pair, rows, stock_version

ROLES = {"client": (OURS, STOCK), "server": (STOCK, OURS)}
NEEDS_A_KERNEL = r"-R|-z|-e|UD|srq"


@pytest.mark.parametrize("command, options", [case for case in matrix() if not re.search(NEEDS_A_KERNEL, case[1])])
def test_both_roles_complete(refdev, command, options):
    both = f"-F {options}" + ("" if "-D" in options else " -n 10")
    as_client, stock_server = pair(refdev, command, both, folders=ROLES["client"])
    stock_client, as_server = pair(refdev, command, both, folders=ROLES["server"])
    for ours, stock, peer in (as_client, stock_client, stock_server), (as_server, stock_server, stock_client):
        check_run(ours, command, options, 10, peer)
        assert [figures[0] for figures in rows(ours)] == [figures[0] for figures in rows(stock)]
        if stock_version() >= 6.29:
            assert comparable(ours.out, options) == comparable(stock.out, options)
