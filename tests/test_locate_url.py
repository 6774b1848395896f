"""`locate URL` against a real Prometheus, which is loaded with the made-up series of several clusters."""
import json
from contextlib import closing
from itertools import permutations

import pytest

from harness import Host, free_port
from watching import Prometheus

END = 1700000600
TIMES = range(END - 300, END + 1, 30)
HOSTS = range(1, 10)
TOPOLOGY = ("SwitchName=l1 Nodes=n[1-3]\nSwitchName=l2 Nodes=n[4-6]\nSwitchName=l3 Nodes=n[7-9]\n"
            "SwitchName=top Switches=l[1-3]\n")

# For each cluster, what is unusual about the link from host a to host b on rail r.
CLUSTERS = {
    "healthy": lambda a, b, r: {"loss": 0.004} if (a, b, r) == (1, 2, 0) else {},
    "host": lambda a, b, r: {"loss": 0.05} if 3 in (a, b) and r == 1 else {},
    "slow": lambda a, b, r: {"slow": True} if {a, b} == {2, 7} and r == 0 else {},
    "rail": lambda a, b, r: {"loss": 0.05} if r == 1 else {},
    "uplink": lambda a, b, r: {"loss": 1} if (a > 6) != (b > 6) and r == 0 else {},
    "down": lambda a, b, r: {"loss": 0.02, "down": a == 4} if 4 in (a, b) and r == 0 else {},
    "stale": lambda a, b, r: {"ends": END - 200} if a == 5 else {},
    "late": lambda a, b, r: {"begins": END - 240} if a == 5 else {},
    "staggered": lambda a, b, r: {"begins": END - 270} if a == 5 else {},
    "flap": lambda a, b, r: {"flaps": 0.004} if (a, r) == (6, 1) else {},
    "saturated": lambda a, b, r: {"downed": 255} if (a, r) == (6, 1) else {},
    "left_out": lambda a, b, r: {"left_out": 1},
    "unscraped": lambda a, b, r: {"ends": 0} if a == 5 else {},
    "starved": lambda a, b, r: {"untimed": 0.9 if r else 1, "slow": r == 1} if a == 5 else {},
}


def series_of(a, b, rail, loss=0, slow=False, down=False, untimed=0, downed=2, flaps=0, left_out=0,
              begins=0, ends=END):
    """Each series's name and labels, with its value and its rise in a second."""
    port = f'agent="n{a}",device="mlx5_{rail}"'
    link = f'{port},peer_host="n{b}",peer_device="mlx5_{rail}"'
    timed = 1 - loss - untimed
    return {series: (start, rise, begins, ends) for series, start, rise in [
        (f'watch_info{{agent="n{a}"', 1, 0), (f'watch_hosts{{agent="n{a}"', len(HOSTS), 0),
        (f'watch_ports_left_out{{agent="n{a}"', left_out, 0),
        (f'port_info{{{port},rail="{rail}"', 1, 0), (f"port_up{{{port}", int(not down), 0),
        (f"probes_sent_total{{{link}", 1000, 1), (f"probes_lost_total{{{link}", 40, loss),
        (f'port_counter_total{{{port},counter="link_downed"', downed, flaps),
        (f"probes_untimed_total{{{link}", 7, untimed),
        (f"peer_reachable{{{link}", int(loss < 1), 0), (f"probe_rtt_seconds_count{{{link}", 900, timed),
        (f'probe_rtt_seconds_bucket{{{link},le="0.001"', 900, 0 if slow else timed),
        (f'probe_rtt_seconds_bucket{{{link},le="0.025"', 900, timed),
        (f'probe_rtt_seconds_bucket{{{link},le="+Inf"', 900, timed)]}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with open(folder / "series", "w") as out:
        for cluster, unusual in CLUSTERS.items():
            series = {}
            for a, b in permutations(HOSTS, 2):
                for rail in 0, 1:
                    series.update(series_of(a, b, rail, **unusual(a, b, rail)))
            out.writelines(f'rdmameter_{name},cluster="{cluster}"}} {int(start + rise * (time - TIMES[0]))} {time}\n'
                           for name, (start, rise, begins, ends) in series.items()
                           for time in TIMES if begins <= time <= ends)
        out.write("# EOF\n")
    with closing(Host()) as machine:
        machine.spawn("promtool tsdb create-blocks-from openmetrics", folder / "series",
                      folder / "data").wait().expect()
        yield Prometheus(machine, folder, {})


