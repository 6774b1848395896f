"""`report` on the traces of a job's ranks."""
import copy
import json
import re

import pytest

from harness import document
from traced import SUBJECT, trace

BEGAN = 1_800_000_000_000_000


@pytest.fixture
def blank(host, tmp_path):
    result = trace(host, tmp_path, "true").result
    result["warnings"] = []
    return result


def row(kind, **keys):
    return {"test": "trace", "status": "ok", "kind": kind, "step": kind, **keys}


def address(rank):
    """Two ranks share each adapter."""
    return f"LID {rank // 2 + 1}"


def qp_num(rank, peer):
    return 100 + 2 * peer + rank % 2


def ring(blank, size):
    """Each rank has sent 1000 bytes times its number plus one to the next, and has run for a minute."""
    ranks = []
    for rank in range(size):
        result = copy.deepcopy(blank)
        result["ends"][0].update(host=f"node{rank // 2}", rank=rank)
        links = {(rank - 1) % size: 0, (rank + 1) % size: 1000 * (rank + 1)}
        result["trace"].update(rank=rank, ranks=size, began_unix_us=BEGAN, seconds=60, connections=[
            [address(rank), qp_num(rank, peer), address(peer), qp_num(peer, rank), 100 * bool(sent), sent]
            for peer, sent in links.items()])
        result["results"] = [
            row("call", step="ibv_poll_cq", operations=9, share=0.01, empty={"operations": 8, "share": 0.5},
                total_ns=100 * (rank + 1), latency_ns={"max": 100 * (rank + 1), "buckets": [[100 * (rank + 1), 1]]}),
            row("adapter", device="mlx5_0", port=1, operations=100, bytes=1000,
                completion_ns={"count": 100, "mean": 2000, "max": 3000})]
        ranks.append(result)
    return ranks


def save(folder, ranks):
    for result in ranks:
        (folder / f"rank.{result['trace']['rank']}.json").write_text(json.dumps(result))
    return sorted(folder.glob("rank.*.json"))


def findings(host, folder, ranks):
    merged = host.json("report", *save(folder, ranks)).result
    return [(finding["kind"], finding["ranks"]) for finding in merged["findings"]]


def pause(result, kind, at, seconds):
    result["trace"]["pauses"].append({"kind": kind, "at_seconds": at, "seconds": seconds})


def troubled(ranks, rank, peer, **keys):
    ranks[rank]["results"].append(row("queue_pair", device="mlx5_0", address=address(rank), qp_num=qp_num(rank, peer),
                                      peer=address(peer), peer_qp_num=qp_num(peer, rank), **keys))
    return ranks[rank]["results"][-1]


def cut(ranks, rank, peer, status="retry_exc_err"):
    failure = {"status": status, "code": 12, "at_seconds": 30, "op": "write", "size_bytes": 4096}
    ranks[rank]["results"][1]["failed"] = 1
    return troubled(ranks, rank, peer, failed=1, failure=failure)


def stall(at, seconds, polled=True):
    return {"at_seconds": at, "seconds": seconds, "polled": polled}


def test_addresses_become_ranks_and_a_sound_job_has_no_finding(host, tmp_path, blank):
    files = save(tmp_path, ring(blank, 4))
    merged = host.json("report", *files).result
    assert merged["trace"]["traffic"] == [[rank, (rank + 1) % 4, 100, 1000 * (rank + 1)] for rank in range(4)]
    assert not merged["findings"] and [end["rank"] for end in merged["ends"]] == [0, 1, 2, 3]
    (polls,) = [row for row in merged["results"] if row["kind"] == "call"]
    assert (polls["operations"], polls["total_ns"], polls["slowest_rank"]) == (36, 1000, 3)
    assert [polls["latency_ns"][key] for key in ("p50", "mean", "max")] == pytest.approx([200, 250, 400], rel=0.005)
    text = host.run("report", *files).out
    assert "No rank stands out" in text and re.search(r"^from 3 +3.91 KiB +- +- +-$", text, re.M)
    (tmp_path / "job").write_text(json.dumps(merged))
    assert host.run("report", tmp_path / "job").out == text
    assert host.run("report --separate", *files).out.count("==> ") == 4


