"""`cluster` under mpirun: on hosts that are network namespaces, and on ranks of one host."""
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from harness import BUILD, LAB, MPIRUN, RDMAMETER, document, wait_until

TCP = "--device fi:tcp --interface fab0"

# So slow that the device sets every figure, and not the CPU.
SLOW_DEVICE = {"REFDEV_GBPS": 1, "REFDEV_LATENCY_NS": 100000}


def in_lab(host, lab, options):
    return host.spawn(LAB / "cluster", lab, RDMAMETER, "cluster", options)


def on_one_host(host, ranks, *options, env=None):
    return host.spawn(MPIRUN, f"-n {ranks}", host.program, "cluster", *options, env=env)


def matrices(result):
    return [row for row in result["results"] if row["test"] == "cluster"]


def blamed(result):
    return sorted((finding["kind"], *finding["hosts"]) for finding in result["findings"])


def passed(ended, result):
    """Nothing is blamed, and the status is 0 unless the machine was too busy to tell."""
    assert result["findings"] == []
    unjudged = {entry["code"] for entry in result.get("not_judged", [])}
    assert unjudged <= {"starved"}
    ended.expect(4 if unjudged else 0)
    return result


def test_a_slow_host_is_named(host):
    assert blamed(in_lab(host, "3 --slow 2", f"{TCP} --test bw --json").wait().expect(3).result) == [("slow", "node2")]


@pytest.mark.full
def test_a_slow_host_and_a_cut_pair_are_named(host):
    ended = in_lab(host, "5 --slow 3 --cut 2,5", f"{TCP} --test bw --timeout 3s --json").wait(300)
    result = ended.expect(3).result
    assert blamed(result) == [("slow", "node3"), ("unreachable", "node2", "node5")]
    (slow,) = [finding for finding in result["findings"] if finding["kind"] == "slow"]
    assert slow["direction"] == "sending" and 0 < slow["sending"] <= 0.051
    (row,) = matrices(result)
    assert 0.051 < row["gbps"] <= 0.202 and row["failed"] == 1 and row["settings"]["depth"] == 32
    suspects = {host for row in result["results"] if row["test"] == "bw" for host in row["params"].values()}
    assert "node3" in suspects


@pytest.mark.parametrize("hosts", [2, pytest.param(3, marks=pytest.mark.full)])
def test_a_healthy_cluster_has_no_finding(host, hosts, tmp_path):
    ended = in_lab(host, str(hosts), f"{TCP} --output {tmp_path}/saved.json").wait()
    result = passed(ended, document((tmp_path / "saved.json").read_text()))
    assert ended.out.startswith(f"This is not RDMA hardware: {hosts} hosts")
    assert ("No host or link stands out.\n" in ended.out) == (ended.status == 0)
    assert [end["host"] for end in result["ends"]] == [f"node{k + 1}" for k in range(hosts)]
    assert [(row["step"], row["links"], row["failed"]) for row in matrices(result)] == [
        (step, hosts * (hosts - 1), 0) for step in ("bw", "lat")]
    assert {end["interface"] for end in result["ends"]} == {"fab0"}
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.full
def test_two_hosts_that_are_cut_off_are_a_finding(host):
    ended = in_lab(host, "2 --cut 1,2", f"{TCP} --test bw --timeout 2s --json").wait().expect(3)
    assert blamed(ended.result) == [("unreachable", "node1", "node2")]


@pytest.mark.full
def test_all_to_all_cannot_send_more_than_a_port_does(host):
    options = f"{TCP} --test bw --pattern all-to-all --json"
    ended = in_lab(host, "3", options).wait()
    (row,) = matrices(passed(ended, ended.result))
    assert row["params"]["fan"] == 2 and row["links"] == 6
    assert 0 < row["host_gbps"] < 0.3


