"""What adapters demand and software devices forgive, as docs/hardware.md lists it."""
import re

import pytest

from harness import OPS
from lab.softnic_layouts import Adapter, Gid
from perftest_kit import pair, row

BROADCOM, MELLANOX = 0x14e4, 0x2c9


@pytest.fixture
def exact(softnic):
    """Makes a host whose adapter allows no more than was asked for, and has the given limits."""
    def make(**limits):
        host = softnic("ib", mlx5_0={"limits": {"exact": 1, "max_cqe": 4096, **limits}})
        host.environment["SOFTNIC_LOG"] = "1"
        return host
    return make


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def taken(ended):
    """How many requests softnic saw."""
    return sum(int(count) for count in re.findall(r"^softnic: QP \w+ took (\d+)", ended.err, re.M))


def ran(ended):
    assert {row["status"] for row in ended.rows} <= {"ok", "unsupported"}
    return [row["op"] for row in ended.rows if row["status"] == "ok"]


@pytest.mark.parametrize("options", [
    "bw",
    full("bw --depth 1"),
    "bw --depth 7 --signal-every 5",
    "bw --depth 16 --signal-every 16 --bidir",
    "bw --depth 24 --batch 8 --signal-every 16 --queues 3",
    "bw --depth 8 --batch 8 --signal-every 2 --post-api classic",
    full("bw --depth 4 --credits --recv-depth 8 --bidir"),
    full("bw --queues 30 --signal-every 1 --bidir"),
    "bw --depth 6 --signal-every 4 --rate 1M --reverse",
    "bw --working-set 64k --registrations 4 --queues 2 --threads 2",
    full("lat"),
    full("lat --queues 3"),
    full("lat --reverse"),
    full("lat --rate 1M --depth 2"),
])
def test_no_queue_is_overrun(exact, options):
    ended = exact().json(options, "--op all --size 8 --count 203 --warmup 37")
    assert ran(ended) == OPS and taken(ended) >= 240 * len(OPS)


@pytest.mark.parametrize("options", ["bw --depth 12 --batch 4 --signal-every 8 --bidir", "bw --qp-type uc --depth 3",
                                     "lat"])
def test_no_queue_is_overrun_when_time_ends_a_phase_anywhere_in_the_ring(exact, options):
    ended = exact().json(options, "--op send,write --size 8 --warmup 1ms --time 2ms --repeat 3")
    assert len(ran(ended)) == 6 and taken(ended)


@pytest.mark.parametrize("command, options", [
    ("ib_send_bw", "-t 16 -Q 16 -r 32 -b"), ("ib_write_bw", "-t 20 -l 5 -q 2"), ("ib_read_bw", "-t 7 -Q 5"),
    ("ib_atomic_bw", "-t 3"), ("ib_send_lat", ""), ("ib_write_lat", ""),
])
def test_no_queue_is_overrun_by_a_compatible_command(exact, command, options):
    client, _ = pair(exact(max_inline=96), command, f"{options} -n 100")
    assert row(client) and taken(client) >= 100


@pytest.mark.parametrize("limit", ["max_inline", "granted_inline"])
@pytest.mark.parametrize("api", ["classic", "wr"])
def test_only_the_inline_data_that_was_granted_is_used(exact, api, limit):
    rows = exact(**{limit: 96}).json(f"bw --size 96,97 --count 10 --post-api {api}").rows
    assert [row["settings"]["inline"] for row in rows] == [True, False]


def test_a_depth_that_the_device_states_but_refuses_is_named(exact):
    error = exact(max_send_wr=2048).json("bw --size 8 --depth 3000 --count 10", status=1).error
    assert "3002 sends" in error["message"] and "--depth" in error["remedy"]


@pytest.mark.parametrize("vendor, asked, used", [
    (MELLANOX, "auto", "wr"), (BROADCOM, "auto", "classic"), (BROADCOM, "wr", "wr")])
def test_broadcom_gets_ibv_post_send_unless_told_otherwise(exact, vendor, asked, used):
    ended = exact(vendor_id=vendor).json(f"bw --batch 4 --count 8 --post-api {asked}")
    assert ended.row["settings"]["post_api"] == used


@pytest.mark.parametrize("pkey, index", [("0x0001", 3), ("0x8001", 3), ("0x8002", 2)])
def test_full_membership_of_a_partition_is_preferred(softnic, pkey, index):
    # Two limited members cannot talk, so only the client is one of partition 2.
    client, server = (softnic("ib", mlx5_0={"pkeys": [0xffff, 0x0001, two, 0x8001]}) for two in (0x0002, 0x8002))
    ended = client.run("bw", server.serve().at, f"--count 1 --pkey {pkey}", env={"SOFTNIC_LOG": 1})
    assert set(re.findall(r"pkey_index=(\d+)", ended.err)) == {str(index)}


def test_an_unassigned_gid_is_not_offered(softnic):
    assert "has no such GID" in softnic("ib").json("bw --gid 1 --count 1", status=1).error["message"]


@pytest.mark.parametrize("lead_ms, count", [(1, 40), (300, 3), full(1, 500)])
def test_a_write_whose_last_byte_lands_first_is_not_taken_for_corrupt(exact, lead_ms, count):
    ended = exact(last_byte_first=lead_ms).json(f"lat --op write --size 16k --verify --count {count} --warmup 0")
    assert ended.row["verified"]


def test_a_damaged_write_is_not_waited_for(exact):
    # Bytes that are only late get half the time-out, which here would outlast the test.
    ended = exact(flip_at=20).json("lat --op write --size 16k --verify --count 40 --timeout 1h", status=3)
    assert "corrupt at offset 8192" in ended.error["message"]


@pytest.mark.full
def test_a_write_whose_other_bytes_stay_away_is_corrupt(exact):
    options = "--op write --size 16k --verify --count 1 --warmup 0 --timeout 10s"
    ended = exact(last_byte_first=9000).json("lat", options, status=3)
    assert "message 1 of QP 0 is corrupt" in ended.error["message"]


@pytest.mark.parametrize("ethernet, path, text, gbps", [
    (0, "ports/1/rate", "800 Gb/sec (4X XDR)", 800),
    (1, "device/net/lo/speed", "50000", 50),
    (1, "device/net/lo/speed", "-1", 400),
    (1, "device/net/other/speed", "50000", 400),
])
def test_the_line_rate_is_right_where_verbs_cannot_express_it(softnic, ethernet, path, text, gbps):
    host = softnic([Adapter("mlx5_0", gids=[Gid("127.0.0.1/8")] * ethernet)])
    file = host.sysfs / "class/infiniband/mlx5_0" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text + "\n")
    ends = host.json("bw --count 1").result["ends"]
    assert [end["line_gbps"] for end in ends] == [gbps, gbps]