def test_the_page_draws_the_traffic_and_a_hosts_name_stays_text(host, tmp_path, blank):
    def page(ranks):
        host.run("report --html", tmp_path / "job.html", *save(tmp_path, ranks))
        return (tmp_path / "job.html").read_text()

    ranks = ring(blank, 4)
    ranks[2]["ends"][0]["host"] = "<blink>\x1b[2J"
    pause(ranks[2], "stopped", 10, 40)
    small = page(ranks)
    assert re.findall(r'class="h(\d)" x="(\d).04" y="(\d).04".*<title>rank \3 to rank \2\n(.*?)<', small) == [
        ("3", "1", "0", "0.977 KiB"), ("4", "2", "1", "1.95 KiB"), ("4", "3", "2", "2.93 KiB"),
        ("4", "0", "3", "3.91 KiB")]
    assert "<blink>" not in small and re.search(r"rank 2 on &lt;blink.* was stopped", small)
    assert "\x1b" not in host.run("report", *save(tmp_path, ranks)).out
    large = page(ring(blank, 129))
    assert "\nranks 126-128\n" in large and 'data-links="0,0,2.93 KiB;0,0,2.93 KiB;;' in large


@pytest.mark.parametrize("pauses, expected", [
    ({2: ("stopped", 10, 40)}, [("stopped_rank", [2])]),
    ({rank: ("stopped", 10, 40) for rank in range(4)}, []),
    ({1: ("idle", 10, 40), 0: ("waiting", 11, 39), 2: ("waiting", 12, 38)}, [("idle_rank", [1])]),
    ({1: ("idle", 10, 15), 0: ("waiting", 40, 15)}, []),
    ({rank: ("idle", 10, 40) for rank in range(4)}, []),
])
def test_the_rank_that_others_wait_for_is_named(host, tmp_path, blank, pauses, expected):
    ranks = ring(blank, 4)
    for rank, what in pauses.items():
        pause(ranks[rank], *what)
    assert findings(host, tmp_path, ranks) == expected


def test_a_rank_that_is_stopped_after_its_job_was_suspended_is_named(host, tmp_path, blank):
    ranks = ring(blank, 4)
    for rank, result in enumerate(ranks):
        pause(result, "stopped", 5, 30)
        pause(result, "stopped" if rank == 2 else "waiting", 40, 15)
    assert findings(host, tmp_path, ranks) == [("stopped_rank", [2])]


def test_failed_qps_are_traced_to_a_link_or_to_the_rank_behind_them(host, tmp_path, blank):
    ranks = ring(blank, 6)
    cut(ranks, 1, 2, "ETIMEDOUT")
    assert findings(host, tmp_path, ranks) == [("failed_link", [1, 2])]
    pause(ranks[2], "stopped", 5, 10)  # which was over by then
    assert findings(host, tmp_path, ranks) == [("stopped_rank", [2]), ("failed_link", [1, 2])]
    ranks[2]["trace"]["pauses"][0]["seconds"] = 40
    assert findings(host, tmp_path, ranks) == [("stopped_rank", [2])]
    ranks[2]["trace"]["pauses"].clear()
    cut(ranks, 2, 1)
    cut(ranks, 3, 2)
    assert findings(host, tmp_path, ranks) == [("unreachable_rank", [2]), ("failed_link", [1, 2]),
                                               ("failed_link", [3, 2])]
    ranks[2]["trace"].update(seconds=20, exit_status=139)
    ranks[2]["results"].pop()
    assert findings(host, tmp_path, ranks) == [("ended_rank", [2])]


def test_status_12_is_the_links_though_either_end_has_ceased_to_poll(host, tmp_path, blank):
    ranks = ring(blank, 4)
    cut(ranks, 1, 2)["stall"] = stall(10, 20)
    pause(ranks[0], "waiting", 10, 50)
    pause(ranks[1], "idle", 30, 30)
    assert findings(host, tmp_path, ranks) == [("failed_link", [1, 2])]
    pause(ranks[2], "stopped", 5, 55)
    assert findings(host, tmp_path, ranks) == [("stopped_rank", [2]), ("failed_link", [1, 2])]


@pytest.mark.parametrize("signal, ended, earlier, expected", [
    (11, 32, None, ("ended_rank", [2])), (15, 32, None, ("failed_link", [1, 2])),
    (11, 50, None, ("failed_link", [1, 2])), (9, 29, stall(1, 12, False), ("ended_rank", [2])),
], ids=["slow-exit", "ended-by-launcher", "later-crash", "unrelated-stall"])
def test_a_crash_is_told_from_a_cut_link(host, tmp_path, blank, signal, ended, earlier, expected):
    ranks = ring(blank, 4)
    cut(ranks, 1, 2).update({"stall": earlier} if earlier else {})
    ranks[2]["trace"].update(seconds=ended, signal=signal, exit_status=128 + signal)
    assert findings(host, tmp_path, ranks) == [expected]


