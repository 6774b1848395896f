"""The doctor on whole hosts of emulated adapters. Each run has several faults, each planted on a rail of its own."""
import os
import platform
import threading

import pytest

from harness import BUILD
from lab import pci_tree
from lab.pci_tree import put
from lab.softnic_layouts import Adapter, Gid
from test_peer import Relay


def doctor(host, *arguments, status, **options):
    return host.json("doctor --skip memlock", *arguments, status=status, **options)


def faults(ended):
    return sorted((finding["kind"], *finding.get("devices", [None])) for finding in ended.result["findings"])


def said(ended):
    return "\n".join(finding["message"] for finding in ended.result["findings"])


def adapter(host, rail):
    return host.sysfs / f"class/infiniband/mlx5_{rail}"


def bridge(host, rail, address):
    return host.sysfs / f"bus/pci/devices/{rail + 2:04x}:{address}"


def test_a_sound_host_takes_one_line(softnic):
    host = softnic("gpus")
    put(adapter(host, 0) / "ports/1/counters", port_rcv_errors=14, link_downed=255, port_rcv_packets=10**11)
    put(host.sysfs / "class/infiniband/ibp1s0", fw_ver="20.1.1")
    lines = host.run("doctor --device all --skip memlock --require-adapters 8 --require-rate 400G").out.splitlines()
    assert len(lines) == 4 and lines[-1] == "No fault was found."
    assert all(step in lines[1] for step in ("ok", "acs", "iommu", "pcie", "counters", "firmware", "gpu", "required"))


def test_a_port_that_is_down_is_named_with_what_its_vendor_asks_for(softnic, tmp_path):
    host = softnic("rails", mlx5_5={"state": "down"})
    text = host.run("doctor --skip memlock --output", tmp_path / "saved.json", status=3).out
    assert text.count("mlx5_5:1 is down") == 1 and "mlx5_4" not in text
    for shown in (text, host.run("report", tmp_path / "saved.json").out):
        assert shown.splitlines()[-1].split()[1:6] == [
            "mlx5_5:1", "0000:16:00.0", "MT_0000000400", "MT0000000007", "28.39.1002"]


def test_what_differs_between_adapters_is_named(softnic):
    host = softnic("rails", mlx5_3={"gbps": 200})
    put(adapter(host, 0), fw_ver="28.41.1000")
    put(adapter(host, 3), board_id="MT_0000000400")
    ended = doctor(host, status=3)
    assert faults(ended) == [("firmware", "mlx5_0")]
    assert "mlx5_3 has 200 Gb/s" in ended.result["not_judged"][0]["message"]
    ended = doctor(host, "--require-adapters 8", status=3)
    assert faults(ended) == [("adapter_count", None), ("firmware", "mlx5_0"), ("rate", "mlx5_3")]
    assert "mlx5_0 has firmware 28.41.1000, unlike 7 of" in said(ended) and "mlx5_3 has 200 Gb/s" in said(ended)


@pytest.mark.parametrize("port, fault", [({"state": "down"}, "port_down"), ({"gids": [Gid("fe80::1/64")]}, "gid")])
def test_a_management_port_may_be_out_of_use_unless_it_is_named(softnic, port, fault):
    host = softnic("rails", ibp1s0=port)
    assert "left out     ibp1s0: " in host.run("doctor --skip memlock").out
    assert faults(doctor(host, "--device ibp1s0", status=3)) == [(fault, "ibp1s0")]


def test_management_ports_do_not_excuse_rails_that_are_all_down(softnic):
    host = softnic([*(Adapter(f"ibp{n}s0", 100) for n in range(2)),
                    *(Adapter(f"mlx5_{n}", state="down") for n in range(2))])
    assert faults(doctor(host, status=3)) == [("port_down", "mlx5_0"), ("port_down", "mlx5_1")]


@pytest.mark.parametrize("options, found", [
    ("--require-adapters 7", []),
    ("--require-adapters 8", [("adapter_count", None), ("port_down", "mlx5_1")]),
    ("--require-adapters 7 --require-rate 800", [("adapter_rate", None), ("port_down", "mlx5_1")]),
])
def test_a_count_and_a_rate_can_be_required(softnic, options, found):
    assert faults(doctor(softnic("rails", mlx5_1={"state": "down"}), options, status=3 if found else 0)) == found


