"""compare, on results with known figures."""
import json
import math
import random
import shlex
import subprocess
from collections import Counter

import pytest

from harness import RDMAMETER
from saved import FORMAT_1, HOSTILE, KINDS, bw, cluster, fixture, hostile, lat, made_up, on_host, rewrite, save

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
    (bw(*STEADY), bw(90, 94, 97, 100, 103), "", "within_noise"),
    (bw(*STEADY), bw(60, 75, 90, 105, 120), "", "too_noisy"),
    (bw(60, 80, 100, 120, 140), bw(60, 80, 100, 120, 140), "", "too_noisy"),
    (bw(*STEADY), bw(20, 100, 100, 100, 101), "", "within_noise"),
    (bw(30, 100, 100, 100, 101), bw(89, 90, 90, 90, 91), "", "worse"),
    (bw(*STEADY), bw(0, 0, 0), "", "worse"),
    (bw(100), bw(95), "", "under_threshold"),
    (bw(100), bw(94), "", "noise_unknown"),
    (bw(100), bw(75), "", "noise_unknown"),
    (bw(100), bw(74), "", "worse"),
    (bw(100), bw(16), "", "worse"),
    (bw(100), bw(70), "--threshold 40", "under_threshold"),
    (bw(100), bw(120), "", "better"),
    (lat(2000), lat(2600), "", "worse"),
    (bw(100), bw(89, 90, 91), "", "worse"),
    (lat(2000, 2001, 2002), lat(2200, 2201, 2202), "", "worse"),
    (lat(2200, 2201, 2202), lat(2000, 2001, 2002), "", "better"),
    (bw(*STEADY), bw(50, 50, 50, starved=True), "", "starved"),
    (bw(*STEADY), bw(*STEADY, starved=True), "", "within_noise"),
    (bw(*STEADY), bw(100, 100, 100) + bw(30, 30, starved=True), "", "within_noise"),
    (bw(*STEADY), bw(50, 50, 50) + bw(30, 30, starved=True), "", "worse"),
    (bw(50, 50, 50, starved=True), bw(60, 60, 60), "", "starved"),
    (bw(50, 50, 50, starved=True), bw(20, 20, 20), "", "worse"),
])
def test_a_change_is_good_or_a_regression_or_not_judged(compare, old, new, options, verdict):
    status = {"worse": 3, "too_noisy": 4, "noise_unknown": 4, "starved": 4}.get(verdict, 0)
    found = compare(old, new, options, "--json", status=status)
    assert [change["verdict"] for change in found["changes"]] == [verdict]
    assert [finding["kind"] for finding in found["findings"]] == ["regression"] * (status == 3)
    assert [each["code"] for each in found["not_judged"]] == [verdict] * (status == 4)
    assert found["outcome"] == {0: "good", 3: "bad", 4: "not_judged"}[status]


@pytest.mark.parametrize("old, new, t, error", [
    ((-1, 1), (-11, -9), 6.964557, 2**0.5), ((-1, 0, 1), (-11, -10, -9), 3.746947, (2 / 3)**0.5),
    ((-1, 1), (-10,), 31.820516, 3**0.5), ((-2, 0, 0, 2), (-10, -10, -10), 4.540703, (2 / 3)**0.5),
])
def test_the_uncertainty_is_students_on_logarithms(compare, old, new, t, error):
    sides = [bw(*(100 * math.exp(hundredths / 100) for hundredths in side)) for side in (old, new)]
    (change,) = compare(*sides, "--threshold 50", "--json")["changes"]
    assert change["change_percent"] == pytest.approx(100 * math.expm1(-0.1))
    assert change["uncertainty_percent"] == pytest.approx(100 * math.expm1(t * error / 100), rel=1e-5)


def test_a_long_noisy_sweep_raises_no_false_alarm_and_hides_no_loss(compare):
    generator = random.Random(1)

    def sweep(mean, deviation):
        return [row for size in range(1, 201)
                for row in bw(*(generator.gauss(mean, deviation) for _ in range(5)), size=size)]
    assert not compare(sweep(100, 8), sweep(100, 8), "--json", status=4)["findings"]
    compare(sweep(100, 3), sweep(100, 3))
    assert len(compare(sweep(100, 1), sweep(90, 1), "--json", status=3)["findings"]) >= 195