def test_a_stall_counts_against_a_link_only_if_both_ranks_were_polling(host, tmp_path, blank):
    ranks = ring(blank, 4)
    qp = troubled(ranks, 1, 2, stall=stall(10, 12, False))
    assert findings(host, tmp_path, ranks) == []
    qp["stall"]["polled"] = True
    assert findings(host, tmp_path, ranks) == [("stalled_link", [1, 2])]
    for at, seconds in (10, 12), (30, 20):
        pause(ranks[2], "idle", at, seconds)
        pause(ranks[0], "waiting", at, seconds)
    assert findings(host, tmp_path, ranks) == [("idle_rank", [2])]
    qp["stall"]["seconds"] = 19  # it went on once the peer polled
    assert findings(host, tmp_path, ranks) == [("idle_rank", [2]), ("stalled_link", [1, 2])]


def test_a_rank_that_does_not_use_the_network_is_not_judged(host, tmp_path, blank):
    ranks = ring(blank, 6)
    ranks[1]["results"] = []
    assert findings(host, tmp_path, ranks) == []
    for result in ranks:
        result["results"] = []
    assert "none is judged" in host.run("report", *save(tmp_path, ranks)).out


def test_a_rank_that_stands_out_or_left_no_file_is_named(host, tmp_path, blank):
    ranks = ring(blank, 6)
    ranks[1]["results"][0]["empty"]["share"] = 0.02
    ranks[4]["results"][1]["completion_ns"]["mean"] = 20000
    assert findings(host, tmp_path, ranks[:5]) == [("late_rank", [1]), ("slow_rank", [4]), ("missing_rank", [5])]


def test_the_traces_of_different_jobs_are_not_merged(host, tmp_path, blank):
    ranks = ring(blank, 3)
    ranks[1]["trace"]["job"] = "another"
    assert host.run("report", *save(tmp_path, ranks)).out.count("==> ") == 3


@pytest.mark.full
def test_merging_takes_instructions_in_proportion_to_the_files(host, tmp_path, blank):
    def per_byte(size):
        files = save(tmp_path, ring(blank, size))
        ended = host.spawn("valgrind --tool=callgrind --callgrind-out-file=/dev/null", host.program, "report",
                           *files).wait().expect()
        assert f"of {size} of {size} ranks" in ended.out and "whose rank is not known" not in ended.out
        return int(re.search(r"Collected : (\d+)", ended.err)[1]) / sum(file.stat().st_size for file in files)

    small, large = per_byte(128), per_byte(1024)
    print(f"instructions per byte: {small:.0f} for 128 ranks, {large:.0f} for 1024")
    assert large < 1.1 * small


@pytest.mark.parametrize("environment, rank, ranks", [
    ({"OMPI_COMM_WORLD_RANK": 3, "OMPI_COMM_WORLD_SIZE": 8, "SLURM_PROCID": 0}, 3, 8), ({"PMIX_RANK": 5}, 5, None),
    ({"SLURM_PROCID": 2, "SLURM_NTASKS": 4}, 2, 4), ({"RANK": 7}, None, None),
    ({"TORCHELASTIC_RUN_ID": "none", "RANK": 9, "WORLD_SIZE": 16, "SLURM_PROCID": 1}, 9, 16),
])
def test_each_launchers_rank_is_recorded_and_names_the_file(host, tmp_path, environment, rank, ranks):
    host.run("trace --output", tmp_path / "%r.json", "true", env=environment)
    facts = document((tmp_path / f"{rank or 0}.json").read_text())["trace"]
    assert (facts["rank"], facts["ranks"]) == (rank, ranks)


def test_timelines_merge_with_a_track_for_each_rank(refdev, tmp_path):
    for rank in 1, 0:
        refdev.run("trace --output trace.%r.json --timeline timeline.%r.json", SUBJECT, f"writes {rank + 2}",
                   cwd=tmp_path, env={"PMIX_RANK": rank})
    for kind in "trace", "timeline":
        refdev.run("report --timeline", tmp_path / "job.json", *sorted(tmp_path.glob(f"{kind}.*.json")))
        events = json.loads((tmp_path / "job.json").read_text())["traceEvents"]
        tracks = {event["args"]["name"].split(" on ")[0]: event["pid"] for event in events if event["ph"] == "M"}
        first, second = ([event["ts"] for event in events if (event["name"], event["pid"]) == ("ibv_post_send", pid)]
                         for pid in (tracks["rank 1"], tracks["rank 0"]))
        assert (len(first), len(second)) == (3, 2) and 0 < max(first) < min(second)
        assert len({event["id"] for event in events if event["ph"] == "b"}) == 5
    before = (tmp_path / "timeline.0.json").read_text()
    refdev.run("report --timeline timeline.0.json timeline.1.json", cwd=tmp_path, status=2)
    (tmp_path / "bad").write_text("{}")
    assert "not the timeline" in refdev.run("report --timeline new bad", cwd=tmp_path, status=2).err
    assert (tmp_path / "timeline.0.json").read_text() == before and not (tmp_path / "new").exists()
