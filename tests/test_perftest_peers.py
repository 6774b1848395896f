"""The compatible commands when the other end differs, stops or is no perftest at all."""
import json
import mmap
import re
import select
import signal
import socket
import threading
import time

import pytest

from harness import BUILD, free_port, wait_until
from perftest_kit import OURS, RULE, STOCK, calibrated, pair, row, rows, sampled, serve, start_pair, stock_version

PEERS = pytest.mark.parametrize("peer", [OURS, STOCK], ids=["ours", "stock"])


class Cut:
    """Passes so many messages to one end on loopback, heartbeats aside, then drops or holds the connection."""

    def __init__(self, server_port, role, count, drops):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.at = f"-p {self.listener.getsockname()[1]} 127.0.0.1"
        threading.Thread(target=self.run, args=(server_port, role, count, drops), daemon=True).start()

    def run(self, server_port, role, count, drops):
        self.ends = [self.listener.accept()[0], socket.create_connection(("127.0.0.1", server_port))]
        ours, peer = self.ends[::-1] if role == "server" else self.ends
        if not self.carry(ours, peer, count) or drops:
            for end in self.ends:
                end.close()

    def carry(self, ours, peer, count):
        """Returns whether it has come to the cut. Each message waits for an answer, so a read is about one."""
        while ready := select.select(self.ends, [], [], 30)[0]:
            if ready[0] is ours:
                if not (data := ours.recv(65536)):
                    return False
                peer.sendall(data)
                continue
            if not (data := peer.recv(65536)):
                return False
            count -= bool(data.replace(b'{"type":"alive"}\n', b""))
            if count < 0:
                return True
            ours.sendall(data)
        return False


@PEERS
@pytest.mark.parametrize("role", ["client", "server"])
@pytest.mark.parametrize("drops", [True, pytest.param(False, marks=pytest.mark.full)], ids=["killed", "frozen"])
def test_a_peer_that_stops_at_any_step_is_named(refdev, peer, role, drops):
    mine, steps = "--timeout 60s" if drops else "--timeout 1500ms", []
    for messages in range(role == "server", 20):
        server = serve(refdev, "ib_send_lat", "-F -n 5", mine if role == "server" else "",
                       folder=OURS if role == "server" else peer)
        cut = Cut(server.port, role, messages, drops)
        client = refdev.spawn([(OURS if role == "client" else peer) / "ib_send_lat"], "-F -n 5",
                              mine if role == "client" else "", cut.at)
        ended = (client if role == "client" else server).wait()
        refdev.close()
        if ended.status == 0:
            break
        steps.append(re.search(r"error in step '(\w+)': .*the (client|server) at 127.0.0.1", ended.expect(1).err)[1])
    assert len(steps) >= 6 and ended.status == 0
    # A drop is noticed in whatever step it finds; silence, in the step that needs the next message.
    assert drops or {"hello", "addresses", "start"} <= set(steps)


@PEERS
@pytest.mark.parametrize("victim", [0, 1], ids=["client", "server"])
@pytest.mark.parametrize("command, how", sampled([
    ("ib_send_bw", signal.SIGKILL), ("ib_send_bw", signal.SIGSTOP), ("ib_write_lat", signal.SIGKILL),
    ("ib_write_lat", signal.SIGSTOP), ("ib_write_bw", signal.SIGKILL)], 3))
def test_a_peer_that_stops_in_the_run_is_named(refdev, peer, victim, command, how):
    folders, options = [OURS, OURS], ["--timeout 2s", "--timeout 2s"]
    folders[victim], options[victim] = peer, ""
    ends = start_pair(refdev, command, "-F -D 600", *options, folders=folders)
    wait_until(lambda: "#bytes" in ends[1 - victim].out, "the run")
    ends[victim].signal(how)
    said = ends[1 - victim].wait().expect(1).err
    assert re.search(r"error in step '(arm|start|run)': .*the (client|server) at", said)


@PEERS
def test_a_passive_end_outwaits_its_timeout(refdev, peer):
    client, server = calibrated(lambda: pair(refdev, "ib_read_bw", "-F -D 2", "", "--timeout 1s", folders=(peer, OURS)))
    assert row(server) == pytest.approx(row(client), rel=1e-4) and row(server)[3] > 0