def tails(*microseconds):
    return [row for p99 in microseconds for row in lat(2000, p99=1000 * p99)]


def test_the_tail_is_judged_with_a_threshold_of_its_own(compare):
    old, new = tails(5.1, 2.6, 2.5, 35.8, 2.1), tails(202, 202, 202, 353, 400)
    assert "p99 went from 2.39 us to 202 us" in compare(old, new, status=3)
    compare(old, new, ["--figure", "Median, p99"], status=3)
    compare(old, new, "--figure median")
    compare(old, new, "--figure gbps", status=2)
    compare(tails(3, 3, 3), tails(4.5, 4.5, 4.5))
    compare(tails(3, 3, 3), tails(4.5, 4.5, 4.5), "--tail-threshold 40%", status=3)
    compare(tails(3), tails(35), status=4)
    compare(tails(3, 3, 3, 3, 3), tails(3, 3, 90, 90, 90), status=4)
    assert "has no p99 in" in compare(tails(3, 3), lat(2000, 2000), status=4)


def disturbed(generator, usual, deviation, wild):
    """Five repeats with Student's heavy tails on a ratio scale. One in ten is also made `wild` times worse."""
    def student():
        return generator.gauss(0, 1) / math.sqrt(generator.gammavariate(2, 2) / 4)
    return [usual * math.exp(deviation * student()) * (wild**generator.uniform(0.3, 1) if generator.random() < 0.1
                                                       else 1) for _ in range(5)]


@pytest.mark.parametrize("trials", [60, pytest.param(1000, marks=pytest.mark.full)])
def test_verdicts_on_simulated_runs_with_heavy_tails(tmp_path, trials):
    generator = random.Random(14)

    def measure(name, gbps=100, p99=3000):
        latencies = zip(disturbed(generator, 2000, 0.03, 2), disturbed(generator, p99, 0.15, 20))
        return save(tmp_path / name, made_up(*bw(*disturbed(generator, gbps, 0.03, 0.3)),
                                             *(row for p50, tail in latencies for row in lat(p50, p99=tail))))

    def statuses(**change):
        return [subprocess.run([RDMAMETER, "compare", measure("old"), measure("new", **change)],
                               stdout=subprocess.DEVNULL).returncode for _ in range(trials)]
    same, longer, slower = statuses(), statuses(p99=9000), statuses(gbps=70)
    print(*map(Counter, (same, longer, slower)))
    assert same.count(3) < 0.02 * trials and same.count(0) > 0.6 * trials
    assert longer.count(3) >= 0.95 * trials and set(slower) <= {3, 4}


def test_it_lists_what_only_one_side_has_and_what_differs(compare):
    old = made_up(*bw(100, settings={"mtu": 4096}), *bw(1, size=8))
    new = made_up(*bw(100, params={"queues": 4}), *bw(100, settings={"mtu": 1024}))
    old["ends"][1].update(firmware="28.39", kernel="6.1")
    new["ends"][1].update(firmware="28.41", kernel="6.8", device="mlx5_2")
    found = compare(old, new, "--json", status=4)
    assert [row["size_bytes"] for row in found["only_old"]] == [8]
    assert [row["params"] for row in found["only_new"]] == [{"queues": 4}]
    assert {each["key"]: (each["old"], each["new"]) for each in found["differences"]} == {
        "firmware": ("28.39", "28.41"), "kernel": ("6.1", "6.8"), "device": ("mlx5_0", "mlx5_2"), "mtu": (4096, 1024)}
    assert "| firmware | 28.39 | 28.41 | far end |" in compare(old, new, "--markdown", status=4)


def test_no_row_in_common_is_an_error(compare):
    assert "bw write 8 B" in compare(bw(100), bw(100, size=8), status=2)


