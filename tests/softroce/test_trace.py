"""Stock programs under `rdmameter trace`, on a real kernel stack."""
import itertools

import pytest

from harness import RDMAMETER
from perftest_kit import OURS
from traced import CONNECTED, Trace, check_write_bw

numbers = itertools.count()


class Traced:
    def __init__(self, guest, command, options=""):
        self.file = guest.folder / f"trace{next(numbers)}.json"
        self.job = guest.spawn(RDMAMETER, "trace", options, "--output", self.file, "--", command)

    def wait(self, status=0):
        ended = self.job.wait().expect(status)
        return Trace(self.file.read_text(), ended)


def serve(guest, command, port, cm=True):
    server = Traced(guest, command)
    guest.await_listener(port, cm)
    return server


def pair(a, b, server, client, port, cm=True):
    serving = serve(b, server, port, cm)
    return Traced(a, client).wait(), serving.wait()


def test_rping(a, b):
    client, server = pair(a, b, "rping -s -p 7001 -C 10", f"rping -c -a {b.address} -p 7001 -C 10", 7001)
    assert client.counts()["ibv_post_send"] == client.timed("completion")["send"] == 20
    assert server.timed("completion") == {"send": 20, "recv": 20, "read": 10, "write": 10}
    assert {"resolve_addr": 1, "resolve_route": 1, "connect": 1}.items() <= client.counts("cm_step").items()
    assert server.counts("cm_step")["accept"] == 1
    assert client.counts()["rdma_create_qp"] == 1 and not {"ibv_create_qp", "ibv_modify_qp"} & set(client.counts())


def test_ucmatose(a, b):
    options = "-p 7002 -c 3 -C 5 -S 200"
    for end in pair(a, b, f"ucmatose {options}", f"ucmatose {options} -s {b.address}", 7002):
        assert end.counts()["ibv_post_send"] == end.counts()["ibv_post_recv"] == end.timed("completion")["recv"] == 15
        assert end.of("message")["recv"]["bytes"] == 3000 and end.counts()["rdma_create_qp"] == 3


@pytest.mark.parametrize("option, post, port", [("", "ibv_post_send", 7003), ("-N", "ibv_wr_complete", 7004),
                                                ("-e", "ibv_post_send", 7005)])
def test_ibv_rc_pingpong(a, b, option, post, port):
    command = f"ibv_rc_pingpong -g 1 -n 50 -s 1000 -p {port} {option}"
    for end in pair(a, b, command, f"{command} {b.address}", port, cm=False):
        assert end.counts()[post] == 50 and end.timed("completion") == {"send": 50, "recv": 50}
        assert end.of("message")["send"]["bytes"] == 50000
        assert ("ibv_get_cq_event" in end.counts()) == (option == "-e")


def test_ibv_srq_pingpong(a, b):
    command = "ibv_srq_pingpong -g 1 -n 20 -q 2 -r 30 -p 7006"
    for end in pair(a, b, command, f"{command} {b.address}", 7006, cm=False):
        assert end.counts("completion")["recv"] >= 20 and end.counts()["ibv_post_srq_recv"] >= 30
        assert end.timed("completion")["recv"] == 0 and end.timed("completion")["send"] >= 20


def test_cmtime(a, b):
    server = serve(b, "cmtime -p 7007", 7007)
    client = Traced(a, f"cmtime -p 7007 -c 20 -s {b.address}").wait()
    server.job.signal("TERM")
    assert client.counts("cm_step") == {"resolve_addr": 20, "resolve_route": 20, "connect": 20, "disconnect": 20}
    assert client.counts()["rdma_create_id"] == server.wait(143).counts()["rdma_accept"] == 20


def test_ib_send_bw_through_rdma_cm(a, b):
    """Each end has our command as its peer: a stock client may dial before a stock server listens, and 6.06 crashes."""
    options = "-R -F -n 100 -s 2048 -p 7008"
    ours = [OURS / "ib_send_bw"], options, "--timeout 60"
    our_server = b.spawn(*ours)
    b.await_listener(7008, cm=True)
    client = Traced(a, f"ib_send_bw {options} {b.address}").wait()
    our_server.wait().expect()
    server = serve(b, f"ib_send_bw {options}", 7008)
    a.spawn(*ours, b.address).wait().expect()
    for end, op in (client, "send"), (server.wait(), "recv"):  # the smaller ones are its handshake
        assert end.of("message")[op]["sizes"][-1] == {"below_bytes": 4096, "count": 100, "bytes": 204800}


def test_fi_pingpong(a, b):
    command = "fi_pingpong -p verbs -e msg -I 30 -S 1024"
    for end in pair(a, b, f"{command} -B 7009", f"{command} -P 7009 {b.address}", 7009, cm=False):
        assert end.of("message")["send"]["sizes"][-1] == {"below_bytes": 2048, "count": 30, "bytes": 30720}
        # Each end says goodbye in four bytes. What reaches verbs is on the provider's QP, and nowhere else.
        (under,) = [row for row in end.all("queue_pair") if row.get("under_libfabric") and row["operations"]]
        assert (under["bytes"], under["received_bytes"], end.total("bytes", "adapter")) == (30724,) * 3
        assert end.counts("completion")["recv"] == 31 and "ibv_post_send" not in end.counts()


def test_each_qp_of_ib_write_bw_is_exact_and_has_its_peer(a, b):
    command = "ib_write_bw -F -x 1 -u 20 -q 3 -n 20 -s 2000 -p 7012"
    client, server = pair(a, b, command, f"{command} {b.address}", 7012, cm=False)
    assert check_write_bw(client, server, 20, 2000) == b.address


def test_a_receiver_that_posts_late_is_named(a):
    assert "rnr" in Traced(a, f"{CONNECTED} late 500").wait().warnings["receiver_not_ready"]


def test_synchronous_steps(a, b):
    client, server = pair(a, b, "rdma_server -p 7010", f"rdma_client -s {b.address} -p 7010", 7010)
    assert client.counts("cm_step")["connect"] == server.counts("cm_step")["accept"] == 1
    assert "rdma_get_cm_event" not in client.counts() and client.timed("completion") == {"send": 1, "recv": 1}


def test_a_rejected_connection_is_a_failed_step(a, b):
    client = Traced(a, f"rping -c -a {b.address} -p 7011", "--log").wait(255)
    assert client.of("cm_step")["connect"]["failed"] == 1 and "step connect: REJECTED" in client.ended.err
