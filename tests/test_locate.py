"""`locate` on made-up results with known faults, and location on simulated fabrics."""
import json
from contextlib import closing

import pytest

from browser import Browser
from fabrics import fat_tree
from harness import BUILD, LAB
from saved import FORMAT_1, save

TREE = fat_tree(16, rails=2)
CABLE = {("leaf1", 7): 0.5, ("spine2", 2): 0.5}
CABLE_NAMED = ("slow_cable", [], ["leaf1", "spine2"], [7, 2])


@pytest.fixture
def locate(host, tmp_path):
    def run(result, status=3, fabric=TREE, routes=True):
        options = fabric.save(tmp_path)[:4 if routes else 2] if fabric else []
        return host.json("locate", save(tmp_path / "cluster.json", result), options, status=status).result
    return run


def named(part):
    return part["kind"], part.get("hosts", []), part.get("switches"), part.get("ports")


def found(result):
    return sorted(map(named, result["findings"]), key=str)


def codes(result):
    return [entry["code"] for entry in result["not_judged"]]


def test_a_healthy_fabric_passes(locate):
    assert locate(TREE.result({}), status=0)["results"][0]["links"] == 2 * 16 * 15


@pytest.mark.parametrize("guids", [True, False])
def test_a_cable_is_named_by_its_ports(locate, guids):
    result = locate(TREE.result(CABLE, guids=guids))
    assert found(result) == [CABLE_NAMED] and result["findings"][0]["exact"]
    assert result["findings"][0]["message"].startswith("the cable from leaf1 port 7 to spine2 port 2 is slow: 24 links")


def test_routes_without_names_go_by_lid(host, tmp_path):
    options = TREE.save(tmp_path)
    (tmp_path / "dump_fts.txt").write_text("".join(TREE.dump_fts(names=False)), newline="\r\n")
    result = host.json("locate", save(tmp_path / "saved", TREE.result(CABLE)), options, status=3).result
    assert found(result) == [CABLE_NAMED]


def test_each_kind_of_fault_stays_its_own(locate):
    shares = {**CABLE, "spine0": 0, ("node6 mlx5_0", 1): 0.2, ("node1 mlx5_1", "node2 mlx5_1"): 0}
    assert found(locate(TREE.result(shares))) == [
        ("slow", ["node6"], ["leaf1"], [2]), CABLE_NAMED, ("slow_switch", [], ["spine0"], None),
        ("unreachable", ["node1", "node2"], None, None)]


def test_hosts_that_the_run_blamed_for_a_cable_are_cleared(locate):
    result = TREE.result({**CABLE, ("node16 mlx5_0", 1): 0.3})
    result["findings"] = [{"kind": kind, "hosts": [f"node{end + 1}" for end in ends], "ends": ends, "message": "old"}
                          for kind, ends in (("slow", [6]), ("slow_pair", [2, 4]), ("slow", [15]))]
    result = locate(result)
    assert found(result) == [("slow", ["node16"], ["leaf3"], [4]), CABLE_NAMED] and result["drain"] == "node16"


def test_parts_that_the_links_cannot_tell_apart_come_with_pairs_that_can(locate):
    def adapter(host):
        return f"{host} mlx5_0"

    everyone = [adapter(f"node{n}") for n in range(1, 17)]
    tried = {(a, b) for a in everyone for b in everyone
             if not {*CABLE, ("leaf0", 7), ("spine2", 1)} & {*TREE.path(a, b)}} | {(everyone[4], everyone[2])}
    (finding,) = locate(TREE.result(CABLE, tried))["findings"]
    assert sorted(map(named, [finding, *finding["alternatives"]])) == \
        [("slow_cable", [], ["leaf0", "spine2"], [7, 1]), CABLE_NAMED]
    tried |= {(adapter(pair["from"]), adapter(pair["to"])) for pair in finding["deciding_pairs"]}
    (finding,) = locate(TREE.result(CABLE, tried))["findings"]
    assert named(finding) == CABLE_NAMED and finding["exact"]


def test_without_routes_it_says_only_what_the_topology_supports(locate):
    (finding,) = locate(TREE.result(CABLE), routes=False)["findings"]
    assert named(finding) == ("slow_cable", [], ["leaf1"], [None]) and not finding["exact"]
    (finding,) = locate(TREE.result({"spine1": 0.5}), routes=False)["findings"]
    assert [part["switches"] for part in [finding, *finding["alternatives"]]] == [[f"spine{n}"] for n in range(4)]
    assert found(locate(TREE.result({"leaf2": 0.5}), routes=False)) == [("slow_switch", [], ["leaf2"], None)]


def test_routes_that_the_traffic_did_not_take_are_ignored(locate):
    other = fat_tree(16, rails=2)
    for nth, (switch, ports) in enumerate(other.routes.items()):
        if switch.startswith("leaf"):
            ports[:] = [port if port < 5 else 5 + (port + nth) % 4 for port in ports]
    result = locate(other.result(CABLE))
    assert found(result) == [("slow_cable", [], ["leaf1"], [None])]
    assert [warning["code"] for warning in result["warnings"]] == ["routes_ignored"]


