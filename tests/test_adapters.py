"""What adapters demand and software devices forgive, as docs/hardware.md lists it."""
import re

import pytest

from harness import BUILD, NO_DEVICES, OPS
from perftest_kit import pair, row

BROADCOM = 0x14e4


@pytest.fixture
def strict(refdev):
    refdev.environment["LD_PRELOAD"] = f"{BUILD}/tests/strict-verbs.so:{refdev.environment['LD_PRELOAD']}"
    return refdev


@pytest.fixture
def strict_fabric(host):
    host.environment["LD_PRELOAD"] = f"{NO_DEVICES}:{BUILD}/tests/strict-fabric.so"
    return host


def checked(ended):
    """How many requests the stand-in saw."""
    return sum(int(count) for count in re.findall(r"^strict: checked (\d+)", ended.err, re.M))


def ran(ended):
    assert {row["status"] for row in ended.rows} <= {"ok", "unsupported"}
    return [row["op"] for row in ended.rows if row["status"] == "ok"]


@pytest.mark.parametrize("options", [
    "bw",
    "bw --depth 1",
    "bw --depth 7 --signal-every 5",
    "bw --depth 16 --signal-every 16 --bidir",
    "bw --depth 24 --batch 8 --signal-every 16 --queues 3",
    "bw --depth 8 --batch 8 --signal-every 2 --post-api classic",
    "bw --depth 4 --credits --recv-depth 8 --bidir",
    "bw --queues 30 --signal-every 1 --bidir",
    "bw --depth 6 --signal-every 4 --rate 1M --reverse",
    "bw --working-set 64k --registrations 4 --queues 2 --threads 2",
    "lat",
    "lat --queues 3",
    "lat --reverse",
    "lat --rate 1M --depth 2",
])
def test_no_queue_is_overrun(strict, options):
    ended = strict.json(options, "--op all --size 8 --count 203 --warmup 37",
                        env={"REFDEV_WR": 1, "REFDEV_LATENCY_NS": 2000})
    assert ran(ended) == OPS and checked(ended) >= 240 * len(OPS)


@pytest.mark.parametrize("options", ["bw --depth 12 --batch 4 --signal-every 8 --bidir", "bw --qp-type uc --depth 3",
                                     "lat"])
def test_no_queue_is_overrun_when_time_ends_a_phase_anywhere_in_the_ring(strict, options):
    ended = strict.json(options, "--op send,write --size 8 --warmup 1ms --time 2ms --repeat 3")
    assert len(ran(ended)) == 6 and checked(ended)


@pytest.mark.parametrize("command, options", [
    ("ib_send_bw", "-t 16 -Q 16 -r 32 -b"), ("ib_write_bw", "-t 20 -l 5 -q 2"), ("ib_read_bw", "-t 7 -Q 5"),
    ("ib_atomic_bw", "-t 3"), ("ib_send_lat", ""), ("ib_write_lat", ""),
])
def test_no_queue_is_overrun_by_a_compatible_command(strict, command, options):
    client, _ = pair(strict, command, f"{options} -n 100", env={"STRICT_INLINE": 96})
    assert row(client) and checked(client) >= 100


@pytest.mark.parametrize("clamps", [0, 1])
@pytest.mark.parametrize("api", ["classic", "wr"])
def test_only_the_inline_data_that_was_granted_is_used(strict, api, clamps):
    rows = strict.json(f"bw --size 96,97 --count 10 --post-api {api}",
                       env={"STRICT_INLINE": 96, "STRICT_CLAMPS": clamps, "REFDEV_WR": 1}).rows
    assert [row["settings"]["inline"] for row in rows] == [True, False]


def test_a_depth_that_the_device_states_but_refuses_is_named(strict):
    error = strict.json("bw --size 8 --depth 3000 --count 10", env={"STRICT_SENDS": 2048}, status=1).error
    assert "3002 sends" in error["message"] and "--depth" in error["remedy"]


@pytest.mark.parametrize("vendor, asked, used", [
    (0, "auto", "wr"), (BROADCOM, "auto", "classic"), (BROADCOM, "wr", "wr")])
def test_broadcom_gets_ibv_post_send_unless_told_otherwise(strict, vendor, asked, used):
    ended = strict.json(f"bw --batch 4 --count 8 --post-api {asked}", env={"STRICT_VENDOR": vendor, "REFDEV_WR": 1})
    assert ended.row["settings"]["post_api"] == used


@pytest.mark.parametrize("pkey, index", [("0x0001", 3), ("0x8001", 3), ("0x8002", 2)])
def test_full_membership_of_a_partition_is_preferred(strict, pkey, index):
    strict.environment["LD_PRELOAD"] = strict.environment["LD_PRELOAD"].replace(":", f":{BUILD}/tests/verbs-spy.so:", 1)
    assert set(re.findall(r"pkey_index=(\d+)", strict.run(f"bw --count 1 --pkey {pkey}").err)) == {str(index)}


def test_an_unassigned_gid_is_not_offered(strict):
    assert "has no such GID" in strict.json("bw --gid 1 --count 1", status=1).error["message"]


def test_a_write_whose_last_byte_lands_first_is_not_taken_for_corrupt(strict):
    assert strict.json("lat --op write --size 16k --verify --count 500 --warmup 0",
                       env={"STRICT_REORDERS": 1}).row["verified"]


@pytest.mark.parametrize("ethernet, path, text, gbps", [
    (0, "ports/1/rate", "800 Gb/sec (4X XDR)", 800),
    (1, "device/net/lo/speed", "50000", 50),
    (1, "device/net/lo/speed", "-1", 400),
    (1, "device/net/other/speed", "50000", 400),
])
def test_the_line_rate_is_right_where_verbs_cannot_express_it(strict, tmp_path, ethernet, path, text, gbps):
    file = tmp_path / "class/infiniband/refdev0" / path
    file.parent.mkdir(parents=True)
    file.write_text(text + "\n")
    ends = strict.json("bw --count 1", env={"SYSFS_PATH": tmp_path, "STRICT_ETHERNET": ethernet}).result["ends"]
    assert [end["line_gbps"] for end in ends] == [gbps, gbps]


@pytest.mark.parametrize("test", ["lat", "bw --recv-depth 8"])
def test_every_operation_meets_the_demands_of_libfabrics_providers_for_adapters(strict_fabric, test):
    ended = strict_fabric.json(test, "--device fi:efa --op all --size 64k --count 30 --verify")
    assert ran(ended) == OPS and checked(ended)


def test_cxi_writes_with_immediate_data_only_when_told_to(strict_fabric):
    options = "lat --device fi:cxi --op write,write-imm --count 5"
    ended = strict_fabric.json(options)
    assert ran(ended) == ["write"] and "FI_CXI_ENABLE_WRITEDATA" in ended.rows[1]["reason"]
    assert ran(strict_fabric.json(options, env={"FI_CXI_ENABLE_WRITEDATA": 1})) == ["write", "write-imm"]
