"""Sweeps of settings: the grid, its summary, and its page."""
import json
import os
import socket
from itertools import product

import pytest

from harness import PATIENCE, RDMAMETER
from saved import bw, lat, made_up, save

ONCE = "--count 64 --warmup 0"


def swept(rows, figures, key, **more):
    """A row for each (queues, depth) and its figure."""
    return made_up(*(rows(figure, **more)[0] | {"params": {"queues": queues, "depth": depth},
                                                "settings": {"queues": queues, "depth": depth, "threads": 1},
                                                "sweep": {"depth": depth, "queues": queues}}
                     for (queues, depth), figure in figures.items()), command=key)


def test_each_combination_is_a_row_measured_as_it_says(refdev):
    server = refdev.serve()
    ended = refdev.json("bw", server.at, "--queues 1..16 --depth 1,8,64 --size 8", ONCE)
    grid = [{"queues": queues, "depth": depth} for queues, depth in product([1, 2, 4, 8, 16], [1, 8, 64])]
    assert [row["sweep"] for row in ended.rows] == grid
    for row, setting in zip(ended.rows, grid):
        assert row["operations"] == 64 * setting["queues"]
        assert setting.items() <= row["settings"].items()
        assert row["responder_settings"]["queues"] == setting["queues"]
    assert ended.result["sweeps"][0]["cheapest"]["setting"] in grid


def test_every_option_reaches_the_qps(softnic):
    ended = softnic("ib").json("bw --op send --size 64 --qp-type rc,UC --post-api all --mtu 1k..2k --threads 1,2",
                               "--batch 1,4 --inline 0,64 --depth 8 --count 8 --warmup 0")
    assert len(ended.rows) == 96
    for row in ended.rows:
        asked, got = row["sweep"], row["settings"]
        assert [got[key] for key in ("qp_type", "mtu", "threads", "batch")] == [
            asked[key] for key in ("qp_type", "mtu", "threads", "batch")]
        assert got["inline"] == bool(asked["inline"]) and asked["post_api"] in ("auto", got["post_api"])


def test_a_combination_that_cannot_run_says_why(softnic):
    rows = softnic("ib").json("bw --op read --qp-type rc,ud --depth 4,8 --batch 8 --size 8", ONCE).rows
    assert [row.get("reason") for row in rows] == [
        "--batch is more than --depth", None, "--batch is more than --depth", "UD queue pairs cannot carry it"]


def test_a_qp_that_the_device_refuses_costs_only_its_row(softnic):
    rows = softnic("ib").json("bw --post-api classic --depth 16384,8 --size 8", ONCE).rows
    assert [row["status"] for row in rows] == ["unsupported", "ok"] and "refuses to make" in rows[0]["reason"]


def test_rows_with_fewer_threads_share_no_cpu(refdev):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("it needs two CPUs")
    ended = refdev.spawn(f"taskset -c {cpus[0]},{cpus[1]}", RDMAMETER, "bw --threads 1,2 --json", ONCE).wait().expect()
    assert ended.rows[0]["settings"]["cpu"] != ended.rows[0]["responder_settings"]["cpu"]
    assert "in the rows with the most threads, two spinning threads share a CPU" in ended.err


def test_a_size_with_one_setting_has_no_summary(softnic):
    ended = softnic("ib").json("bw --qp-type ud --mtu 1k,2k", ONCE)
    assert [row["size_bytes"] for row in ended.rows] == [1024, 2048] and ended.result["sweeps"] == []


@pytest.mark.parametrize("line, message", [
    ("bw --queues 1..64k --depth 1..128 --size 1..1M", "2856 rows, which would take 48 min; the most is 512"),
    ("bw --depth 1,2 --batch 4", "--batch is more than --depth"), ("bw --mtu 1024,1500", "--mtu must be"),
    ("lat --depth 1,2", "--depth needs --rate"), ("bw --queues 1,000", "not thousands"),
    ("survey --queues 1,2", "is not a number"), ("bw --queues 1,2 --forever", "first of these 2 rows"),
    ("bw --device a,b --threads 1,3", "a multiple of the number of adapters"),
])
def test_a_grid_that_cannot_run_is_refused(host, line, message):
    assert message in host.spawn(RDMAMETER, line).wait().expect(2).err


