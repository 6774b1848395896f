"""How `cluster` runs a turn: rails at once, connecting ahead, short windows, and the kinds of traffic."""
import itertools
import json
import re
from ipaddress import ip_address

import pytest

from harness import BUILD, LAB, RDMAMETER, best_of, wait_until
from test_cluster import SLOW_DEVICE, TCP, blamed, matrices, on_one_host, passed
from test_gpu import with_gpus

full = pytest.mark.full


@pytest.mark.parametrize("cpus, rails_at_once, ahead", [(1, 1, False), (5, 4, False), (9, 8, False), (17, 8, True)])
def test_the_cpus_decide_what_runs_at_once(host, cpus, rails_at_once, ahead):
    ended = host.spawn(BUILD / "tests" / "simulated-ranks", f"6 8 {cpus} 10000 --test bw --json").wait().expect()
    summary = json.loads(ended.err.splitlines()[-1])
    assert [row["links"] for row in matrices(ended.result)] == [30] * 8
    assert (summary["most_ends"], summary["turns"]) == (rails_at_once, 10 * 8 // rails_at_once)
    assert (summary["sent_ahead"] > 0) == ahead


def test_a_rank_of_another_release_is_named(host):
    ended = host.spawn(BUILD / "tests" / "simulated-ranks", "6 1 4 1000 --json", env={"OLDER_RANK": 4}).wait().expect(1)
    assert ended.error["code"] == "protocol" and "rank 4 on node4 has another release" in ended.error["message"]


@full
def test_the_counters_that_ranks_add_up_reach_their_ends(softnic):
    machine = softnic("ib")
    counter = machine.sysfs / "class/infiniband/mlx5_0/ports/1/counters/port_xmit_data"
    counter.parent.mkdir(exist_ok=True)
    counter.write_text("0\n")
    launcher = on_one_host(machine, 2, "--test bw --size 1k --time 2s --json")
    rises = itertools.count(1)

    def rise_until_the_end():
        counter.with_name(".next").write_text(f"{next(rises)}\n")
        counter.with_name(".next").replace(counter)
        return launcher.popen.poll() is not None
    wait_until(rise_until_the_end)
    total = next(rises)
    assert all(0 < end["counters"]["port_xmit_data"] < total for end in launcher.wait().result["ends"])


def logged_in_lab(host, folder, lab, options):
    """The run, and its --verbose log. That bypasses mpirun, which mixes the ranks' lines when it falls behind."""
    ended = host.spawn(LAB / "cluster", lab, "sh -c", ['exec "$@" 2>>"$0"'], folder / "log", RDMAMETER, "cluster",
                       options, "--verbose --json").wait()
    ended.err += (folder / "log").read_text()
    return ended


def link_processes(ended):
    """The steps of each, by --verbose."""
    steps = {}
    for process, step in re.findall(r"^(\S+:\w+):\w+: .*?\): (open|run|close_device)$", ended.err, re.M):
        steps.setdefault(process, []).append(step)
    return steps


def test_rails_run_at_once_and_connect_ahead_in_processes_that_stay(host, tmp_path):
    host.environment["LD_PRELOAD"] += f":{BUILD}/tests/many-cpus.so"
    # A link that lags by a tenth of --timeout is given up, and its process replaced.
    options = "--device fi:tcp --interface fab0,fab1 --test bw --time 20ms --depth 4 --events --timeout 100s"
    ended = logged_in_lab(host, tmp_path, "4 --rail 200", options)
    assert [(row["links"], row["failed"]) for row in matrices(ended.result)] == [(12, 0)] * 2
    # On each host, for each rail, one is measured while the other connects.
    processes = link_processes(ended)
    assert len([steps for steps in processes.values() if steps.count("run") >= 3]) == 4 * 2 * 2


def test_a_window_that_ends_early_gives_the_true_figure(refdev):
    def never_better():
        ended = on_one_host(refdev, 2, "--json", env={"REFDEV_GBPS": 10, "REFDEV_LATENCY_NS": 10000}).wait()
        bandwidth, latency = matrices(passed(ended, ended.result))
        assert bandwidth["best"] <= 10.05 and latency["best"] >= 10000
        return bandwidth, latency

    def is_near(rows):
        bandwidth, latency = rows
        return ((bandwidth["worst"] > 9 or bandwidth["matrix"].get("starved")) and
                (latency["worst"] < 12000 or latency["matrix"].get("starved")))

    best_of(never_better, is_near)


@full
def test_a_dead_pair_gets_its_whole_time_out_only_when_it_is_tested_again(host, tmp_path):
    ended = logged_in_lab(host, tmp_path, "4 --cut 1,2", f"{TCP} --test bw --timeout 10s").expect(3)
    assert blamed(ended.result) == [("unreachable", "node1", "node2")]
    assert "no progress for 10s" in ended.result["findings"][0]["message"]
    # A process that is given up is killed, and logs nothing. Both ends of the retest say that they failed.
    assert len(re.findall(r"greet$", ended.err, re.M)) - len(re.findall(r"greet (done|failed)$", ended.err, re.M)) >= 1


def test_bidir_gives_each_direction_its_own_figure(refdev):
    ended = on_one_host(refdev, 2, "--bidir --count 100 --json", env=SLOW_DEVICE).wait()
    bandwidth, latency = matrices(passed(ended, ended.result))
    assert bandwidth["params"]["bidir"] and "bidir" not in latency["params"]
    assert bandwidth["links"] == 2 and 0 < bandwidth["best"] <= 1.01


def test_verify_finds_damaged_data(refdev):
    options = "--test bw --op read --verify --size 4k --count 100 --json"
    ended = on_one_host(refdev, 2, options, env={"REFDEV_CORRUPT_AT": 50}).wait().expect(3)
    assert [finding["code"] for finding in ended.result["findings"]] == ["corrupt"]


@pytest.mark.parametrize("pattern", ["incast", pytest.param("all-to-all", marks=full)])
def test_contention_is_measured_on_a_provider_that_has_no_events(host, pattern):
    ended = on_one_host(host, 3, f"--device fi:shm --test bw --pattern {pattern} --time 50ms --json").wait()
    (row,) = matrices(ended.result)
    assert (row["links"], row["failed"], row["settings"]["events"]) == (6, 0, False) and row["host_gbps"] > 0


@full
def test_a_provider_stands_for_each_of_its_adapters(softnic):
    ended = on_one_host(softnic("efa"), 2, "--device fi:efa --test bw --count 10 --json").wait()
    assert [end["domain"] for end in ended.result["ends"]] == ["rdmap16s0-rdm"] * 2 + ["rdmap17s0-rdm"] * 2
    assert [row["failed"] for row in matrices(ended.result)] == [0, 0]


@full
def test_each_rail_has_its_own_gpu(softnic):
    machine = with_gpus(softnic("rails"), "cuda", "export")
    options = "--device mlx5_1,mlx5_2 --test bw --count 10 --verify --json --memory"
    ended = on_one_host(machine, 2, options, "cuda:1,cuda:0").wait()
    assert [row["settings"]["memory"] for row in matrices(ended.result)] == ["cuda:1", "cuda:0"]
    assert "3 GPUs, and there are 2 rails" in on_one_host(machine, 2, options, "cuda:0,cuda:1,cuda:0").wait().err


def test_an_infiniband_port_has_its_guid_in_the_result(softnic):
    for end in on_one_host(softnic("ib"), 2, "--device ALL --test bw --count 10 --json").wait().result["ends"]:
        assert int(end["port_guid"], 16) == int(ip_address(end["gid"])) % 2**64 and end["lid"] > 0