BOTH = bw(*STEADY) + bw(*STEADY, size=8)
INTERRUPTED = {"error": {"code": "interrupted", "message": "interrupted"}}


@pytest.mark.parametrize("rest, more, status, words", [
    ([], {}, 4, "bw write 8 B is not in"),
    (bw(100, size=8, status="unsupported", reason="no such thing"), {}, 3, "is unsupported: no such thing"),
    (bw(100, size=8, status="failed", reason="retry exceeded"), {}, 3, "now fails: retry exceeded"),
    (bw(100, size=8, status="failed", reason="link down", cut_short=True), {}, 3, "now fails: link down"),
    (bw(100, size=8, status="interrupted"), INTERRUPTED, 4, "8 B was cut short in"),
    (bw(100, 100, size=8) + bw(9, size=8, status="interrupted", cut_short=True), INTERRUPTED, 4, "was cut short"),
    (bw(50, 50, size=8) + bw(9, size=8, status="interrupted", cut_short=True), INTERRUPTED, 3, "to 50.00 Gb/s"),
    (bw(100, 100, size=8), INTERRUPTED, 4, "was interrupted"),
    (bw(100, 100, size=8), {"partial": True}, 4, "had not finished"),
])
def test_every_row_that_old_measured_is_accounted_for(compare, rest, more, status, words):
    new = made_up(*bw(*STEADY), *rest, **more)
    assert words in compare(BOTH, new, status=status)
    compare(BOTH, new, "--only write,64k")
    compare(BOTH, new, "--only 64k --only 8", status=status)


def test_an_unfinished_baseline_or_an_empty_run_is_no_pass(compare):
    assert "old.json was interrupted" in compare(made_up(*bw(*STEADY), **INTERRUPTED), BOTH, status=4)
    assert "is not in" in compare(BOTH, fixture("failed"), status=4)
    compare(BOTH, BOTH, "--only read", status=2)


def test_a_soak_that_a_signal_ends_is_whole(compare):
    soak = made_up(*bw(100, status="interrupted", last=True), **INTERRUPTED)
    compare(soak, soak)


@pytest.mark.parametrize("form, start", [("", "Not judged from"), ("--markdown", "## Not judged from")])
def test_the_first_line_names_the_doubt_and_the_command_that_settles_it(compare, form, start):
    line = ["./x", "bw", "node2", "--json", "--repeat=1", "--output", "new.json", "--expect", "gbps>1"]
    first = compare(bw(100), made_up(*bw(90), command_line=line), form, status=4).splitlines()[0].replace("&gt;", ">")
    assert first.startswith(start) and "bw write 64 KiB: bandwidth went from 100.0 Gb/s to 90.00 Gb/s" in first
    assert first.endswith("run: rdmameter bw node2 --expect 'gbps>1' --repeat 5 --output again.json")


def test_a_command_line_from_a_file_stays_words_for_the_shell(compare):
    words = ["a b", "$(x)", "it's", "; y", ""]
    found = compare(bw(100), made_up(*bw(90), command_line=["; z", "bw", *words]), "--json", status=4)
    assert shlex.split(found["not_judged"][0]["remedy"])[1:-4] == ["rdmameter", "bw", *words]


@pytest.mark.parametrize("command, form", [
    ("bw --count 50 --queues 2", "--json"), ("register --size 4k --count 3", "--json"),
    ("survey --count 5", "--json"), pytest.param("bw --count 50 --queues 2", "--jsonl", marks=pytest.mark.full)])
def test_the_command_that_settles_it_runs(refdev, tmp_path, command, form):
    """A single run is set against one that was a tenth better."""
    text = refdev.run(command, form).out
    (tmp_path / "new").write_text(text)
    old = refdev.json("report", tmp_path / "new").result
    save(tmp_path / "old", rewrite(old, lambda key, item: item * {"gbps": 1.1, "p50": 0.9}[key]
                                   if key in ("gbps", "p50") else None if key == "starved" else item))
    found = json.loads(refdev.json("compare old new", cwd=tmp_path, status=4).out)
    (tmp_path / "again").mkdir()
    words = shlex.split(found["not_judged"][0]["remedy"].partition(": rdmameter ")[2])
    refdev.run([word for word in words if word != "HOST"], cwd=tmp_path)
    assert list(tmp_path.glob("again.json")) + list(tmp_path.glob("again/*.json"))