def retest(gbps, **more):
    return {"test": "bw", "op": "write", "size_bytes": 65536, "status": "ok", "gbps": gbps,
            "params": {"from": "node5", "to": "node3"}, **more}


def test_links_that_may_have_slowed_each_other_blame_nothing(locate):
    result = TREE.result({("leaf1", 7): 0.5})
    result["results"][0]["cleared"] = 40
    assert codes(locate(result, status=4)) == ["unconfirmed"]
    result["results"].append(retest(195, starved=True))
    assert codes(locate(result, status=4)) == ["unconfirmed"]
    result["results"].append(retest(195))
    assert found(locate(result)) == [CABLE_NAMED]
    result["results"].append(retest(390))
    locate(result, status=0)


def test_what_did_not_join_is_named(locate):
    result = TREE.result({})
    for end in result["ends"][2:4]:
        end["port_guid"] = "0x1234"
    (entry,) = locate(result, status=4)["not_judged"]
    assert entry["code"] == "not_joined" and entry["message"].endswith("node[3-4]")


def test_routes_that_are_missing_or_stale_are_named(locate):
    lacking, stale = fat_tree(16, rails=2), fat_tree(16, rails=2)
    del lacking.routes["leaf1"]
    stale.routes["leaf1"][0] = 9
    for fabric, count in (lacking, 12), (stale, 1):
        (entry,) = locate(TREE.result({}), status=4, fabric=fabric)["not_judged"]
        assert entry["code"] == "missing_routes"
        assert entry["message"].endswith(f": {count}, such as from leaf1 to node1 mlx5_0")


def test_what_older_files_left_open_is_judged_anew(locate):
    result = TREE.result({})
    result["not_judged"] = [{"code": code, "message": "old"} for code in ("missing_routes", "unused_cables")]
    locate(result, status=0)


def test_rails_that_are_subnets_of_their_own_may_share_lids(host, tmp_path):
    fabric = fat_tree(16, rails=2, per_pod=4)
    options, tables = fabric.save(tmp_path), "".join(fabric.dump_fts()).split("Unicast")[1:]
    with open(tmp_path / "dump_fts.txt", "w") as file:
        for table in tables[:16]:
            rail = tables.index(table) // 4 % 2
            lines = [line for line in table.splitlines(True) if f"mlx5_{1 - rail}" not in line]
            file.writelines(["Unicast", *lines[:3], *(f"{n:#06x}{line[6:]}" for n, line in enumerate(lines[3:-1], 1)),
                             lines[-1]])
    result = host.json("locate", save(tmp_path / "saved", fabric.result({("leaf5", 7): 0.5})), options, status=3).result
    assert found(result) == [("slow_cable", [], ["leaf5", "spine6"], [7, 2])] and "not_judged" not in result


def test_a_host_at_the_limit_is_not_taken_for_an_uplink(locate):
    fabric = fat_tree(32, per_leaf=8)
    result = locate(fabric.result({("node6 mlx5_0", 1): 0.81}), fabric=fabric, routes=False)
    assert found(result) == [("slow", ["node6"], ["leaf0"], [6])]


def test_a_host_that_slurm_has_on_several_leaves_is_on_none(host, tmp_path):
    (tmp_path / "conf").write_text("SwitchName=a Nodes=node[1-16]\nSwitchName=b Nodes=node[3-4]\n")
    ended = host.json("locate", save(tmp_path / "saved", TREE.result({})), "--topology", tmp_path / "conf", status=4)
    assert codes(ended.result) == ["not_joined"] and ended.result["not_judged"][0]["message"].endswith("node[3-4]")


def test_an_uplink_gets_the_figure_of_a_link_alone(locate):
    result = TREE.result({("leaf1", port): 0.1 for port in range(5, 9)})
    result["results"][0]["cleared"] = 40
    result["results"].append(retest(195))
    result["findings"] = [{"kind": "slow_group", "hosts": [f"node{n}" for n in range(5, 9)], "ends": [4, 5, 6, 7],
                           "message": "old"}]
    (finding,) = locate(result, routes=False)["findings"]
    assert finding["switches"] == ["leaf1"] and finding["share"] == pytest.approx(0.5, rel=0.05)


def test_a_cable_that_carried_nothing_is_named(locate):
    tried = {(a, b) for a in TREE.adapters for b in TREE.adapters if a != b and ("leaf1", 7) not in TREE.path(a, b)}
    (entry,) = locate(TREE.result(CABLE | {("spine2", 2): 1}, tried), status=4)["not_judged"]
    assert entry["message"].endswith("1, namely leaf1 port 7 to spine2 port 2 (one way)")


