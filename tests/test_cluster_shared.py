"""Faults that many links share: on a simulated cluster, in the lab, and in every report."""
import base64
import json

import pytest

import planted
from harness import document
from test_cluster import TCP, blamed, in_lab, matrices, not_judged, simulate

LEAF_1 = ["node1", "node2", "node3", "node4"]


def only(host, kind, seed=1, hosts=16, options="", **env):
    """A run with one fault of that kind, and its one finding."""
    ended, summary = simulate(host, hosts, seed, 1, options, SIMULATED_KINDS=kind, **env)
    assert (planted.missed(summary), planted.false(summary)) == ([], []), seed
    return ended.expect(3), summary["planted"][0], summary["found"]


@pytest.mark.parametrize("hosts, seeds", [
    (16, 24), *(pytest.param(*case, marks=pytest.mark.full) for case in [(17, 60), (64, 24), (256, 6)])])
def test_mixed_faults_are_named_and_nothing_else(host, hosts, seeds):
    kinds = set()
    for seed in range(seeds):
        ended, summary = simulate(host, hosts, seed, seed % 6, **planted.MIXED)
        assert (planted.missed(summary), planted.false(summary)) == ([], []), seed
        ended.expect(3 if seed % 6 else 0)
        kinds |= {fault["kind"] for fault in summary["planted"]}
    assert {"slow_group", "slow_path", "slow_rail"} <= kinds


@pytest.mark.parametrize("hosts, options", [(8, ""), (256, "--pattern quick")])
def test_a_slow_uplink_is_one_finding_and_drains_no_host(host, hosts, options):
    for seed in range(6):
        ended, summary = simulate(host, hosts, seed, 1, f"{options} --json", SIMULATED_KINDS="group")
        (finding,), (fault,) = summary["found"], summary["planted"]
        # Of two equal halves, either may be called the group.
        sides = [fault["hosts"]] if hosts > 8 else [LEAF_1, ["node5", "node6", "node7", "node8"]]
        assert finding["kind"] == "slow_group" and finding["hosts"] in sides, seed
        assert "drain" not in ended.expect(3).result


@pytest.mark.parametrize("hosts, options", [(5, ""), (16, ""), (32, "--pattern quick")])
def test_a_link_that_was_given_up_and_then_works_has_not_failed(host, hosts, options):
    for seed in range(8):
        ended, summary = simulate(host, hosts, seed, 1, f"{options} --test bw --json", SIMULATED_KINDS="host",
                                  SIMULATED_GIVE_UP=0.8)
        assert (planted.missed(summary), planted.false(summary)) == ([], []), seed
        result = ended.expect(3).result
        assert bool(matrices(result)[0]["failed"]) == (summary["planted"][0]["kind"] == "unreachable"), seed
        assert "not_judged" not in result and "intermittent" not in [each["code"] for each in result["warnings"]]


@pytest.mark.parametrize("share, all_again", [(1, False), (0.7, True)])
def test_starved_links_are_all_measured_again_only_if_a_sample_gains_by_it(host, share, all_again):
    ended, summary = simulate(host, 16, 1, 0, "--test bw --json", SIMULATED_CROWDED=share)
    assert (summary["retests"] >= 16 * 15) == all_again
    assert matrices(ended.expect(0).result)[0]["gbps"] == pytest.approx(390, rel=0.03)


def test_a_slow_rail_is_one_finding(host):
    _, fault, (finding,) = only(host, "rail", SIMULATED_RAILS=4)
    assert finding["sending"] / finding["standard"] == pytest.approx(fault["share"], rel=0.15)
    assert finding["message"].startswith(f"Rail {fault['rail']} (simulated{fault['rail']}:1) is slower")


def test_rails_share_their_turns(host):
    turns = [simulate(host, 8, 1, 0, SIMULATED_RAILS=rails)[1]["turns"] for rails in (1, 8)]
    assert turns == [28, 28]


def test_a_fabric_that_is_slow_everywhere_misses_its_line_rate(host):
    ended, summary = simulate(host, 8, 1, 0, SIMULATED_SHARE=0.5)
    (finding,) = summary["found"]
    assert (finding["kind"], finding["standard"]) == ("below_line_rate", 400)
    assert finding["sending"] == pytest.approx(195, rel=0.1) and "of 400 Gb/s" in ended.expect(3).out


