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
    ended = refdev.json("lat --op read --count 20", expect("p50<100us", "failed==0"), env=SLOW, status=3)
    (finding,) = ended.result["findings"]
    assert finding["kind"] == "threshold" and "p50<100us was missed by lat read 8 B" in finding["message"]
    assert [each["met"] for each in ended.result["expectations"]] == [False, True] and "p50<100us" in ended.err


@pytest.mark.parametrize("command, met, missed", [
    ("bw --count 100", "gbps>0", "gbps>1000000%"), ("survey --count 5", "lat:p50<1min", "bw:operations<1"),
    ("register --size 4k --count 3", "p50<1min", "operations>3"), ("clock", "cost<1s", "cost>1s"),
    ("connect --count 2", "failed==0", "total:operations>2"),
])
def test_every_measuring_command_takes_thresholds(refdev, command, met, missed):
    assert f"PASS  {met}" in refdev.run(command, expect(met)).out
    assert f"FAIL  {missed}" in refdev.run(command, expect(missed), status=3).out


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