def test_ranks_of_one_host_take_turns_and_say_so(sanitized):
    sanitized.environment["ASAN_OPTIONS"] += ":detect_leaks=0"  # MPI's own
    options = "--op write,read --count 100 --json"
    ended = on_one_host(sanitized, 3, options, env=SLOW_DEVICE).wait()
    result = passed(ended, ended.result)
    assert [end["host"].split("#")[1] for end in result["ends"]] == ["0", "1", "2"]
    assert "one_host" in [warning["code"] for warning in result["warnings"]]
    assert [(row["step"], row["op"], row["links"]) for row in matrices(result)] == [
        (step, op, 6) for step in ("bw", "lat") for op in ("write", "read")]


def test_a_threshold_applies_to_the_matrix(host):
    ended, summary = simulate(host, 4, 1, 0, "--test bw --expect gbps>=1e6 --json")
    assert len(ended.expect(3).result["findings"]) == 1


def test_a_threshold_applies_to_each_link_and_not_to_their_median(host):
    (row,) = matrices(simulate(host, 8, 1, 0, "--test bw --json")[0].expect(0).result)
    simulate(host, 8, 1, 0, f"--test bw --expect gbps>={(row['gbps'] + row['worst']) / 2}")[0].expect(3)
    simulate(host, 8, 1, 0, f"--test bw --expect gbps>={row['worst'] - 1}")[0].expect(0)


