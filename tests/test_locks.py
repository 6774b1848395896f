"""The data path takes no lock in the real libmlx5."""
import re

import pytest

from harness import BUILD
from perftest_kit import OURS, STOCK, pair


@pytest.fixture
def counted(softnic):
    host = softnic("ib")
    host.environment["LD_PRELOAD"] = f"{BUILD}/tests/lock-counter.so {host.environment['LD_PRELOAD']}"
    return host


def locks(*ends):
    """How many each end had taken when it last closed its device."""
    return [int(re.findall(r"^locks: (\d+)", end.err, re.M)[-1]) for end in ends]


@pytest.mark.parametrize("options", [
    "bw --op all", "bw --op send,write --post-api classic --bidir", "bw --op send --srq --queues 2",
    "bw --op send --qp-type ud", "bw --threads 2", "lat --op all"])
def test_locks_do_not_grow_with_the_messages(counted, options):
    def run(count):
        server = counted.serve("--once")
        return locks(counted.run(options, server.at, f"--size 8 --warmup 0 --count {count}"), server.wait().expect())

    few = run(5)
    assert min(few) > 0 and run(40 if options.startswith("lat") else 600) == few


@pytest.mark.parametrize("command", ["ib_write_bw", "ib_send_bw", "ib_read_lat", "ib_send_lat"])
def test_nor_in_the_perftest_commands(counted, command):
    assert locks(*pair(counted, command, "-s 8 -n 5")) == locks(*pair(counted, command, "-s 8 -n 60"))


def test_the_count_sees_the_locks_of_stock_perftest(counted):
    """It locks for each post, and for each poll, of which there can be any number."""
    stock, ours = (locks(*pair(counted, "ib_write_bw", "-F -s 8 -n 500", folders=(folder, folder)))[0]
                   for folder in (STOCK, OURS))
    assert stock >= 500 > ours
