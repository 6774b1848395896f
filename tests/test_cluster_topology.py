"""`cluster` with a topology: on a simulated cluster, and in namespaces behind a slow uplink."""
import json

import pytest

from fabrics import fat_tree
from harness import BUILD, document
from test_cluster import TCP, in_lab

RACKS = {f"rack{n}": [f"node{16 * n + i}" for i in range(1, 17)] for n in range(4)}


def simulate(host, folder, seed, faults, options="", **env):
    """64 hosts in four racks. Returns what was planted, and the result."""
    (folder / "topology.conf").write_text("SwitchName=top Switches=rack[0-3]\n" + "".join(
        f"SwitchName={rack} Nodes={','.join(hosts)}\n" for rack, hosts in RACKS.items()))
    ended = host.spawn(BUILD / "tests" / "simulated-cluster", f"64 {seed} {faults} --test bw --json {options}",
                       "--topology", folder / "topology.conf",
                       env={f"SIMULATED_{name}": value for name, value in env.items()}).wait()
    return json.loads(ended.err.splitlines()[-1])["planted"], ended


@pytest.mark.parametrize("pattern", ["pairs", "cover"])
def test_a_slow_group_becomes_its_uplink_and_a_slow_host_stays_a_host(host, tmp_path, pattern):
    for seed in range(1, 6):
        planted, ended = simulate(host, tmp_path, seed, 2, f"--pattern {pattern}", KINDS="host,group")
        expected = [("slow_cable", [rack, "top"]) if fault["hosts"] == hosts else (fault["kind"], fault["hosts"])
                    for fault in planted for rack, hosts in RACKS.items() if fault["hosts"][0] in hosts]
        found = [(f["kind"], f["hosts"] or f["switches"]) for f in ended.expect(3).result["findings"]]
        assert sorted(found) == sorted(expected)


def live_and_saved(host, folder, seed, faults, options, files, **env):
    """32 hosts on leaves of eight. Returns the run's result, once `locate` has come to the same verdict on it."""
    live = host.spawn(BUILD / "tests" / "simulated-cluster", f"32 {seed} {faults} {options} --json", files,
                      env={f"SIMULATED_{name}": value for name, value in env.items()}).wait()
    (folder / "saved").write_text(live.out)
    verdicts = [([(f["kind"], f["hosts"], f.get("switches")) for f in result["findings"]], result.get("not_judged"))
                for result in (live.result, host.json("locate", folder / "saved", files, status=live.status).result)]
    assert verdicts[0] == verdicts[1]
    return live.result


@pytest.mark.parametrize("pattern", ["pairs", "quick"])
def test_a_cable_that_no_link_crossed_is_named(host, tmp_path, pattern):
    fabric = fat_tree(32, per_leaf=8, spines=1)
    assert "not_judged" not in live_and_saved(host, tmp_path, 1, 0, f"--pattern {pattern}", fabric.save(tmp_path))
    fabric.plug("leaf2", "spine0")
    (entry,) = live_and_saved(host, tmp_path, 1, 0, f"--pattern {pattern}", fabric.save(tmp_path))["not_judged"]
    assert entry["code"] == "unused_cables" and entry["message"].endswith("namely leaf2 port 10 to spine0 port 5")


@pytest.mark.parametrize("seed, options, env, expected", [
    (3, "", {"KINDS": "path", "ROCE": 1}, ("slow_cable", [], ["leaf0"])),
    (11, "--test lat", {}, ("slow", ["node26"], ["leaf3"])),
    (2, "--pattern quick", {"KINDS": "group"}, ("slow_cable", [], ["leaf2"])),
    (3, "--pattern quick", {"KINDS": "group"}, ("slow_cable", [], ["leaf3"]))])
def test_without_routes_one_fault_is_one_finding(host, tmp_path, seed, options, env, expected):
    result = live_and_saved(host, tmp_path, seed, 1, options, fat_tree(32, per_leaf=8).save(tmp_path)[:2], **env)
    assert [(f["kind"], f["hosts"], f["switches"]) for f in result["findings"]] == [expected]


def test_a_bad_ecmp_path_is_an_uplink_of_its_leaf(host, tmp_path):
    (planted,), ended = simulate(host, tmp_path, 1, 1, KINDS="path", ROCE=1)
    (finding,) = ended.expect(3).result["findings"]
    assert finding["kind"] == "slow_cable" and RACKS[finding["switches"][0]] == planted["hosts"]
    assert finding["paths"] and not finding["exact"]


def test_uplinks_that_are_slow_only_together_are_not_blamed_then_or_later(host, tmp_path):
    _, ended = simulate(host, tmp_path, 1, 0, f"--output {tmp_path / 'saved'}", RATIO=2)
    assert ended.expect(0).rows[0]["oversubscription"]
    host.run("locate", tmp_path / "saved", "--topology", tmp_path / "topology.conf")


def test_cover_needs_a_topology_and_names_the_cables_that_it_cannot_reach(host, tmp_path):
    assert "--pattern cover needs --topology" in host.run("cluster --pattern cover", status=2).err
    (tmp_path / "cables.csv").write_text("switch,port,peer,peer_port,kind\na,8,b,8,switch\na,9,b,9,switch\n" + "".join(
        f"{'ab'[n // 4]},{n},node{n + 1},,host\n" for n in range(8)))
    ended = host.spawn(BUILD / "tests" / "simulated-cluster", "8 1 0 --pattern cover --json --topology",
                       tmp_path / "cables.csv").wait().expect(4)
    assert [cable["ports"] for cable in ended.result["cover"]["unused"]] == [[8, 8], [9, 9]]
    assert "a port 8 to b port 8" in ended.result["not_judged"][0]["message"]


def test_cover_cannot_pass_on_a_topology_that_lists_no_cables(host, tmp_path):
    _, ended = simulate(host, tmp_path, 1, 0, "--pattern cover")
    assert [entry["code"] for entry in ended.expect(4).result["not_judged"]] == ["unused_cables"]
    (tmp_path / "saved").write_text(ended.out)
    text = host.run("report", tmp_path / "saved").out
    assert "Pattern cover ran" in text and "no cable" not in text


@pytest.mark.full
def test_the_slow_uplink_of_the_lab_is_named(host, tmp_path):
    cables, saved = tmp_path / "cables.csv", tmp_path / "saved.json"
    cables.write_text("switch,port,peer,peer_port,kind\nleft,50,right,49,switch\n" + "".join(
        f"{'left' if n < 5 else 'right'},{n},node{n},fab0,host\n" for n in range(1, 9)))
    in_lab(host, "8 --leaf 5,100", f"{TCP} --test bw --topology {cables} --output {saved}").wait().expect(3)
    for result in document(saved.read_text()), host.json("locate", saved, "--topology", cables, status=3).result:
        assert [(f["kind"], f["switches"], f["ports"]) for f in result["findings"]] == \
            [("slow_cable", ["left", "right"], [50, 49])]