def folder(path, *results):
    path.mkdir()
    for number, result in enumerate(results):
        save(path / f"{number}.json", result)
    return path


def test_the_runs_in_a_folder_are_repeats(sanitized, tmp_path):
    old = folder(tmp_path / "old", *(made_up(*bw(gbps)) for gbps in STEADY))
    new = folder(tmp_path / "new", *(made_up(*bw(gbps)) for gbps in (89, 90, 91)))
    (old / "page.html").write_text("<!DOCTYPE html>")
    (change,) = json.loads(sanitized.json("compare", old, new, "--html", tmp_path / "p.html", status=3).out)["changes"]
    assert (change["old"]["repeats"], change["new"]["repeats"], change["verdict"]) == (5, 3, "worse")
    save(new / "3.json.partial", made_up(*bw(90)))
    assert "had not finished" in sanitized.run("compare", new, new, status=4).out
    (new / "4.json").write_text("{")
    assert "4.json: line 1" in sanitized.run("compare", old, new, status=2).err
    assert "no result in it" in sanitized.run("compare", old, folder(tmp_path / "none"), status=2).err


def test_one_slow_host_in_a_folder_is_not_taken_for_a_wild_repeat(sanitized, tmp_path):
    old, new = (folder(tmp_path / name, *(on_host(f"n{i}", *bw(gbps)) for i, gbps in enumerate(figures)))
                for name, figures in (("old", STEADY), ("new", (99, 100, 40, 100, 101))))
    assert "n2 mlx5_0 to server mlx5_0: bandwidth went" in sanitized.run("compare", old, new, status=3).out


SLOW_N2 = {"kind": "slow", "hosts": ["n2"], "ends": [2], "rail": 0, "message": "n2 is slow", "figure": "gbps",
           "direction": "sending", "standard": 390}


def sending(host, gbps, hosts=6):
    return {(host, to): gbps for to in range(hosts)}


def test_a_host_that_is_newly_slow_is_a_regression(compare):
    new = cluster(4) | {"findings": [SLOW_N2]}
    assert "n2 is slow" in compare(cluster(4), new, status=3)
    assert "As before: n2 is slow" in compare(new, new)
    compare(new, cluster(4) | {"findings": [SLOW_N2, SLOW_N2 | {"rail": 1}]}, status=3)


def test_a_fault_is_mended_only_if_that_part_was_measured_and_is_healthy(compare):
    old = cluster(6, sending(2, 100)) | {"findings": [SLOW_N2]}
    assert "Mended: n2" in compare(old, cluster(6)).splitlines()[0]
    absent = cluster(6)
    absent["ends"][2]["host"] = "spare"
    all_slow = cluster(6, {(a, b): 100 for a in range(6) for b in range(6)})
    for new, status in (absent, 4), (cluster(6) | {"partial": True}, 4), (all_slow, 3):
        found = compare(old, new, "--json", status=status)
        assert not found["mended"] and "unconfirmed" in [each["code"] for each in found["not_judged"]]


def test_a_pair_is_mended_only_if_it_was_tried(compare):
    cut = {"kind": "unreachable", "hosts": ["n1", "n4"], "rail": 0, "message": "n1 and n4 cannot reach each other"}
    old = cluster(6, failed=[[1, 4]]) | {"findings": [cut]}
    assert "n1 and n4: mended" in compare(old, cluster(6))
    assert "does not have a full test of n1 and n4" in compare(old, cluster(6, sparse=True), status=4)


def test_a_check_of_the_doctor_is_mended(compare):
    new, old = fixture("doctor"), fixture("doctor")
    (row,) = [row for row in old["results"] if row["step"] == "memlock"]
    row.update(passed=False, kind="memlock")
    old["findings"] = [{"kind": "memlock", "hosts": row["hosts"], "message": "too little"}]
    assert "mended. It was: too little" in compare(old, new)
    new["results"] = [row for row in new["results"] if row["step"] != "memlock"]
    assert not compare(old, new, "--json", status=4)["mended"]


