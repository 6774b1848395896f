"""libfabric's real providers, in Debian's version and in 2.x, and a stand-in for cxi."""
import re
import resource
import signal

import pytest

from harness import BUILD, NO_DEVICES, OPS, RDMAMETER, wait_until
from lab.softnic_layouts import Adapter
from libfabric2 import FOLDER, LIBFABRIC2, each_libfabric, needs_libfabric2

MIB = 2 ** 20
ATOMICS = ["fetch-add", "cmp-swap"]
# An EFA of the second generation or later: it reads, writes, and takes immediate data without a receive.
NEW_EFA = {"EFA_CAPS": "0x63"}


def ran(ended):
    return [row["op"] for row in ended.rows if row["status"] == "ok"]


def having(ended, setting, value=True):
    return [row["op"] for row in ended.rows if row["settings"][setting] == value]


@pytest.fixture
def cxi(host):
    host.environment["LD_PRELOAD"] = f"{NO_DEVICES}:{BUILD}/tests/strict-fabric.so"
    return host


@pytest.fixture
def far_libfabric(tmp_path):
    """Gives the options for a far end that loads the library in a folder, or with "" Debian's."""
    def options(folder):
        shell = tmp_path / "shell"
        shell.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={folder} exec sh -c "$2"\n')
        shell.chmod(0o755)
        return ["127.0.0.1", "--ssh-command", shell, "--remote-path", RDMAMETER]
    return options


debian_if_full = pytest.mark.parametrize("library", [pytest.param({}, id="debian", marks=pytest.mark.full),
                                                     pytest.param(LIBFABRIC2, id="2", marks=needs_libfabric2)])
each_way = pytest.mark.parametrize("near, far", [pytest.param({}, FOLDER, id="far-is-2"),
                                                 pytest.param(LIBFABRIC2, "", id="near-is-2")])


@debian_if_full
def test_a_survey_runs_every_operation_on_efa(softnic, library):
    ended = softnic("efa").json("survey --count 20", env={**library, **NEW_EFA})
    flows = [row for row in ended.rows if row["test"] != "connect"]
    assert {row["op"] for row in flows} == set(OPS)
    assert all(row["status"] == "ok" and row["operations"] == 20 for row in flows)


@each_libfabric
@pytest.mark.parametrize("options", ["bw", pytest.param("lat --size 64k", marks=pytest.mark.full),
                                     pytest.param("bw --size 8,1M --bidir --queues 2", marks=pytest.mark.full)])
def test_every_operation_is_verified_on_efa(softnic, library, options):
    ended = softnic("efa").json(options, "--op all --verify --count 20", env={**library, **NEW_EFA})
    assert set(ran(ended)) == set(OPS) and all(row["verified"] for row in ended.rows)


@each_libfabric
def test_efa_is_described_by_its_own_adapter(softnic, library):
    machine = softnic([Adapter("rdmap16s0", 100, "efa", subnet="efa"),
                       Adapter("rdmap17s0", 400, "efa", subnet="efa", numa_node=1)])
    ended = machine.json("bw --device fi:efa/rdmap17s0-rdm --count 20", env=library)
    for end in ended.result["ends"]:
        assert (end["adapter"], end["domain"], end["interface"]) == ("rdmap17s0", "rdmap17s0-rdm", None)
        assert (end["numa_node"], end["line_gbps"]) == (1, 400)
    assert ended.row["line_share"] == pytest.approx(ended.row["gbps"] / 400, rel=0.01)


def test_the_counters_of_an_efa_are_read(softnic):
    machine = softnic("efa")
    client = machine.start("bw --time 1h --interval 50ms --jsonl")
    wait_until(lambda: '"interval"' in client.out or client.popen.poll() is not None, "an interval")
    (machine.sysfs / "class/infiniband/rdmap16s0/ports/1/hw_counters/retrans_pkts").write_text("7\n")
    client.signal(signal.SIGINT)
    assert "retrans_pkts +7" in client.wait().expect(130).err


