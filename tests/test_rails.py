"""--device all and the command adapters: which rails are found and paired, and what is said of each."""
import csv
import json
import os
import pty
import select
import signal

import pytest

from harness import BUILD, document, wait_until
from lab.pci_tree import put
from lab.softnic_layouts import Adapter, Fabric, Gid
from test_peer import Relay

ALL = "--device all --count 10 --size 64"
BRIEF = "--size 4k --depth 4 --time 2ms"
RAILS = [f"mlx5_{rail}:1" for rail in range(8)]
EFAS = ["fi:efa/rdmap16s0-rdm", "fi:efa/rdmap17s0-rdm"]
# 64 writes of 1 MiB keep such a port busy for 67 ms, so its thread can wait for a CPU and lose nothing.
PORTS = {"REFDEV_PORTS": 8, "REFDEV_GBPS": 8}


def pairs(row):
    return [(each["device"], each["peer_device"]) for each in row["adapters"]]


def messages(result, key, code):
    return "\n".join(each["message"] for each in result.get(key, []) if code in (each.get("code"), each.get("kind")))


def standing(result, step):
    return [row for row in result["results"] if (row["test"], row["step"]) == ("bw", step)
            and "attempt" not in row["params"]]


def judged(host, *arguments, **options):
    """Runs a command whose verdict may depend on the machine, and checks its status against its document."""
    ended = host.start(*arguments, "--json", **options).wait()
    result = ended.result
    ended.expect(3 if result["findings"] else 4 if result.get("not_judged") else 0)
    return result


def assert_named(result, kind, devices):
    """They are named, and no other is. Only one that was starved in most attempts may be left unjudged."""
    assert {each["kind"] for each in result["findings"]} <= {kind}
    named = [name for each in result["findings"] for name in each["devices"]]
    assert set(named) <= set(devices)
    for name in set(devices) - set(named):
        assert result["not_judged"]
        assert sum(each.get("starved", False) for row in result["results"] if row["test"] == "bw"
                   for each in row["adapters"] if each["device"] == name) >= 2


@pytest.mark.parametrize("command, figure", [("bw", "gbps"), ("lat", "latency_ns")])
def test_each_rail_has_its_figures_and_the_management_port_is_left_out(softnic, command, figure):
    result = softnic("rails").json(command, ALL).result
    (row,) = result["results"]
    assert pairs(row) == list(zip(RAILS, RAILS))
    assert all(each["operations"] == 10 and each[figure] and each["counters"] == {} for each in row["adapters"])
    assert messages(result, "warnings", "ports_left_out").endswith("ibp1s0:1 has 100 Gb/s")
    for end in result["ends"]:
        assert [each["pci"] for each in end["adapters"]] == [f"0000:{0x11 + rail:x}:00.0" for rail in range(8)]


@pytest.mark.full
def test_each_efa_is_a_rail(softnic):
    host = softnic("efa")
    assert pairs(host.json("bw", ALL).row) == list(zip(EFAS, EFAS))
    assert pairs(standing(judged(host, "adapters", BRIEF), "together")[0]) == list(zip(EFAS, EFAS))


@pytest.mark.full
def test_adapters_measures_each_rail_alone_and_then_all(softnic):
    result = judged(softnic("rails"), "adapters", BRIEF)
    assert sorted(row["params"]["adapter"] for row in standing(result, "alone")) == RAILS
    assert [row["params"]["adapter"] for row in result["results"] if row["test"] == "lat"][:8] == RAILS
    assert pairs(result["results"][-1]) == list(zip(RAILS, RAILS))
    assert [row.get("last", False) for row in result["results"]].index(True) == len(result["results"]) - 1
    assert [len(end["adapters"]) for end in result["ends"]] == [8, 8]
    assert "ibp1s0" in messages(result, "warnings", "ports_left_out")


def test_forty_adapters_run_through_a_server(refdev):
    ports = {"REFDEV_PORTS": 40}
    result = refdev.json("bw", ALL, refdev.serve(env=ports).at, env=ports).result
    names = [f"refdev{port}:1" for port in range(40)]
    assert pairs(result["results"][0]) == list(zip(names, names))
    assert [end["device"] for end in result["ends"]] == [",".join(names)] * 2


