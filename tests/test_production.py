"""Threads, schedules, load, workload shapes, soaks and checked data."""
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import BUILD, OPS, RDMAMETER, best_of, wait_until

SLOW = {"REFDEV_LATENCY_NS": 1000}


def test_threads_share_the_queues_and_one_window(sanitized):
    row = sanitized.json("bw --threads 3 --queues 7 --size 8 --time 50ms").row
    shares = row["queue_operations"]
    assert len(shares) == 7 and sum(shares) == row["operations"] and row["peak_gbps"] is None
    assert row["fairness"] == pytest.approx(sum(shares) ** 2 / 7 / sum(share ** 2 for share in shares))
    assert "shares: 50.0% 50.0%; fairness 1.000" in sanitized.run("bw --device refdev0,refdev0 --count 10").out


def test_an_open_loop_charges_a_stall_to_every_message_that_it_delayed(refdev):
    stalls = {**SLOW, "REFDEV_SPIKE_NS": 20e6, "REFDEV_SPIKE_EVERY": 10_000}
    scheduled = refdev.json("lat --op read --count 30k --rate 50k", env=stalls).row
    assert scheduled["latency_ns"]["p99"] > 15e6
    assert scheduled["latency_ns"]["count"] == 30_000 and scheduled["params"] == {"rate": "50k"}

    def has_only_the_stalls(closed):
        """The three are one sample each. Any other as long is the host's, which says so unless it cannot tell."""
        long = sum(count for value, count in closed["latency_ns"]["buckets"] if value > 15e6)
        assert long >= 3
        return long <= 3 + closed["ends"][0]["off_cpu_seconds"] / 0.01

    best_of(lambda: refdev.json("lat --op read --count 30k", env=stalls).row, has_only_the_stalls)


@pytest.mark.parametrize("device", ["refdev0", "fi:shm"])
@pytest.mark.parametrize("options", ["", "--pace poisson --queues 3 --depth 2 --reverse"])
def test_every_operation_runs_in_an_open_loop(sanitized, device, options):
    rows = sanitized.unplug_for(device).json("lat --op all --rate 20k --count 100 --device", device, options).rows
    assert [row["op"] for row in rows if row["status"] != "ok"] == ([] if device == "refdev0" else ["write"])
    assert [row["op"] for row in rows] == OPS
    for row in rows:
        if row["status"] == "ok":
            assert row["basis"] == "round_trip" and row["latency_ns"]["count"] == (300 if options else 100)


def test_an_open_loops_send_is_a_whole_round_trip_and_depth_bounds_what_is_in_flight(refdev):
    row = refdev.json("lat --rate 1M --depth 4 --count 40 --warmup 0", env={"REFDEV_LATENCY_NS": 1e6}).row
    assert row["latency_ns"]["min"] > 1.99e6 and row["seconds"] > 10 * 1.99e-3
    assert 0 < row["achieved_per_second"] < 2020 and row["offered_per_second"] == 1e6


@pytest.mark.parametrize("test, rate, per_second", [
    ("lat", "2k", 2000), ("bw", "2K/s", 2000), ("bw", "16Mbps", 2000), ("bw", "16 MBIT/S", 2000), ("bw", "2MB/s", 2000),
    ("bw", "2MBps", 2000), ("bw", "16MBPS", 2000),
])
def test_a_schedule_is_never_beaten(refdev, test, rate, per_second):
    row = refdev.json(test, "--size 1000 --count 100 --queues 2 --warmup 0 --rate", [rate]).row
    assert row["offered_per_second"] == pytest.approx(per_second) and row["operations"] == 200
    assert 0 < row["achieved_per_second"] <= per_second * 1.001


def test_poisson_gaps_make_messages_wait_for_each_other(refdev):
    """At 80% load an even schedule never queues; with random gaps most messages do, so the mean at least doubles."""
    row = refdev.json("lat --op read --rate 8k --pace poisson --depth 1 --count 3000",
                      env={"REFDEV_LATENCY_NS": 50e3}).row
    assert row["latency_ns"]["mean"] > 2 * 100e3 and 0 < row["achieved_per_second"] < 8800


@pytest.mark.parametrize("device", ["refdev0", "fi:tcp"])
def test_load_runs_beside_the_probe(sanitized, device):
    rows = sanitized.unplug_for(device).json("lat --load --op read --rate 1k,2k --count 20 --device", device).rows
    assert [(row["params"]["rate"], row["load"]) for row in rows] == [
        ("1k", "idle"), ("1k", "loaded"), ("2k", "idle"), ("2k", "loaded")]
    assert [row.get("load_gbps", 0) > 0 for row in rows] == [False, True] * 2