def test_a_cluster_is_compared_host_by_host_and_rail_by_rail(compare):
    def two_rails(slow=None):
        result, other = cluster(6), cluster(6, slow)
        other["results"][0]["params"] = {"rail": 1}
        other["results"][0]["matrix"]["ends"] = list(range(6, 12))
        return result | {"ends": result["ends"] + [end | {"rail": 1} for end in other["ends"]],
                         "results": result["results"] + other["results"]}
    (finding,) = compare(two_rails(), two_rails(sending(3, 340)), "--json", status=3)["findings"]
    assert "rail=1, n3 sending: bandwidth went from 390.0 Gb/s to 340.0 Gb/s" in finding["message"]
    compare(two_rails(), two_rails(sending(3, 340)), "--only rail=0")
    assert "n5 sending is not in" in compare(cluster(6), cluster(5), status=4)
    starved = cluster(6, sending(3, 100))
    starved["results"][0]["matrix"]["starved"] = [[3, to] for to in (0, 1, 2, 4, 5)]
    assert "starved" in compare(cluster(6), starved, status=4)


def test_the_scatter_of_a_clusters_links_is_its_noise(compare):
    generator = random.Random(2)

    def noisy(slow=1):
        return cluster(32, {(a, b): generator.gauss(390, 12) * (slow if a == 7 else 1)
                            for a in range(32) for b in range(32)})
    compare(noisy(), noisy())
    (finding,) = compare(noisy(), noisy(0.85), "--json", status=3)["findings"]
    assert "n7 sending" in finding["message"]


@pytest.mark.parametrize("ns, status", [(21_900, 0), (26_100, 4), (28_000, 3)])
def test_a_drift_of_latency_between_two_runs_of_a_cluster_is_no_regression(compare, ns, status):
    def latency(median):
        result = cluster(5, {(a, b): median + 20 * ((a * median + b) % 7) for a in range(5) for b in range(5)})
        (row,) = result["results"]
        del row["gbps"]
        row.update(step="lat", op="send", size_bytes=8, latency_ns={"p50": median}, threshold_percent=100)
        row["matrix"]["figure"] = "p50_ns"
        return result
    compare(latency(21_500), latency(ns), status=status)


def test_runs_of_a_cluster_in_a_folder_are_matched_by_host(sanitized, tmp_path):
    turned = cluster(6, sending(5, 340))
    turned["ends"].reverse()
    old = folder(tmp_path / "old", cluster(6), cluster(6))
    new = folder(tmp_path / "new", cluster(6, sending(0, 340)), turned)
    (finding,) = json.loads(sanitized.json("compare", old, new, status=3).out)["findings"]
    assert "n0 sending" in finding["message"]


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"failed"}))
def test_each_kind_equals_itself_with_its_rows_in_another_order(compare, kind):
    """The two repeats of bw are far apart."""
    result = fixture(kind)
    found = compare(result, result | {"results": result["results"][::-1]}, "--json", status=4 if kind == "bw" else 0)
    assert not found["only_old"] + found["only_new"] + found["findings"]
    assert {change["change_percent"] for change in found["changes"]} == (set() if kind == "doctor" else {0})


def test_names_stay_text(compare):
    result = hostile(fixture("bw"))
    out = compare(result, result, "--markdown", status=4)
    assert "&lt;img" in out and "<" not in out and "\x1b" not in out + compare(result, result, status=4)
    assert HOSTILE not in out
    bars = {line.replace("\\\\", "").replace("\\|", "").count("|") for line in out.splitlines()}
    assert bars == {0, 8}


def test_a_comparison_is_not_taken_for_a_result(sanitized, tmp_path):
    (tmp_path / "c.json").write_text(sanitized.run("compare --json", *[FORMAT_1 / "lat.json"] * 2).out)
    assert "this is a comparison" in sanitized.run("report", tmp_path / "c.json", status=2).err
