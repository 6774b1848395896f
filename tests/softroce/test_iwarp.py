"""iWARP's rules, on a Soft-RoCE device that is passed off as iWARP. Both ends are in one guest."""
import pytest

from harness import BUILD, RDMAMETER
from perftest_kit import OURS, banner, row

IWARP = f"env LD_PRELOAD={BUILD}/tests/iwarp.so"


def run(guest, *arguments):
    return guest.spawn(IWARP, RDMAMETER, *arguments, "--timeout 60s --json").wait().expect()


@pytest.mark.parametrize("options", ["lat --verify", "bw --size 64 --bidir --recv-depth 16"])
def test_what_iwarp_has_runs_and_the_rest_is_unsupported(a, options):
    ended = run(a, options, "--op send,send-imm,write,read --count 20 --warmup 2")
    assert [row["status"] for row in ended.rows] == ["ok", "unsupported", "ok", "ok"]
    assert [(end["link"], end["interface"]) for end in ended.result["ends"]] == [("iWARP", "eth0")] * 2
    assert ended.rows[0]["settings"]["cm"] and ended.rows[0]["settings"]["credits"] == options.startswith("bw")


def test_connections_are_made_by_rdma_cm_and_proven(a):
    rows = {row["step"]: row for row in run(a, "connect --count 3").rows if not row["params"].get("end")}
    assert rows["total"]["settings"]["qp_states"] == "rdma_cm" and rows["first_message"]["operations"] == 3


def test_a_compatible_server_takes_an_ipv4_client(a):
    command = IWARP, [OURS / "ib_send_bw"], "-R -s 64 -n 20 -p 19900 --timeout 60"
    server = a.spawn(*command)
    client = a.spawn(*command, a.address).wait().expect()
    assert banner(client)["Transport type"] == "IW" and row(server.wait().expect())[1] == 20
