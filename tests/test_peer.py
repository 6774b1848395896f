"""The three kinds of far end, the server's guards, and peers that fail."""
import csv
import io
import json
import os
import signal
import socket
import threading
import time
from pathlib import Path

import pytest

from harness import PATIENCE, RDMAMETER, free_port, wait_until
from perftest_kit import sampled

HELLO = {"type": "hello", "protocol": [1, 1], "verbs": True,
         "plan": {"settings": {"count": 5}, "flows": [{"test": "bw", "op": "write", "size_bytes": 8}]}}


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), PATIENCE)


def answer(server, message):
    with connect(server) as client:
        client.sendall(json.dumps(message).encode() + b"\n")
        return next(reply for reply in map(json.loads, client.makefile()) if reply["type"] not in ("alive", "waiting"))


class Relay:
    """Stands between one client and a server, and passes each message through a function, which may give a list."""

    def __init__(self, server, change):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.at = f"127.0.0.1 --port {self.listener.getsockname()[1]}"
        threading.Thread(target=self.relay, args=(server, change), daemon=True).start()

    def relay(self, server, change):
        with self.listener:
            near, far = self.listener.accept()[0], connect(server)
        threading.Thread(target=self.copy, args=(near, far, lambda message: message), daemon=True).start()
        self.copy(far, near, change)

    @staticmethod
    def copy(source, sink, change):
        try:
            for line in source.makefile():
                changed = change(json.loads(line)) or []
                messages = changed if isinstance(changed, list) else [changed]
                sink.sendall("".join(json.dumps(message) + "\n" for message in messages).encode())
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass


def test_a_server_without_adapters_is_measured_over_tcp(host):
    server = host.serve("--once")
    out = host.run("bw --count 50", server.at).out
    assert "not RDMA hardware" in out.splitlines()[0] and "fi:tcp (127.0.0.1)" in out
    server.wait().expect()


def test_a_client_that_starts_first_waits(refdev):
    port = free_port()
    client = refdev.start(f"lat 127.0.0.1 --port {port} --count 5 --verbose --timeout 60s").wait_for("dial done")
    time.sleep(0.3)
    refdev.serve(port=port)
    client.wait().expect()


@pytest.fixture
def shell(tmp_path):
    """Stands in for ssh: it notes its arguments, and runs the last as a shell on the far host would."""
    script = tmp_path / "shell"
    script.write_text(f'#!/bin/sh\necho "$1 $2" >{tmp_path}/arguments\nexec sh -c "$3"\n')
    script.chmod(0o755)
    return ["--ssh-command", f"{script} -q"]


def test_the_far_end_is_started_through_a_remote_shell(refdev, shell, tmp_path):
    awkward = tmp_path / "it's $(a) path"
    awkward.symlink_to(RDMAMETER)
    assert refdev.json("lat 127.0.0.1 --count 5", shell, "--remote-path", awkward).row["operations"] == 5
    assert (tmp_path / "arguments").read_text() == "-q 127.0.0.1\n"


