"""No figure is better than the truth, and one that the host spoiled says so. All of this holds on a busy machine."""
import math
import os
import random
import signal
from pathlib import Path

import pytest

from harness import RDMAMETER, best_of, document, wait_until
from perftest_kit import pair, row as table_row

READ = {"REFDEV_LATENCY_NS": 1000}
LINE = {"REFDEV_GBPS": 400}
CPUS = sorted(os.sched_getaffinity(0))


def busy_loop(host, cpu):
    """Returns once it spins. It ends with the test, or else by itself."""
    host.spawn(f"timeout 120 taskset -c {cpu} sh -c", ["echo spinning >&2; while :; do :; done"]).wait_for("spinning")


@pytest.mark.parametrize("op, flights", [("read", 2), ("fetch-add", 2), ("send", 1), ("write-imm", 1)])
@pytest.mark.parametrize("stall_ns", [500, 50_000])
def test_a_late_stamp_makes_no_sample_short(refdev, op, flights, stall_ns):
    late = {**READ, "REFDEV_CLOCK_STALL_NS": stall_ns, "REFDEV_CLOCK_STALL_EVERY": 7}
    latency = refdev.json(f"lat --op {op} --clock monotonic --count 300 --warmup 10", env=late).row["latency_ns"]
    assert latency["min"] >= 0.98 * flights * 1000 and latency["max"] > stall_ns * flights / 2


def test_a_slow_clock_is_judged_by_the_warm_ups_best_and_not_by_its_mean(refdev):
    """One stall makes the warm-up's mean exchange 22 us, beside which 3 us would seem little."""
    slow = {**READ, "REFDEV_CLOCK_NS": 3000, "REFDEV_SPIKE_NS": 20e6, "REFDEV_SPIKE_EVERY": 900}
    row = refdev.json("lat --op read --clock monotonic --warmup 1000 --count 700", env=slow).row
    assert row["settings"]["stamp_every"] > 10 and row["latency_ns"]["min"] >= 1960


def keeps_its_pace(run, most):
    """No run may be ahead. One may fall behind if it is starved, or by a pause that nothing in a guest can see."""
    def share(row):
        return row["achieved_per_second"] / row["offered_per_second"]

    def never_ahead():
        row = run().row
        assert 0 < row["operations"] <= most and share(row) <= 1.0001
        return row

    def on_time(row):
        return share(row) >= 0.99 - sum(end["off_cpu_seconds"] for end in row["ends"]) / row["seconds"]

    return best_of(never_ahead, lambda row: row.get("starved") or on_time(row))


@pytest.mark.parametrize("options, messages", [
    ("bw --size 64k --queues 256 --rate 62.5Mbps --time 200ms", 24), ("bw --rate 1 --time 150ms", 1),
    ("bw --rate 35 --queues 5 --threads 3 --time 200ms", 7), ("bw --rate 50 --queues 3 --count 4 --batch 3", 12),
    ("bw --rate 40 --queues 3 --verify --time 200ms", 8), ("bw --op send --rate 40 --queues 64 --time 200ms", 8),
    ("lat --op read --rate 20 --queues 5 --threads 2 --time 200ms", 4),
])
def test_all_queues_and_threads_are_paced_as_one(refdev, options, messages):
    line = {} if "--verify" in options else LINE
    row = keeps_its_pace(lambda: refdev.json(options, "--warmup 0", env=line), messages)
    shares = row.get("queue_operations", [0])
    assert row.get("starved") or max(shares) - min(shares) <= 1


