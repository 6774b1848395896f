"""Verbs and rdma_cm on a real kernel stack, between two guests."""
import re

import pytest

from harness import BUILD, OPS, RDMAMETER

CARRIED = {"rc": OPS, "uc": OPS[:4], "ud": OPS[:2]}


def measured(ended, operations):
    """The operations of the rows that ran, each of which must have done all that it was asked."""
    rows = [row for row in ended.rows if row["status"] != "unsupported"]
    for row in rows:
        assert row["status"] == "ok" and 0 < row["operations"], row
        assert row["operations"] + (row["lost"] or 0) == operations, row
    return [row["op"] for row in rows]


@pytest.mark.parametrize("test", ["lat", "bw"])
@pytest.mark.parametrize("family", ["address", "address6"])
@pytest.mark.parametrize("qp_type, cm", [("rc", ""), ("uc", ""), ("ud", ""), ("rc", "--cm"), ("ud", "--cm")])
def test_every_operation_runs_with_no_device_or_gid_given(a, b, test, family, qp_type, cm):
    ended = a.json(test, getattr(b, family), f"--op all --size 1k --count 20 --qp-type {qp_type}", cm)
    assert measured(ended, 20) == CARRIED[qp_type]
    assert [end["address"] for end in ended.result["ends"]] == [getattr(a, family), getattr(b, family)]
    assert ended.rows[0]["settings"]["cm"] == bool(cm)
    assert all("cannot carry" in row["reason"] for row in ended.rows if row["status"] == "unsupported")


@pytest.mark.parametrize("options, operations, settings", [
    ("bw --post-api classic --size 64", 50, {"post_api": "classic"}),
    ("bw --post-api wr --size 64 --inline 0", 50, {"post_api": "wr", "inline": False}),
    ("lat --post-api classic --size 5000", 50, {"post_api": "classic", "inline": False}),
    ("bw --size 8 --batch 8 --signal-every 16 --depth 24", 50, {"batch": 8, "signal_every": 16, "depth": 24}),
    ("bw --size 8 --batch 8 --signal-every 2 --post-api classic", 50, {"batch": 8, "signal_every": 2}),
    ("bw --size 8 --queues 5 --srq", 250, {"queues": 5}),
    ("bw --size 8 --queues 3 --bidir --events", 300, {"events": True}),
    ("bw --size 8 --queues 3 --bidir --events --srq --cm", 300, {"srq": True, "cm": True}),
    ("bw --size 10k --reverse --mtu 512 --reads 2", 50, {"mtu": 512}),
    ("bw --size 8 --queues 4 --threads 2 --cm", 200, {"threads": 2}),
    ("lat --queues 3 --srq --reverse", 150, {"queues": 3}),
    ("lat --tclass 32 --sl 1 --flow-label 7,9 --pkey 0xffff --qp-timeout 16 --retries 5", 50, {"qp_type": "rc"}),
])
def test_every_operation_runs_with(a, b, options, operations, settings):
    ended = a.json(options, b.address, "--op all --count 50")
    assert measured(ended, operations) == OPS
    for row in ended.rows:
        assert settings.items() <= row["settings"].items()


def test_small_messages_go_inline_and_those_too_large_for_that_step_down(a, b):
    rows = a.json("lat", b.address, "--size 220,221 --count 5").rows
    assert [row["settings"]["inline"] for row in rows] == [True, False]
    assert not a.json("lat", b.address, "--size 4k --inline 4k --count 5").row["settings"]["inline"]


def test_events_leave_out_only_the_plain_write(a, b):
    ended = a.json("lat", b.address, "--op all --events --queues 2 --count 20")
    assert measured(ended, 40) == [op for op in OPS if op != "write"]


@pytest.mark.parametrize("qp_type", ["uc", "ud"])
def test_unreliable_queues_run_both_ways_at_once(a, b, qp_type):
    ended = a.json("bw", b.address, f"--op all --qp-type {qp_type} --bidir --queues 2 --events --size 8 --count 50")
    assert measured(ended, 200) == CARRIED[qp_type]


