"""The doctor on made-up sysfs trees and on the reference device, whose port runs at 400 Gb/s."""
import os
import platform
import re

import pytest

from harness import BUILD
from lab import pci_tree
from test_peer import Relay

ROOT_PORT = "devices/pci0001:00/0001:00:01.0"
SWITCH = f"{ROOT_PORT}/0001:01:00.0"
CARD = f"{SWITCH}/0001:02:00.0/0001:03:00.0"
GPU_CARD = f"{SWITCH}/0001:02:01.0/0001:04:00.0"
CPU = min(os.sched_getaffinity(0))


@pytest.fixture
def sysfs(tmp_path):
    """Makes a tree of the files given, in which the reference device is CARD; returns the environment for it."""
    def make(files, gpu=None):
        root = tmp_path / "tree/sys"
        pci_tree.write_cpus(root)
        port = pci_tree.write_switch(root, 1, gpu)
        card = pci_tree.write_function(root, port, "0001:03:00.0", pci_tree.ETHERNET, 0x15b3)
        pci_tree.put(root / "class/infiniband/refdev0", fw_ver="1.0")
        pci_tree.put(root / "class/infiniband/refdev0/ports/1/counters", symbol_error=0)
        pci_tree.link(root / "class/infiniband/refdev0/device", card)
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        return {"SYSFS_PATH": root}
    return make


def examine(machine, *arguments, **options):
    """The rows and the findings, without those of this machine's own locked-memory limit."""
    ended = machine.start("doctor", *arguments, "--json", **options).wait()
    ended.expect(3 if ended.result["findings"] else 4 if ended.result.get("not_judged") else 0)
    assert (ended.error, ended.result["warnings"], bool(ended.err)) == (None, [], "not_judged" in ended.result)
    assert all(finding["remedy"] and finding["hosts"] for finding in ended.result["findings"])
    return ended.rows, [finding for finding in ended.result["findings"] if finding["kind"] != "memlock"]


def check(machine, step, environment, said, remedy):
    """The one check of that step says so; it is the only finding if there is a remedy, and else there is none."""
    rows, findings = examine(machine, env=environment)
    (row,) = [row for row in rows if row["step"] == step]
    assert said in row["message"] and row["passed"] == (not remedy)
    assert [(finding["kind"], remedy in finding["remedy"]) for finding in findings] == [(step, True)] * bool(remedy)


def link(folder, speed, lanes, most_speed=32, most_lanes=16):
    return {f"{folder}/current_link_speed": f"{speed:.1f} GT/s PCIe", f"{folder}/current_link_width": lanes,
            f"{folder}/max_link_speed": f"{most_speed:.1f} GT/s PCIe", f"{folder}/max_link_width": most_lanes}


@pytest.mark.parametrize("files, said, remedy", [
    (link(CARD, 32, 16), "x16 at 32 GT/s, which carries up to 504 Gb/s", None),
    (link(CARD, 64, 8, 64), "could be x16 at 64 GT/s), which carries up to 484 Gb/s", None),
    (link(CARD, 32, 8), "at most 252 of port 1's 400 Gb/s", "too narrow"),
    (link(CARD, 2.5, 16), "at most 32 of", "too slow"),
    (link(CARD, 16, 16, 16), "x16 at 16 GT/s, which", "at its best"),
    ({**link(CARD, 32, 16), **link(SWITCH, 8, 16)}, "0001:01:00.0 above refdev0 is x16 at 8 GT/s", "too slow"),
    (link(SWITCH, 5, 16), "0001:01:00.0 above refdev0 is x16 at 5 GT/s", "too slow"),
    (link(SWITCH, 5, 16, 5), "refdev0 is x16 at 32 GT/s", None),
    ({**link(SWITCH, 5, 16), **link(ROOT_PORT, 5, 16, 5)}, "refdev0 is x16 at 32 GT/s", None),
    ({**link(SWITCH, 16, 16), **link(ROOT_PORT, 16, 16, 16)}, "above refdev0 is x16 at 16 GT/s", "too slow"),
    ({f"{CARD}/current_link_speed": "Unknown", f"{CARD}/current_link_width": 0, **link(f"{CARD}/physfn", 32, 4)},
     "x4 at 32 GT/s", "too narrow"),
])
def test_a_pcie_link_must_carry_the_line_rate(refdev, sysfs, files, said, remedy):
    check(refdev, "pcie", sysfs(files), said, remedy)


@pytest.mark.parametrize("files, said, remedy", [
    (link(SWITCH, 16, 16, 16), "refdev0 is x16 at 32 GT/s", None),
    (link(GPU_CARD, 2.5, 16), "refdev0 is x16 at 32 GT/s", None),
    (link(GPU_CARD, 2.5, 8), "to GPU 0001:04:00.0, is x8 and could be x16", "reseat the GPU"),
])
def test_the_way_to_the_gpu_needs_its_lanes_but_may_idle(refdev, sysfs, files, said, remedy):
    check(refdev, "pcie", sysfs({**files, **OPEN}, pci_tree.NVIDIA), said, remedy)