def test_the_document_can_go_to_standard_output(refdev, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ended = on_one_host(refdev, 2, "--test bw --count 100 --output -", env=SLOW_DEVICE).wait()
    assert matrices(passed(ended, ended.result))[0]["links"] == 2
    assert not list(tmp_path.iterdir())


def test_a_threshold_forbids_falling_back(host):
    ended = on_one_host(host, 2, "--test bw --expect gbps>=0 --json").wait().expect(1)
    assert ended.error["code"] == "no_device"


def rank_processes(launcher):
    def rank(pid):
        return Path(f"/proc/{pid}/environ").read_bytes().split(b"OMPI_COMM_WORLD_RANK=")[1].split(b"\0")[0]

    return sorted(launcher.children(), key=rank)


def test_an_interrupt_saves_what_there_is(refdev, tmp_path):
    launcher = on_one_host(refdev, 4, f"--test bw --time 1s --verbose --output {tmp_path}/saved.json")
    launcher.wait_for("run done", 3)
    os.kill(rank_processes(launcher)[2], signal.SIGINT)
    launcher.wait().expect(130)
    result = document((tmp_path / "saved.json").read_text())
    (row,) = matrices(result)
    assert result["error"]["code"] == "interrupted" and row["status"] == "interrupted"
    assert 1 <= row["links"] < 12 and not result["findings"]


def test_a_job_that_is_killed_leaves_a_checkpoint(refdev, tmp_path):
    launcher = on_one_host(refdev, 6, f"--test bw --time 1s --output {tmp_path}/saved.json")
    partial = tmp_path / "saved.json.partial"
    wait_until(partial.exists, "a checkpoint")
    for pid in rank_processes(launcher):
        with suppress(ProcessLookupError):  # mpirun ends the rest once rank 0 has gone
            os.kill(pid, signal.SIGKILL)
    launcher.wait()
    result = document(partial.read_text())
    assert result["partial"] and result["error"]["code"] == "interrupted" and matrices(result)[0]["links"] >= 1


def test_without_a_launcher_it_says_how_to_start(host):
    assert "mpirun -N 1 --hostfile hosts rdmameter cluster" in host.run("cluster", status=2).err


def test_one_rank_is_too_few(host):
    assert "at least two ranks" in on_one_host(host, 1).wait().expect(2).err


def test_bad_usage_is_told_once(host):
    assert on_one_host(host, 3, "--rounds 2").wait().expect(2).err.count("--rounds needs --pattern quick") == 1


def simulate(host, hosts, seed, faults, options="", **env):
    ended = host.spawn(BUILD / "tests" / "simulated-cluster", f"{hosts} {seed} {faults} {options}", env=env).wait()
    return ended, json.loads(ended.err.splitlines()[-1])


def causes(findings):
    return sorted((finding["kind"], finding["hosts"], finding.get("direction", "")) for finding in findings)


@pytest.mark.parametrize("hosts, seeds", [
    (16, 18), (17, 6),
    *(pytest.param(*case, marks=pytest.mark.full) for case in [(16, 60), (17, 30), (64, 30), (300, 6)])])
def test_the_verdict_on_a_simulated_cluster_is_what_was_planted(host, hosts, seeds):
    for seed in range(seeds):
        ended, summary = simulate(host, hosts, seed, seed % 6)
        assert causes(summary["found"]) == causes(summary["planted"]), seed
        ended.expect(3 if seed % 6 else 0)


@pytest.mark.parametrize("pattern", [
    "quick", "incast --fan 4", pytest.param("all-to-all --fan 4", marks=pytest.mark.full)])
def test_every_pattern_finds_a_bad_host_and_blames_no_other(host, pattern):
    found = 0
    for seed in range(40):
        _, summary = simulate(host, 48, seed, 1, f"--pattern {pattern}")
        assert all(cause[:2] in [planted[:2] for planted in causes(summary["planted"])]
                   for cause in causes(summary["found"])), seed
        found += len(summary["found"])
    assert found >= 12


def not_judged(ended):
    result = ended.expect(4).result
    assert result["findings"] == []
    return {entry["code"]: entry["message"] for entry in result["not_judged"]}


def test_suspects_that_there_was_no_time_for_are_not_judged(host):
    ended, summary = simulate(host, 1000, 1, 0, "--test bw --threshold 1% --retest-time 1ms")
    assert "no time to test again" in ended.err and "not tested again" in ended.out + ended.err
    ended.expect(3 if summary["found"] else 4)


def test_starved_runs_are_measured_again_and_real_faults_still_named(host):
    for seed in range(24):
        ended, summary = simulate(host, 16, seed, seed % 3, SIMULATED_STARVED=0.2)
        assert causes(summary["found"]) == causes(summary["planted"]), seed
        ended.expect(3 if seed % 3 else 0)


@pytest.mark.parametrize("pattern", ["pairs", "quick", "incast --fan 4", "all-to-all --fan 4"])
def test_a_host_that_stays_starved_is_not_judged(host, pattern):
    ended, _ = simulate(host, 16, 1, 0, f"--pattern {pattern} --json", SIMULATED_BUSY=5)
    assert list(not_judged(ended)) == ["starved"]
    for row in matrices(ended.result):
        assert row["starved_suspects"] > 0 and all(4 in link for link in row["matrix"]["starved"])


def test_a_starved_host_hides_no_fault_elsewhere(host):
    for seed in range(12):
        ended, summary = simulate(host, 16, seed, 1, SIMULATED_BUSY=5)
        if "node5" not in summary["planted"][0]["hosts"]:
            assert causes(summary["found"]) == causes(summary["planted"]), seed
            ended.expect(3)


def test_a_median_of_starved_runs_is_no_pass(host):
    assert "median" in not_judged(simulate(host, 8, 1, 0, "--json", SIMULATED_STARVED=1)[0])["starved"]


def test_a_starved_link_that_misses_a_threshold_is_not_judged(host):
    assert not_judged(simulate(host, 16, 1, 0, "--test bw --expect gbps>=150 --json", SIMULATED_BUSY=5)[0])


def test_a_link_that_was_left_out_is_not_judged(host):
    ended, _ = simulate(host, 4, 1, 0, "--test bw --json", SIMULATED_FLAP=1)
    assert "not measured: 1," in not_judged(ended)["unmeasured"]


def test_a_host_that_was_left_out_is_not_judged(host):
    ended, _ = simulate(host, 5, 1, 0, "--test bw --pattern quick --rounds 1 --json")
    assert "had no link" in not_judged(ended)["unmeasured"]


def test_a_starved_link_is_not_drawn_as_slow(host):
    ended, _ = simulate(host, 8, 1, 0, "--test bw", SIMULATED_BUSY=5)
    drawn = "".join(line for line in ended.out.splitlines() if " node" in line)
    assert (drawn.count("?"), drawn.count("#")) == (14, 0)


def test_a_cut_pair_is_drawn_as_cut_both_ways(host):
    ended, _ = simulate(host, 4, 1, 0, "--test bw", SIMULATED_FLAP=1)
    assert sum(line.count("X") for line in ended.out.splitlines() if " node" in line) == 2
