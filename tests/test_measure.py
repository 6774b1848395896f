"""lat, bw and survey do what they are asked, on libfabric and on the reference device."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import LAB, OPS, RDMAMETER

SLOW = {"REFDEV_LATENCY_NS": 1000}


def test_survey_without_an_adapter_measures_everything_on_one_screen_and_says_what_it_is(host, tmp_path):
    lines = host.run("survey --time 20ms --output", tmp_path / "r.json").out.splitlines()
    assert "not RDMA hardware" in lines[0] and "fi:shm" in lines[0]
    assert len(lines) <= 24 and max(map(len, lines[1:])) <= 100
    assert [line.split()[0] for line in lines if re.search(r"[nmu]s .*/s .*b/s at", line)] == OPS


def test_survey_gives_the_reason_for_what_a_device_cannot_do(refdev):
    out = refdev.run("survey --time 10ms --qp-type uc").out
    assert re.search(r"^read +unsupported: UC queue pairs cannot carry it$", out, re.M) and "not RDMA" not in out


@pytest.mark.parametrize("device", ["fi:shm", pytest.param("fi:tcp", marks=pytest.mark.full), "refdev0"])
@pytest.mark.parametrize("options, operations", [
    ("lat", 300),
    ("lat --queues 3 --reverse", 900),
    ("bw", 300),
    ("bw --bidir --queues 3 --depth 7", 1800),
    ("bw --reverse --threads 2", 600),
])
def test_every_operation_does_exactly_its_count(sanitized, device, options, operations):
    sanitized.unplug_for(device)
    ended = sanitized.json(options, f"--device {device} --op all --size 8,20k --count 300 --warmup 10")
    assert len(ended.rows) == 12 and ended.result["ends"][1]["rdma"] == (device == "refdev0")
    for row in ended.rows:
        assert (row["status"], row["operations"], row["lost"]) == ("ok", operations, 0)
        if row["test"] == "lat":
            latency = row["latency_ns"]
            assert latency["count"] == sum(count for _, count in latency["buckets"]) == operations
            assert row["basis"] == ("half_round_trip" if row["op"] in OPS[:4] else "round_trip")
        else:
            buffered = device != "refdev0" and row["op"] in OPS[:4]
            assert row["counted_at"] == ("receiver" if buffered else "ack")
            assert row["gbps"] == pytest.approx(operations * row["size_bytes"] * 8 / row["seconds"] / 1e9)


@pytest.mark.parametrize("builder", [0, 1])
@pytest.mark.parametrize("posting", ["", "--batch 8", "--batch 16 --signal-every 4", "--depth 128 --signal-every 100",
                                     "--depth 1", "--queues 64"])
def test_the_device_sees_as_many_requests_as_the_row_counts(refdev, builder, posting):
    for length in ("--count 1003 --warmup 13", "--time 20ms --warmup 5ms"):
        ended = refdev.json("bw --size 8", posting, length, env={"REFDEV_COUNT": 1, "REFDEV_WR": builder})
        row = ended.row
        assert f"refdev: {row['operations'] + row['settings']['warmup']} operations" in ended.err
        assert row["settings"]["post_api"] == ("wr" if builder else "classic")


def test_posting_steps_down_unless_the_interface_was_named(refdev):
    rows = refdev.json("bw --op write,fetch-add --count 10", env={"REFDEV_WR": 1}).rows
    assert [row["settings"]["post_api"] for row in rows] == ["wr", "classic"]
    assert "ibv_wr_*" in refdev.json("bw --post-api wr", status=1).row["reason"]


@pytest.mark.parametrize("options, reason", [
    ("--events", "completion events"), ("--srq", "shared receive"), ("--qp-type ud", "UD queue pair"),
    ("--size 2G", "largest message is 1 GiB"), ("--events --device fi:shm", "completion events"),
])
def test_a_run_that_can_measure_nothing_fails_with_the_reason(sanitized, options, reason):
    ended = sanitized.unplug_for(options).json("lat", options, status=1)
    assert ended.row["status"] == ended.error["code"] == "unsupported" and reason in ended.error["message"]


def test_events_over_tcp(host):
    assert host.json("bw --device fi:tcp --events --bidir --queues 2 --op send --count 200").row["operations"] == 800
    assert host.json("lat --device fi:tcp --events --count 200").row["operations"] == 200


def test_one_stall_shows_in_the_maximum_the_mean_and_the_deviation(refdev):
    """With no warm-up it is the last read; after 999 it is the first."""
    for warmup in (0, 500, 999):
        stall = {**SLOW, "REFDEV_SPIKE_NS": 5e6, "REFDEV_SPIKE_EVERY": 1000}
        latency = refdev.json(f"lat --op read --count 1000 --warmup {warmup}", env=stall).row["latency_ns"]
        assert latency["max"] > 4.99e6 and latency["mean"] > 6990 and latency["stdev"] > 150e3


def test_a_send_is_half_a_round_trip_and_a_read_a_whole_one(refdev):
    rows = refdev.json("lat --op send,read --count 20", env={"REFDEV_LATENCY_NS": 2e6}).rows
    for row, flights, halves in zip(rows, (1, 2), (2, 1)):
        assert row["latency_ns"]["mean"] >= flights * 1.99e6
        # The samples lie end to end inside the window, which only lost CPU time can make much longer.
        sampled = row["latency_ns"]["mean"] * halves * 20 / 1e9
        assert 0.75 * (row["seconds"] - row["ends"][0]["off_cpu_seconds"]) < sampled <= row["seconds"]


def test_a_slow_clock_is_taken_off_each_sample(refdev):
    """Left in, its 100 us would make every sample 300 us or more."""
    slow = {"REFDEV_LATENCY_NS": 100e3, "REFDEV_CLOCK_NS": 100e3}
    row = refdev.json("lat --op read --clock monotonic --count 500 --stamp-every 1", env=slow).row
    assert 199e3 < row["latency_ns"]["min"] < 250e3


def test_a_clock_too_slow_for_that_is_read_seldom(refdev):
    ended = refdev.json("lat --op read --clock monotonic --count 100k", env={"REFDEV_CLOCK_NS": 200e3})
    every = ended.row["settings"]["stamp_every"]
    assert every > 1 and ended.row["latency_ns"]["count"] == -(-100_000 // every)
    assert ended.row["operations"] == 100_000 and ended.result["ends"][0]["clock"]["cost_ns"] >= 200e3
    assert "means of 10" in refdev.run("lat --stamp-every 10 --count 95").out


@pytest.mark.parametrize("options", ["", "--queues 8", "--op read --size 1M", "--op send --count 50", "--reverse"])
def test_neither_bandwidth_nor_peak_beats_the_line(refdev, options):
    length = "" if "--count" in options else "--time 100ms"
    row = refdev.json("bw", options, length, env={"REFDEV_GBPS": 400, **SLOW}).row
    assert 0 < row["gbps"] <= row["peak_gbps"] <= 400.4


def test_a_timed_run_has_percentiles_and_states_its_window(refdev):
    row = refdev.json("lat --op read --time 50ms", env=SLOW).row
    assert row["seconds"] > 0.025 and row["latency_ns"]["count"] == row["operations"]
    quantiles = [row["latency_ns"][key] for key in ("min", "p50", "p90", "p99", "p99_9", "max")]
    assert quantiles == sorted(quantiles) and quantiles[-1] >= 2000


@pytest.mark.full
def test_a_run_that_is_merely_long_is_not_cut_off(refdev):
    assert refdev.json("bw --time 9s --timeout 3s --reverse").row["seconds"] > 8.9


def test_repeats_and_params(refdev):
    rows = refdev.json("bw --size 8,16 --repeat 2 --count 10 --queues 2 --batch 1 --cpu 0 --signal-every 4").rows
    assert [(row["size_bytes"], row["repeat"]) for row in rows] == [(8, 0), (8, 1), (16, 0), (16, 1)]
    assert rows[0]["params"] == {"queues": 2, "signal_every": 4}


def test_two_ends_on_one_cpu_take_turns_and_warn(refdev):
    cpu = min(os.sched_getaffinity(0))
    ended = refdev.spawn(f"taskset -c {cpu}", RDMAMETER, "lat --count 200 --json").wait().expect()
    assert ended.row["settings"]["cpu"] == ended.row["responder_settings"]["cpu"] == cpu
    assert {warning["code"] for warning in ended.result["warnings"]} - {"starved"} == {"shared_cpu"}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_two_ends_are_placed_apart(refdev):
    for cpu in sorted(os.sched_getaffinity(0))[:2]:
        row = refdev.json(f"lat --count 10 --peer-cpu {cpu}").row
        assert row["settings"]["cpu"] != row["responder_settings"]["cpu"] == cpu


def test_memory_does_not_grow_with_the_samples(refdev):
    def peak_kib(count):
        ended = refdev.spawn("/usr/bin/time -f %M", RDMAMETER, f"lat --op read --count {count}").wait().expect()
        return int(ended.err.split()[-1])

    assert peak_kib("20M") - peak_kib("10k") < 1024


@pytest.mark.parametrize("options, builder, limit", [
    ("--op write", 0, 25),
    *(pytest.param(*case, marks=pytest.mark.full) for case in [
        ("--op read", 0, 25), ("--op send", 0, 35), ("--op write", 1, 35), ("--op write --queues 64", 0, 35)]),
])
def test_own_instructions_per_operation(options, builder, limit):
    cost = subprocess.check_output([LAB / "owncost", RDMAMETER, "bw", "--size", "8", *options.split()],
                                   env={**os.environ, "REFDEV_WR": str(builder)}, timeout=300)
    assert 5 < float(cost) <= limit


@pytest.mark.parametrize("path, code", [
    ("class/infiniband/mlx5_0", "no_driver"),
    ("bus/auxiliary/devices/mlx5_core.rdma.0", "no_driver"),
    ("bus/pci/devices/0000:3b:00.0", "no_driver"),
    ("class/cxi/cxi0", "no_provider"),
])
def test_an_adapter_that_cannot_be_driven_is_an_error_and_not_a_fallback(host, path, code):
    adapter = Path(host.environment["SYSFS_PATH"]) / path
    adapter.mkdir(parents=True)
    (adapter / "class").write_text("0x020700\n")
    assert host.json("lat", status=1).error["code"] == code


def test_clock_reports_and_judges(host):
    row = host.json("clock").row
    assert row["trusted"] and row["rate_hz"] > 1e6 and row["cost_ns"] > 0 and row["resolution_ns"] > 0
    assert row["comparisons"] > 0 or row["processors"] == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_clock_exits_3_if_cpus_disagree(host):
    skew = {"LD_PRELOAD": RDMAMETER.parent / "tests" / "skewed-clock.so"}
    ended = host.json("clock --clock monotonic", env=skew, status=3)
    assert ended.row["backward_steps"] > 0 and ended.result["findings"][0]["kind"] == "clock"