@pytest.mark.parametrize("node, cpus, with_memory, said, remedy", [
    (1, f"{CPU}", "0-1", "NUMA node 1", None),
    (1, f"2000-2001,{CPU}-{CPU + 3}", "0,1", "NUMA node 1", None),
    (1, "2000-2015,3000", "0-1", "none of its CPUs (2000-2015,3000)", "affinity"),
    (1, f"{CPU}", "0", "has no memory", "fit memory"),
    (-1, f"{CPU}", "0-1", "does not say", "firmware"),
])
def test_an_adapter_needs_a_cpu_and_memory_on_its_node(refdev, sysfs, node, cpus, with_memory, said, remedy):
    nodes = "devices/system/node"
    check(refdev, "numa", sysfs({f"{CARD}/numa_node": node, f"{nodes}/online": "0-1", f"{nodes}/node1/cpulist": cpus,
                                 f"{nodes}/has_memory": with_memory}), said, remedy)


def test_what_does_not_apply_has_no_row(refdev, tmp_path):
    rows, findings = examine(refdev, env={"SYSFS_PATH": tmp_path})
    assert [row["step"] for row in rows] == ["port", "gid", "mtu", "memlock", "clock"] and not findings


OPEN = {"module/nvidia/initstate": "live", "module/nvidia/taint": "OE"}
CLOSED = {**OPEN, "module/nvidia/taint": "POE"}
AMDGPU = {"module/amdgpu/initstate": "live"}
OLD_KERNEL = [int(part) for part in re.findall(r"\d+", platform.release())[:2]] < [5, 12]


@pytest.mark.parametrize("files, said, remedy", [
    (CLOSED, "the proprietary driver has no dma-buf", "modprobe nvidia_peermem"),
    ({**CLOSED, "module/nvidia_peermem/initstate": "live"}, "through nvidia_peermem", None),
    ({**CLOSED, "module/nv_peer_mem/initstate": "live"}, "through nv_peer_mem", None),
    (OPEN, "dma-buf", "5.12" if OLD_KERNEL else None),
])
def test_a_gpu_needs_peer_memory_or_dma_buf(refdev, sysfs, files, said, remedy):
    check(refdev, "gpu", sysfs(files, pci_tree.NVIDIA), said, remedy)


@pytest.mark.parametrize("files, said, remedy", [
    ({**AMDGPU, "kernel/mm/memory_peers/amdkfd/version": "1.0"}, "amdgpu's peer-memory client", None),
    ({**AMDGPU, "module/amdgpu/parameters/pcie_p2p": "Y"}, "dma-buf", "5.12" if OLD_KERNEL else None),
])
def test_so_does_one_of_amds(refdev, sysfs, files, said, remedy):
    check(refdev, "gpu", sysfs(files, pci_tree.AMD), said, remedy)


@pytest.mark.parametrize("vendor, name", [(pci_tree.NVIDIA, "NVIDIA"), (pci_tree.AMD, "AMD")])
def test_a_gpu_with_no_driver_is_not_checked(refdev, sysfs, vendor, name):
    (row,) = [row for row in examine(refdev, env=sysfs({}, vendor))[0] if row["step"] == "gpu"]
    assert row["not_checked"] and "passed" not in row and f"{name} GPU, but its driver" in row["message"]


def test_dma_buf_needs_a_recent_kernel(refdev, sysfs):
    ended = refdev.spawn("setarch --uname-2.6", refdev.program, "doctor", env=sysfs(OPEN, pci_tree.NVIDIA))
    ended = ended.wait().expect(3)
    assert re.search(r"BAD +gpu .*Linux 2\.6.* is too old for dma-buf\n +remedy: .*5\.12", ended.out)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_clock_that_runs_backwards_is_a_finding(host):
    preload = f"{host.environment['LD_PRELOAD']}:{BUILD / 'tests' / 'skewed-clock.so'}"
    findings = examine(host, "--clock monotonic", env={"LD_PRELOAD": preload})[1]
    assert [finding["kind"] for finding in findings] == ["no_adapter", "clock"]


def test_a_machine_with_no_adapter_is_told_so(host):
    assert "this machine has no RDMA adapter" in host.run("doctor", status=3).out
    server = host.serve("--once")
    rows, findings = examine(host, server.at)
    assert [finding["kind"] for finding in findings] == ["no_adapter", "no_adapter"]
    assert (rows[-1]["step"], rows[-1]["status"]) == ("path", "unsupported")
    server.wait().expect()


