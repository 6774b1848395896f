"""The tuning options of lat and bw: each reaches verbs, at both ends where it travels."""
import re

import pytest

from harness import BUILD

ONCE = "--count 10 --warmup 0"


def spy_on(host, library="verbs-spy.so"):
    host.environment["LD_PRELOAD"] = f"{BUILD}/tests/{library}:{host.environment['LD_PRELOAD']}"
    return host


def seen(ended, name):
    """What both ends gave verbs, since a far end on this host has the same standard error."""
    return [int(value) for value in re.findall(f"spy: {name}=(\\d+)", ended.err)]


@pytest.mark.parametrize("line, option, name, usual, values", [
    ("bw", "--odp", "on_demand", [0, 0], [1, 1]),
    ("bw", "--strict-ordering", "relaxed", [1, 1], [0, 0]),
    ("bw --queues 2", "--mr-per-qp", "region_bytes", [131072] * 2, [65536] * 4),
    ("bw --op send --size 8", "--recv-batch 5", "recv_chain", [16], [5]),
    ("bw --op send", "--poll-batch 5", "poll_batch", [32, 32], [5, 5]),
    ("lat", "--comp-vector 3", "comp_vector", [0, 0], [3, 3]),
    ("lat", "--rnr-timer 0", "rnr_timer", [1, 1], [0, 0]),
    ("lat --grh", "--hop-limit 9", "hop_limit", [64, 64], [9, 9]),
    ("bw", "--static-rate 2.5", "static_rate", [0, 0], [2, 2]),
    ("bw", "--static-rate 600", "static_rate", [0, 0], [22, 22]),
    ("lat", "--grh", "global", [0, 0], [1, 1]),
    ("lat", "--pkey-index 2", "pkey_index", [0, 0], [2, 2]),
])
def test_an_option_reaches_verbs(refdev, line, option, name, usual, values):
    spy_on(refdev)
    assert [seen(refdev.run(line, ONCE, given), name) for given in ("", option)] == [usual, values]


def test_a_burst_leaves_at_once(refdev):
    """The second turn is due only after the run has ended."""
    line = "bw --size 8 --rate 1 --time 500ms --warmup 0"
    assert [refdev.json(line, given).row["operations"] for given in ("", "--burst 7")] == [1, 7]


def test_a_null_mr_stands_for_the_local_buffer(refdev):
    assert seen(spy_on(refdev).run("bw --null-mr --post-api classic", ONCE, env={"REFDEV_WR": 1}), "lkey") == [0x7777]


@pytest.mark.parametrize("direction", ["", "--reverse"])
def test_the_payload_is_sent_as_it_was_typed(refdev, direction):
    ended = spy_on(refdev).run("bw --payload 0x11223344", ONCE, direction)
    assert seen(ended, "payload") == [int.from_bytes(bytes.fromhex("11223344" * 2), "little")]


def test_a_mapped_file_is_sent_and_its_name_does_not_travel(refdev, tmp_path):
    file = tmp_path / "buffer"
    file.write_bytes(bytes(8192) + b"\x07" * 65536)
    mapped = ["--mmap", file, "--mmap-offset", "8k"]
    assert seen(spy_on(refdev).run("bw", ONCE, mapped), "payload") == [0x0707070707070707]
    assert seen(refdev.run("bw --reverse", ONCE, mapped), "payload") not in ([], [0x0707070707070707])
    assert "must be at least" in refdev.run("bw --size 1M", ONCE, mapped, status=1).err


@pytest.mark.parametrize("options, count", [("", 10), ("--op write --queues 3", 30), ("--qp-type uc --reverse", 10)])
def test_a_gap_comes_before_each_exchange_and_is_in_no_sample(refdev, options, count):
    row = refdev.json("lat --gap 20ms", ONCE, options).row
    assert row["operations"] == count and row["params"]["gap"] == "20ms"
    assert row["seconds"] >= count * 0.019 and row["latency_ns"]["min"] < 9e6


def test_dmabuf_forbids_a_peer_memory_module(softnic):
    host = spy_on(softnic("ib"), "libcuda.so.1")
    line = "bw --memory cuda:0 --peer-memory host --dmabuf"
    assert host.json(line, ONCE, env={"STAND_IN_GPU": "export"}).row["settings"]["gpu_registration"] == "dma-buf"
    message = host.json(line, ONCE, status=1).error["message"]
    assert "gives no dma-buf" in message and "peer-memory" not in message


def test_the_leader_sends_to_a_group_and_the_follower_joins_it(softnic):
    """No emulated device delivers to a group, so the run itself fails."""
    ended = spy_on(softnic("routed")).run("bw --qp-type ud --multicast ff0e::2a --timeout 3s", ONCE, status=1)
    assert seen(ended, "group_suffix") == [0x2a] and seen(ended, "dgid_prefix").count(0xff) == 1


@pytest.mark.parametrize("line, message", [
    ("bw --burst 4", "--burst needs bw and --rate"),
    ("lat --gap 1ms --rate 1k", "cannot go with --gap"),
    ("bw --verify --payload 1", "patterns of its own"),
    ("bw --dmabuf", "needs a GPU"),
    ("bw --mmap-offset 4k", "needs --mmap"),
    ("bw --mmap file --threads 2", "one thread"),
    ("bw --pkey 0x8001 --pkey-index 1", "not both"),
    ("bw --cm --hop-limit 3", "--hop-limit cannot go with --cm"),
    ("bw --static-rate 11", "is not one of max, 2.5, 10,"),
    ("bw --static-rate=", "--static-rate"),
    ("bw --multicast ff0e::1", "needs --qp-type ud"),
    ("bw --qp-type ud --multicast 192.0.2.1", "needs a group"),
    ("bw --qp-type ud --multicast all", "is not an address"),
    ("bw --device fi:shm --odp", "--odp needs a verbs device"),
])
def test_bad_usage_is_named(host, line, message):
    assert message in host.run(line, status=2).err
