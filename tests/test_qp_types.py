"""XRC on the real libmlx5, and SRD on the real libefa, whose emulated adapter shuffles arrivals and completions."""
import re
import subprocess

import pytest

from harness import OPS, RDMAMETER
from lab.softnic_layouts import Adapter
from libfabric2 import LIBFABRIC2, needs_libfabric2
from perftest_formats import comparable
from perftest_kit import BW, LAT, OURS, STOCK, UNTIMED, banner, calibrated, check_run, pair, rows, stock_version

full = pytest.mark.full
OLD_EFA_OPS = ["send", "send-imm", "read"]
# Debian's libefa cannot write. The one that comes with libfabric 2 can, if the adapter does.
NEW_EFA = {**LIBFABRIC2, "EFA_CAPS": "0x63"}


def verified(ended):
    return [row["op"] for row in ended.rows if row["status"] == "ok" and row["verified"]]


@pytest.mark.parametrize("options", [
    "bw --queues 3", "lat", pytest.param("bw --bidir --post-api classic", marks=full),
    pytest.param("bw --batch 4 --reverse", marks=full), pytest.param("bw --credits --threads 2", marks=full)])
def test_xrc_delivers_the_right_bytes(softnic, options):
    ended = softnic("ib").json(options, "--qp-type xrc --op all --verify --size 8 --count 60 --warmup 0")
    assert verified(ended) == OPS and {row["settings"]["qp_type"] for row in ended.rows} == {"xrc"}


def test_xrc_can_share_one_srq(softnic):
    ended = softnic("ib").json("bw --qp-type xrc --srq --op send,write --size 64 --queues 3 --count 100 --warmup 0")
    assert [(row["operations"], row["responder_settings"]["srq"]) for row in ended.rows] == [(300, True)] * 2


@pytest.mark.parametrize("options", [
    "--size 1,1k", pytest.param("--size 8928 --bidir --queues 2", marks=full),
    pytest.param("--size 64 --batch 4 --depth 8 --recv-depth 8", marks=full)])
def test_srd_delivers_the_right_bytes_in_any_order(softnic, options):
    ended = softnic("efa").json("bw --qp-type srd --op all --verify --count 600", options, env={"SOFTNIC_LOG": 1})
    assert list(dict.fromkeys(verified(ended))) == OLD_EFA_OPS
    assert all(row["settings"]["depth"] > 1 for row in ended.rows if row["status"] == "ok")
    assert sum(map(int, re.findall(r"had (\d+) requests overtaken", ended.err))) > 10
    assert [end["link"] for end in ended.result["ends"]] == ["EFA"] * 2


@needs_libfabric2
@pytest.mark.parametrize("options", ["bw --unsolicited-write --recv-depth 8", pytest.param("bw --bidir", marks=full),
                                     pytest.param("lat --unsolicited-write", marks=full)])
def test_a_newer_efa_writes_too(softnic, options):
    ended = softnic("efa").json(options, "--qp-type srd --op all --verify --size 100 --count 300", env=NEW_EFA)
    assert verified(ended) == OPS[:5]


@pytest.mark.parametrize("qp_type, op", [("srd", "send"), ("srd", "read"), ("xrc", "write")])
def test_a_flipped_bit_is_found(softnic, qp_type, op):
    adapter = Adapter("nic0", driver="efa" if qp_type == "srd" else "mlx5_core", limits={"flip_at": 150})
    error = softnic([adapter]).json(f"bw --qp-type {qp_type} --op {op} --verify --size 1k --count 300", status=3).error
    assert error["code"] == "corrupt" and "at offset 512" in error["message"]


def test_srd_takes_an_efa_beside_a_faster_port(softnic):
    host = softnic("efa-ib", ibp115s0f0={"gbps": 800})
    ended = host.json("bw --qp-type srd --count 20")
    assert [end["device"] for end in ended.result["ends"]] == ["rdmap79s0"] * 2 and ended.row["size_bytes"] == 8928


@pytest.mark.parametrize("layout, options, reason", [
    ("efa-ib", "--qp-type srd --device ibp115s0f0 --peer-device ibp115s0f0", "has no SRD queue pairs"),
    ("ib", "--qp-type srd --op send", "has no SRD queue pairs"), ("efa", "--qp-type srd --op write", "too old"),
    ("efa", "--qp-type srd --op send --size 16k", "8928 bytes"),
    ("efa", "--qp-type srd --op read --post-api classic", "only through ibv_wr_*")])
def test_what_a_device_lacks_is_named(softnic, layout, options, reason):
    assert reason in softnic(layout).json("bw --count 5", options, status=1).error["message"]


@pytest.mark.parametrize("options, device, statuses", [
    ("", "rdmap79s0", ["unsupported", "ok"]), ("--device ibp115s0f0", "ibp115s0f0", ["ok", "unsupported"])])
def test_a_sweep_with_srd_takes_an_efa_unless_a_port_is_named(softnic, options, device, statuses):
    ended = softnic("efa-ib").json("bw --qp-type rc,srd --size 8 --count 5", options)
    assert [row["status"] for row in ended.rows] == statuses
    assert [end["device"] for end in ended.result["ends"]] == [device] * 2


