"""The readers of a fabric's description, and what `topology` finds in one."""
import pytest

from fabrics import fat_tree
from saved import FORMAT_1

TREE = """# two racks
SwitchName=leaf1 Nodes=node[1-4]   # the first
switchname = leaf2 \\
    NODES="node[5-7],gpu1" LinkSpeed=400
SwitchName=spine Switches=leaf[1-2]
"""
BLOCKS = "BlockName=b1 Nodes=n[01-18]\nBlockName=b2 Nodes=n[19-36]\nBlockSizes=18\n"
CABLES = """switch,port,peer,peer_port,kind,gbps
leaf1,swp1,node1,eth0,host,400
leaf1,swp2,node2,eth0,host,400
leaf2,swp1,node3,eth0,host,400
leaf1,swp49,spine1,Ethernet1/1,switch,400
leaf2,swp49,spine1,Ethernet1/2,switch,400
spine1,Ethernet1/2,leaf2,swp49,switch,400
"""
SMALL = fat_tree(8, rails=2)
RECORDS = SMALL.ibnetdiscover()
CHASSIS = ("Chassis 1 (guid 0x8f10400411a1f)\nHostname: rack4\n\n# Spine Nodes\nibwarn: [12] mad_rpc: failed\n" +
           RECORDS.replace('[5]\t"S', '[5][ext 3]\t"S').replace("4xNDR", "4xNDR s=1 w=2 v=4 slot 2") +
           "\nNon-Chassis Nodes\n")
FILES = {
    "records": (RECORDS, (8, 16, 8, 32)),
    "chassis": (CHASSIS, (8, 16, 8, 32)),
    "ports": (SMALL.ibnetdiscover_ports() + "SW 17 9 0xe09d730300000022 4x ???   'leaf0'\n", (8, 16, 8, 32)),
    "tree": (TREE, (3, 8, 8, 10)),
    "blocks": (BLOCKS, (2, 36, 36, 36)),
    "cables": (CABLES, (3, 3, 3, 5)),
}


@pytest.fixture
def topology(host, tmp_path):
    def run(content, status=0):
        path = tmp_path / "fabric.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return host.json("topology", path, status=status)
    return run


def counts(ended):
    return tuple(ended.result["topology"][key] for key in ("switches", "adapters", "hosts", "cables"))


def found(ended):
    return [(f["kind"], f["hosts"], f["switches"], f["ports"]) for f in ended.result["findings"]]


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_counted_however_it_was_saved(topology, name):
    text, expected = FILES[name]
    windows = text.replace("\n", "\r\n")
    for content in text, text.rstrip(), text.replace("\n", "\r"), windows.encode("utf-8-sig"), windows.encode("utf-16"):
        assert counts(topology(content)) == expected


def test_a_file_of_many_blocks_is_read_whole(topology):
    text = fat_tree(256, per_leaf=16).ibnetdiscover().replace("leaf", "leaf\U0001f600").replace("\n", "\r\n")
    assert counts(topology(text)) == counts(topology(text.encode("utf-16"))) == (32, 256, 256, 512)


@pytest.mark.parametrize("text", [
    CABLES.replace(",", "\t"),
    ",,,,,\n" + CABLES.replace("host", "host\xa0"),
    "".join(f'"rack, row";{line}\n' for line in CABLES.replace(",", ";").splitlines()),
    CABLES.replace("leaf1", "S\xfcd").replace("leaf2", "S\xf6d").encode("cp1252"),
    "sep=;\n" + CABLES.replace(",", ";").replace("400", "12,5") + ";;;;;\n",
    "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CABLES.splitlines()),
    CABLES.replace("\n", ',"a note, on\ntwo lines"\n'),
    CABLES.replace("peer_port", "Peer Port").replace("leaf2,", "LEAF2 ,", 1),
    "".join(",".join(line.split(",")[4::-1]) + "\n" for line in CABLES.splitlines()),
])
def test_cables_as_spreadsheets_save_them(topology, text):
    assert counts(topology(text)) == FILES["cables"][1]