def test_a_server_holds_all_the_rails_against_its_limits(refdev):
    ports = {"REFDEV_PORTS": 8}
    error = refdev.json("bw", ALL, refdev.serve("--max-queues 7", env=ports).at, env=ports, status=1).error
    assert error["code"] == "refused" and "needs 8 QPs" in error["message"]


def test_rails_pair_by_what_they_reach_and_not_by_name(softnic):
    client = softnic([Adapter("mlx5_0", subnet="a"), Adapter("mlx5_1", subnet="b")])
    server = softnic([Adapter("mlx5_0", subnet="b"), Adapter("mlx5_1", subnet="a")])
    assert pairs(client.json("bw", ALL, server.serve().at).row) == [("mlx5_0:1", "mlx5_1:1"), ("mlx5_1:1", "mlx5_0:1")]


def test_roce_rails_pair_by_their_subnets_first(softnic):
    def host(number, subnets):
        return softnic([Adapter(f"mlx5_{i}", gids=[Gid(f"198.18.{subnet}.{number}/24", f"rail{i}", 1000 + i)])
                        for i, subnet in enumerate(subnets)])
    row = host(1, (0, 1)).json("bw", ALL, host(2, (1, 0)).serve().at).row
    assert pairs(row) == [("mlx5_0:1", "mlx5_1:1"), ("mlx5_1:1", "mlx5_0:1")]


def test_a_rail_that_is_cut_off_is_a_finding_and_the_rest_are_measured(softnic):
    server = softnic("rails", mlx5_4={"subnet": "elsewhere"}).serve()
    result = softnic("rails").json("bw", ALL, server.at, status=3).result
    assert [(each["kind"], each["devices"]) for each in result["findings"]] == [("unreachable", ["mlx5_4:1"])]
    assert pairs(result["results"][0]) == [(name, name) for name in RAILS if name != "mlx5_4:1"]


def test_a_rail_that_fails_one_probe_is_tried_again(softnic):
    far = softnic([Adapter("mlx5_0", subnet="elsewhere"), Adapter("mlx5_1")])

    def mend_after_a_failure(message):
        if message["type"] == "probe" and not message["done"]:
            put(far.sysfs / "class/infiniband/mlx5_0/softnic", subnet="fabric")
        return message

    relay = Relay(far.serve(), mend_after_a_failure)
    row = softnic([Adapter("mlx5_0"), Adapter("mlx5_1")]).json("bw", ALL, relay.at).row
    assert pairs(row) == [("mlx5_0:1", "mlx5_0:1"), ("mlx5_1:1", "mlx5_1:1")]


def test_a_rail_whose_partner_is_down_takes_no_other_and_is_not_judged(softnic):
    server = softnic("rails", mlx5_0={"state": "down"}).serve()
    result = softnic("rails").json("bw", ALL, server.at, status=4).result
    assert pairs(result["results"][0]) == list(zip(RAILS[1:], RAILS[1:]))
    assert messages(result, "not_judged", "unpaired").startswith("mlx5_0:1 ")
    assert "mlx5_0:1 is down" in messages(result, "warnings", "ports_left_out")


@pytest.mark.full
def test_two_rails_whose_partners_are_down_are_not_blamed_for_being_apart(softnic):
    near, far = (softnic([Adapter(f"mlx5_{n}", subnet=str(n), state="down" if n == down else "active")
                          for n in range(3)]) for down in (1, 2))
    result = near.json("bw", ALL, far.serve().at, status=4).result
    assert verdicts(result) == ([], ["port_down"] * 2 + ["unpaired"] * 2)


def test_a_rail_that_cannot_be_opened_is_no_pass_unless_a_container_was_not_given_it(softnic):
    host = softnic([Adapter("mlx5_0"), Adapter("mlx5_1"), Adapter("mlx5_2", node=False)])
    host.json("bw", ALL)
    put(host.sysfs / "class/infiniband_verbs/uverbs1", abi_version=99)
    put(host.sysfs / "class/infiniband/mlx5_1/device/infiniband_verbs/uverbs1")
    result = host.json("bw", ALL, status=4).result
    assert verdicts(result) == ([], ["unusable"]) and messages(result, "not_judged", "unusable").startswith("mlx5_1:1 ")


