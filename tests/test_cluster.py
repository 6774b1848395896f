"""`cluster` under mpirun: on hosts that are network namespaces, and on ranks of one host."""
import json
import os
import signal
from pathlib import Path

import pytest

from harness import BUILD, LAB, MPIRUN, RDMAMETER, document, wait_until

TCP = "--device fi:tcp --interface fab0"

# So wide that only a planted fault passes them, however busy the machine is.
LENIENT = "--threshold 50% --latency-threshold 100000%"


def in_lab(host, lab, options):
    return host.spawn(LAB / "cluster", lab, RDMAMETER, "cluster", options)


def on_one_host(host, ranks, *options):
    return host.spawn(MPIRUN, f"-n {ranks}", host.program, "cluster", *options)


def matrices(result):
    return [row for row in result["results"] if row["test"] == "cluster"]


def blamed(result):
    return sorted((finding["kind"], *finding["hosts"]) for finding in result["findings"])


def test_a_slow_host_and_a_cut_pair_are_named(host):
    ended = in_lab(host, "5 --slow 3 --cut 2,5", f"{TCP} {LENIENT} --test bw --timeout 3s --json").wait(300)
    result = ended.expect(3).result
    assert blamed(result) == [("slow", "node3"), ("unreachable", "node2", "node5")]
    (slow,) = [finding for finding in result["findings"] if finding["kind"] == "slow"]
    assert slow["direction"] == "sending" and slow["sending"] <= 0.051
    (row,) = matrices(result)
    assert row["gbps"] <= 0.202 and row["failed"] >= 1 and row["settings"]["depth"] == 32
    suspects = {host for row in result["results"] if row["test"] == "bw" for host in row["params"].values()}
    assert "node3" in suspects


@pytest.mark.parametrize("hosts", [2, 3])
def test_a_sound_cluster_has_no_finding(host, hosts, tmp_path):
    ended = in_lab(host, str(hosts), f"{TCP} {LENIENT} --output {tmp_path}/saved.json").wait().expect(0)
    assert ended.out.startswith(f"This is not RDMA hardware: {hosts} hosts")
    assert ended.out.endswith("No host or link stands out.\n")
    result = document((tmp_path / "saved.json").read_text())
    assert [end["host"] for end in result["ends"]] == [f"node{k + 1}" for k in range(hosts)]
    assert [(row["step"], row["links"], row["failed"]) for row in matrices(result)] == [
        (step, hosts * (hosts - 1), 0) for step in ("bw", "lat")]
    assert {end["interface"] for end in result["ends"]} == {"fab0"}
    assert not list(tmp_path.glob("*.partial"))


def test_two_hosts_that_are_cut_off_are_a_finding(host):
    ended = in_lab(host, "2 --cut 1,2", f"{TCP} --test bw --timeout 2s --json").wait().expect(3)
    assert blamed(ended.result) == [("unreachable", "node1", "node2")]


def test_all_to_all_cannot_send_more_than_a_port_does(host):
    options = f"{TCP} --threshold 99% --test bw --pattern all-to-all --json"
    (row,) = matrices(in_lab(host, "3", options).wait().expect(0).result)
    assert row["params"]["fan"] == 2 and row["links"] == 6
    assert 0 < row["host_gbps"] < 0.3


def test_ranks_of_one_host_take_turns_and_say_so(sanitized):
    sanitized.environment["ASAN_OPTIONS"] += ":detect_leaks=0"  # MPI's own
    options = "--op write,read --count 100 --threshold 99% --latency-threshold 100000% --json"
    result = on_one_host(sanitized, 3, options).wait().expect(0).result
    assert [end["host"].split("#")[1] for end in result["ends"]] == ["0", "1", "2"]
    assert "one_host" in [warning["code"] for warning in result["warnings"]]
    assert [(row["step"], row["op"], row["links"]) for row in matrices(result)] == [
        (step, op, 6) for step in ("bw", "lat") for op in ("write", "read")]


def test_a_threshold_applies_to_the_matrix(refdev):
    ended = on_one_host(refdev, 2, "--test bw --count 100 --threshold 99% --expect gbps>=1e6 --json").wait()
    assert len(ended.expect(3).result["findings"]) == 1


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
    for pid in launcher.children():
        os.kill(pid, signal.SIGKILL)
    launcher.wait()
    result = document(partial.read_text())
    assert result["error"]["code"] == "interrupted" and matrices(result)[0]["links"] >= 1


def test_a_frozen_rank_is_blamed_and_the_rest_go_on(refdev):
    launcher = on_one_host(refdev, 4, "--test bw --time 100ms --threshold 99% --timeout 2s --verbose --json")
    launcher.wait_for("run done")
    os.kill(rank_processes(launcher)[2], signal.SIGSTOP)
    result = launcher.wait().expect(3).result
    assert blamed(result) == [("unreachable", result["ends"][2]["host"])]


def test_without_a_launcher_it_says_how_to_start(host):
    assert "mpirun -N 1 --hostfile hosts rdmameter cluster" in host.run("cluster", status=2).err


def test_one_rank_is_too_few(host):
    assert "at least two ranks" in on_one_host(host, 1).wait().expect(2).err


def test_bad_usage_is_told_once(host):
    assert on_one_host(host, 3, "--rounds 2").wait().expect(2).err.count("--rounds needs --pattern quick") == 1


def simulate(host, hosts, seed, faults, options=""):
    ended = host.spawn(BUILD / "tests" / "simulated-cluster", f"{hosts} {seed} {faults} {options}").wait()
    return ended, json.loads(ended.err.splitlines()[-1])


def causes(findings):
    return sorted((finding["kind"], finding["hosts"], finding.get("direction", "")) for finding in findings)


@pytest.mark.parametrize("hosts, seeds", [(16, 60), (17, 30), (64, 30), (300, 6)])
def test_the_verdict_on_a_simulated_cluster_is_what_was_planted(host, hosts, seeds):
    for seed in range(seeds):
        ended, summary = simulate(host, hosts, seed, seed % 6)
        assert causes(summary["found"]) == causes(summary["planted"]), seed
        ended.expect(3 if seed % 6 else 0)


@pytest.mark.parametrize("pattern", ["quick", "incast --fan 4", "all-to-all --fan 4"])
def test_every_pattern_finds_a_bad_host_and_blames_no_other(host, pattern):
    found = 0
    for seed in range(40):
        _, summary = simulate(host, 48, seed, 1, f"--pattern {pattern}")
        assert all(cause[:2] in [planted[:2] for planted in causes(summary["planted"])]
                   for cause in causes(summary["found"])), seed
        found += len(summary["found"])
    assert found >= 12


def test_suspects_that_there_was_no_time_for_are_not_blamed(host):
    ended, _ = simulate(host, 1000, 1, 0, "--test bw --threshold 1% --retest-time 1ms")
    assert "no time to test again" in ended.err and "the test is not complete" in ended.out