def test_acs_and_the_iommu_matter_between_an_adapter_and_its_gpu(softnic):
    host = softnic("gpus")
    pci_tree.set_acs(bridge(host, 0, "02:00.0"), pci_tree.ACS_REDIRECT)
    pci_tree.set_acs(bridge(host, 1, "02:01.0"), pci_tree.ACS_REDIRECT)
    pci_tree.set_acs(bridge(host, 2, "00:01.0"), pci_tree.ACS_REDIRECT)  # above the switch
    pci_tree.set_acs(bridge(host, 3, "02:00.0"), 1)  # only source validation
    pci_tree.set_acs(bridge(host, 4, "02:00.0"), pci_tree.ACS_REDIRECT | pci_tree.ACS_DIRECT_TRANSLATED)
    for rail, mode in ((5, "DMA-FQ"), (6, "identity")):
        put(host.sysfs / f"kernel/iommu_groups/{rail}", type=mode)
        pci_tree.link(adapter(host, rail) / "device/iommu_group", host.sysfs / f"kernel/iommu_groups/{rail}")
    ended = doctor(host, status=3)
    assert faults(ended) == [("acs", "mlx5_0"), ("acs", "mlx5_1")] + [("iommu", "mlx5_5")] * (
        platform.machine() == "x86_64")
    assert "ACS on 0003:02:01.0 sends the traffic between mlx5_1 and GPU 0003:04:00.0" in said(ended)


@pytest.mark.parametrize("vendor, found", [(pci_tree.NVIDIA, [("pcie", "mlx5_0")]), (pci_tree.AMD, [])])
def test_a_slow_switch_above_the_gpu_is_a_fault_unless_it_may_be_idle(softnic, vendor, found):
    host = softnic("ib")
    port = pci_tree.write_switch(host.sysfs, 1, vendor)
    pci_tree.set_link(port.parent, gts=8)
    assert faults(doctor(host, "--skip memlock,gpu", status=3 if found else 0)) == found


def test_what_cannot_be_read_is_not_checked_and_never_ok(softnic):
    host = softnic("gpus")
    for rail in (0, 1):
        os.truncate(bridge(host, rail, "02:00.0") / "config", 64)  # all that a user other than root is given
    put(adapter(host, 2) / "device", current_link_speed="Unknown")
    ended = doctor(host, status=4)
    unchecked = [row for row in ended.rows if row.get("not_checked")]
    assert [(row["step"], row["device"], "passed" in row) for row in unchecked] == [
        ("acs", "mlx5_0", False), ("acs", "mlx5_1", False), ("pcie", "mlx5_2", False)]
    assert [each["remedy"] for each in ended.result["not_judged"]] == [
        "run it as root, or give --skip acs", "check it by hand, or give --skip pcie"]
    assert "No fault" not in host.run("doctor --skip memlock,pcie", status=4).out
    host.run("doctor --skip memlock,pcie,ACS")


def rise(path):
    """Makes a counter that is 5 at its first reading and 7 at its second."""
    def answer():
        with open(path, "w") as pipe:
            path.unlink()
            path.write_text("7\n")
            pipe.write("5\n")

    path.unlink()
    os.mkfifo(path)
    threading.Thread(target=answer, daemon=True).start()


def test_errors_are_a_fault_if_they_rise_or_are_many(softnic):
    host = softnic("rails")
    rise(adapter(host, 0) / "ports/1/counters/link_error_recovery")
    put(adapter(host, 1) / "ports/1/counters", port_rcv_errors=2000, port_rcv_packets=10**9)
    put(adapter(host, 2) / "ports/1/counters", port_rcv_errors=2000, port_rcv_packets=10**10, symbol_error=100)
    put(adapter(host, 3) / "ports/1/counters", symbol_error=10**8)
    ended = doctor(host, status=3)
    assert faults(ended) == [("counters", "mlx5_0"), ("counters", "mlx5_1"), ("counters", "mlx5_3")]
    assert "link_error_recovery by 2" in said(ended)


def roce(softnic, settings):
    """A host with a RoCE rail for each pair of DCB settings and ECN's state; and its environment."""
    host = softnic([Adapter(f"mlx5_{n}", gids=[Gid(f"198.18.{n}.1/31", f"rail{n}", 1000 + n)])
                    for n in range(len(settings))])
    environment = {"LD_PRELOAD": f"{host.environment['LD_PRELOAD']}:{BUILD}/tests/dcb.so"}
    for n, (dcb, ecn) in enumerate(settings):
        environment[f"DCB_rail{n}"] = dcb
        for point in ("np", "rp"):
            put(host.sysfs / f"class/net/rail{n}/ecn/roce_{point}/enable", **dict.fromkeys("01234567", ecn))
    return host, environment


