"""The slowest samples of lat. tests/unit/tail.c has the search for a period."""
import os

import pytest

from harness import best_of
from saved import lat, made_up, save
from test_true_figures import busy_loop

STALLS = {"REFDEV_LATENCY_NS": "1000", "REFDEV_SPIKE_NS": "20000000", "REFDEV_SPIKE_EVERY": "1000"}


@pytest.mark.parametrize("options", ["", "--reverse", "--interval 10ms", "--rate 5k"])
def test_each_planted_stall_is_kept_with_its_time(refdev, options):
    # On a schedule they are 200 ms apart, and a long pause of the host's makes one of two.
    row = best_of(lambda: refdev.json("lat --op read --count 4500 --warmup 0", options, env=STALLS).rows[-1],
                  lambda row: row["latency_ns"]["max"] < 100e6)
    stalls = [sample for sample in row["tail"]["slowest"] if sample["ns"] >= 20e6]
    assert len(stalls) >= 4 and row["tail"]["extra_seconds"] >= 0.079
    assert stalls[0]["ns"] == pytest.approx(row["latency_ns"]["max"], rel=0.01)
    assert all(0 <= sample["at_seconds"] < row["seconds"] - 0.019 for sample in stalls)
    assert max(sample["at_seconds"] for sample in stalls) > 0.03


def test_the_first_sample_may_be_the_slowest(refdev):
    row = refdev.json("lat --op read --count 200 --warmup 999", env=STALLS).row
    assert any(sample["ns"] >= 19e6 and sample["at_seconds"] < row["seconds"] - 0.019
               for sample in row["tail"]["slowest"])
    assert row["tail"]["slowest"][0]["ns"] == pytest.approx(row["latency_ns"]["max"], rel=0.01)


def test_a_competing_process_is_time_off_the_cpu(refdev):
    cpu = min(os.sched_getaffinity(0))
    busy_loop(refdev, cpu)
    ended = refdev.run(f"lat --op read --time 200ms --cpu {cpu}", env={"REFDEV_LATENCY_NS": "1000"})
    assert "a thread was off its CPU" in ended.out


def test_the_text_gives_the_period_and_the_retries(host, tmp_path):
    tail = {"count": 99, "extra_seconds": 0.05, "period_ns": 1e7, "periodic_count": 98, "periodic_ns": 5e5,
            "slowest": [{"at_seconds": 0.25, "ns": 6e5}], "off_cpu_seconds": 1e-5, "off_cpu": False, "retries": 7}
    result = made_up(lat(2000)[0] | {"basis": "round_trip", "tail": tail}, command="lat")
    said = host.run("report", save(tmp_path / "lat.json", result)).out
    for words in ("600 us at 0.250 s", "98 of about 500 us came every 10.0 ms", "does not explain", "rose by 7"):
        assert words in said