@PEERS
def test_strangers_do_not_end_a_waiting_server(refdev, peer):
    server = serve(refdev, "ib_read_bw", "-F")
    address = "127.0.0.1", server.port
    socket.create_connection(address).close()
    with socket.create_connection(address), socket.create_connection(address) as web:
        web.sendall(b"GET / HTTP/1.0\r\nHost: x\r\n\r\n")
        refdev.spawn([peer / "ib_read_bw"], "-F", server.at).wait().expect()
    assert row(server.wait().expect())[1] == 1000


@PEERS
def test_the_client_may_start_first(refdev, peer):
    port = free_port()
    client = refdev.spawn([OURS / "ib_read_bw"], f"127.0.0.1 -p {port} --timeout 60", env={"RDMAMETER_LOG": "step"})
    client.wait_for("dial done")
    refdev.spawn([peer / "ib_read_bw"], f"-p {port}").wait().expect()
    client.wait().expect()


@pytest.mark.parametrize("commands, client, server, name", [
    (("ib_write_bw", "ib_read_bw"), "", "", "the operation"), (("ib_send_bw", "ib_send_lat"), "", "", "the test"),
    (("ib_write_bw",) * 2, "-b", "", "--bidirectional"), (("ib_write_bw",) * 2, "-q 2", "", "--qp"),
    (("ib_send_bw",) * 2, "-n 10", "-n 20", "--iters"), (("ib_write_lat",) * 2, "-s 8", "-s 16", "--size"),
    (("ib_send_bw",) * 2, "-s 16", "-s 8", "--size"), (("ib_send_bw",) * 2, "-c UC", "", "--connection"),
])
def test_both_ends_of_ours_say_what_differs(refdev, commands, client, server, name):
    listening = serve(refdev, commands[1], server)
    for end in refdev.spawn([OURS / commands[0]], client, listening.at), listening:
        assert f"the two ends differ: {name} is" in end.wait().expect(1).err


@pytest.mark.parametrize("command, client, server", [
    ("ib_write_bw", "-D 900ms", ""), ("ib_send_bw", "-D 900ms", ""), ("ib_send_lat", "-D 900ms", ""),
    ("ib_write_bw", "-s 1M -n 9", "-D 5"), ("ib_send_bw", "-s 8", "-s 16"), ("ib_write_lat", "-a -n 5", "")])
def test_the_server_falls_in_with_the_clients_size_and_length(refdev, command, client, server):
    ends = pair(refdev, command, "", client, server)
    assert rows(ends[0])[-1][0] == rows(ends[1])[-1][0] and ("the other end's" in ends[1].err) == bool(server)


@pytest.mark.parametrize("client, server", [("--reversed", ""), ("", "--reversed")])
def test_ends_that_differ_in_who_governs_say_so(refdev, client, server):
    for ended in pair(refdev, "ib_write_bw", "", f"{client} -n 10", f"{server} -n 20", status=1):
        assert "the two ends differ: --reversed is" in ended.err


def test_the_last_releases_marker_gets_perftests_messages_and_no_more(refdev):
    """That release takes an end without its own marker for perftest, so a run needs nothing else."""
    server = serve(refdev, "ib_write_bw")
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as old:
        def swap(message):
            old.sendall(message)
            return old.recv(len(message), socket.MSG_WAITALL)

        version = swap(b"6.29\0rdmm\2".ljust(16, b"\0"))
        assert version.startswith(b"6.29\0") and b"rdmm" not in version
        assert swap((4096).to_bytes(4, "big")) == mmap.PAGESIZE.to_bytes(4, "big")
        assert swap((64).to_bytes(4, "big")) == (64).to_bytes(4, "big") and swap(b"5\0") == b"5\0"


def test_an_old_command_talks_to_its_newer_form(refdev):
    server = serve(refdev, "ib_write_lat")
    refdev.spawn([OURS / "ib_rdma_lat"], "-n 2 -t 50", server.at).wait().expect()
    assert row(server.wait().expect())[:2] == [1, 2]


@pytest.mark.parametrize("command", ["ib_write_bw", "ib_send_bw"])
def test_a_stock_client_may_have_options_that_our_server_has_not(refdev, command):
    client, server = calibrated(lambda: pair(refdev, command, "-F", "-D 2 --report_gbits", "--timeout 1500ms",
                                             folders=(STOCK, OURS)))
    assert row(client)[3] > 0 and row(server)[3] > 0
    if command == "ib_write_bw":
        assert row(server)[3] == pytest.approx(row(client)[3] * 1e9 / 8 / (1 << 20), rel=1e-3)