@pytest.mark.full
@pytest.mark.parametrize("seed", range(30))
def test_a_seeded_grid_keeps_its_pace(refdev, seed):
    pick = random.Random(seed)
    size = 8 << pick.randrange(23)
    queues = min(pick.choice([1, 2, 7, 64, 256]), (256 << 20) // size)
    rate = round(2 * (min(1e6, 200e9 / 8 / size) / 2) ** pick.random())
    keeps_its_pace(lambda: refdev.json(f"bw --size {size} --queues {queues} --rate {rate} --time 300ms", env=LINE),
                   math.ceil(0.3 * rate))


def test_a_pause_that_the_kernel_charges_to_a_paced_thread_is_counted_once(refdev):
    """The clock spins through each stall, so the thread never leaves its CPU."""
    stalls = {**LINE, "REFDEV_CLOCK_STALL_NS": 40e6, "REFDEV_CLOCK_STALL_EVERY": 5000}
    busy_loop(refdev, CPUS[0])
    row = refdev.json(f"bw --rate 10 --count 5 --warmup 0 --clock monotonic --cpu {CPUS[0]}", env=stalls).row
    assert 0.75 < row["ends"][0]["off_cpu_seconds"] / row["seconds"] < 1.2


@pytest.mark.parametrize("options, gbps", [
    ("-D 400ms --rate_limit=0.04", 0.04), ("-s 8M -D 600ms --margin 100ms --rate_limit=1", 1),
    ("-s 8M -D 600ms --margin 200ms --rate_limit=0.1", 0.1), ("-q 16 -n 5 --rate_limit=0.2", 0.2),
])
def test_perftests_rate_limit_is_measured_over_whole_periods(refdev, options, gbps):
    def run():
        return pair(refdev, "ib_write_bw", f"--report_gbits --rate_limit_type=SW {options}", env=LINE)[0]

    def is_true(client):
        average = table_row(client)[3]
        return average > 0 and ("starved" in client.err or average == pytest.approx(gbps, rel=0.011))

    best_of(run, is_true)


@pytest.mark.parametrize("options", ["--size 8M --queues 16", "--size 32M", "--mix 4k:9,16M:1", "--size 32M --rate 50"])
def test_no_interval_beats_the_line(refdev, options):
    row = refdev.json("bw --interval 1ms --time 200ms", options, env=LINE).row
    assert 0 < max(interval["gbps"] for interval in row["intervals"]) <= 404
    assert (row["peak_gbps"] or row["gbps"]) <= 404
    assert sum(interval["operations"] for interval in row["intervals"]) <= row["operations"]


@pytest.mark.parametrize("options", ["bw --cpu", "lat --op read --cpu", "bw --op send --peer-cpu"])
def test_a_thread_that_shares_its_cpu_marks_the_row(refdev, options):
    busy_loop(refdev, CPUS[0])
    ended = refdev.json(options, f"{CPUS[0]} --time 300ms", env=LINE)
    assert ended.row["starved"] and "starved" in [warning["code"] for warning in ended.result["warnings"]]
    assert ended.row["ends"]["--peer-cpu" in options]["off_cpu_seconds"] > 0.03


def test_a_starved_perftest_says_so_beside_its_table(refdev):
    busy_loop(refdev, CPUS[0])
    client = pair(refdev, "ib_write_bw", "-D 300ms", f"--pin_cores {CPUS[0]}", env=LINE)[0]
    assert "starved" in client.err and "starved" not in client.out and table_row(client)[3] > 0


@pytest.mark.full
def test_lost_time_that_full_queues_cover_marks_nothing(refdev):
    """The queue holds a second of work, and the thread would have to lose a twentieth of the run at a stroke."""
    busy_loop(refdev, CPUS[0])
    best_of(lambda: refdev.json(f"bw --cpu {CPUS[0]} --time 3s --warmup 0", env={"REFDEV_GBPS": 0.067}).row,
            lambda row: row["ends"][0]["off_cpu_seconds"] > 0.3 and "starved" not in row)


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("options, moves", [("", True), (f"--cpu {CPUS[0]}", False)])
def test_a_thread_may_move_unless_its_cpu_was_named(refdev, tmp_path, options, moves):
    run = refdev.spawn(f"taskset -c {CPUS[0]},{CPUS[1]}", RDMAMETER, "bw --forever --interval 10ms", options,
                       "--output", tmp_path / "r.json", env=LINE)
    wait_until(lambda: "from" in run.out)
    narrowest = min(len(os.sched_getaffinity(int(task.name))) for task in Path(f"/proc/{run.pid}/task").iterdir())
    run.signal(signal.SIGINT)
    run.wait().expect(130)
    assert narrowest == (2 if moves else 1)
    assert document((tmp_path / "r.json").read_text())["results"][0]["settings"]["cpu"] in CPUS[:narrowest]
