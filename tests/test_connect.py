"""connect, on libfabric's tcp provider and on the reference device; and cmtime's command line."""
import json
import os
import re
import resource
import signal
import socket
from pathlib import Path

import pytest

from connections import accounted, all_made, explained, steps, time_of
from harness import BUILD, document, free_port, wait_until
from test_peer import HELLO, Relay, answer

CMTIME = BUILD / "compat" / "cmtime"


@pytest.fixture
def tcp(sanitized):
    return sanitized.unplug_for("fi:")


def sockets(pid):
    return sum(os.readlink(fd).startswith("socket:") for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.exists())


def aimed_at(port):
    """For a relay: it tells the client that the far end listens on another port."""
    def change(message):
        for thread in message["threads"] if message["type"] == "opened" else []:
            thread["cm_port"] = port
        return message
    return change


def test_without_an_adapter_it_connects_over_tcp_and_says_so(host, tmp_path):
    out = host.run("connect --output", tmp_path / "r.json").out
    rows = document((tmp_path / "r.json").read_text())["results"]
    near, far = steps(rows), steps(rows, 1)
    assert all_made(near, 100) == "create_qp qp_init connect first_message disconnect destroy_qp total".split()
    assert all_made(far, 100) == "create_qp qp_init connect establish disconnect destroy_qp total".split()
    assert 0.5 < explained(near) <= 1.000001 and "connections_per_second" not in near["total"]
    assert "not RDMA hardware" in out.splitlines()[0] and "fi:tcp" in out.splitlines()[0]
    slowest = max(["create_qp", "qp_init", "connect"], key=lambda step: time_of(near[step]))
    assert re.findall(r"^(\w+) .*# <- slowest$", out, re.M)[0] == slowest


def test_each_combination_is_a_batch_and_only_many_at_once_have_a_rate(tcp, tmp_path):
    out = tcp.run("connect --count 7,300 --depth 1,50 --output", tmp_path / "r.json").out
    rows = document((tmp_path / "r.json").read_text())["results"]
    totals = [row for row in rows if row["step"] == "total" and "end" not in row["params"]]
    assert [(row["params"], row["operations"]) for row in totals] == [
        ({"count": 7}, 7), ({"count": 300}, 300), ({"count": 7, "depth": 50}, 7), ({"count": 300, "depth": 50}, 300)]
    assert ["connections_per_second" in row for row in totals] == [False, False, True, True]
    assert totals[3]["connections_per_second"] == pytest.approx(300 / totals[3]["seconds"])
    assert totals[1]["seconds"] * 1e9 >= 300 * time_of(totals[1])  # one at a time, so they cannot overlap
    assert re.search(r"^count +7 +300 +7 +300\ndepth +1 +1 +7 +50$", out, re.M)


@pytest.mark.parametrize("device", ["fi:tcp", "refdev0"])
def test_threads_share_the_connections_out(sanitized, device):
    rows = sanitized.unplug_for(device).json(f"connect --device {device} --count 11 --threads 3 --repeat 2").rows
    for repeat in (0, 1):
        for end in (0, 1):
            all_made(steps([row for row in rows if row["repeat"] == repeat], end, threads=3), 11)


def test_a_device_without_rdma_cm_is_connected_by_hand(sanitized):
    near = steps(sanitized.json("connect --count 5", env={"REFDEV_LATENCY_NS": 2000000}).rows)
    assert all_made(near, 5) == "create_qp qp_init qp_rtr qp_rts first_message destroy_qp total".split()
    assert near["total"]["settings"]["method"] == "manual" and "rdma_cm" in near["total"]["settings"]["without_cm"]
    assert time_of(near["first_message"], "min") > 3.9e6
    rows = sanitized.json("connect --count 5 --method all").rows
    assert [row["params"]["method"] for row in rows if row["status"] == "unsupported"] == ["cm", "cm-no-qp", "fabric"]


@pytest.mark.parametrize("options, reason", [("--method cm", "verbs device"), ("--device fi:shm", "no connected")])
def test_a_run_in_which_nothing_can_connect_fails(host, options, reason):
    ended = host.json("connect", options, status=1)
    assert ended.row["status"] == "unsupported" and reason in ended.error["message"]


def test_survey_has_a_line_for_connecting(host, refdev):
    for machine, way in (host, "fabric on tcp"), (refdev, "manual"):
        out = machine.run("survey --count 5").out
        assert re.search(rf"^connect .*s .*s +to set up by {way}, \d+% of it in \w+$", out, re.M)


def test_connections_to_a_port_where_nobody_listens_are_counted_and_not_timed(tcp):
    relay = Relay(tcp.serve(), aimed_at(free_port()))
    ended = tcp.json("connect --count 30 --depth 4", relay.at, status=1)
    near = steps(ended.rows)
    assert accounted(near)["failed"] == 30 and near["connect"]["failures"] == {"no_listener": 30}
    assert not any("latency_ns" in row for row in ended.rows) and near["total"]["status"] == "failed"
    assert (ended.error["code"], ended.error["step"]) == ("connections_failed", "connect")


def test_a_listener_that_never_answers_is_given_up_on(tcp):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        relay = Relay(tcp.serve(), aimed_at(mute.getsockname()[1]))
        near = steps(tcp.json("connect --count 1000 --depth 3 --timeout 2s", relay.at, status=1).rows)
    total = accounted(near)
    assert total["failures"] == {"timeout": total["failed"]} and total["failed"] in (3, 6)