def test_a_threshold_does_not_pass_a_host_that_has_lost_a_rail(softnic):
    host = softnic("rails", mlx5_5={"state": "down"}, ibp1s0={"state": "down"})
    (finding,) = host.json("bw", ALL, "--expect each:gbps>0", status=3).result["findings"]
    assert (finding["kind"], finding["devices"]) == ("port_down", ["mlx5_5:1"])


def test_a_port_that_reports_half_the_rate_is_not_passed_over(refdev):
    result = refdev.json("bw", ALL, "--expect each:gbps>0", status=4,
                         env={"REFDEV_PORTS": 3, "REFDEV_LINE_GBPS": "400,200,400"}).result
    assert messages(result, "not_judged", "below_line_rate").startswith("refdev1:1 ")


def verdicts(result):
    return ([each["kind"] for each in result["findings"]], [each["code"] for each in result.get("not_judged", [])])


def test_a_rail_that_is_down_is_no_pass_without_a_threshold_either(softnic):
    assert verdicts(softnic("rails", mlx5_5={"state": "down"}).json("bw", ALL, status=4).result) == ([], ["port_down"])


def test_a_slower_card_of_the_rails_model_is_a_fault_only_if_the_other_host_has_it_as_a_rail(softnic):
    host, sound = (softnic([Adapter("mlx5_0"), Adapter("mlx5_1", gbps)]) for gbps in (200, 400))
    put(host.sysfs / "class/infiniband/mlx5_1", board_id="MT_0000000400")
    assert verdicts(host.json("bw", ALL, "--expect each:gbps>0", status=4).result) == ([], ["below_line_rate"])
    result = host.json("bw", ALL, "--expect each:gbps>0", sound.serve().at, status=3).result
    assert verdicts(result) == (["below_line_rate"], ["unpaired"])


@pytest.mark.parametrize("state", ["down", "init"])
def test_management_ports_do_not_pass_for_a_fabric_that_is_out_of_use(softnic, state):
    host = softnic("rails", **{f"mlx5_{rail}": {"state": state} for rail in range(8)})
    assert verdicts(host.json("bw", ALL, status=4).result) == ([], ["fabric_left_out"])


@pytest.mark.parametrize("down, codes", [((1, 3), []), ((3,), ["port_down"])])
def test_a_cards_second_port_is_a_rail_if_another_cards_is(softnic, down, codes):
    host = softnic([Adapter(f"mlx5_{n}", state="down" if n in down else "active") for n in range(4)])
    for n in range(4):
        put(host.sysfs / f"class/infiniband/mlx5_{n}", sys_image_guid=f"a088:c203:0001:100{n // 2}")
    assert verdicts(host.json("bw", ALL, status=4 if codes else 0).result) == ([], codes)


def test_a_survey_connects_on_each_rail(softnic, tmp_path):
    host = softnic([Adapter("mlx5_0"), Adapter("mlx5_1")])
    text = host.run("survey --device all --count 2 --output", tmp_path / "r.json").out
    totals = [row for row in document((tmp_path / "r.json").read_text())["results"]
              if row["test"] == "connect" and row["step"] == "total" and "end" not in row["params"]]
    assert [(row["params"]["adapter"], row["operations"]) for row in totals] == [("mlx5_0:1", 20), ("mlx5_1:1", 20)]
    assert [line.split()[-1] for line in text.splitlines() if line.startswith("connect")] == RAILS[:2]


def test_adapters_shows_its_progress_on_a_terminal(refdev):
    ours, theirs = pty.openpty()
    refdev.start("adapters", BRIEF, stderr=theirs, env={"REFDEV_PORTS": 2}).wait()
    shown = b""
    while select.select([ours], [], [], 0)[0]:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"[2] bw write 4 KiB on refdev1" in shown


def test_an_error_names_the_adapter_that_has_it(softnic):
    host = softnic("rails", mlx5_4={"limits": {"fail_at": 3, "fail_status": 10}})
    message = host.json("bw", ALL, status=1).error["message"]
    assert "mlx5_4" in message and "mlx5_0" not in message