def cpu_seconds(pid):
    """Of a process and its descendants."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def test_ctrl_c_through_a_remote_shell_brings_back_the_far_ends_figures(refdev, shell):
    client = refdev.start("bw 127.0.0.1 --reverse --time 1h --warmup 0 --json --verbose", shell,
                          "--remote-path", RDMAMETER)
    (far,) = client.wait_for("): run\n").children()
    before = cpu_seconds(far)
    wait_until(lambda: cpu_seconds(far) >= before + 0.5, "the far end to have run")
    client.signal(signal.SIGINT)
    assert client.wait().expect(130).row["gbps"] > 0


def test_a_remote_shell_that_finds_no_program_is_named(refdev, shell):
    assert "--remote-path" in refdev.run("lat 127.0.0.1", shell, "--remote-path /missing", status=1).err


RUNS = ["lat", "bw", "bw --op send --depth 1000", "bw --reverse", "lat --device fi:shm", "bw --device fi:tcp"]


@pytest.mark.parametrize("how, code, options", [(signal.SIGKILL, "peer_lost", options) for options in RUNS] +
                         sampled([(signal.SIGSTOP, "peer_silent", options) for options in RUNS], 6))
def test_a_server_that_dies_or_freezes_mid_run_is_named(refdev, how, code, options):
    server = refdev.unplug_for(options).serve()
    client = refdev.start(options, server.at, "--time 1h --timeout 3s --json --verbose").wait_for("): run\n")
    server.signal(how)
    ended = client.wait(30).expect(1)
    assert ended.error["step"] == "run" and ended.row["status"] == "failed"
    assert f"127.0.0.1 port {server.port}" in ended.error["message"]
    assert ended.error["code"] in (code, "stalled", "completion", "post")
    assert not list(Path("/dev/shm").glob(f"rdmameter-*-{client.pid}-*"))


@pytest.mark.parametrize("message, step", sampled([
    ("welcome", "hello"), ("ready", "open_device"), ("opened", "open"), ("connected", "connect"), ("memory", "greet"),
    ("armed", "arm"), ("ran", "run"),
], 6))
def test_a_server_that_falls_silent_in_the_handshake_is_named_with_the_step(sanitized, message, step):
    silent = []

    def fall_silent(passing):
        silent.extend([True] if passing["type"] == message else [])
        return None if silent else passing

    relay = Relay(sanitized.serve(), fall_silent)
    error = sanitized.json("bw --count 5 --timeout 2s", relay.at, status=1).error
    assert (error["code"], error["step"], error["end"]) == ("peer_silent", step, 1)


@pytest.mark.parametrize("options, end, message", [("--pkey 0x1234", 0, "not in partition"), ("", 1, "the far cause")])
def test_if_neither_end_can_open_its_device_the_client_names_its_own_cause(refdev, options, end, message):
    failure = {"type": "error", "error": {"code": "no_path", "step": "open_device", "message": "the far cause"}}
    relay = Relay(refdev.serve(), lambda passing: [passing, failure] if passing["type"] == "welcome" else passing)
    error = refdev.json("bw --count 5", options, relay.at, status=1).error
    assert (error["step"], error["end"]) == ("open_device", end) and message in error["message"]


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.full)])
def test_a_local_peer_that_fails_is_named_and_removed(host, how):
    client = host.start("lat --time 1h --timeout 3s --verbose").wait_for("): run\n", 2)
    (peer,) = client.children()
    os.kill(peer, how)
    assert f"process {peer}" in client.wait(30).expect(1).err
    assert not Path(f"/proc/{peer}").exists() and not list(Path("/dev/shm").glob(f"rdmameter-*-{peer}-*"))


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.full)])
def test_a_second_client_waits_and_gets_a_dead_clients_turn(refdev, how):
    server = refdev.serve("--timeout 3s")
    first = refdev.start("bw --time 30min --verbose", server.at).wait_for("): run\n")
    second = refdev.start("bw --count 5 --timeout 3s", server.at).wait_for("waiting for our turn")
    time.sleep(3.5)
    first.signal(how)
    second.wait().expect()
    assert "failed in step 'run': the client at 127.0.0.1" in server.err


def test_the_server_outlives_junk_and_silence(sanitized):
    server = sanitized.serve("--once")
    silent = [connect(server) for _ in range(300)]
    for junk in (b"", b"GET / HTTP/1.0\r\n\r\n", b"\0" * 100, b"{" * 5000 + b"\n", b'{"type": 1}\n',
                 b'{"type": "bye"}\n', b'{"type": "hello", "protocol": [1, 1], "plan": 3}\n',
                 b'{"a": "' + b"x" * 10**7):
        with connect(server) as stranger:
            try:
                stranger.sendall(junk)
            except ConnectionError:
                assert len(junk) > 10**6
    sanitized.run("lat --count 5", server.at)
    assert "more than 64 KiB" in server.wait().expect().err
    for connection in silent:
        connection.close()


def test_the_server_drops_a_connection_that_sends_no_plan(host):
    with connect(host.serve("--timeout 200ms")) as silent:
        assert b"sent no plan" in silent.makefile("rb").read()


@pytest.mark.full
def test_the_server_holds_no_more_after_1000_tests_than_after_10(refdev):
    server = refdev.serve()

    def holdings_after(tests):
        refdev.spawn("sh -ec", [f"for i in $(seq {tests}); do $0 bw --size 8 --count 5 {server.at}; done"],
                     RDMAMETER).wait(600).expect()
        wait_until(lambda: not server.children())
        data_pages = Path(f"/proc/{server.pid}/statm").read_text().split()[5]
        return data_pages, len(os.listdir(f"/proc/{server.pid}/fd"))

    assert holdings_after(10) == holdings_after(990)


@pytest.mark.parametrize("limit, options", [
    ("--max-memory 1M", "--size 8,1M"), ("--max-queues 4", "--queues 5"), ("--max-queues 1", "--threads 2"),
    ("--max-time 10s", "--time 4s --repeat 3"), ("--allow 192.0.2.0/24,::1", ""),
])
def test_a_plan_past_a_limit_is_refused_before_it_gets_a_turn(refdev, limit, options):
    server = refdev.serve(limit)
    ended = refdev.json("bw", options, server.at, status=1)
    assert ended.error["code"] == "refused" and limit.split()[0] in ended.err and "serving" not in server.err


def test_a_counted_run_cannot_outlast_the_servers_time(refdev):
    server = refdev.serve("--max-time 1s --allow 127.0.0.0/8")
    assert "--max-time" in refdev.run("bw --count 1T", server.at, status=1).err


@pytest.mark.parametrize("change, message", [
    ({"protocol": [7, 9]}, "versions 7 to 9, and the server 1 to 1"),
    ({"plan": {"settings": {"warp": 9}}}, "'warp'"),
    ({"plan": {"settings": {"device": "fi:/tmp/x.so"}}}, "'device'"),
    ({"plan": {"settings": {"depth": -1}}}, "--depth"),
    ({"plan": {"settings": {"depth": 2, "batch": 4}}}, "--batch is more than --depth"),
    ({"plan": {"flows": [{"test": "soak", "op": "write", "size_bytes": 8}]}}, "'soak write'"),
    ({"plan": {"flows": [{"test": "bw", "op": "write", "size_bytes": 0}]}}, "--size"),
])
def test_a_peers_plan_passes_the_checks_of_a_command_line(sanitized, change, message):
    server = sanitized.serve()
    assert message in answer(server, {**HELLO, **change})["error"]["message"]
    server.wait_for(message)


@pytest.mark.parametrize("change, remedy", [
    ({"protocol": [7, 9]}, "upgrade the server"),
    ({"protocol": [0, 0]}, "upgrade the client"),
    ({"plan": {"settings": {"warp": 9}}}, "upgrade the server, or leave the option out"),
    ({"plan": {"flows": [{"test": "warp", "op": "write", "size_bytes": 8}]}}, "upgrade the server"),
])
def test_a_server_says_which_end_to_upgrade(refdev, change, remedy):
    server = refdev.serve()
    error = answer(server, {**HELLO, **change})["error"]
    assert (error["code"], error["step"], error["remedy"]) == ("refused", "hello", remedy)
    server.wait_for(remedy)


@pytest.mark.parametrize("code, step, remedy", [
    ("refused", "hello", "upgrade the client"),
    ("usage", "hello", "if the far end has an older release, upgrade rdmameter there"),
    ("usage", "open", "upgrade the client"),
])
def test_a_client_that_another_release_refuses_says_which_end_to_upgrade(refdev, code, step, remedy):
    """The far end's remedy is passed on, unless it finds fault with a plan that passed the checks here."""
    refusal = {"type": "error", "error": {"code": code, "step": step, "message": "no", "remedy": "upgrade the client"}}
    relay = Relay(refdev.serve(), lambda message: refusal if message["type"] == "welcome" else message)
    error = refdev.json("bw --count 5", relay.at, status=1).error
    assert (error["code"], error["end"], error["remedy"]) == ("refused", 1, remedy)


