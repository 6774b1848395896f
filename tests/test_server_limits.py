"""Whom the server serves, for how long, and with how much memory."""
import json
import os
import re
import signal
import socket
from contextlib import suppress
from datetime import datetime, timezone

import pytest

from harness import PATIENCE, wait_until
from namespaces import two_hosts

MIB = 2**20
PROGRAM_BYTES = 256 * MIB  # what the manual allows beside --max-memory


def dial(refdev, server_address, client_address, options=""):
    far, near = two_hosts(refdev, server_address, client_address)
    server = far.start("serve", options).wait_for("listening")
    return server, near.start("lat --count 5 --json", server_address.split("/")[0]).wait()


@pytest.mark.parametrize("own, client", [
    ("192.0.2.1/24", "203.0.113.5/24"), ("192.0.2.1/25", "192.0.2.129/25"), ("192.0.2.1/24", "172.32.0.1/24"),
    ("2001:db8:1::1/64", "2001:db8:2::5/64"),
])
def test_a_public_address_is_refused_and_both_ends_name_the_cure(refdev, own, client):
    server, ended = dial(refdev, own, client)
    cure = f"--allow {client.split('/')[0]}"
    assert ended.expect(1).error["code"] == "refused" and cure in ended.err
    assert "serving" not in server.wait_for(cure).err
    dial(refdev, own, client, cure)[1].expect()


@pytest.mark.parametrize("own, client", [
    ("192.0.2.1/24", "192.0.2.200/24"), ("192.0.2.1/24", "10.1.2.3/24"), ("192.0.2.1/24", "172.31.0.1/24"),
    ("192.0.2.1/24", "192.168.0.1/24"), ("192.0.2.1/24", "169.254.7.7/24"),
    ("2001:db8:1::1/64", "2001:db8:1::5/64"), ("2001:db8:1::1/64", "fd00::5/64"),
])
def test_its_own_subnets_and_private_addresses_are_served(refdev, own, client):
    dial(refdev, own, client)[1].expect()


@pytest.mark.parametrize("options", ["--time 11s", "--interval 2s", "--count 30 --queues 2 --rate 5"])
def test_a_run_that_would_outlast_the_time_is_refused_at_the_start(refdev, options):
    server = refdev.serve("--max-time 10s")
    ended = refdev.json("bw", options, server.at, status=1)
    assert "--max-time is 10s" in ended.err and not ended.rows


def test_a_run_of_just_the_time_allowed_is_whole(refdev):
    assert refdev.json("bw --time 500ms", refdev.serve("--max-time 500ms").at).row["status"] == "ok"


def test_an_endless_run_is_told_at_the_start_when_it_will_be_ended(refdev):
    client = refdev.start("bw --forever", refdev.serve("--max-time 20min").at)
    assert client.wait_for("will end this run after 20min").popen.poll() is None


@pytest.mark.parametrize("options, minutes", [("--forever", [60]), ("--time 30min", [30, 60])])
def test_a_waiting_client_learns_who_has_the_server_and_until_when(refdev, options, minutes):
    server, began = refdev.serve(), datetime.now(timezone.utc).timestamp()
    refdev.start("bw --rate 10", options, server.at)
    server.wait_for("serving")
    second = refdev.start("bw", server.at, env={"TZ": "UTC"}).wait_for("waiting for our turn")
    third = refdev.start("bw", server.at).wait_for("waiting for our turn")
    passed = datetime.now(timezone.utc).timestamp() - began
    assert "another client at 127.0.0.1" in second.err and "ahead" not in second.err and "1 more ahead" in third.err
    times = re.findall(r"(\d\d):(\d\d):(\d\d)", second.err)
    assert len(times) == len(minutes)
    for (hour, minute, second), due in zip(times, minutes):
        assert (int(hour) * 3600 + int(minute) * 60 + int(second) - began - due * 60 + 2) % 86400 < passed + 4


def peak_bytes(server):
    """The most that a server with --once, or its child, had in memory."""
    ended = wait_until(lambda: (found := os.wait4(server.pid, os.WNOHANG))[0] and found)
    return ended[2].ru_maxrss * 1024


@pytest.mark.parametrize("options", [
    "bw --device fi:tcp --op send --queues 16",
    "bw --device fi:tcp --op send --size 8 --queues 256 --threads 8 --depth 1 --recv-depth 4",
    "bw --size 8 --queues 2000 --depth 1",
    *(pytest.param(options, marks=pytest.mark.full) for options in [
        "bw --device fi:shm --op send --size 8 --queues 200 --depth 1 --recv-depth 4",
        "bw --device fi:tcp --size 1M --queues 16 --bidir",
        "lat --threads 64 --queues 64 --op read --reverse",
        "connect --device fi:tcp --count 1000 --depth 100",
    ]),
])
def test_no_request_takes_the_server_past_its_memory(refdev, options):
    server = refdev.unplug_for(options).serve("--once --max-memory 64M")
    ended = refdev.start(options, "--json", "--count 2" * ("--count" not in options), server.at).wait()
    assert ended.status == 0 or (ended.error["code"] == "refused" and "--max-memory" in ended.err), ended.err
    assert "serving" in server.err
    assert peak_bytes(server) < 64 * MIB + PROGRAM_BYTES


def test_a_message_that_swells_as_it_is_parsed_cannot_either(refdev):
    server = refdev.serve("--once --max-memory 1M")
    flow = {"test": "bw", "op": "write", "size_bytes": 8}
    hello = {"type": "hello", "protocol": [1, 1], "verbs": True, "plan": {"flows": [flow]}}
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as client:
        client.sendall(json.dumps(hello).encode() + b"\n")
        server.wait_for("serving")
        with suppress(ConnectionError):
            client.sendall(b'{"type":"alive","more":[' + b"{}," * (2 * MIB) + b"{}]}\n")
        assert peak_bytes(server) < MIB + PROGRAM_BYTES
    assert "--max-memory" in server.err


def test_the_server_goes_on_after_it_has_stopped_a_test_for_its_memory(host):
    server = host.serve("--max-memory 16M")
    error = host.json("bw --size 8 --queues 500 --depth 1 --count 2", server.at, status=1).error
    assert error["code"] == "refused" and "takes more memory" in error["message"]
    host.run("bw --count 2", server.at)
    server.signal(signal.SIGTERM)
    server.wait().expect(130)