def test_credits_keep_a_sender_within_a_shallow_receive_queue(a, b):
    refusals = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/send_rnr_err"
    before = b.shell(refusals).out
    for options in ("", "--bidir --batch 2", "--srq --queues 2"):
        row = a.json("bw", b.address, "--op send --size 8 --count 500 --recv-depth 16 --credits", options).row
        assert row["operations"] == (1000 if options else 500) and row["settings"]["credits"]
    assert b.shell(refusals).out == before


def test_rdma_cm_is_not_left_with_its_longest_wait_for_a_receive(a, b):
    ended = a.spawn(f"env LD_PRELOAD={BUILD}/tests/verbs-spy.so", RDMAMETER, "bw", b.address,
                    "--cm --op send --reverse --count 5").wait().expect()
    assert re.findall(r"rnr_timer=(\d+)", ended.err) == ["0", "1"]


@pytest.mark.parametrize("cm", ["", "--cm"])
def test_the_outstanding_reads_are_those_that_the_device_rounded_to(a, b, cm):
    assert a.json("bw", b.address, "--op read --size 8 --reads 3 --count 5", cm).row["settings"]["reads"] == 4


def test_a_datagram_is_cut_to_the_mtu_only_if_no_size_was_given(a, b):
    assert a.json("bw", b.address, "--qp-type ud --count 5").row["size_bytes"] == 4096
    rows = a.json("bw", b.address, "--qp-type ud --size 4k,8k --count 5").rows
    assert [row["status"] for row in rows] == ["ok", "unsupported"]


@pytest.mark.parametrize("command", ["lat", "bw", "bw --reverse"])
def test_datagrams_go_to_a_multicast_group(a, b, command):
    # Soft-RoCE does not join a group at the IP layer, so this is the one that every host is in.
    (a if "--reverse" in command else b).drop("ip6 daddr != ff02::1 udp length gt 1000")
    ended = a.json(command, b.address6, "--op send --qp-type ud --size 1k --count 20 --multicast ff02::1")
    assert measured(ended, 20) == ["send"]


def test_the_smaller_mtu_is_used(a, b):
    b.shell("ip link set eth0 mtu 1500", undo="ip link set eth0 mtu 9000")
    assert a.json("bw", b.address, "--size 16k --count 5").row["settings"]["mtu"] == 1024
    assert "4096 here and 1024 there" in a.json("bw", b.address, "--mtu 4k", status=1).error["message"]


def test_gids_are_matched_when_the_tables_differ(a, b):
    for guest, addresses in ((a, ["198.51.100.1"]), (b, ["203.0.113.2", "198.51.100.2"])):
        for address in addresses:
            guest.shell(f"ip addr add {address}/24 dev eth0", undo=f"ip addr del {address}/24 dev eth0")
    near, far = a.json("lat 198.51.100.2 --count 5").result["ends"]
    assert (near["gid"], far["gid"]) == ("198.51.100.1", "198.51.100.2") and near["gid_index"] != far["gid_index"]
    near, far = a.json("lat", b.address, f"--gid {near['gid_index']} --count 5").result["ends"]
    assert far["gid"] == "198.51.100.2"


def test_huge_pages(a):
    assert "nr_hugepages" in a.json("bw --memory huge --count 5", status=1).error["remedy"]
    a.shell("echo 8 >/proc/sys/vm/nr_hugepages", undo="echo 0 >/proc/sys/vm/nr_hugepages")
    row = a.json("bw --memory huge --peer-memory host --count 5").row
    assert (row["settings"]["memory"], row["responder_settings"]["memory"]) == ("huge", "host")


def test_libfabric_over_verbs(a, b):
    ended = a.json("lat", b.address, "--device fi:verbs --op send,write-imm,read --count 10 --timeout 60s")
    assert measured(ended, 10) == ["send", "write-imm", "read"] and ended.result["ends"][0]["rdma"]