def test_a_sweep_with_srd_runs_its_other_types_if_one_end_has_no_efa(softnic):
    server = softnic("ib").serve()
    client = softnic([Adapter("mlx5_0"), Adapter("rdmap16s0", 100, "efa")])
    rows = client.json("bw", server.at, "--qp-type rc,srd --size 8 --count 5").rows
    assert [row["status"] for row in rows] == ["ok", "unsupported"]


def test_a_device_without_xrc_says_so(refdev):
    assert "has no XRC queue pairs" in refdev.json("bw --qp-type xrc", status=1).error["message"]


@pytest.mark.parametrize("options, complaint", [
    ("bw --qp-type srd --credits", "rc or xrc"), ("bw --unsolicited-write", "needs --qp-type srd"),
    ("lat --qp-type srd --rate 1000", "any order"), ("bw --qp-type xrc --cm", "--cm cannot"),
    ("bw --qp-type srd --multicast ff0e::1", "--qp-type ud")])
def test_what_a_type_cannot_do_is_refused(host, options, complaint):
    assert complaint in host.run(options, status=2).err


def test_no_vendors_library_is_needed_to_start():
    for program in RDMAMETER, OURS / "ib_send_bw":
        assert not re.search("libefa|libmlx5", subprocess.check_output(["ldd", program], text=True))


SRD = "-c SRD -x 0"
PERFTEST_CASES = [
    ("ib_send_bw", SRD), ("ib_read_lat", SRD), ("ib_send_bw", "-c XRC"), ("ib_read_lat", "-c XRC"),
    ("ib_send_lat", SRD), ("ib_read_bw", f"{SRD} -q 3 -b"), ("ib_send_bw", f"{SRD} -a"),
    *((command, "-c XRC") for command in BW[1:] + LAT if command != "ib_read_lat"),
    *((command, "-c XRC -q 3 -b") for command in BW[:2])]


def host_for(softnic, options):
    """Debian's perftest knows only the first EFA, and cannot read on one that it does not know."""
    return softnic([Adapter("rdmap16s0", 100, "efa", limits={"part_id": 0xefa0})] if "SRD" in options else "ib")


@pytest.mark.parametrize("command, options", PERFTEST_CASES)
def test_two_perftest_commands_of_ours_complete(softnic, command, options):
    for ended in pair(host_for(softnic, options), command, f"{options} -n 20".replace("-x 0", "")):
        check_run(ended, command, options, 20)
        assert banner(ended)["Connection type"] == options.split()[1]


def check_both_roles(host, command, options, **settings):
    def run(*folders):
        return calibrated(lambda: pair(host, command, f"-F -n 20 {options}", folders=folders, **settings))

    as_client, stock_server = run(OURS, STOCK)
    stock_client, as_server = run(STOCK, OURS)
    for ours, stock in (as_client, stock_client), (as_server, stock_server):
        check_run(ours, command, options, 20)
        assert [figures[:2] for figures in rows(ours)] == [figures[:2] for figures in rows(stock)]
        if stock_version() == 6.29 and UNTIMED not in stock.err:
            # We always ask for a thread domain, and stock warns that an EFA states no limit on reads.
            ours, stock = (re.sub(r"(Lock-free +: )O(N|FF)| out_reads is greater.*\n", "", ended.out)
                           for ended in (ours, stock))
            assert comparable(ours, options) == comparable(stock, options)


@pytest.mark.parametrize("command, options", [pytest.param(*case, marks=() if i in (0, 3) else full)
                                              for i, case in enumerate(PERFTEST_CASES) if "-a" not in case[1]])
def test_both_roles_complete_against_stock(softnic, command, options):
    check_both_roles(host_for(softnic, options), command, options)


@needs_libfabric2
@pytest.mark.parametrize("command", ["ib_write_bw", "ib_write_lat"])
@pytest.mark.parametrize("options", ["", "--write_with_imm --unsolicited_write"])
@pytest.mark.parametrize("peer", ["ours", pytest.param("stock", marks=full)])
def test_perftest_writes_on_a_newer_efa(softnic, command, options, peer):
    if peer == "ours":
        for ended in pair(softnic("efa"), command, f"-c SRD -n 600 -s 64 -r 8 {options}", env=NEW_EFA):
            check_run(ended, command, options, 600)
    elif "unsolicited" in subprocess.run([STOCK / command, "--help"], capture_output=True, text=True).stdout:
        # Stock would write inline, which softnic lacks.
        check_both_roles(softnic("efa"), command, f"{SRD} -I 0 {options}", env=NEW_EFA)
    else:
        pytest.skip("it needs a stock perftest built on a newer rdma-core: set STOCK_PERFTEST")


@pytest.mark.parametrize("layout, options", [("ib", ""), ("efa-ib", "-d ibp115s0f0")])
def test_perftest_refuses_srd_without_an_efa(softnic, layout, options):
    assert "needs an EFA" in softnic(layout).spawn([OURS / "ib_send_bw"], "-c SRD", options).wait().expect(1).err


def test_a_stock_peer_that_lacks_a_gid_is_told_so(softnic):
    _, server = pair(softnic("efa"), "ib_send_bw", "-c SRD", folders=(STOCK, OURS), status=1)
    assert "give perftest -x 0" in server.err
