"""register, on the reference device and on libfabric."""
import re
import signal

import pytest


def test_each_kind_and_size_has_two_rows_of_exactly_the_count(sanitized):
    rows = sanitized.json("register --size 4k,64KiB --memory HOST --count 7").rows
    assert [(row["params"], row["size_bytes"], row["step"]) for row in rows if row["status"] == "ok"] == [
        (params, size, step) for params in ({}, {"pages": "untouched"}) for size in (4096, 65536)
        for step in ("register", "deregister")]
    assert {(row["operations"], row["latency_ns"]["count"]) for row in rows[:8]} == {(7, 7)}
    assert {(row["params"]["paging"], row["reason"]) for row in rows[8:]} == {("on-demand", "refdev0 has no on-demand paging")}


def test_the_time_is_that_of_the_call(refdev):
    """The reference device copies what it registers, and does nothing to deregister it."""
    small, _, large, undo = (row["latency_ns"]["min"] for row in
                             refdev.json("register --size 4k,8M --memory host --pages touched --paging pinned --count 5").rows)
    assert large > 10 * small and large > 10 * undo


def test_the_table_says_what_is_not_rdma_and_says_once_what_is_missing(sanitized):
    out = sanitized.unplug_for("fi:").run("register --size 4k..16k --memory host --time 2ms").out
    assert "not RDMA hardware" in out.splitlines()[0] and out.count("unsupported") == 1
    assert re.findall(r"^host +(\w+) +pinned +(\d+) KiB", out, re.M) \
        == [(pages, size) for pages in ("touched", "untouched") for size in ("4", "8", "16")]


def test_a_run_that_measures_nothing_fails(refdev):
    assert "no on-demand paging" in refdev.json("register --paging on-demand", status=1).error["message"]
    assert "more than the memory" in refdev.json("register --size 1024G", status=1).error["message"]


def test_ctrl_c_keeps_the_samples(host):
    process = host.start("register --time 1h --json --verbose").wait_for("): register\n")
    process.signal(signal.SIGINT)
    assert [row["status"] for row in process.wait().expect(130).rows] == ["interrupted"] * 2


@pytest.mark.parametrize("line, message", [
    ("--count 5 --time 1s", "not both"), ("--pages untuched", "did you mean 'untouched'?"), ("--size 0", "not between"),
    ("127.0.0.1", "does not take the argument"),
])
def test_bad_usage_is_named(host, line, message):
    assert message in host.run("register", line, status=2).err