@pytest.mark.parametrize("text, words", [
    ("", "line 1: the file is empty"),
    ("hello\n", "line 1: this does not describe a fabric"),
    ("a\0b", "line 1: it has a zero byte"),
    ("x" * (1 << 21), "line 1: it is longer than 1 MiB"),
    (RECORDS[:RECORDS.index("node2") - 5], "line 9: this is not a line of ibnetdiscover, or it is cut short"),
    (RECORDS[:RECORDS.index("\n\n", 200)], "line 15: the file is cut short: switch spine0 has no record"),
    (RECORDS[:RECORDS.index("\nCa\t")], "line 86: the file is cut short: 16 of 16 adapters have no record"),
    ("".join(SMALL.dump_fts()), "line 1: this is the output of dump_fts"),
    (TREE.replace("leaf[1-2]", "leaf[1-3]"), "line 5: no line defines the switch leaf3"),
    (TREE.replace("LinkSpeed", "Speed"), "line 4: 'Speed=400' is not a key"),
    (TREE + TREE, "line 7: leaf1 is defined twice"),
    ("SwitchName=a Nodes=n[1-999999999]", "line 1: "),
    ("SwitchName=a Switches=s[1-9000]", "line 1: a fabric may have at most 8192 switches"),
    (CABLES.replace("kind", "sort"), "line 1: as a list of cables, it lacks the column 'kind'"),
    (CABLES.replace("swp2", "swp1"), "line 3: leaf1 port swp1 has two cables"),
    (CABLES.replace("node2", "node1"), "line 3: node1 eth0 has two cables"),
    (CABLES.replace("host,400", "host,fast"), "line 2: 'fast' is not a rate"),
    (CABLES.replace("host", "server"), "line 2: its kind is 'server'"),
    (CABLES + '"leaf3', "line 8: the file ends inside quotation marks"),
], ids=range(19))
def test_a_bad_file_gets_its_name_and_line(topology, text, words):
    assert f"fabric.txt: {words}" in topology(text, status=2).err


@pytest.mark.parametrize("change, words", [
    (lambda text: text[:text.index("0x0009")], "dump_fts.txt: line 11: the file is cut short, in the table of leaf0"),
    (lambda text: text.replace("0022 (", "0999 ("), "dump_fts.txt: line 1: the topology has no switch"),
    (lambda text: text.replace("0x0002 002", "0x0002 x"), "dump_fts.txt: line 5: this is not a LID and a port"),
])
def test_bad_routes_get_their_name_and_line(host, tmp_path, change, words):
    options = SMALL.save(tmp_path)
    (tmp_path / "dump_fts.txt").write_text(change("".join(SMALL.dump_fts())))
    assert words in host.run("locate", FORMAT_1 / "cluster.json", options, status=2).err


def test_narrow_and_slow_cables_are_findings(topology):
    fabric = fat_tree(16, rails=2)
    fabric.rates.update({("leaf3", 6): "1xNDR", ("node2 mlx5_1", 1): "4xHDR"})
    for text in fabric.ibnetdiscover(), fabric.ibnetdiscover_ports():
        ended = topology(text, status=3)
        assert found(ended) == [("slow_cable", [], ["leaf3", "spine1"], [6, 4]),
                                ("slow_cable", ["node2"], ["leaf4"], [2])]
        assert "leaf3 port 6 to spine1 port 4 runs at 1xNDR, where similar cables run at 4xNDR" in ended.out


def test_swapped_adapters_are_miscabled_whatever_their_hosts_call_them(topology):
    fabric = fat_tree(8, rails=2)
    fabric.swap("node3 mlx5_0", "node3 mlx5_1")
    text = fabric.ibnetdiscover().replace("node1 mlx5_0", "node1 HCA-1").replace("node1 mlx5_1", "node1 HCA-2")
    assert found(topology(text, status=3)) == [("miscabled", ["node3"], [leaf], [3]) for leaf in ("leaf0", "leaf2")]


def test_what_is_only_unusual_is_a_remark(topology):
    fabric = fat_tree(16, rails=4, per_leaf=8, spines=2)
    for device, leaf in ("mlx5_0", "leaf4"), ("mlx5_1", "leaf6"):
        fabric.plug(leaf, f"storage {device}")
        fabric.rates[f"storage {device}", 1] = "2xNDR"
    fabric.plug("spine0", "MT4129 ConnectX7   Mellanox Technologies")
    fabric.plug("spine1", "Mellanox Technologies Aggregation Node")
    fabric.plug("old", "login mlx5_0")
    fabric.plug("old", "spine0")
    fabric.rates.update({("old", 1): "4xEDR", ("old", 2): "4xEDR"})
    result = topology(fabric.ibnetdiscover()).result
    assert result["topology"]["tiers"] == 2
    for remark, words in zip(result["remarks"], ["by design: 3", "on a rail's leaf: 2", "2 uplinks: 1, namely old",
                                                 "4 adapters: 2", "GUID: 1, namely spine0 port 9"], strict=True):
        assert words in remark


def test_cables_with_no_rate_are_named(topology):
    (remark,) = topology(CABLES.replace("node2,eth0,host,400", "node2,eth0,host,")).result["remarks"]
    assert remark.endswith("not compared: 1, namely node2 eth0 to leaf1 port swp2")


def test_switches_of_one_name_are_told_apart(topology):
    text = RECORDS.replace('"spine0"', '"Quantum"').replace('"spine1"', '"Quantum"')
    names = [switch["name"] for switch in topology(text).result["fabric"]]
    assert len(set(names)) == 8 and "Quantum 0xe09d730300000024" in names