def test_an_adapter_with_no_driver_is_told_from_none(host, sysfs):
    (finding,) = examine(host, env=sysfs({}))[1]
    assert finding["kind"] == "no_driver" and "refdev0" in finding["message"]


@pytest.mark.parametrize("options", ["", "--device fi:tcp"])
def test_packets_cross_a_device_with_no_datagrams(refdev, sysfs, options):
    refdev.unplug_for(options).environment["SYSFS_PATH"] = str(sysfs({})["SYSFS_PATH"])
    server = refdev.serve("--once")
    rows, findings = examine(refdev, server.at, options)
    assert [(row["sender"], row["size_bytes"], row["passed"]) for row in rows if row["step"] == "packet"] == [
        (0, 8, True), (1, 8, True), (0, 16384, True), (1, 16384, True)]
    assert not findings
    server.wait().expect()


def test_the_far_end_can_be_started_through_a_remote_shell(refdev, tmp_path):
    (tmp_path / "shell").write_text('shift; exec sh -c "$*"')
    rows, findings = examine(refdev, "127.0.0.1 --ssh-command", [f"sh {tmp_path}/shell"], "--remote-path",
                             refdev.program, env={"SYSFS_PATH": tmp_path})
    assert [row["end"] for row in rows if row["step"] == "port"] == [0, 1] and rows[-1]["passed"] and not findings


def test_the_far_hosts_faults_are_its_own(sanitized, sysfs, tmp_path):
    server = sanitized.serve(env=sysfs(link(CARD, 32, 8)))
    rows, findings = examine(sanitized, server.at, env={"SYSFS_PATH": tmp_path})
    assert [finding["kind"] for finding in findings] == ["pcie"]
    assert [row["end"] for row in rows if row["step"] == "pcie"] == [1] and rows[-1]["passed"]


@pytest.mark.parametrize("options, kind", [
    ("--device refdev0:2", "no_device"), ("--peer-device refdev", "no_device"), ("--gid 7", "no_path")])
def test_a_path_that_cannot_be_chosen_is_one_finding(sanitized, sysfs, options, kind):
    environment = sysfs({})
    server = sanitized.serve("--once", env=environment)
    assert [finding["kind"] for finding in examine(sanitized, server.at, options, env=environment)[1]] == [kind]
    server.wait().expect()


def misdirect(kind, seen):
    """Gives the client a queue that is not the server's, so that the server's word is never echoed."""
    def change(message):
        seen.append(message)
        if message["type"] == kind:
            for address in message.get("threads", [message.get("address", {})]):
                for queue in address.get("queues", []):
                    queue[0] += 100
        return message
    return change


def test_the_probe_gives_out_nothing_until_the_servers_word_is_echoed(sanitized):
    seen = []
    rows, findings = examine(sanitized, Relay(sanitized.serve(), misdirect("probe", seen)).at, "--timeout 5s")
    assert "packets_dropped" in [finding["kind"] for finding in findings]
    assert [row["passed"] for row in rows if row["step"] == "packet"] == [False]
    assert ["address" in message for message in seen if "heard" in message] == [False]


def test_a_failed_run_probes_the_path_and_keeps_its_own_error(sanitized):
    server = sanitized.serve("--once")
    error = sanitized.json("bw --timeout 5s", Relay(server, misdirect("opened", [])).at, status=1).error
    assert (error["code"], error["step"]) == ("stalled", "greet")
    for said in (error["message"], server.wait().expect(1).err):
        assert "a probe then found that small and full-size packets pass both ways" in said


def test_a_peer_that_will_not_probe_leaves_the_error_as_it_was(sanitized):
    def never_probe(message):
        return {"type": "alive"} if message["type"] == "probe" else misdirect("opened", [])(message)

    error = sanitized.json("bw --timeout 2s", Relay(sanitized.serve(), never_probe).at, status=1).error
    assert (error["code"], error["step"]) == ("stalled", "greet") and "probe" not in error["message"]


def test_a_peers_checks_stay_text(sanitized):
    def plant(message):
        if message["type"] == "checked":
            message["checks"] = [7, {"step": "x\033[2J", "kind": "odd", "message": "\033[2Jhi", "port": "one"}]
        return message

    out = sanitized.run("doctor", Relay(sanitized.serve(), plant).at, status=3).out
    assert "?[2Jhi" in out and "\033" not in out


@pytest.mark.parametrize("options, said", [
    ("--mtu 1k", "--mtu needs a HOST"), ("--peer-device x", "--peer-device needs a HOST"),
    ("127.0.0.1 --mtu 1000", "--mtu must be"), ("--device a,b", "not a list")])
def test_bad_usage_is_refused(host, options, said):
    assert said in host.run("doctor", options, status=2).err