@pytest.mark.parametrize("options, env", [
    ("", {"SIMULATED_LIGHT": 0.5}),
    ("--line-share 40%", {"SIMULATED_SHARE": 0.5}),
    ("", {"SIMULATED_SHARE": 0.5, "SIMULATED_FIRMWARE": "0.0.0"})])
def test_a_heavier_load_a_lower_share_or_a_software_device_passes(host, options, env):
    simulate(host, 8, 1, 0, options, **env)[0].expect(0)


def test_a_bad_path_is_retested_with_its_own_flow_label(host):
    for seed in range(4):
        ended, fault, found = only(host, "path", seed, 64, "--test bw --paths 128 --json", SIMULATED_ROCE=1)
        paths, (row,) = found[0]["paths"], matrices(ended.result)
        assert paths["tried"] == 128 and abs(paths["bad"] - 8 * fault["slow_paths"]) < 16
        assert f"is slow on {paths['bad']} of 128 paths" in found[0]["message"]
        rule, ends = row["matrix"]["flow_labels"], [int(paths[end][4:]) - 1 for end in ("from", "to")]
        assert paths["flow_labels"][0] == 1 + (ends[0] * rule["per_sender"] + ends[1]) % rule["count"]
        assert row["cleared"] < 10


def test_a_slow_pair_is_slow_on_every_path(host):
    found = [only(host, "pair", seed, SIMULATED_ROCE=1)[2] for seed in range(4)]
    assert [(finding["paths"]["bad"], finding["paths"]["tried"]) for (finding,) in found] == [(16, 16)] * 4


