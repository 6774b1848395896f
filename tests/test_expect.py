"""Thresholds, on runs and on saved results."""
import pytest

from harness import BUILD, document
from saved import FORMAT_1, bw, cluster, lat, made_up, save

SLOW = {"REFDEV_LATENCY_NS": 100000}


def expect(*thresholds):
    return [word for threshold in thresholds for word in ("--expect", threshold)]


@pytest.mark.parametrize("threshold, status", [
    ("gbps>=380", 0), ("gbps>380", 3), ("gbps >= 380.1", 3), ("GBPS>=380Gbps", 0), ("bandwidth≥0.38 Tb/s", 0),
    ("gbps>=47.5GB/s", 0), ("gbps>47.5GB/s", 3), ("gbps>=95%", 0), ("gbps>=95.1 %", 3), ("gbps<391", 0),
    ("gbps!=390", 3), ("4k:gbps==390", 0), ("write,64KiB:gbps=390", 3), ("p99<5us", 3), ("p99<=5 µs", 0),
    ("p99_ns<5001", 0), ("median<=1.1us", 0), ("lat:p50<1.1us", 3), ("failed==0", 0),
])
def test_a_threshold_as_people_type_it(sanitized, tmp_path, threshold, status):
    path = save(tmp_path / "r.json", made_up(*bw(380), *bw(390, size=4096), *lat(1100, p99=5000)))
    assert ("FAIL" if status else "PASS") in sanitized.run("report", path, expect(threshold), status=status).out


@pytest.mark.parametrize("threshold, message", [
    ("gbps", "quote it for the shell"), ("gbsp>1", "no figure 'gbsp'"), ("p99<5", "a time with its unit"),
    ("gbps>1us", "a bandwidth such as"), ("gbps>1,5", "a bandwidth such as"), ("gbps>nan", "a bandwidth such as"),
    ("p99<5us", "matches no row"), ("read:gbps>1", "none that is read"), ("gbps>=90%", "needs the line rate"),
])
def test_a_threshold_that_cannot_be_applied_is_an_error(sanitized, tmp_path, threshold, message):
    path = save(tmp_path / "r.json", made_up(*bw(380, line_share=None)))
    assert message in sanitized.run("report", path, expect(threshold), status=2).err


def test_a_miss_is_a_finding_that_names_the_worst_row(refdev):
    ended = refdev.start("lat --op read --count 20 --json", expect("p50<100us", "failed==0"), env=SLOW).wait()
    starved = ended.row.get("starved")
    (said,) = ended.expect(4 if starved else 3).result["not_judged" if starved else "findings"]
    assert f"p50<100us {'cannot be judged:' if starved else 'was missed by'} lat read 8 B" in said["message"]
    assert [each["met"] for each in ended.result["expectations"]] == [False, True] and "p50<100us" in ended.err


@pytest.mark.parametrize("command, met, missed", [
    ("bw --count 100", "operations==100", "operations<100"),
    ("survey --count 5", "lat:operations==5", "bw:operations<5"),
    ("register --size 4k --count 3", "operations==3", "operations>3"), ("clock", "cost>0ns", "cost>1s"),
    ("connect --count 2", "failed==0", "total:operations>2"),
])
def test_every_measuring_command_takes_thresholds(refdev, command, met, missed):
    assert f"PASS  {met}" in refdev.run(command, expect(met)).out
    ended = refdev.start(command, expect(missed)).wait()
    assert (f"NOT JUDGED  {missed}" in ended.expect(4).out if "starved" in ended.out and ended.status != 3
            else f"FAIL  {missed}" in ended.expect(3).out)


def test_a_share_of_the_line_rate_is_judged_on_a_run(refdev):
    """No bandwidth is over the line rate. A starved one that falls short says nothing of the fabric."""
    refdev.environment["REFDEV_GBPS"] = "400"
    assert "PASS" in refdev.run("bw --count 1000", expect("gbps<=101%")).out
    ended = refdev.start("bw --count 1000 --json", expect("gbps>101%")).wait()
    ended.expect(4 if ended.row.get("starved") else 3)
    assert ended.result["expectations"][0]["met"] is False


INTERRUPTED = {"error": {"code": "interrupted", "message": "interrupted", "remedy": None, "end": 0, "step": "run"}}


