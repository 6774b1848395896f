"""The host's map, from hwloc and from files, and the hardware that a report names."""
import json
import os
import subprocess
from collections import Counter

import pytest

from harness import ROOT
from lab import pci_tree
from lab.softnic_layouts import Adapter

NIC, GPU = "0x020700", "0x030200"


def nccl(*nodes):
    """Each NUMA node is a list of switches, and each switch a list of (address, class)."""
    switches = iter(range(1, 32))

    def switch(devices):
        inside = "".join(f'<pci busid="{address}" class="{kind}"/>\n' for address, kind in devices)
        return f'<pci busid="ffff:ff:{next(switches):02x}.0" class="0x060400"><!-- a switch -->\n{inside}</pci>'

    return '<system version="1">\n' + "".join(
        f'<cpu numaid="{number}">{"".join(map(switch, node))}</cpu>' for number, node in enumerate(nodes)) + "</system>"


def at(bus):
    return f"0000:{bus:02x}:00.0"


def listed(host, *arguments, **options):
    return host.json("adapters --list", *arguments, **options).result


def gpus_of(result):
    return {each["pci"]: each["gpu_pci"] for each in result["adapters"]}


@pytest.fixture
def tree(tmp_path):
    def write(text):
        (tmp_path / "tree.xml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "tree.xml"
    return write


def test_hwloc_gives_each_rail_the_gpu_under_its_switch(softnic):
    *rails, management = listed(softnic("gpus"))["adapters"]
    assert [(each["rail"], each["device"], each["pci"], each["gpu_pci"], each["distance"]) for each in rails] == [
        (n, f"mlx5_{n}", f"{n + 2:04x}:03:00.0", f"{n + 2:04x}:04:00.0", "PIX") for n in range(8)]
    assert (management["device"], management["rail"], management["distance"]) == ("ibp1s0", None, "NODE")


def test_an_adapter_with_no_gpu_beside_it_gets_one_of_its_socket(softnic):
    host = softnic([Adapter("mlx5_0", gpu=pci_tree.AMD), Adapter("mlx5_1", gpu=pci_tree.AMD, numa_node=1),
                    Adapter("mlx5_2", numa_node=1)])
    pci_tree.write_cpus(host.sysfs, sockets=2)
    last = listed(host)["adapters"][2]
    assert (last["gpu_pci"], last["distance"], last["numa_node"]) == ("0002:04:00.0", "NODE", 1)


@pytest.mark.parametrize("release", ["2.0", "3.0"])
def test_hwlocs_file_gives_the_same_map_as_the_host(softnic, host, tree, release):
    machine = softnic([Adapter(f"mlx5_{n}", gpu=pci_tree.NVIDIA, numa_node=n % 2) for n in range(4)])
    pci_tree.write_cpus(machine.sysfs, sockets=2)
    text = subprocess.check_output("lstopo-no-graphics --of xml".split(), text=True, env={
        "HWLOC_FSROOT": machine.sysfs.parent, "HWLOC_COMPONENTS": "-x86,-pci,-opencl,-gl", "PATH": "/usr/bin"})
    assert text.count('osdev_type="3"') == 4
    if release == "3.0":
        text = text.replace('version="2.0"', 'version="3.0"').replace('osdev_type="3"', 'osdev_type="48"')
    own, read = listed(machine), listed(host, "--host-topology", tree(text))
    assert (read["adapters"], read["gpus"]) == (own["adapters"], own["gpus"])
    assert [each["numa_node"] for each in read["adapters"]] == [0, 1, 0, 1]


def test_gpus_are_shared_evenly_and_the_nearest_choose_first(host, tree):
    crowded = [(at(0x10 + n), NIC) for n in range(4)] + [(at(0x20), GPU), (at(0x21), GPU)]
    apart = [[(at(0x01), NIC)], [(at(0x30), NIC), (at(0x40), GPU)], [(at(0x41), GPU)]]
    result = listed(host, "--host-topology", tree(nccl([crowded], apart)))
    assert Counter(gpus_of(result).values()) == {at(0x20): 2, at(0x21): 2, at(0x40): 1, at(0x41): 1}
    assert (gpus_of(result)[at(0x30)], gpus_of(result)[at(0x01)]) == (at(0x40), at(0x41))
    assert [gpu["rails"] for gpu in result["gpus"]] == [[1, 2, 3, 4], [1, 2, 3, 4], [5], [0, 5]]


def test_a_management_port_takes_no_rails_share(softnic, tree):
    host = softnic([Adapter("mlx5_0"), Adapter("ibp1s0", 100), Adapter("mlx5_1")])
    path = tree(nccl([[(at(0x10 + n), NIC) for n in range(3)] + [(at(0x20), GPU), (at(0x21), GPU)]]))
    assert [each["gpu_pci"] for each in listed(host, env={"NCCL_TOPO_FILE": path})["adapters"][:2]] == [
        at(0x20), at(0x21)]


ONE = nccl([], [[(at(0x10), NIC), ("000A:00:00.0", GPU)]])


def test_the_option_outranks_nccls_variable_and_that_nccls_own_file(softnic, tree, tmp_path):
    host, path = softnic("ib"), tree(ONE)
    (tmp_path / "nccl.conf").write_text(f"NCCL_DEBUG=WARN\r\nNCCL_TOPO_FILE={path}\r\n")
    conf = {"NCCL_CONF_FILE": tmp_path / "nccl.conf"}
    assert gpus_of(listed(host, env=conf)) == {at(0x10): "000a:00:00.0"}
    assert gpus_of(listed(host, env={**conf, "NCCL_TOPO_FILE": ""})) == {at(0x10): None}
    assert listed(host, "--host-topology", path, env={"NCCL_TOPO_FILE": "/missing"})["host_topology"] == str(path)
    assert "NCCL_TOPO_FILE names it" in host.run("adapters --list", env={"NCCL_TOPO_FILE": "/missing"}, status=1).err


def test_a_guest_runs_on_the_node_that_the_file_gives(softnic, tree):
    host = softnic([Adapter("mlx5_0", numa_node=-1)])
    pci_tree.write_cpus(host.sysfs, sockets=2)
    ends = host.json("lat --count 2 --host-topology", tree(nccl([[(at(0x10), NIC)]]))).result["ends"]
    assert [end["numa_node"] for end in ends] == [0, 0]


def test_a_run_on_one_adapter_does_not_load_hwloc(softnic):
    host = softnic("gpus")
    assert "libhwloc" in host.run("adapters --list", env={"LD_DEBUG": "files"}).err
    assert "libhwloc" not in host.run("lat --count 2", env={"LD_DEBUG": "files", "NCCL_TOPO_FILE": ""}).err


def test_another_hosts_file_is_listed_as_such(softnic, tree):
    result = listed(softnic("rails"), "--host-topology", tree(nccl([[(at(0x80), NIC), (at(0x81), GPU)]])))
    assert gpus_of(result) == {at(0x80): at(0x81)} and result["warnings"][0]["code"] == "host_topology"


@pytest.mark.parametrize("text", [
    b"\xef\xbb\xbf" + ONE.replace("\n", "\r\n").encode(), ONE.encode("utf-16"), ONE.replace('"', "'")],
    ids=["bom", "utf-16", "quotes"])
def test_a_file_reads_the_same_however_it_was_saved(host, tree, text):
    assert gpus_of(listed(host, "--host-topology", tree(text))) == {at(0x10): "000a:00:00.0"}


@pytest.mark.parametrize("text, said", [
    (ONE[:-20], "line 5"), ("<html/>", "neither hwloc's"), ("<system/>", "no PCI device"),
    (ONE.replace("000A:", ""), "line 4: a PCI address"), ("<system>" + "<cpu>" * 100, "nested"),
    ('<topology><object type="Machine" nodeset=",0x1"/></topology>', "line 1: a nodeset"),
    (nccl([[(f"{n:04x}:00:00.0", GPU) for n in range(257)]]), "more than 256 GPUs"),
    (nccl([[(f"{n:04x}:00:00.0", NIC) for n in range(16384)]]), "more than 16384")], ids=range(8))
def test_a_bad_file_is_refused_with_its_cause(host, tree, text, said):
    assert said in host.run("adapters --list --host-topology", tree(text), status=2).err


def test_a_saved_map_is_shown_again(softnic, tmp_path):
    host = softnic("gpus")
    text = host.run("adapters --list --output", tmp_path / "map.json").out
    assert "left out: it has 100 Gb/s" in text and host.run("report", tmp_path / "map.json").out == text
    host.run("report", tmp_path / "map.json", "--html", tmp_path / "map.html")
    assert "0009:04:00.0" in (tmp_path / "map.html").read_text()


def shown(host, result, folder):
    """The text and the page."""
    (folder / "result.json").write_text(json.dumps(result))
    host.run("report", folder / "result.json", "--html", folder / "page.html")
    return host.run("report", folder / "result.json").out, (folder / "page.html").read_text()


def test_a_failed_run_names_the_hardware_of_both_ends(softnic, tmp_path):
    near, far = softnic("ib", mlx5_0={"limits": {"fail_at": 5, "fail_status": 12}}), softnic("ib")
    result = near.json("bw --count 20", far.serve().at, status=1).result
    assert [(end["pci"], end["board_id"], end["serial"]) for end in result["ends"]] == [
        (at(0x10), "MT_0000000400", "MT0000000001"), (at(0x10), "MT_0000000400", "MT0000000065")]
    for text in shown(near, result, tmp_path):
        assert all(fact in text for fact in (at(0x10), "MT_0000000400", "MT0000000001", "MT0000000065", "28.39.1002"))


def serials_concerned(text):
    return [line.split()[4] for line in text.partition("Adapters concerned:")[2].splitlines()[2:]]


@pytest.mark.full
@pytest.mark.parametrize("fault, serials", [({"state": "down"}, ["MT0000000066"]),
                                            ({"subnet": "elsewhere"}, ["MT0000000002", "MT0000000066"])])
def test_the_rails_that_were_not_measured_are_the_ones_concerned(softnic, tmp_path, fault, serials):
    near, far = (softnic([Adapter("mlx5_0"), Adapter("mlx5_1", **own), Adapter("mlx5_2")]) for own in ({}, fault))
    result = near.json("bw --device all --count 10 --size 64 --expect each:gbps>0", far.serve().at, status=3).result
    text, page = shown(near, result, tmp_path)
    assert serials_concerned(text) == serials and all(page.count(serial) == 1 for serial in serials)


def test_an_adapter_that_is_looped_back_is_concerned_once(softnic):
    host = softnic("ib", mlx5_0={"limits": {"fail_at": 5, "fail_status": 12}})
    assert len(serials_concerned(host.run("bw --count 20", status=1).out)) == 1


def test_a_plain_run_reads_no_serial_number(softnic):
    host = softnic("ib")
    vpd = host.sysfs / "class/infiniband/mlx5_0/device/vpd"
    vpd.unlink()
    os.mkfifo(vpd)  # whoever opens it waits for ever
    host.run("lat --count 5")


def test_a_clusters_report_names_the_hardware_of_the_hosts_at_fault(host, tmp_path):
    result = json.loads((ROOT / "tests/fixtures/format-1/cluster.json").read_text())
    for end in result["ends"]:
        end.update(pci=at(0x10), serial=f"serial-of-{end['host']}.")
    last = result["ends"][-1]
    result["findings"] = [{"kind": "slow", "message": "slow", "remedy": "mend it", "hosts": [last["host"]],
                           "rail": last["rail"]}]
    for text in shown(host, result, tmp_path):
        assert last["serial"] in text and text.count("serial-of-") == 1
