"""The compatible commands against a stock perftest, on the reference device."""
import re
import signal

import pytest

from harness import wait_until
from perftest_kit import (OURS, STOCK, check_run, comparable, matrix, pair, row, rows, start_pair, stock_version)

ROLES = {"client": (OURS, STOCK), "server": (STOCK, OURS)}
NEEDS_A_KERNEL = r"-R|-z|-e|UD|srq"


def ours_and_stock(ends, role):
    return ends if role == "client" else ends[::-1]


@pytest.mark.parametrize("command, options", [case for case in matrix() if not re.search(NEEDS_A_KERNEL, case[1])])
def test_both_roles_complete(refdev, command, options):
    both = f"-F {options}" + ("" if "-D" in options else " -n 10")
    as_client, stock_server = pair(refdev, command, both, folders=ROLES["client"])
    stock_client, as_server = pair(refdev, command, both, folders=ROLES["server"])
    for ours, stock in (as_client, stock_client), (as_server, stock_server):
        check_run(ours, command, options, 10)
        assert [figures[0] for figures in rows(ours)] == [figures[0] for figures in rows(stock)]
        if stock_version() >= 6.29:
            assert comparable(ours.out, options) == comparable(stock.out, options)