def test_a_newer_client_gets_the_newest_version_in_common(refdev):
    assert answer(refdev.serve(), {**HELLO, "protocol": [1, 5], "novelty": 1})["protocol"] == 1


def test_the_server_sends_nothing_in_bulk_until_its_word_is_echoed(refdev):
    """The server is given a queue that is not the client's, as if to aim it at someone else."""
    def misdirect(message):
        if message["type"] == "opened":
            message["threads"][0]["queues"][0][0] += 100
        seen.append(message["type"])
        return message

    seen = []
    relay = Relay(refdev.serve(), misdirect)
    error = refdev.json("bw --reverse --timeout 2s", relay.at, status=1).error
    assert (error["code"], error["step"]) == ("stalled", "greet") and "memory" not in seen


def test_a_peers_text_stays_text(sanitized):
    def rename(message):
        if message["type"] in ("ready", "ran"):
            message["end"].update(host='=HYPERLINK("x"),\033[2J\u009b', device="@SUM(1)")
        return message

    server = sanitized.serve()
    assert '=HYPERLINK("x"),?[2J??' in sanitized.run("lat --count 5", Relay(server, rename).at).out
    (cells,) = csv.DictReader(io.StringIO(sanitized.run("lat --count 5 --csv", Relay(server, rename).at).out))
    assert (cells["peer_host"], cells["peer_device"]) == ("'=HYPERLINK(\"x\"),?[2J??", "'@SUM(1)")


def test_a_server_that_vanishes_after_the_last_row_spoils_nothing(refdev):
    def vanish(message):
        if message["type"] == "ran":
            server.signal(signal.SIGKILL)
        return message

    server = refdev.serve()
    assert refdev.json("bw --count 5", Relay(server, vanish).at).row["status"] == "ok"


def test_a_port_in_use_is_named_and_a_signal_stops_the_server(host):
    server = host.serve()
    assert "in use" in host.run(f"serve --bind 127.0.0.1 --port {server.port}", status=1).err
    server.signal(signal.SIGTERM)
    server.wait().expect(130)