def test_a_stock_server_of_another_test_ends_us(refdev):
    server = serve(refdev, "ib_read_lat", "-F -n 20", folder=STOCK)
    ended = refdev.spawn([OURS / "ib_send_lat"], "--timeout 1s -n 20", server.at).wait().expect(1)
    assert "the operation is send here and read" in ended.err if stock_version() >= 6.29 else "in step" in ended.err


def test_an_interrupted_end_tells_the_other(refdev):
    client, server = start_pair(refdev, "ib_write_bw", "-D 600")
    wait_until(lambda: "#bytes" in client.out)
    client.signal(signal.SIGTERM)
    client.wait().expect(128 + signal.SIGTERM)
    assert "interrupted by SIGTERM" in server.wait().expect(1).err


@pytest.mark.parametrize("failing", [0, 1], ids=["client", "server"])
@pytest.mark.parametrize("command, options, cause", [
    ("ib_write_bw", "--limit_bw 1e9", "below --limit_bw"),
    ("ib_send_bw", "--limit_msgrate 1e6", "below --limit_msgrate"),
    ("ib_read_lat", "--out_json --out_json_file /dev/full", "cannot write /dev/full")])
def test_a_failure_after_the_run_fails_both_ends(refdev, failing, command, options, cause):
    ends = pair(refdev, command, "", options * (not failing), options * failing, status=1)
    assert re.search(f"at 127.0.0.1 reports: .*{cause}", ends[1 - failing].err)
    assert row(ends[0])[1] >= 1000 and all(ended.out.endswith(RULE + "\n") for ended in ends)


@pytest.mark.parametrize("options", ["", "--run_infinitely -D 50ms"])
def test_a_client_that_cannot_print_fails_its_server(refdev, options):
    server = serve(refdev, "ib_write_bw")
    with open("/dev/full", "w") as full:
        refdev.spawn([OURS / "ib_write_bw"], options, server.at, stdout=full).wait().expect(1)
    assert "reports: cannot write the result" in server.wait().expect(1).err


@PEERS
def test_a_client_that_completed_nothing_in_its_window_fails_its_server(refdev, tmp_path, peer):
    """The only message takes 1.7 s, and the window is the first second."""
    _, server = start_pair(refdev, "ib_write_bw", "-F -D 1 -s 8M -t 1", server="--out_json", folders=(peer, OURS),
                           env={"REFDEV_GBPS": 0.04}, cwd=tmp_path)
    assert re.search("the client at 127.0.0.1 reports.* no message", server.wait().expect(1).err)
    assert json.loads((tmp_path / "perftest_out.json").read_text())["error"]["code"] == "nothing_delivered"


@PEERS
@pytest.mark.full
def test_a_client_that_dies_after_the_window_fails_its_server(refdev, peer):
    """The window is from 5 s to 6 s. No message ends a ping-pong of writes."""
    client, server = start_pair(refdev, "ib_write_lat", "-F -D 11 -f 5", folders=(peer, OURS))
    wait_until(lambda: "#bytes" in server.out, "the run")
    time.sleep(6.5)
    client.kill()
    assert "the client at 127.0.0.1" in server.wait().expect(1).err


def test_an_endless_run_against_a_stock_server_ends_in_good_order(refdev):
    client, server = start_pair(refdev, "ib_read_bw", "-F --run_infinitely -D 1", folders=(OURS, STOCK))
    wait_until(lambda: rows(client), "a row")
    client.signal(signal.SIGINT)
    assert "User stopped traffic" in client.wait().expect().out
    server.wait().expect()


@pytest.mark.parametrize("command, options, peer", [
    ("ib_send_bw", "-b -q 2 --report-both -H --out_json", None), ("ib_write_lat", "-a -n 5 -U --out_json", None),
    ("ib_send_lat", "-D 900ms --latency_gap 10", None), ("ib_read_bw", "-b -F", STOCK), ("ib_send_bw", "-F", STOCK)])
def test_nothing_leaks_or_overflows(sanitized, tmp_path, command, options, peer):
    ours = BUILD / "sanitized" / "compat"
    for folders in {(ours, peer or ours), (peer or ours, ours)}:
        assert all(map(rows, pair(sanitized, command, options, folders=folders, cwd=tmp_path)))