@pytest.mark.parametrize("settings, found", [
    ([("8 dscp", 1)] * 2, []),
    ([("0", 1)] * 2, []),
    ([("0", 0)], [("pfc", "mlx5_0")]),
    ([("8", 1)], [("trust", "mlx5_0")]),
    ([("16 dscp", 1), ("9 dscp", 0), ("9", 1), ("9 dscp", 1)],
     [("ecn", "mlx5_1"), ("pfc", "mlx5_0"), ("trust", "mlx5_2")]),
])
def test_qos_must_be_able_to_work_and_be_alike(softnic, settings, found):
    host, environment = roce(softnic, settings)
    assert faults(doctor(host, status=3 if found else 0, env=environment)) == found


def test_rails_must_have_one_mtu(softnic):
    ended = doctor(softnic([Adapter("mlx5_0", limits={"active_mtu": 3}), Adapter("mlx5_1")]), status=3)
    assert faults(ended) == [("mtu", "mlx5_0")] and "MTU 1024, unlike 1 of the rails" in said(ended)


def test_a_pods_missing_device_nodes_are_no_fault(softnic):
    text = softnic("pod").run("doctor --skip memlock,pfc,ecn,trust").out
    assert "left out     mlx5_0, mlx5_1, mlx5_3: no device node" in text


def test_they_are_one_if_only_a_slower_port_is_left(softnic):
    host = softnic("hidden")
    assert "MT0000000002" in host.run("doctor --skip memlock", status=3).out.splitlines()[-1]
    ended = doctor(host, status=3)
    assert faults(ended) == [("permissions", "fi:efa/rdmap79s0-rdm")] and "uverbs1 of rdmap79s0" in said(ended)


@pytest.mark.full
def test_libfabric_must_have_the_adapters_provider(softnic):
    host = softnic("efa")
    for name in "fi:efa", "fi:efa/rdmap17s0-rdm":
        assert "provider" in [row["step"] for row in doctor(host, "--device", name, status=0).rows]
    assert faults(doctor(host, status=3, env={"FI_PROVIDER": "tcp"})) == [("provider", "fi:efa/rdmap16s0-rdm")]


def probed(ended):
    return [row["device"] for row in ended.rows if row["step"] == "path" and row.get("passed")]


@pytest.mark.full
def test_every_rail_is_probed_and_one_that_is_cut_off_is_named(softnic):
    far = softnic("rails", mlx5_4={"subnet": "elsewhere"}, mlx5_6={"state": "down"})
    ended = doctor(softnic("rails"), far.serve().at, status=3)
    assert probed(ended) == [f"mlx5_{n}" for n in range(8) if n not in (4, 6)]
    assert faults(ended) == [("no_path", "mlx5_4"), ("port_down", "mlx5_6")]
    assert "mlx5_4:1 does not reach mlx5_4:1" in said(ended)
    assert sum(row["step"] == "packet" and row["passed"] for row in ended.rows) == 4 * 6


@pytest.mark.full
def test_a_rail_with_none_to_face_it_is_not_checked(softnic):
    ended = doctor(softnic("rails"), softnic("rails", mlx5_2=None).serve().at, "--device all", status=4)
    (unchecked,) = ended.result["not_judged"]
    assert len(probed(ended)) == 7 and "mlx5_2:1 has no rail to face it" in unchecked["message"]


@pytest.mark.full
def test_hosts_that_no_rail_joins_get_findings_and_no_error(softnic):
    near, far = (softnic([Adapter(f"mlx5_{n}", subnet=subnet) for n in range(2)]) for subnet in "ab")
    assert faults(doctor(near, far.serve().at, "--timeout 4s", status=3)) == [
        ("no_path", "mlx5_0"), ("no_path", "mlx5_1"), ("packets_dropped", "mlx5_0")]


@pytest.mark.full
def test_every_efa_is_probed(softnic):
    assert probed(doctor(softnic("efa"), softnic("efa").serve().at, status=0)) == [
        "fi:efa/rdmap16s0-rdm", "fi:efa/rdmap17s0-rdm"]


@pytest.mark.full
def test_an_older_far_end_is_not_checked_in_full(softnic):
    def as_older(message):
        message.pop("no_verdict", None)
        return message

    ended = doctor(softnic("rails"), Relay(softnic("rails").serve(), as_older).at, status=4)
    assert probed(ended) == ["mlx5_0"] and ended.result["not_judged"][0]["remedy"] == "upgrade rdmameter there"


@pytest.mark.parametrize("options, words", [
    ("--require-rate fast", "not a line rate"), ("--require-adapters 0", "--require-adapters"),
    ("--skip port", "--skip"), ("--host-topology /dev/null", "/dev/null")])
def test_bad_usage_is_refused(host, options, words):
    assert words in host.run("doctor", options, status=2).err