def test_counters_are_those_of_the_adapter_that_counted(softnic):
    host = softnic([Adapter(f"mlx5_{rail}") for rail in range(3)])
    client = host.start("lat --device all --forever --interval 50ms --jsonl --output", host.sysfs / "r.json")
    wait_until(lambda: '"interval"' in client.out or client.popen.poll() is not None, "the first interval")
    (host.sysfs / "class/infiniband/mlx5_1/ports/1/counters/symbol_error").write_text("7\n")
    client.signal(signal.SIGINT)
    client.wait().expect(130)
    result = document((host.sysfs / "r.json").read_text())
    (row,) = result["results"]
    assert [each["counters"] for each in row["adapters"]] == [{}, {"symbol_error": 7}, {}]
    assert sum(each["latency_ns"]["count"] for each in row["adapters"]) == row["latency_ns"]["count"]
    assert "mlx5_1:1 of " in messages(result, "warnings", "link_errors")
    metrics = host.run("report --prometheus", host.sysfs / "r.json").out
    assert 'end="near",adapter="mlx5_1:1",counter="symbol_error"} 7' in metrics


@pytest.mark.parametrize("options", ["bw --device all --peer-device mlx5_0", "lat --device ALL --interface lo",
                                     "connect --device all", "bw --device all --threads 3"])
def test_all_is_refused_where_it_cannot_be_honoured(refdev, options):
    refdev.run(options, env={"REFDEV_PORTS": 2}, status=2)


def test_software_does_not_stand_in_for_all_adapters(host):
    for command in "bw --device all", "adapters":
        assert host.json(command, status=1).error["code"] == "no_device"


@pytest.fixture
def saved(refdev, tmp_path):
    """A result of four adapters, whose figures are then set: 390 Gb/s each, but 300 for refdev2."""
    result = refdev.json("bw", ALL, env={"REFDEV_PORTS": 4}).result
    (row,) = result["results"]
    for each in [row, *row["adapters"]]:
        gbps = 1470 if each is row else 300 if each["rail"] == 2 else 390
        each.update(gbps=gbps, line_share=gbps / (1600 if each is row else 400), starved=False)
    (tmp_path / "r.json").write_text(json.dumps(result))
    return tmp_path / "r.json"


@pytest.mark.parametrize("threshold, status", [("gbps>=90%", 3), ("gbps>=70%", 0), ("gbps>=1400", 0),
                                               ("each:gbps>=380", 3), ("refdev1:gbps>=380", 0),
                                               ("refdev2:1:gbps>=380", 3), ("refdev9:gbps>=380", 2)])
def test_a_threshold_can_hold_each_adapter(refdev, saved, threshold, status):
    ended = refdev.run("report", saved, "--expect", threshold, status=status)
    assert ("adapter=refdev2:1 threads=4, with 300" in ended.out) == (status == 3 or "70%" in threshold)


def test_every_format_shows_each_adapter(refdev, saved, tmp_path):
    (line,) = [line for line in refdev.run("report", saved).out.splitlines() if line.startswith("  refdev2:1")]
    assert "300.0 Gb/s" in line and "75.0%" in line
    lines = list(csv.DictReader(refdev.run("report --csv", saved).out.splitlines()))
    assert [(line["kind"], line["device"], float(line["gbps"])) for line in lines[1:]] == [
        ("adapter", f"refdev{port}:1", gbps) for port, gbps in enumerate((390, 390, 300, 390))]
    assert 'adapter="refdev2:1",peer_adapter="refdev2:1"} 37500000000' in refdev.run("report --prometheus", saved).out
    refdev.run("report", saved, "--html", tmp_path / "r.html")
    assert "75.0%" in (tmp_path / "r.html").read_text()


@pytest.mark.full
def test_eight_sound_ports_give_no_finding_on_one_cpu(refdev):
    cpu = min(os.sched_getaffinity(0))
    result = judged(refdev, f"adapters --time 100ms --cpu {cpu}", env={"REFDEV_PORTS": 8, "REFDEV_GBPS": 400})
    assert not result["findings"] and len(standing(result, "alone")) == 8