@pytest.mark.full
def test_added_delay_shows_once_in_a_send_and_twice_in_a_read(a, b):
    """Noise can only add time, so the least times are bounded from below exactly and from above loosely."""
    for guest in (a, b):
        guest.netem("delay 200ms")
    send, read = a.json("lat", b.address, "--op send,read --count 4 --warmup 1 --qp-timeout 20 --events").rows
    assert 200e6 <= send["latency_ns"]["mean"] and send["latency_ns"]["min"] < 390e6
    assert 400e6 <= read["latency_ns"]["mean"] and read["latency_ns"]["min"] < 590e6


def test_bandwidth_is_timed_to_delivery_and_not_to_the_senders_completion(a, b):
    a.netem("delay 300ms")
    row = a.json("bw", b.address, "--qp-type ud --size 8 --count 20 --warmup 0").row
    assert row["seconds"] >= 0.3 and row["counted_at"] == "receiver"


@pytest.mark.parametrize("options", ["bw --qp-type ud", "lat --qp-type ud", "lat --qp-type uc --op write --queues 2"])
def test_lost_messages_are_counted(a, b, options):
    b.drop("meta length gt 500 numgen inc mod 10 == 5")
    ended = a.json(options, b.address, "--size 1k --count 20 --warmup 0")
    sent = 40 if "--queues" in options else 20
    assert ended.row["operations"] + ended.row["lost"] == sent and sent / 10 <= ended.row["lost"] < sent / 2
    assert "lost" in [warning["code"] for warning in ended.result["warnings"]]


def test_lost_sync_messages_are_sent_again(a, b):
    for guest in (a, b):
        guest.drop("meta length lt 500 numgen random mod 2 == 0")
    assert a.json("bw", b.address, "--qp-type ud --size 1k --count 20 --bidir --queues 2").row["operations"] == 80


@pytest.mark.parametrize("match, options, step, code", [
    ("", "bw", "greet", "stalled"),
    ("meta length gt 2000", "bw", "run", "stalled"),
    ("meta length gt 2000", "bw --retries 1", "run", "completion"),
    ("meta length gt 2000", "bw --qp-type ud --count 20", "run", "nothing_delivered"),
])
def test_both_ends_describe_a_path_that_drops_rdma_packets(a, b, match, options, step, code):
    b.drop(match)
    server = b.spawn(RDMAMETER, "serve --once --port 18600")
    ended = a.json(options, b.address, "--port 18600 --timeout 5s", status=1)
    assert (ended.error["code"], ended.error["step"], ended.row["status"]) == (code, step, "failed")
    for log in (ended.err, server.wait().expect(1).err):
        for fact in (f"step '{step}'", "GID 1 192.0.2.1, MTU 4096, active", "GID 1 192.0.2.2, MTU 4096, active"):
            assert fact in log


def test_a_low_locked_memory_limit_is_named(a):
    job = a.script(f"ulimit -l 256; exec setpriv --bounding-set=-ipc_lock {RDMAMETER} bw --size 1M --json")
    error = job.wait().expect(1).error
    assert error["code"] == "memlock" and "is 256 KiB" in error["message"] and "at least 1 MiB" in error["message"]


@pytest.fixture
def second_device(a):
    a.shell("ip link add d0 type dummy && rdma link add rxe1 type rxe netdev d0",
            undo="rdma link delete rxe1; ip link del d0")


def test_a_port_that_is_down_is_passed_over_or_named(a, b, second_device):
    assert a.json("lat", b.address, "--count 5").result["ends"][0]["device"] == "rxe0"
    error = a.json("lat", b.address, "--device rxe1", status=1).error
    assert error["code"] == "port_down" and "rxe1:1" in error["message"]


@pytest.mark.full
def test_rdma_cm_never_measures_another_device_than_the_named_one(a, b, second_device):
    a.shell("ip addr add 198.51.100.1/24 dev d0 && ip link set d0 up")
    ended = a.json("lat", b.address, "--device rxe1 --cm --count 5 --timeout 5s", status=1)
    assert ended.error["step"] == "connect" and "latency_ns" not in ended.row


@pytest.mark.full
def test_adapters_holds_no_software_device_to_a_line_rate(a, b):
    result = a.json("adapters", b.address, "--size 64k --time 200ms", status=4).result
    assert not result["findings"] and "no_line_rate" in [each["code"] for each in result["not_judged"]]