@pytest.mark.parametrize("hosts, ratio", [(8, 4), (32, 2)])
def test_oversubscription_is_reported_with_its_groups(host, hosts, ratio, tmp_path):
    ended, _ = simulate(host, hosts, 1, 0, f"--test bw --output {tmp_path}/saved", SIMULATED_RATIO=ratio)
    (row,) = matrices(document((tmp_path / "saved").read_text()))
    leaf = max(hosts // 4, 4)
    assert [group["hosts"] for group in row["oversubscription"]["groups"]] == [
        f"node[{first + 1}-{first + leaf}]" for first in range(0, hosts, leaf)]
    assert row["oversubscription"]["ratio"] == pytest.approx(ratio, rel=0.1) and row["cleared"] < 3
    assert "slow only together: oversubscribed" in ended.expect(0).out


@pytest.mark.parametrize("options", ["", "--pattern quick"])
def test_oversubscription_does_not_excuse_links_that_are_slow_alone(host, options):
    ended, summary = simulate(host, 32, 1, 0, f"--test bw {options}", SIMULATED_RATIO=2, SIMULATED_SHARE=0.7)
    assert [finding["kind"] for finding in summary["found"]] == ["below_line_rate"] and ended.status == 3
    for seed in range(4):
        only(host, "group" if options else "pair", seed, 32, f"--test bw {options}", SIMULATED_RATIO=2)


def test_one_oversubscribed_leaf_is_a_fault(host):
    ended, summary = simulate(host, 32, 1, 0, SIMULATED_RATIO=4, SIMULATED_LEAF=2)
    (finding,) = summary["found"]
    assert finding["hosts"] == [f"node{k}" for k in range(9, 17)]
    assert finding["oversubscription"] == pytest.approx(4, rel=0.1) and "oversubscribed" in ended.expect(3).out


@pytest.mark.full
def test_congested_links_that_there_was_no_time_for_are_not_judged(host):
    ended, _ = simulate(host, 400, 1, 0, "--test bw --json", SIMULATED_RATIO=2)
    assert list(not_judged(ended)) == ["untested"]


def test_a_quick_pattern_says_what_it_left_out(host):
    assert "left out 192 of the 240 links" in simulate(host, 16, 1, 0, "--pattern quick")[0].expect(0).out
    assert "left out" not in simulate(host, 16, 1, 0)[0].expect(0).out


def test_wrong_data_is_a_finding_even_if_it_does_not_come_again(host):
    ended, summary = simulate(host, 8, 1, 0, SIMULATED_CORRUPT=3)
    assert [finding["kind"] for finding in summary["found"]] == ["corrupt"] and "byte 7" in ended.expect(3).out


def test_the_hosts_to_drain_are_a_slurm_list(host):
    ended, summary = simulate(host, 16, 1, 3, SIMULATED_KINDS="host")
    numbers = set()
    for part in ended.out.split("Hosts to drain: node[")[1].split("]\n")[0].split(","):
        numbers |= set(range(int(part.split("-")[0]), int(part.split("-")[-1]) + 1))
    assert {f"node{number}" for number in numbers} == {fault["hosts"][0] for fault in summary["planted"]}


@pytest.mark.parametrize("kind, part", [("group", "node["), ("path", "node["), ("rail", "rail ")])
def test_every_report_has_the_finding(host, tmp_path, kind, part):
    env = {"SIMULATED_RAILS": 2, "SIMULATED_ROCE": 1}
    bad, good = tmp_path / "bad", tmp_path / "good"
    finding = only(host, kind, 1, 32, f"--test bw --output {bad}", **env)[2][0]
    simulate(host, 32, 2, 0, f"--test bw --output {good}", **env)[0].expect(0)
    assert finding in document(bad.read_text())["findings"]
    assert finding["message"] in host.run(f"report {bad}").out
    host.run(f"report {bad} --html {tmp_path}/page.html")
    assert finding["message"] in (tmp_path / "page.html").read_text()
    assert f'kind="slow_{kind}",hosts="node[' in host.run(f"report {bad} --prometheus").out
    assert finding["message"] in host.run(f"compare {good} {bad}", status=3).out
    mended = json.loads(host.run(f"compare {bad} {good} --json").out)["mended"]
    assert mended and all(each["part"].startswith(part) for each in mended)


def unpack(packed, sender, size):
    bits = int.from_bytes(base64.b64decode(packed["lines"][sender] + "AAAA"[:-len(packed["lines"][sender]) % 4]), "big")
    spare = 6 * (-len(packed["lines"][sender]) % 4) + 9 * (size % 2)
    codes = [bits >> spare + 9 * (size - 1 - to) & 511 for to in range(size)]
    return [[None, "failed", *packed["levels"]][code] for code in codes]


@pytest.mark.full
def test_a_large_result_is_packed_and_opens(host, tmp_path):
    saved = tmp_path / "saved"
    _, fault, _ = only(host, "host", 2, 1101, f"--test bw --output {saved}", SIMULATED_RAILS=8)
    assert saved.stat().st_size < 20e6 and fault["kind"] == "slow"
    result = json.loads(saved.read_text())
    row, place = matrices(result)[fault["rail"]], int(fault["hosts"][0][4:]) - 1
    lines = [unpack(row["matrix"]["packed"], sender, 1101) for sender in (place, place - 1)]
    assert lines[0][place] is None
    assert min(lines[0][place - 1], lines[1][place]) == pytest.approx(390 * fault["share"], rel=0.12)
    worst = unpack(row["matrix"]["packed"], row["worst_link"][0], 1101)[row["worst_link"][1]]
    assert worst == pytest.approx(row["worst"], rel=0.01)
    assert fault["hosts"][0] in host.run(f"report {saved}").out
    row["matrix"]["packed"]["lines"][5] = "!" + row["matrix"]["packed"]["lines"][5][1:]
    saved.write_text(json.dumps(result))
    assert "matrix.packed does not have one code for each link" in host.run(f"report {saved}", status=2).err


def test_a_run_whose_result_could_not_be_read_is_refused(host):
    ended, summary = simulate(host, 4096, 1, 0, SIMULATED_RAILS=16)
    assert "is the most that is read" in ended.expect(2).err and summary["turns"] == 0


@pytest.mark.full
def test_a_slow_host_behind_a_slow_uplink_is_named_as_well(host):
    ended = in_lab(host, "6 --leaf 4,100 --slow 5", f"{TCP} --test bw --json").wait(300).expect(3)
    assert blamed(ended.result) == [("slow", "node5"), ("slow_group", "node4", "node5", "node6")]
    assert ended.result["drain"] == "node5"


@pytest.mark.full
def test_a_slow_rail_in_the_lab(host):
    ended = in_lab(host, "2 --rail 50", f"{TCP},fab1 --test bw --json").wait(300).expect(3)
    assert [(finding["kind"], finding["rail"]) for finding in ended.result["findings"]] == [("slow_rail", 1)]