def test_a_slow_leaf_is_named_when_the_other_leaf_of_its_rail_is_dead(locate):
    fabric = fat_tree(8, rails=2)
    assert found(locate(fabric.result({"leaf0": 0, "leaf1": 0.4}), fabric=fabric)) == \
        [("slow_switch", [], [leaf], None) for leaf in ("leaf0", "leaf1")]


def test_the_guid_counts_for_more_than_the_name(locate):
    result = TREE.result(CABLE, guids=True)
    for end, other in zip(result["ends"], result["ends"][::-1]):
        end.update(host="x" + other["host"], link="InfiniBand", gid="fe80::e09d:7303:0:" + end.pop("port_guid")[-4:])
    assert found(locate(result)) == [CABLE_NAMED]


def test_slurm_gives_the_topology_and_the_matrix_alone_gives_groups(locate):
    fabric = fat_tree(16, spines=1)
    result = fabric.result({("leaf3", 5): 0.5, ("spine0", 4): 0.5})
    assert [named(f)[:2] for f in locate(result, fabric=None)["findings"]] == \
        [("slow_group", ["node13", "node14", "node15", "node16"])]
    for nth, end in enumerate(result["ends"]):
        end["topology_addr"] = f"top.rack{nth // 4}.{end['host']}"
    assert found(locate(result, fabric=None)) == [("slow_cable", [], ["rack3", "top"], [None, None])]


def test_a_result_of_format_1_keeps_its_faults(host, tmp_path):
    (tmp_path / "conf").write_text("SwitchName=a Nodes=node[1-3]\nSwitchName=b Nodes=node[4-5]\n"
                                   "SwitchName=c Switches=a,b")
    result = host.json("locate", FORMAT_1 / "cluster.json", "--topology", tmp_path / "conf", status=3).result
    assert found(result) == [("slow", ["node3"], ["a"], [None]), ("unreachable", ["node2", "node5"], None, None)]
    assert "no matrix" in host.run("locate", FORMAT_1 / "bw.json", status=2).err


def test_the_page_marks_the_fault_and_orders_the_map_by_switch(host, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    options, result = TREE.save(tmp_path), TREE.result(CABLE)
    (tmp_path / "ibnetdiscover.txt").write_text(TREE.ibnetdiscover().replace("leaf1", name))
    host.run("locate", save(tmp_path / "saved", result), options, "--output", tmp_path / "located", status=3)
    host.run("report", tmp_path / "located", "--html", tmp_path / "page.html")
    with closing(Browser()) as browser:
        browser.open(tmp_path / "page.html")
        assert len(browser.each(".fabric rect")) == 12 and len(browser.each(".fabric path.bad")) == 1
        assert browser.each(".fabric + .legend li") == [f"1{name} port 7 to spine2 port 2"]
        assert browser.each(".map .tick.y")[:16] == [f"node{n}" for n in (5, 6, 7, 8, 1, 2, 3, 4, *range(9, 17))]
        assert browser.each(".map rect:is(.h3, .h4) title")[0].startswith(f"node5 ({name}) to node3 (leaf0)")
        assert not browser.each("img") and not browser.complaints()


def simulate(host, folder, mode, trials):
    simulator = host.spawn(BUILD / "tests" / "simulated-fabric", folder / "ibnetdiscover.txt", folder / "dump_fts.txt",
                           mode, str(trials))
    return json.loads(simulator.wait().expect().out)


def check_simulation(counts):
    assert counts["exact"] + counts["in_pair"] >= 0.98 * counts["faults"] > 0
    assert counts["false_blame"] < 0.01 * counts["trials"] and not counts["false_pass"]
    assert counts["clashes"] == counts["ways_missed"] == 0


@pytest.mark.parametrize("mode", ["saved", "cover", "crowded"])
def test_simulated_faults_in_three_tiers(host, tmp_path, mode):
    fat_tree(64, per_pod=4).save(tmp_path)
    check_simulation(simulate(host, tmp_path, mode, 120))


def test_without_routes_no_healthy_part_is_blamed(host, tmp_path):
    fat_tree(64, per_pod=4).save(tmp_path)
    counts = simulate(host, tmp_path, "no-routes", 300)
    assert counts["exact"] + counts["in_pair"] + counts["in_set"] == counts["faults"] and not counts["false_blame"]


def test_cover_of_1024_hosts_takes_few_rounds(host, tmp_path):
    fat_tree(1024, per_leaf=32).save(tmp_path)
    counts = simulate(host, tmp_path, "cover", 4)
    check_simulation(counts)
    assert counts["rounds"] <= 8


@pytest.mark.full
def test_simulated_faults_on_the_routes_of_opensm(host, tmp_path):
    host.spawn(LAB / "fattree", "64 2 4", tmp_path, env={"LD_PRELOAD": ""}).wait().expect()
    assert host.json("topology", tmp_path / "ibnetdiscover.txt").result["topology"]["cables"] == 160
    for mode in "saved", "cover":
        check_simulation(simulate(host, tmp_path, mode, 200))
