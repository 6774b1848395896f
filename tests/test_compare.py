"""compare, on results with known figures."""
import json
import random

import pytest

from saved import FORMAT_1, HOSTILE, KINDS, bw, cluster, fixture, hostile, lat, made_up, save

STEADY = (99, 100, 100, 100, 101)


@pytest.fixture
def compare(sanitized, tmp_path):
    def run(old, new, *options, status=0):
        paths = [save(tmp_path / name, made_up(*side) if isinstance(side, list) else side)
                 for name, side in (("old.json", old), ("new.json", new))]
        ended = sanitized.run("compare", *paths, *options, status=status)
        return json.loads(ended.out) if "--json" in options else ended.out
    return run


@pytest.mark.parametrize("old, new, options, verdict", [
    (bw(*STEADY), bw(89, 90, 90, 90, 91), "", "worse"),
    (bw(*STEADY), bw(89, 90, 90, 90, 91), "--threshold 10%", "under_threshold"),
    (bw(*STEADY), bw(96, 97, 97, 97, 98), "", "under_threshold"),
    (bw(*STEADY), bw(96, 97, 97, 97, 98), "--threshold 2.5", "worse"),
    (bw(*STEADY), bw(110, 111, 112), "", "better"),
    (bw(*STEADY), bw(60, 75, 90, 105, 120), "", "within_noise"),
    (bw(*STEADY), bw(20, 100, 100, 100, 101), "", "within_noise"),
    (bw(30, 100, 100, 100, 101), bw(89, 90, 90, 90, 91), "", "worse"),
    (bw(100), bw(50), "", "noise_unknown"),
    (bw(100), bw(89, 90, 91), "", "worse"),
    (lat(2000, 2001, 2002), lat(2200, 2201, 2202), "", "worse"),
    (lat(2200, 2201, 2202), lat(2000, 2001, 2002), "", "better"),
])
def test_a_regression_is_beyond_both_the_noise_and_the_threshold(compare, old, new, options, verdict):
    found = compare(old, new, options, "--json", status=3 if verdict == "worse" else 0)
    assert [change["verdict"] for change in found["changes"]] == [verdict]
    assert [finding["kind"] for finding in found["findings"]] == ["regression"] * (verdict == "worse")


@pytest.mark.parametrize("old, new, t, error", [
    ((99, 101), (89, 91), 4.302653, 2**0.5), ((99, 100, 101), (89, 90, 91), 2.776445, (2 / 3)**0.5),
    ((99, 101), (90,), 12.706205, 3**0.5), ((98, 100, 100, 102), (90, 90, 90), 3.182446, (2 / 3)**0.5),
])
def test_the_uncertainty_is_students(compare, old, new, t, error):
    (change,) = compare(bw(*old), bw(*new), "--threshold 50", "--json")["changes"]
    assert change["change_percent"] == -10 and change["uncertainty_percent"] == pytest.approx(t * error, rel=1e-5)


def test_a_long_noisy_sweep_raises_no_false_alarm_and_hides_no_loss(compare):
    generator = random.Random(1)

    def sweep(mean, deviation):
        return [row for size in range(1, 201)
                for row in bw(*(generator.gauss(mean, deviation) for _ in range(5)), size=size)]
    compare(sweep(100, 8), sweep(100, 8))
    assert len(compare(sweep(100, 1), sweep(90, 1), "--json", status=3)["findings"]) >= 195


def test_it_says_what_it_cannot_know(compare):
    out = compare(bw(100), bw(50))
    assert "the noise is unknown" in out and "-50.0%" in out and "more than 5% worse: 1 of 1" in out
    assert "too noisy to rule out" in compare(bw(*STEADY), bw(60, 75, 90, 105, 120))


def test_the_tail_is_shown_and_judged_on_request(compare):
    old, new = lat(2000, 2001, p99=2100), lat(2000, 2001, p99=9000)
    assert "worse, but not judged" in compare(old, new)
    assert "p99 went from 2.10 us to 9.00 us" in compare(old, new, ["--figure", "Median, p99"], status=3)
    compare(old, new, "--figure gbps", status=2)


def test_it_lists_what_only_one_side_has_and_what_differs(compare):
    old = made_up(*bw(100, settings={"mtu": 4096}), *bw(1, size=8))
    new = made_up(*bw(100, params={"queues": 4}), *bw(100, settings={"mtu": 1024}))
    old["ends"][1].update(firmware="28.39", kernel="6.1")
    new["ends"][1].update(firmware="28.41", kernel="6.8", device="mlx5_2")
    found = compare(old, new, "--json")
    assert [row["size_bytes"] for row in found["only_old"]] == [8]
    assert [row["params"] for row in found["only_new"]] == [{"queues": 4}]
    assert {each["key"]: (each["old"], each["new"]) for each in found["differences"]} == {
        "firmware": ("28.39", "28.41"), "kernel": ("6.1", "6.8"), "device": ("mlx5_0", "mlx5_2"), "mtu": (4096, 1024)}
    assert "| firmware | 28.39 | 28.41 | far end |" in compare(old, new, "--markdown")


def test_no_row_in_common_is_an_error(compare):
    assert "bw write 8 B" in compare(bw(100), bw(100, size=8), status=2)


def test_a_row_that_now_fails_is_a_regression(compare):
    assert "now fails: retry exceeded" in compare(bw(100), bw(100, status="failed", reason="retry exceeded"), status=3)


def test_a_host_that_is_newly_slow_is_a_regression(compare):
    new = cluster(4) | {"findings": [{"kind": "slow", "hosts": ["n2"], "message": "n2 is slow"}]}
    assert "n2 is slow" in compare(cluster(4), new, status=3)
    compare(new, new)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"failed"}))
def test_each_kind_equals_itself_with_its_rows_in_another_order(compare, kind):
    result = fixture(kind)
    found = compare(result, result | {"results": result["results"][::-1]}, "--json")
    assert not found["only_old"] + found["only_new"] + found["findings"]
    assert {change["change_percent"] for change in found["changes"]} == (set() if kind == "doctor" else {0})


def test_names_stay_text(compare):
    result = hostile(fixture("bw"))
    out = compare(result, result, "--markdown")
    assert "&lt;img" in out and "<" not in out and "\x1b" not in out + compare(result, result) and HOSTILE not in out
    assert {line.replace("\\\\", "").replace("\\|", "").count("|") for line in out.splitlines() if "|" in line} == {8}


def test_a_comparison_is_not_taken_for_a_result(sanitized, tmp_path):
    (tmp_path / "c.json").write_text(sanitized.run("compare --json", *[FORMAT_1 / "bw.json"] * 2).out)
    assert "this is a comparison" in sanitized.run("report", tmp_path / "c.json", status=2).err