@pytest.mark.full
def test_a_port_at_half_rate_is_named(refdev):
    result = judged(refdev, "adapters --time 200ms", env={**PORTS, "REFDEV_GBPS": "8,8,8,8,8,4,8"})
    assert_named(result, "slow_rail", ["refdev5:1"])


@pytest.mark.full
@pytest.mark.parametrize("fault, kind, named", [({"REFDEV_GBPS": "16,16,10"}, "slow_rail", [2]),
                                                ({"REFDEV_SHARED": "0+1:20"}, "slow_group", [0, 1])])
def test_a_line_rate_that_is_understated_hides_no_fault(refdev, fault, kind, named):
    result = judged(refdev, "adapters --time 200ms --depth 128 --device refdev0,refdev1,refdev2",
                    "--peer-device refdev3,refdev4,refdev5",
                    env={"REFDEV_PORTS": 6, "REFDEV_GBPS": 16, "REFDEV_LINE_GBPS": 8, **fault})
    assert_named(result, kind, [f"refdev{port}:1" for port in named])


@pytest.mark.full
def test_a_port_with_a_high_latency_is_named(refdev):
    result = judged(refdev, "adapters --time 100ms", env={**PORTS, "REFDEV_PORTS": 3, "REFDEV_EXTRA_NS": "0,100000,0"})
    named = [each["devices"] for each in result["findings"] if each["kind"] == "high_latency"]
    starved = sum(row.get("starved", False) for row in result["results"] if row["test"] == "lat")
    assert named == [["refdev1:1"]] or (not named and starved >= 2)


@pytest.mark.full
def test_two_ports_that_share_a_limit_are_named(refdev):
    result = judged(refdev, "adapters --time 200ms", env={**PORTS, "REFDEV_SHARED": "2+6:8"})
    assert_named(result, "slow_group", ["refdev2:1", "refdev6:1"])


@pytest.mark.full
def test_each_slow_group_is_named_with_the_pcie_switch_that_it_shares(refdev, tmp_path):
    sysfs = Fabric(tmp_path, BUILD).add_host([Adapter(f"refdev{port}") for port in range(6)])["SYSFS_PATH"]
    switches = "".join(f'<pci busid="ffff:ff:0{switch}.0" class="0x060400">'
                       + "".join(f'<pci busid="0000:1{2 * switch + port}:00.0" class="0x020700"/>' for port in (0, 1))
                       + "</pci>" for switch in range(3))
    (tmp_path / "tree.xml").write_text(f'<system version="1"><cpu numaid="0">{switches}</cpu></system>')
    result = judged(refdev, "adapters --time 200ms --host-topology", tmp_path / "tree.xml",
                    env={**PORTS, "REFDEV_PORTS": 6, "REFDEV_SHARED": "0+1:8,4+5:8", "SYSFS_PATH": sysfs})
    switch_of = {f"refdev{port}:1": f"PCIe switch ffff:ff:0{port // 2}.0 of " for port in (0, 1, 4, 5)}
    assert_named(result, "slow_group", switch_of)
    for finding in result["findings"]:
        assert all(finding["shared"].startswith(switch_of[name]) for name in finding["devices"])


def test_ports_that_are_all_slow_are_below_their_line_rate(refdev):
    result = judged(refdev, "adapters --time 50ms", env={**PORTS, "REFDEV_PORTS": 2, "REFDEV_LINE_GBPS": 16})
    assert_named(result, "below_line_rate", ["refdev0:1", "refdev1:1"])


@pytest.mark.full
def test_every_pair_is_measured_or_named_as_unreachable(softnic):
    layout = [Adapter("mlx5_0"), Adapter("mlx5_1"), Adapter("mlx5_2", subnet="apart")]
    result = judged(softnic(layout), "adapters --every-pair", BRIEF, softnic(layout).serve().at)
    assert [pairs(row) for row in standing(result, "across")] == [[("mlx5_0:1", "mlx5_1:1")],
                                                                  [("mlx5_1:1", "mlx5_0:1")]]
    cut = [each for each in result["findings"] if each["kind"] == "unreachable"]
    assert [(each["devices"], each["peer_devices"]) for each in cut] == [
        (RAILS[:1], RAILS[2:3]), (RAILS[1:2], RAILS[2:3]), (RAILS[2:3], RAILS[:2])]