def locate(host, url, cluster, *options, status):
    return host.json("locate", url, f'--until {END} --match cluster="{cluster}"', *options, status=status,
                     env={"no_proxy": "*"}).result


def test_one_lost_probe_and_old_losses_pass(host, prometheus):
    result = locate(host, prometheus.url + "/graph?g0.expr=up", "healthy", status=0)
    assert result["findings"] == [] and result["results"][0]["links"] == 144 and len(result["ends"]) == 18


@pytest.mark.parametrize("cluster, kind, rail, hosts", [
    ("host", "slow", 1, [3]), ("slow", "slow_pair", 0, [2, 7]), ("rail", "slow_rail", 1, HOSTS),
    ("down", "unreachable", 0, [4])])
def test_the_part_at_fault_is_named_alone(host, prometheus, cluster, kind, rail, hosts):
    result = locate(host, prometheus.url, cluster, status=3)
    assert [(each["kind"], each["rail"], sorted(each["hosts"])) for each in result["findings"]] == \
        [(kind, rail, [f"n{k}" for k in hosts])]
    assert result.get("drain") == (f"n{hosts[0]}" if len(hosts) == 1 else None) and result["bad_links"]


def test_a_flap_that_only_the_adapter_counted_is_a_finding(host, prometheus):
    (finding,) = locate(host, prometheus.url, "flap", status=3)["findings"]
    assert (finding["code"], finding["hosts"], finding["rail"]) == ("port_down", ["n6"], 1)


def test_a_topology_names_the_uplink(host, prometheus, tmp_path):
    (tmp_path / "topology.conf").write_text(TOPOLOGY)
    (finding,) = locate(host, prometheus.url, "uplink", "--topology", tmp_path / "topology.conf", status=3)["findings"]
    assert finding["kind"] == "slow_cable" and "l3" in finding["switches"] and finding["rail"] == 0


@pytest.mark.parametrize("cluster, code, said", [
    ("stale", "stale", "n5"), ("unscraped", "no_data", "8 of the 9"), ("starved", "starved", "16"),
    ("late", "no_data", "n5"), ("nowhere", "no_data", "any agent"), ("saturated", "unmeasured", "n6"),
    ("left_out", "unprobed", "n[1-9]")])
def test_missing_or_stale_data_is_not_a_pass(host, prometheus, cluster, code, said):
    result = locate(host, prometheus.url, cluster, status=4)
    assert result["findings"] == []
    assert [entry["code"] for entry in result["not_judged"] if said in entry["message"]] == [code]


def test_one_scrape_fewer_is_no_gap(host, prometheus):
    assert locate(host, prometheus.url, "staggered", status=0)["results"][0]["links"] == 144


def test_a_span_that_begins_long_before_the_data_is_not_a_pass(host, prometheus):
    (entry,) = locate(host, prometheus.url, "healthy", "--span 1h", status=4)["not_judged"]
    assert entry["code"] == "no_data" and "about 95% of that span" in entry["message"]
    locate(host, prometheus.url, "healthy", "--span 6min", status=0)


def test_failures_are_named_without_the_password(host, prometheus, tmp_path):
    closed = locate(host, f"http://me:secret@127.0.0.1:{free_port()}", "healthy", status=1)
    assert closed["error"]["code"] == "prometheus" and "secret" not in json.dumps(closed)
    assert "404" in locate(host, prometheus.url + "/elsewhere", "healthy", status=1)["error"]["message"]
    assert "refuses the query" in locate(host, prometheus.url, '"', status=2)["error"]["message"]
    assert "needs the URL" in host.run("locate --span 1min", tmp_path / "saved.json", status=2).err