@pytest.mark.parametrize("env, emulated, direct", [
    ({}, ["write", "write-imm", "read", *ATOMICS], []),
    pytest.param({"FI_EFA_USE_DEVICE_RDMA": 1}, ["write", "write-imm", *ATOMICS], [], marks=pytest.mark.full),
    pytest.param({**LIBFABRIC2, "EFA_CAPS": 3}, ["write", "write-imm", *ATOMICS], [], marks=needs_libfabric2),
    pytest.param({**LIBFABRIC2, **NEW_EFA}, ATOMICS, ["write", "write-imm", "read"], marks=needs_libfabric2),
])
def test_a_row_says_what_efa_emulates_and_whether_it_is_direct(softnic, env, emulated, direct):
    ended = softnic("efa").json("bw --op all --size 8 --count 20", env=env)
    assert having(ended, "emulated") == emulated and having(ended, "fabric", "efa-direct") == direct


@needs_libfabric2
@pytest.mark.parametrize("test", ["lat", "bw"])
def test_each_write_with_immediate_data_takes_a_receive_on_efa_direct(softnic, test):
    """So the target's CQ cannot overflow. This EFA has no other way, and the writes outnumber the receives."""
    ended = softnic("efa").json(test, "--op write-imm --size 8 --recv-depth 8 --count 300",
                                env={**LIBFABRIC2, "EFA_CAPS": "0x23"})
    assert (ended.row["operations"], ended.row["settings"]["fabric"]) == (300, "efa-direct")


def test_the_table_marks_an_emulated_operation(softnic):
    lines = softnic("efa").run("bw --op send,write --count 5").out.splitlines()
    assert [line.split()[0] for line in lines if "  emulated" in line] == ["write"]


@debian_if_full
def test_a_failed_request_has_the_providers_own_words(softnic, library):
    machine = softnic([Adapter("rdmap16s0", 100, "efa", subnet="efa", limits={"fail_at": 50, "fail_status": 9})])
    error = machine.json("bw --op send --size 1k --count 200", env=library, status=1).error
    assert error["code"] == "completion" and re.search(r"provider code \d+: \w", error["message"])


@needs_libfabric2
@each_way
def test_two_versions_agree_on_tcp(host, far_libfabric, near, far):
    ended = host.json("bw", far_libfabric(far), "--device fi:tcp --op all --verify --count 20", env=near)
    ends = ended.result["ends"]
    assert ran(ended) == OPS and ends[0]["library"] != ends[1]["library"]
    assert [end["provider"] for end in ends] == ["tcp;ofi_rxm"] * 2


@needs_libfabric2
@each_way
def test_two_versions_agree_on_efa(softnic, far_libfabric, near, far):
    ended = softnic("efa").json("bw", far_libfabric(far), "--op send,read --verify --count 20", env={**near, **NEW_EFA})
    assert having(ended, "fabric", "efa") == ran(ended) == ["send", "read"]


@needs_libfabric2
def test_two_versions_of_shm_are_named(host, far_libfabric):
    error = host.json("bw", far_libfabric(FOLDER), "--device fi:shm", status=1).error
    assert error["code"] == "no_provider" and "libfabric 1." in error["message"] and "libfabric 2." in error["message"]


def test_two_providers_that_cannot_talk_are_named(host):
    error = host.json("bw --device fi:tcp --peer-device fi:shm", status=1).error
    assert error["code"] == "no_provider" and "tcp" in error["message"] and "shm" in error["message"]


@needs_libfabric2
def test_sm2_carries_sends(host):
    assert ran(host.json("bw --device fi:sm2 --op send,send-imm --verify --count 20", env=LIBFABRIC2)) == OPS[:2]


def test_a_provider_that_fi_provider_hides_is_named(host):
    error = host.json("lat --device fi:shm", env={"FI_PROVIDER": "tcp"}, status=1).error
    assert error["code"] == "no_provider" and "FI_PROVIDER=tcp" in error["message"]