def test_a_mix_is_counted_byte_for_byte(sanitized):
    row = sanitized.json("bw --mix 64:50%,4k:25%,64k:25% --count 2048", env={"REFDEV_GBPS": 10}).row
    assert row["mean_size_bytes"] == 32 + 1024 + 16384 and row["params"] == {"mix": "64:50,4KiB:25,64KiB:25"}
    assert row["gbps"] == pytest.approx(2048 * row["mean_size_bytes"] * 8 / row["seconds"] / 1e9)
    assert 0 < row["gbps"] < 10.01


def test_a_working_set_is_walked_through_and_registered_in_pieces(refdev):
    """The reference device keeps all registered memory in a file, where the far end's pages show what reached them."""
    refdev.json("bw --size 4k --working-set 4M --registrations 8 --queues 2 --count 2000 --reverse")
    with open(refdev.environment["REFDEV_FILE"], "rb", buffering=0) as wire:
        assert int.from_bytes(wire.read(8)[4:], "little") == 2 * 8
        wire.seek(os.lseek(wire.fileno(), 1 << 30, os.SEEK_DATA))
        pages = [wire.read(4096) for _ in range(4096)]
    assert sum(page.count(0) < 200 for page in pages) == 2 * 1024


@pytest.mark.parametrize("test", ["bw", "lat"])
@pytest.mark.parametrize("op", ["write", "read"])
@pytest.mark.parametrize("at, phase", [(7, "warm-up"), (77, "window")])
def test_one_flipped_bit_is_found_and_named(sanitized, test, op, at, phase):
    ended = sanitized.json(test, f"--op {op} --size 1000 --verify --warmup 10 --count 500",
                           env={"REFDEV_CORRUPT_AT": at}, status=3)
    # Each round of writes ends in a sync message, which the device counts among its operations.
    message = at - (test == "bw" and op == "write" and phase == "window") * 2
    assert f"message {message} of QP 0 is corrupt at offset 500" in ended.error["message"]
    assert ended.result["findings"][0]["kind"] == "corrupt" and ended.row["status"] == "failed"


@pytest.mark.parametrize("options", [
    "lat", "bw --bidir --queues 2",
    pytest.param("bw --working-set 1M --rate 100k --device fi:tcp", marks=pytest.mark.full),
])
def test_intact_data_passes(sanitized, options):
    rows = sanitized.unplug_for("fi:").json(options, "--op all --size 1,777 --verify --count 300").rows
    assert len(rows) == 12 and all(row["verified"] for row in rows)


@pytest.mark.parametrize("options", ["lat --op read", "bw --threads 2", "bw --reverse", "lat --rate 10k"])
def test_intervals_add_up_to_the_run(sanitized, options):
    lines = sanitized.run(options, "--interval 20ms --time 210ms --jsonl").out.splitlines()
    *intervals, summary = map(json.loads, lines)
    assert [row["interval"] for row in intervals] == list(range(summary["interval_count"]))
    assert all(row["step"] == "interval" for row in intervals) and "step" not in summary
    # Only a last sliver of under a tenth of an interval may be missing.
    assert summary["seconds"] - 0.0021 < sum(row["seconds"] for row in intervals)
    assert 0 < sum(row["operations"] for row in intervals) <= summary["operations"]


@pytest.mark.parametrize("test", ["lat", "bw"])
def test_an_outage_is_the_longest_stall_and_the_worst_interval(refdev, test):
    outage = {"REFDEV_GBPS": 1, "REFDEV_SPIKE_NS": 3e9, "REFDEV_SPIKE_EVERY": 1024}
    ended = refdev.json(test, "--op read --size 8k --count 2000 --warmup 0 --interval 20ms", env=outage)
    assert ended.row["longest_stall_ns"] > 2e9 and ended.row["worst_interval"]["operations"] == 0
    # The outage comes after 1023 messages, which a stream counts 32 at a time.
    intervals = ended.row["intervals"]
    assert any(row["operations"] == 0 and sum(before["operations"] for before in intervals[:place]) in range(992, 1024)
               for place, row in enumerate(intervals))