def test_a_server_holds_every_combination_against_its_limits(refdev):
    server = refdev.serve("--max-queues 8")
    assert "16 QPs" in refdev.json("bw", server.at, "--queues 16,1", ONCE, status=1).error["message"]


@pytest.mark.parametrize("settings", [{"sweep": {"queues": "16,1"}}, {"queues": 1, "sweep": {"queues": "16,1"}},
                                      {"sweep": {"threads": "16,1"}}])
def test_the_limits_hold_whatever_the_other_settings_say(refdev, settings):
    server = refdev.serve("--max-queues 8")
    plan = {"settings": settings, "flows": [{"test": "bw", "op": "write", "size_bytes": 8}]}
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as client:
        client.sendall(json.dumps({"type": "hello", "protocol": [1, 1], "verbs": True, "plan": plan}).encode() + b"\n")
        assert "16 QPs" in client.makefile().readline()


def test_a_sweep_is_held_against_the_adapters_that_are_found(refdev):
    refdev.environment["REFDEV_PORTS"] = "2"
    rows = refdev.json("bw --device all --queues 1,2 --size 8", ONCE).rows
    assert "at least the number of adapters" in rows[0]["reason"] and len(rows[1]["adapters"]) == 2
    assert "leaves too few" in refdev.spawn(RDMAMETER, "lat --device all --load --threads 2,255", ONCE).wait().err


def test_the_default_operation_suits_every_qp_type(softnic):
    assert [row["op"] for row in softnic("efa").json("bw --qp-type rc,srd --size 8", ONCE).rows] == ["send", "send"]


def test_a_row_that_cannot_run_neither_passes_nor_regresses(refdev, tmp_path):
    saved = tmp_path / "bw.json"
    refdev.run("bw --depth 4,8 --batch 8", ONCE, "--expect gbps>0 --output", saved, status=4)
    assert "depth=4" not in refdev.spawn(RDMAMETER, "compare", saved, saved).wait().out.split("To settle")[0]


FIGURES = {(1, 8): 200, (1, 64): 393, (4, 8): 392.5, (8, 4): 395, (2, 8): 391, (16, 64): 400}


def test_the_summary_names_the_cheapest_within_2_percent(host, tmp_path):
    said = host.run("report", save(tmp_path / "bw.json", swept(bw, FIGURES, "bw"))).out
    assert "of the best is queues 4, depth 8 (392.5 Gb/s). The best is queues 16, depth 64 (400.0 Gb/s).\n" in said
    medians = swept(lat, {(1, 1): 1030, (2, 1): 1010, (4, 1): 1000}, "lat")
    assert "of the best is queues 2, depth 1 " in host.run("report", save(tmp_path / "lat.json", medians)).out


def test_the_summary_says_that_starved_rows_may_be_better(host, tmp_path):
    result = swept(bw, FIGURES, "bw", starved=True)
    assert "5 of the others" in host.run("report", save(tmp_path / "a.json", result)).out


def test_the_page_plots_against_what_was_swept(host, tmp_path):
    host.run("report", save(tmp_path / "bw.json", swept(bw, FIGURES, "bw")), "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("Bandwidth against queues", "Bandwidth against depth", "queues 4, depth 8"))


def test_compare_matches_a_row_by_its_setting(host, tmp_path):
    old = save(tmp_path / "old.json", swept(bw, FIGURES, "bw"))
    new = save(tmp_path / "new.json", swept(bw, dict(reversed((FIGURES | {(2, 8): 100}).items())), "bw"))
    host.run("compare", old, old)
    said = host.run("compare", old, new, status=3).out.splitlines()
    assert "depth=8 queues=2" in " ".join(said[:3]) and "depth=64" not in " ".join(said[:2])


def test_a_swept_row_has_the_params_of_a_run_alone(refdev):
    rows = refdev.json("bw --queues 1,2 --batch 1,2", ONCE).rows
    alone = [refdev.json(f"bw --queues {queues} --batch {batch}", ONCE).row for queues, batch in ((1, 1), (2, 2))]
    assert json.dumps([rows[0]["params"], rows[3]["params"]]) == json.dumps([row["params"] for row in alone])