@pytest.mark.parametrize("rest, more, status, words", [
    (bw(0, op="read", status="unsupported"), {}, 4, "read 64 KiB is unsupported. To settle it, name the rows that "
                                                    "have it, as in --expect 'write:gbps>=380'"),
    (bw(390, status="interrupted", cut_short=True), INTERRUPTED, 4, "was cut short"),
    (bw(9, status="interrupted"), INTERRUPTED, 4, "was cut short"),
    (bw(390, status="failed", cut_short=True), {}, 3, "which failed"),
    (bw(390, status="interrupted", last=True), INTERRUPTED, 0, "Every threshold was met"),
    ([], INTERRUPTED, 4, "the run was interrupted. To settle it, run: rdmameter bw b --op all --output again.json"),
    ([], {"partial": True}, 4, "had not finished"),
    (bw(9), {"partial": True}, 3, "Missed: gbps>=380"),
    (bw(9, op="read", gbps=None), {}, 4, "read 64 KiB does not have that figure"),
    (bw(9, starved=True), {}, 4, "starved of CPU time"),
    (bw(381, starved=True), {}, 0, "Every threshold was met"),
    (bw(9, starved=True) + bw(10), {}, 3, "with 10.00 Gb/s"),
    ([], {"not_judged": [{"code": "untested", "message": "no time for n3"}]}, 4, "Not judged: no time for n3"),
])
def test_a_pass_means_that_all_was_checked(sanitized, tmp_path, rest, more, status, words):
    path = save(tmp_path / "r.json", made_up(*bw(390), *rest, command_line="x bw b --op all".split(), **more))
    assert words in sanitized.run("report", path, expect("gbps>=380"), status=status).out.splitlines()[0]


def test_register_is_held_to_the_kinds_of_memory_that_were_named(refdev):
    refdev.run("register --size 4k --count 1", expect("failed==0"))
    ended = refdev.run("register --size 4k --count 1 --paging pinned,on-demand", expect("failed==0"), status=4)
    assert "paging=on-demand is unsupported" in ended.out


def test_a_run_that_ended_before_the_row_is_not_judged(sanitized, tmp_path):
    path = save(tmp_path / "r.json", made_up(*bw(390), **INTERRUPTED))
    path.write_text(sanitized.json("report", path, expect("read:gbps>1"), status=4).out)
    assert len(sanitized.json("report", path, expect("gbps>1"), status=4).result["not_judged"]) == 1


def test_what_a_cut_or_starved_row_has_already_missed_stays_missed(sanitized, tmp_path):
    for more in {"status": "interrupted", "cut_short": True}, {"starved": True}:
        path = save(tmp_path / "r.json", made_up(*bw(390, lost=5, **more)))
        sanitized.run("report", path, expect("lost==0"), status=3)


def test_a_starved_link_is_not_judged(sanitized, tmp_path):
    for slow, status in ({(2, 3): 9}, 4), ({(2, 3): 9, (3, 2): 9}, 3), ({}, 0):
        result = cluster(5, slow)
        result["results"][0]["matrix"]["starved"] = [[2, 3]]
        sanitized.run("report", save(tmp_path / "r.json", result), expect("gbps>=90%"), status=status)


def test_a_figure_that_the_command_never_gives_is_refused_before_it_runs(refdev):
    assert "lat gives no gbps" in refdev.run("lat --time 1h", expect("gbps>1"), status=2).err


def test_trace_gives_its_verdict_only_if_the_command_succeeded(host):
    assert "can match no row" in host.run("trace", expect("gbps>1"), "true", status=125).err
    assert "matches no row" in host.run("trace", expect("p99<1s"), "true", status=125).err
    host.run("trace", expect("p99<1s"), "false", status=1)
    assert "FAIL" in host.run("trace", expect("operations<1"), BUILD / "examples" / "sites", status=3).err


@pytest.mark.parametrize("command", ["lat --count 5", "connect --count 1", "register --size 4k --count 1"])
def test_software_does_not_stand_in_for_an_adapter(host, command):
    assert host.json(command, expect("failed==0"), status=1).error["code"] == "no_device"
    host.run(command, "--device fi:tcp", expect("failed==0"))


def test_a_failed_run_or_row_meets_nothing(sanitized, tmp_path):
    assert "the run failed" in sanitized.run("report", FORMAT_1 / "failed.json", expect("gbps>1"), status=3).out
    path = save(tmp_path / "r.json", made_up(*bw(380), {"test": "bw", "op": "read", "status": "failed", "gbps": 9}))
    assert "bw read, which failed" in sanitized.run("report", path, expect("gbps>1"), status=3).out


def test_new_thresholds_replace_those_in_the_file(sanitized, tmp_path):
    path = save(tmp_path / "r.json", made_up(*bw(380)))
    path.write_text(sanitized.json("report", path, expect("gbps>400"), status=3).out)
    assert "FAIL  gbps>400" in sanitized.run("report", path).out
    assert document(sanitized.json("report", path, expect("gbps>300")).out)["findings"] == []


@pytest.mark.parametrize("sparse", [False, True])
def test_a_cluster_is_judged_link_by_link(sanitized, tmp_path, sparse):
    path = save(tmp_path / "r.json", cluster(5, {(2, 3): 200.0}, sparse=sparse))
    out = sanitized.run("report", path, expect("gbps>=90%"), status=3).out
    assert f"1 of {5 if sparse else 20} links" in out and "from n2 to n3, with 200.0 Gb/s (50.0% of" in out
    sanitized.run("report", path, expect("gbps>=200"))