def test_an_interface_is_no_obstacle_to_a_provider_without_ip(host):
    ended = host.json("lat --device fi:shm --interface lo --count 5")
    assert ran(ended) == ["send"] and ended.result["ends"][0]["interface"] is None


def peak_bytes(machine, tmp_path, options, env):
    machine.spawn("/usr/bin/time -f %M -o", tmp_path / "peak", RDMAMETER, options, env=env).wait().expect()
    return int((tmp_path / "peak").read_text()) * 1024


@pytest.mark.parametrize("device, env, most_mib", [
    ("tcp", {}, 40), ("efa", {}, 80), pytest.param("efa", LIBFABRIC2, 32, marks=needs_libfabric2),
])
def test_an_endpoint_takes_no_more_memory_than_its_queues_need(softnic, tmp_path, device, env, most_mib):
    """With the providers' own sizes these take 102, 181 and 136 MiB."""
    machine = softnic("efa")
    one, three = (peak_bytes(machine, tmp_path, f"bw --device fi:{device} --op send --count 20 --queues {queues}", env)
                  for queues in (1, 3))
    assert MIB < (three - one) / 2 < most_mib * MIB


@pytest.mark.parametrize("device, queues, env", [("tcp", 16, {}), ("tcp", 5, {}), ("efa", 16, {}),
                                                 pytest.param("efa", 16, LIBFABRIC2, marks=needs_libfabric2)])
def test_a_provider_that_runs_out_of_memory_says_so(softnic, device, queues, env):
    """Five endpoints of tcp;ofi_rxm can be opened, but not all can send."""
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (150 * MIB, 150 * MIB))

    error = softnic("efa").json(f"bw --device fi:{device} --op send --count 20 --queues {queues}", env=env, status=1,
                                preexec_fn=limit).error
    assert error["code"] == "memory" and "--queues" in error["remedy"]


@pytest.mark.parametrize("test", ["lat", "bw --recv-depth 8"])
def test_every_operation_meets_the_demands_of_cxi(cxi, test):
    ended = cxi.json(test, "--device fi:cxi --op all --size 64k --count 30 --verify")
    assert ran(ended) == OPS and "strict: checked" in ended.err


def test_cxi_is_told_to_allow_immediate_data_only_where_the_plan_has_some(cxi):
    options = "lat --device fi:cxi --count 5 --op"
    assert having(cxi.json(options, "write"), "writedata", False) == ["write"]
    assert having(cxi.json(options, "write-imm"), "writedata") == ["write-imm"]
    ended = cxi.json(options, "write,write-imm", env={"FI_CXI_ENABLE_WRITEDATA": 0})
    assert ran(ended) == ["write"] and "FI_CXI_ENABLE_WRITEDATA" in ended.rows[1]["reason"]


@pytest.mark.parametrize("test, asked", [("lat", False), ("bw", True)])
def test_only_a_stream_without_order_waits_for_delivery(cxi, test, asked):
    ended = cxi.json(test, "--device fi:cxi --op send --count 5", env={"STRICT_UNORDERED": 1})
    assert ran(ended) == ["send"] and ("strict: delivery complete" in ended.err) == asked


def test_a_depth_is_obeyed_or_not_reported(cxi):
    options = "bw --device fi:cxi --op send --size 8 --count 500"
    held = cxi.json(options, "--depth 4", env={"STRICT_DEPTH": 4}).row["settings"]
    free = cxi.json(options).row["settings"]
    assert (held["depth"], held["inline"], free["depth"], free["inline"]) == (4, False, None, True)
    assert "too many sends in flight" in cxi.run(options, env={"STRICT_DEPTH": 4}, status=70).err


@pytest.mark.parametrize("through_shell", [False, True])
def test_what_a_provider_prints_stays_out_of_the_result(cxi, far_libfabric, through_shell):
    ended = cxi.json("lat", far_libfabric("") if through_shell else [], "--device fi:cxi --count 5",
                     env={"STRICT_PRINT": "no such unit"})
    assert ran(ended) == ["send"] and "no such unit" in ended.err