@pytest.mark.full
def test_a_soak_runs_until_interrupted_and_keeps_a_bounded_record(refdev, tmp_path):
    soak = refdev.start("bw --size 8 --forever --interval 1ms --output", tmp_path / "r.json")

    def heap_kib_after(intervals):
        wait_until(lambda: soak.out.count("\n") > intervals, f"{intervals} intervals")
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{soak.pid}/status").read_text())[1])

    def saved_intervals():
        partial = tmp_path / "r.json.partial"
        return len(json.loads(partial.read_text())["results"][0].get("intervals", [])) if partial.exists() else 0

    # The record is halved whenever it fills, and saving it takes most memory when it is nearly full.
    wait_until(lambda: saved_intervals() >= 900, "a nearly full record")
    start = max(soak.out.count("\n"), 2500)
    early = heap_kib_after(start)
    assert heap_kib_after(start + 2500) - early < 256
    soak.signal(signal.SIGINT)
    assert re.search(r"worst of \d+ intervals: from [\d.]+ s", soak.wait().expect(130).out)
    (row,) = json.loads((tmp_path / "r.json").read_text())["results"]
    assert 512 <= len(row["intervals"]) <= 1024 and row["worst_interval"] in row["intervals"]


def test_a_row_has_its_share_of_the_line_and_both_ends_time(refdev):
    row = refdev.json("bw --bidir --op send --size 8 --time 200ms").row
    assert 0 < row["line_share"] == pytest.approx(row["gbps"] / 800)
    assert all(end["user_seconds"] + end["system_seconds"] > 0 and end["counters"] is None for end in row["ends"])


def codes(ended):
    return {warning["code"] for warning in ended.result["warnings"]}


def test_a_cpu_that_never_waits_is_named_as_the_limit(refdev):
    assert "processor_bound" in codes(refdev.json("bw --size 8 --count 1M"))
    assert "processor_bound" not in codes(refdev.json("bw --size 8 --count 100k", env={"REFDEV_LATENCY_NS": 50e3}))


def test_counters_that_move_and_memory_on_another_node_are_explained(refdev, tmp_path):
    adapter = tmp_path / "class/infiniband/refdev0"
    counters = adapter / "ports/1/hw_counters"
    counters.mkdir(parents=True)
    (adapter / "device").mkdir()
    (adapter / "device/numa_node").write_text("63\n")
    for name in ("packet_seq_err", "rnr_nak_retry_err", "np_cnp_sent", "rx_write_requests"):
        (counters / name).write_text("5\n")
    run = refdev.start("bw --forever --interval 10ms --output", tmp_path / "r.json", env={"SYSFS_PATH": tmp_path})
    wait_until(lambda: "from" in run.out)
    for name in ("packet_seq_err", "rnr_nak_retry_err", "np_cnp_sent"):
        (counters / name).write_text("12\n")
    run.signal(signal.SIGINT)
    assert "packet_seq_err +7" in run.wait().expect(130).err
    result = json.loads((tmp_path / "r.json").read_text())
    near, far = result["results"][0]["ends"]
    assert near["counters"] == far["counters"] == {"packet_seq_err": 7, "rnr_nak_retry_err": 7, "np_cnp_sent": 7}
    warned = {warning["code"] for warning in result["warnings"]}
    assert {"retransmitting", "receiver_not_ready", "congested", "far_memory"} <= warned


def test_gpu_memory_needs_a_driver(refdev):
    if not list(Path("/dev").glob("nvidia[0-9]*")):
        assert "CUDA" in refdev.json("bw --memory cuda:0", status=1).error["message"]


def test_a_gpu_driver_that_is_slow_to_start_is_no_stall(refdev):
    """The stand-in has no third GPU, which it can say only once it has started."""
    slow = {"LD_PRELOAD": f"{refdev.environment['LD_PRELOAD']} {BUILD}/tests/libcuda.so.1", "STAND_IN_GPU": "slow"}
    assert "cannot open GPU 2" in refdev.json("bw --memory cuda:2 --timeout 1s", env=slow, status=1).error["message"]


@pytest.mark.parametrize("line, message", [
    ("lat --rate fast", "not a rate"), ("lat --rate 0", "no rate"), ("lat --depth 4", "--depth needs --rate"),
    ("lat --rate 1k --verify", "cannot go with --verify"), ("bw --pace poisson", "--pace needs --rate"),
    ("bw --mix 8:1,8:2", "given twice"), ("bw --mix 8:0", "weight"), ("bw --mix 8:1 --size 8", "not both"),
    ("bw --registrations 3 --queues 2", "multiple of --queues"), ("bw --forever --time 1s", "--forever"),
    ("bw --device a,b --threads 3", "multiple of the number of adapters"), ("lat --load-tclass 8", "need --load"),
])
def test_bad_usage_is_named(host, line, message):
    assert message in host.spawn(RDMAMETER, line).wait().expect(2).err
