"""Checked data, loss, load, outages and GPU memory, on a real kernel stack."""
import json

import pytest

from harness import BUILD, OPS, RDMAMETER, wait_until


@pytest.mark.parametrize("options, ops", [
    ("bw --size 5000 --depth 8", OPS),
    ("bw --size 100 --depth 8 --bidir --queues 2 --events", OPS),
    ("bw --size 3000 --depth 8 --batch 4 --sge 3 --working-set 1M --registrations 4 --cm", OPS[:5]),
    ("bw --mix 1:3,100:2,9k:1 --depth 8", OPS[:5]),
    ("bw --size 1000 --qp-type ud --depth 8", OPS[:2]),
    ("lat --size 100", OPS),
    ("lat --size 5000 --qp-type uc --post-api classic", OPS[:4]),
])
def test_every_delivered_byte_is_right(a, b, options, ops):
    rows = a.json(options, b.address, "--op all --verify --count 30 --warmup 3").rows
    assert [row["op"] for row in rows if row.get("verified")] == ops


def test_a_lost_datagram_is_not_taken_for_a_corrupt_one(a, b):
    b.drop("meta length gt 500 numgen inc mod 5 == 2")
    row = a.json("bw", b.address, "--qp-type ud --size 1k --verify --count 50").row
    assert row["verified"] and row["lost"] >= 10


def test_loss_is_named_as_retransmission_with_its_counter(a, b):
    b.drop("meta length gt 500 numgen inc mod 50 == 25")
    ended = a.json("bw", b.address, "--size 16k --count 100 --depth 4")
    assert ended.row["ends"][1]["counters"]["out_of_seq_request"] > 0
    assert "the link was retransmitting" in ended.err and "out_of_seq_request +" in ended.err


@pytest.mark.full
def test_load_behind_a_slow_port_shows_as_queueing(a, b):
    """The load keeps at least 64 KiB queued, which the port takes 100 ms to send."""
    a.shell("tc qdisc add dev eth0 root tbf rate 5mbit burst 10k limit 10m", undo="tc qdisc del dev eth0 root")
    idle, loaded = a.json("lat", b.address, "--load --load-size 4k --load-tclass 32 --op read --count 8 --warmup 1",
                          "--events --qp-timeout 21").rows
    assert (idle["load"], loaded["load"], loaded["params"]["load"]) == ("idle", "loaded", True)
    assert idle["latency_ns"]["min"] < 100e6 < loaded["latency_ns"]["p50"] and 0 < loaded["load_gbps"] < 0.0055


def test_an_outage_shows_in_its_interval(a, b):
    soak = a.spawn("sh -c", [f"exec {RDMAMETER} bw {b.address} --size 4k --depth 4 --events --forever --timeout 60s "
                             "--interval 100ms --jsonl >/run/soak"])
    a.shell("until [ -s /run/soak ]; do sleep 0.1; done", undo="rm /run/soak")

    def rates():
        return [json.loads(line)["gbps"] for line in a.shell("cat /run/soak").out.split("\n")[:-1]]

    wait_until(lambda: any(rates()), "traffic")
    b.drop()
    wait_until(lambda: rates()[-5:] == [0] * 5, "five empty intervals")
    b.restore()
    wait_until(lambda: rates()[-1] > 0, "traffic again")
    soak.signal("INT")
    soak.wait().expect(130)
    *intervals, summary = map(json.loads, a.shell("cat /run/soak").out.splitlines())
    assert summary["worst_interval"]["gbps"] == 0
    assert summary["longest_stall_ns"] > 300e6 and summary["interval_count"] == len(intervals)


def test_two_adapters_are_driven_at_once(a):
    for n in (1, 2):
        a.shell(f"ip link add d{n} type dummy && ip addr add 198.51.10{n}.1/24 dev d{n} && ip link set d{n} up && "
                f"rdma link add rxe{n} type rxe netdev d{n}", undo=f"rdma link delete rxe{n}; ip link del d{n}")
    sent = "cat /sys/class/infiniband/rxe[12]/ports/1/hw_counters/rdma_sends"
    ended = a.json("bw --device rxe1,rxe2 --op send --size 8 --count 40 --warmup 0")
    assert [end["device"] for end in ended.result["ends"]] == ["rxe1:1,rxe2:1"] * 2
    assert ended.row["queue_operations"] == [40, 40] and a.shell(sent).out.split() == ["40", "40"]


def on_gpu(guest, works, *arguments, status=0):
    stand_in = [f"LD_PRELOAD={BUILD}/tests/libcuda.so.1", f"STAND_IN_GPU={works}"]
    return guest.spawn("env", stand_in, RDMAMETER, *arguments, "--json").wait().expect(status)


@pytest.mark.parametrize("works, way", [("export,import", "dma-buf"), ("export,peermem", "peer-memory")])
def test_gpu_memory_carries_checked_data_and_is_never_touched(a, works, way):
    rows = on_gpu(a, works, "bw --memory cuda:1 --op all --size 64 --depth 4 --count 12 --verify").rows
    assert [row["op"] for row in rows if row["verified"]] == OPS
    for row in rows:
        assert row["settings"]["gpu_registration"] == row["responder_settings"]["gpu_registration"] == way
        assert not row["settings"]["inline"]


def test_plain_write_latency_is_unsupported_if_either_end_is_a_gpu(a):
    rows = on_gpu(a, "peermem", "lat --peer-memory cuda:0 --op write,write-imm,send --count 5").rows
    assert [row["status"] for row in rows] == ["unsupported", "ok", "ok"] and "GPU" in rows[0]["reason"]


@pytest.mark.parametrize("works, memory, message", [
    ("", "cuda:0", "the GPU's driver gives no dma-buf; and no peer-memory module"),
    ("export", "cuda:0", "the adapter's driver refused the dma-buf"),
    ("peermem", "cuda:2", "cannot open GPU 2: invalid device ordinal"),
])
def test_the_missing_piece_for_gpu_memory_is_named(a, works, memory, message):
    error = on_gpu(a, works, "bw --count 5 --memory", memory, status=1).error
    assert error["code"] == "gpu" and message in error["message"]