def test_a_request_without_the_servers_token_is_refused(tcp):
    relay = Relay(tcp.serve(), lambda message: {**message, "token": message.get("token", 0) ^ 1})
    rows = tcp.json("connect --count 5", relay.at, status=1).rows
    assert accounted(steps(rows))["failed"] == 5 and accounted(steps(rows, 1))["unfinished"] == 5


def test_the_far_ends_figures_are_checked(tcp):
    forged = [{"step": "total", "operations": -1, "failed": 2, "failures": {"\033[2J": "x"}, "latency_ns": {}},
              {"step": "nonesuch"}, 7]
    relay = Relay(tcp.serve(), lambda message: {**message, "steps": forged} if "steps" in message else message)
    ended = tcp.json("connect --count 5", relay.at, status=1)
    (far,) = steps(ended.rows, 1).values()
    assert (far["operations"], far["failures"], ended.error["end"]) == (0, {"?[2J": 0}, 1) and "latency_ns" not in far


@pytest.mark.parametrize("how, status, word", [
    (signal.SIGKILL, 1, "failed"), (signal.SIGSTOP, 1, "failed"), (signal.SIGINT, 130, "interrupted")])
def test_a_run_that_is_cut_short_reports_what_it_had(sanitized, how, status, word):
    slow = {"REFDEV_LATENCY_NS": 100000000}
    server = sanitized.serve(env=slow)
    client = sanitized.start("connect --count 900 --timeout 3s --json --verbose", server.at, env=slow)
    client.wait_for("): set_up\n", 3)
    (client if how == signal.SIGINT else server).signal(how)
    rows = client.wait(30).expect(status).rows
    total = accounted(steps(rows))
    assert total["status"] == word and total["unfinished"] > 0
    assert bool(steps(rows, 1)) == (how == signal.SIGINT)


def test_the_descriptor_limit_is_raised_or_named(host):
    def limit(soft, hard):
        return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    all_made(steps(host.json("connect --count 300", preexec_fn=limit(64, 400)).rows), 300)
    error = host.json("connect --count 500", preexec_fn=limit(64, 400), status=1).error
    assert error["code"] == "file_limit" and re.search(r"need \d+ descriptors.*is 400", error["message"])
    error = host.json("connect --count 500", host.serve(preexec_fn=limit(64, 400)).at, status=1).error
    assert (error["code"], error["end"]) == ("file_limit", 1)


def test_nothing_is_left_open_on_the_server_between_batches_or_after(host):
    server, between = host.serve(), []
    idle = sockets(server.pid)

    def count_sockets(message):
        # The client is waiting for this message, so the last batch is closed and the next has no connection.
        between.extend([sockets(*server.children())] if message["type"] == "opened" else [])
        return message

    host.run("connect --count 200 --depth 16 --repeat 3", Relay(server, count_sockets).at)
    assert len(between) == 3 and len(set(between)) == 1 and between[0] < 20
    wait_until(lambda: not server.children())
    assert sockets(server.pid) == idle


@pytest.mark.parametrize("flows, message", [
    ([{"test": "connect", "settings": {"count": 101}}], "--max-queues"),
    ([{"test": "connect", "settings": {"count": 0}}], "not between 1 and"),
    ([{"test": "connect", "settings": {"colour": 1}}], "no setting 'colour'"),
    ([{"test": "connect"}, *HELLO["plan"]["flows"]], "a flow after a trial"),
    ([{"test": "connect"}] * 257, "more than 256"),
])
def test_the_server_checks_a_trial(tcp, flows, message):
    reply = answer(tcp.serve("--max-queues 100"), {**HELLO, "plan": {"settings": {}, "flows": flows}})
    assert message in json.dumps(reply["error"])


@pytest.mark.parametrize("line, message", [
    ("--count 0", "not between 1 and 65536"), ("--count 1,000", "not thousands"),
    ("--method manaul", "did you mean 'manual'?"),
    ("--count 2 --threads 3", "--threads is more than --count"), ("--size 8", "no option --size"),
    ("--count 1..20 --depth 1..20", "more than 256"),
])
def test_bad_usage_is_named(host, line, message):
    assert message in host.run("connect", line, status=2).err


@pytest.mark.parametrize("line, status, text", [
    ("--help", 0, "[-t timeout_ms]"), ("--version", 0, "rdmameter"), ("-x", 1, "usage: cmtime"),
    ("-c 12x", 1, "-c: '12x'"),
    ("-s 127.0.0.1 -p 70000", 1, "not between 0 and 65535"), ("127.0.0.1", 1, "name the server with -s"),
    ("-L", 1, "need -C"), ("-C 127.0.0.1", 1, "either -b or -B"), ("-C 127.0.0.1 -B none0", 1, "no interface 'none0'"),
    ("-C 127.0.0.1 -B lo -S -P 3", 1, "two processes"), ("-C 127.0.0.1 -B lo -c 200k -P 3", 1, "more than 262144"),
])
def test_cmtime_reads_its_command_line(host, line, status, text):
    ended = host.spawn(CMTIME, line).wait().expect(status)
    assert text in ended.out + ended.err
