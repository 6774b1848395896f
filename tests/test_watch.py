"""The agent of `watch`: on loopback, over emulated adapters, and in the lab with a real Prometheus."""
import json
import os
import random
import re
import select
import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import BUILD, LAB, RDMAMETER, ROOT, free_port, wait_until
from watching import ALERTS, QUICK, Agent, fetch

A, B, C = "127.0.0.1", "127.0.0.2", "127.0.0.3"
HELLO = struct.Struct(">4s4B3Q96s64s256s8x?55x")
STAMPS = {"limits": {"clock_khz": 156250}}
TCP = f"{QUICK} --device fi:tcp"


def pair(one, other, options=QUICK, hosts=f"{A},{B}"):
    port = free_port()
    return Agent(one, A, port, hosts, options), Agent(other, B, port, hosts, options)


def port_file(machine, device, name):
    return machine.sysfs / "class/infiniband" / device / "ports/1" / name


def set_state(machine, device, state):
    port_file(machine, device, "next").write_text(f"{state}\n")
    port_file(machine, device, "next").rename(port_file(machine, device, "state"))


def promtool_remarks(text):
    ended = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    return (ended.stdout + ended.stderr).splitlines()


def udp_from(address, port=0):
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.bind((address, port))
    sock.settimeout(60)
    return sock


def hello(host, nonce, reply=0, token=1, only_answers=False):
    return HELLO.pack(b"RDH1", reply, 0, 1, 2, nonce, token, 0, b"", b"mlx5_0", host.encode(), only_answers)


def test_eight_rails_are_probed_and_a_port_goes_down_and_comes_back(softnic):
    # Without stamps, the emulator's own pace would make the links slow.
    near, far = (softnic("rails", **{f"mlx5_{rail}": STAMPS for rail in range(8)}) for _ in range(2))
    port_file(near, "mlx5_2", "counters/symbol_error").write_text("17\n")
    a, b = pair(near, far, "--interval 50ms")
    metrics = a.probes(8, 5)
    assert [(each.labels["device"], each.labels["peer_device"]) for each in metrics.find("probes_sent_total")] == \
        [(f"mlx5_{rail}", f"mlx5_{rail}") for rail in range(8)]
    assert metrics.total("probes_lost_total") == 0 and metrics.values("port_rate_bytes_per_second") == [50e9] * 8
    assert metrics.values("port_counter_total", device="mlx5_2", port="1", counter="symbol_error") == [17]
    # This remark on style comes whatever the metric's type is.
    assert set(promtool_remarks(metrics.text)) <= {
        "rdmameter_port_counter_total metric name should not include type 'counter'"}

    set_state(far, "mlx5_3", "1: DOWN")
    a.process.wait_for(f"mlx5_3 to {B} mlx5_3 is not probed")
    assert b.until(lambda m: m.total("port_up") == 7).values("port_downs_total", device="mlx5_3") == [1]
    port_file(far, "mlx5_3", "rate").write_text("200 Gb/sec\n")
    set_state(far, "mlx5_3", "4: ACTIVE")
    a.process.wait_for(f"mlx5_3 to {B} mlx5_3 has recovered")
    assert a.probes(8, 5).total("peer_up") == 8
    assert re.findall("the port of mlx5_3 is (.*)", b.process.err) == ["down", "up"]
    a.process.signal(signal.SIGTERM)
    a.process.wait().expect(0)


@pytest.mark.full
def test_ports_that_come_up_after_the_start_become_the_rails(softnic):
    late = softnic("rails", **{f"mlx5_{rail}": {"state": "down"} for rail in range(8)})
    a, b = pair(softnic("rails"), late, "--interval 100ms")
    assert [each.labels["device"] for each in b.scrape().find("port_up")] == ["ibp1s0"]
    assert [agent.scrape().total("watch_ports_left_out") for agent in (a, b)] == [0, 8]
    for rail in 0, 1, 2, 4, 5, 6, 7:
        set_state(late, f"mlx5_{rail}", "4: ACTIVE")
    metrics = a.probes(7, 10)
    assert all(each.labels["device"] == each.labels["peer_device"] for each in metrics.find("probes_sent_total"))
    assert metrics.values("peer_port_up", device="mlx5_3") == [0] and metrics.total("probes_lost_total") == 0
    assert not b.until(lambda m: m.total("watch_ports_left_out") == 1).find("port_up", device="ibp1s0")


@pytest.mark.full
def test_hosts_that_lack_different_rails_do_not_pair_the_rest_in_order(softnic):
    a, b = pair(softnic("rails", mlx5_3={"state": "down"}), softnic("rails", mlx5_5={"state": "down"}),
                "--interval 100ms")
    metrics = a.until(lambda m: m.total("peer_up") == 7)
    assert [(each.labels["device"], each.labels["peer_device"]) for each in metrics.find("probes_sent_total")] == \
        [(f"mlx5_{rail}", f"mlx5_{rail}") for rail in (0, 1, 2, 4, 6, 7)]


def test_the_adapters_stamps_keep_the_far_hosts_delay_out(softnic):
    a, b = pair(softnic("ib", mlx5_0=STAMPS), softnic("ib", mlx5_0=STAMPS))
    metrics = a.probes(1)
    assert metrics.find("port_info", clock="adapter") and metrics.total("probes_lost_total") == 0

    # The emulated adapter moves a message in an instant, unless it loses the CPU, but is slow to see a doorbell.
    # A round trip that included the delay would never be the shorter.
    def delay_is_longer():
        before, after = a.scrape(), a.probes(1, 1)
        rtt, delay = (after.total(name) - before.total(name)
                      for name in ("probe_rtt_seconds_sum", "probe_peer_delay_seconds_total"))
        return 0 < rtt < delay

    wait_until(delay_is_longer)


@pytest.mark.full
@pytest.mark.parametrize("layout, links", [("routed", 4), ("efa", 2)])
def test_other_kinds_of_host(softnic, layout, links):
    a, b = pair(softnic(layout), softnic(layout))
    assert a.probes(links).total("probes_lost_total") == 0


def test_on_roce_the_flow_label_keeps_changing(softnic):
    near = softnic("pod")
    near.environment["LD_PRELOAD"] = f"{BUILD}/tests/verbs-spy.so {near.environment['LD_PRELOAD']}"
    a, b = pair(near, softnic("pod"))
    labels = set(map(int, re.findall(r"ah_flow_label=(\d+)", a.process.wait_for("ah_flow_label", 6).err)))
    assert len(labels) >= 4 and 1 <= min(labels) and max(labels) <= 16383
    assert a.probes(1, 10).total("probes_lost_total") == 0


def test_a_cut_is_loss_and_is_logged(softnic):
    a, b = pair(softnic("ib"), softnic("ib", mlx5_0={"subnet": "another"}))
    a.process.wait_for(f"mlx5_0 to {B} mlx5_0 is losing probes")
    metrics = a.until(lambda m: m.total("peer_reachable") == 0)
    assert metrics.total("probes_lost_total") == metrics.total("probes_sent_total") and metrics.total("peer_up") == 1


@pytest.mark.full
def test_nothing_is_loss_while_the_far_agent_cannot_check_its_port(softnic):
    far = softnic("ib", mlx5_0={"subnet": "another"})
    a, b = pair(softnic("ib"), far)
    before = a.until(lambda m: sum(m.values("probes_lost_total")) > 0).total("probes_unjudged_total")
    os.mkfifo(port_file(far, "mlx5_0", "next"))  # reading it never ends
    port_file(far, "mlx5_0", "next").rename(port_file(far, "mlx5_0", "rate"))
    first = a.until(lambda m: m.total("probes_unjudged_total") >= before + 30)
    second = a.until(lambda m: m.total("probes_unjudged_total") >= before + 90)
    assert second.total("probes_lost_total") == first.total("probes_lost_total")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["verbs", "tcp"])
def test_an_agent_that_is_frozen_killed_or_restarted_is_not_loss(softnic, host, kind):
    near, far, options = (softnic("ib"), softnic("ib"), QUICK) if kind == "verbs" else (host, host, TCP)
    a, b = pair(near, far, options)
    a.probes(1, 30)
    if kind == "tcp":  # a frozen process could hold the emulated network's lock
        b.process.signal(signal.SIGSTOP)
        a.process.wait_for(f"the agent on {B} is down")
        b.process.signal(signal.SIGCONT)
        a.process.wait_for(f"the agent on {B} is up")
        assert b.probes(1).total("probes_lost_total") == 0
    for noticed in False, True:
        b.process.kill()
        if noticed:
            a.until(lambda m: m.total("peer_up") == 0)
        b = Agent(far, B, a.port, f"{A},{B}", options)
        a.probes(1)
    metrics = a.scrape()
    assert metrics.total("probes_lost_total") == 0 < metrics.total("probes_unjudged_total")
    assert "losing" not in a.process.err


def test_sighup_rereads_the_list_and_a_bad_one_changes_nothing(softnic, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text(f"{A}\n{C}\n")
    a = Agent(softnic("ib"), A, free_port(), hosts)
    b = Agent(softnic("ib"), B, a.port, f"{A},{B}")
    assert not a.until(lambda m: m.total("watch_ignored_messages_total") > 0).find("peer_up", peer_host=B)
    assert b.scrape().total("peer_up") == 0

    hosts.write_text(f"\ufeff{B}\r\n{A}\r\n")
    a.process.signal(signal.SIGHUP)
    assert [each.labels["peer_host"] for each in a.probes(1, 5).find("peer_up")] == [B]
    hosts.write_text("node[1-\n")
    a.process.signal(signal.SIGHUP)
    a.process.wait_for("the old list stays")
    assert a.probes(1, 5).total("probes_lost_total") == 0


def test_a_listed_host_is_answered_though_it_is_no_peer(softnic):
    a = Agent(softnic("ib"), A, free_port(), "127.0.0.[1-100]")
    b = Agent(softnic("ib"), "127.0.0.30", a.port, f"{A},127.0.0.30")
    assert b.probes(1, 5).total("probes_lost_total") == 0
    assert not a.scrape().find("peer_up", peer_host=b.name)


def test_hellos_say_whether_their_sender_only_answers(softnic):
    """Or two agents that were once peers would keep each other for ever."""
    a = Agent(softnic("ib"), A, free_port(), "127.0.0.[1-100]")
    with udp_from(B, a.port) as peer, udp_from("127.0.0.30", a.port) as prober, \
            udp_from("127.0.0.31", a.port) as former:
        former.sendto(hello("127.0.0.31", 1, only_answers=True), (A, a.port))
        prober.sendto(hello("127.0.0.30", 1), (A, a.port))
        assert [HELLO.unpack(each.recv(2048))[-1] for each in (peer, prober, prober)] == [False, True, True]
        former.setblocking(False)
        with pytest.raises(BlockingIOError):
            former.recv(2048)


def test_a_peer_is_found_by_its_name(softnic):
    port = free_port()
    with udp_from(A, port) as peer:
        Agent(softnic("ib"), B, port, f"localhost,{B}")
        assert HELLO.unpack(peer.recv(2048))[10].rstrip(b"\0") == B.encode()


def test_hellos_are_answered_only_at_a_listed_address_and_never_with_more_bytes(softnic):
    a = Agent(softnic("ib"), A, free_port(), f"{A},{B}")
    with udp_from(B, a.port) as listed, udp_from(C, a.port) as unlisted:
        nonce = HELLO.unpack(listed.recv(2048))[5]
        for data in hello(C, 1), hello(B, 2), hello(B, nonce, reply=1):
            unlisted.sendto(data, (A, a.port))
        for data in hello(B, 3)[:-1], hello(C, 4), hello(B, 5, reply=1), hello(B, 6):
            listed.sendto(data, (A, a.port))
        reply = wait_until(lambda: (data := listed.recv(2048))[4] and data)
        assert len(reply) == HELLO.size and HELLO.unpack(reply)[5] == 6
        unlisted.setblocking(False)
        with pytest.raises(BlockingIOError):
            unlisted.recv(2048)
    # What a hello says is not believed, and neither is a reply without the nonce or from another address.
    metrics = a.until(lambda m: m.total("watch_ignored_messages_total") == 6)
    assert metrics.total("peer_up") == 0 and not metrics.find("probes_sent_total")


@pytest.mark.full
def test_a_false_address_gets_no_more_bytes_than_the_replies_brought(softnic):
    """The hellos between A and B pass through here. Once B's own address works, its replies give C's instead."""
    a = Agent(softnic("pod"), A, free_port(), f"{A},{B}", "--interval 2ms --timeout 200ms")
    b = Agent(softnic("pod"), B, free_port(), f"{A},{B}", "--timeout 200ms")
    c = Agent(softnic("pod"), C, a.port, f"{C},127.0.0.4")
    with udp_from(B, a.port) as as_b, udp_from(A, b.port) as as_a, udp_from("127.0.0.4", c.port) as peer_of_c:
        reply = []

        def relay():
            while ready := select.select([as_a, as_b], [], [], 0)[0]:
                data = ready[0].recv(2048)
                if ready[0] is as_b:
                    as_a.sendto(data, (B, b.port))
                else:
                    as_b.sendto(data, (A, a.port))
                    if data[4] and HELLO.unpack(data)[7]:  # B says that it is answering
                        reply[:] = HELLO.unpack(data)
            metrics = a.scrape()
            return sum(metrics.values("probes_sent_total")) - sum(metrics.values("probes_lost_total"))

        wait_until(lambda: relay() >= 100)
        b.process.kill()
        reply[8] = HELLO.unpack(peer_of_c.recv(2048))[8]
        replies = 0
        while replies < 3 or not c.scrape().total("watch_ignored_messages_total"):
            assert replies < 100
            reply[5] = HELLO.unpack(as_b.recv(2048))[5]
            as_b.sendto(HELLO.pack(*reply), (A, a.port))
            replies += 1
    a.until(lambda m: m.total("peer_up") == 0)
    assert c.scrape().total("watch_ignored_messages_total") * 64 <= (replies + 2) * HELLO.size  # two are saved up


def test_a_peers_device_name_stays_text(softnic):
    a = Agent(softnic("ib"), A, free_port(), f"{A},{B}")
    with udp_from(B, a.port) as peer:
        nonce = HELLO.unpack(peer.recv(2048))[5]
        device = b'x"} 1\n\\\x1b[2J\xff'
        peer.sendto(HELLO.pack(b"RDH1", 1, 0, 1, 1, nonce, 0, 0, b"", device, B.encode(), False), (A, a.port))
    (series,) = a.until(lambda m: m.find("probes_sent_total")).find("probes_sent_total")
    assert series.labels["peer_device"] == 'x"} 1?\\?[2J?'
    assert "\x1b" not in a.process.wait_for("is not probed").err


def test_junk_and_stalled_scrapers_disturb_nothing(softnic):
    a, b = pair(softnic("ib"), softnic("ib"))
    a.probes(1, 30)
    noise = random.Random(1)
    with ExitStack() as sockets, udp_from(B) as udp:
        udp.sendto(hello(B, 1), (A, a.port))
        qpn, lid = struct.unpack_from(">IH", HELLO.unpack(udp.recv(2048))[8], 16)
        softnic("ib").spawn(BUILD / "tests" / "ud-junk", f"{lid} {qpn} 0x72646d77").wait().expect()
        a.until(lambda m: m.total("watch_ignored_messages_total") >= 64)
        for length in range(0, 2000, 20):
            udp.sendto(b"RDH1"[:length % 7] + noise.randbytes(length), (A, a.port))
        for request in [b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 200, noise.randbytes(70000),
                        b"POST /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n"] * 6:
            scraper = sockets.enter_context(socket.create_connection((A, a.port), 60, (C, 0)))
            with suppress(ConnectionError):
                scraper.sendall(request)
        for agent in a, b:
            assert agent.probes(1, 30).total("probes_lost_total") == 0
    assert "cannot probe" not in a.process.err


@pytest.mark.full
def test_junk_on_a_libfabric_endpoint(host):
    a, b = pair(host, host, TCP)
    a.probes(1, 30)
    with ExitStack() as sockets, udp_from(B) as udp:
        udp.sendto(hello(B, 1), (A, a.port))
        (port,) = struct.unpack_from(">H", HELLO.unpack(udp.recv(2048))[8], 2)
        for junk in b"", b"\0", b"GET / HTTP/1.0\r\n\r\n", random.Random(1).randbytes(3000):
            sockets.enter_context(socket.create_connection((A, port), 60)).sendall(junk)
        metrics = a.probes(1, 30)
    assert metrics.total("probes_lost_total") == 0 == b.scrape().total("probes_lost_total")
    assert promtool_remarks(metrics.text) == []


@pytest.mark.full
def test_libfabric_is_not_aimed_at_a_system_port(host):
    """In a network namespace of its own, where it may listen on one."""
    script = Path(__file__).with_name("watch_system_port.py")
    assert host.spawn("unshare --map-root-user --net", [sys.executable, script]).wait().expect().out == "2222\n"


@pytest.mark.full
def test_an_agent_follows_a_change_of_its_own_address(host):
    script = Path(__file__).with_name("watch_new_address.py")
    assert host.spawn(LAB / "cluster", "2 --head", [sys.executable, script]).wait().expect().out == "mgmt0\nmgmt0\n"


def test_allow_limits_who_may_scrape(softnic):
    a = Agent(softnic("ib"), A, free_port(), A, f"--allow {B}")
    with pytest.raises(OSError):
        a.scrape()
    with socket.create_connection((A, a.port), 60, (B, 0)) as allowed:
        allowed.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        assert b" 200 " in allowed.recv(64)


@pytest.mark.full
def test_an_agent_has_as_many_series_among_10000_hosts_as_among_64(softnic):
    counts = []
    for hosts in "127.1.0.[1-64]", "127.1.[0-39].[1-250]":
        a = Agent(softnic("ib"), "127.1.0.1", free_port(), hosts, "--interval 100ms")
        for series in a.scrape().find("peer_up"):
            Agent(softnic("ib"), series.labels["peer_host"], a.port, hosts, "")
        counts.append(len(a.probes(8, 3).samples))
    assert counts[0] == counts[1] < 300


def test_a_topology_adds_the_peers_that_cover_its_cables(softnic, tmp_path):
    """Two leaves of two hosts, each joined to the other by its only cable, in the middle of a long list."""
    (tmp_path / "topology.conf").write_text("SwitchName=l1 Nodes=127.0.0.1\nSwitchName=l2 Nodes=127.0.0.30\n"
                                            "SwitchName=top Switches=l[1-2]\n")
    a = Agent(softnic("ib"), A, free_port(), "127.0.0.[1-100]", f"--topology {tmp_path}/topology.conf")
    assert a.scrape().find("peer_up", peer_host="127.0.0.30")
    assert "lacks 98 of the listed hosts' ports" in a.process.err and "no probe is sure" not in a.process.err


@pytest.mark.parametrize("options, status, said", [
    ("", 2, "needs the list of hosts"), ("--hosts a,b", 2, "is not in --hosts"),
    ("--hosts a[1- --name a1", 2, "a[1-"), (f"--hosts {A} --listen ::1", 2, "[::1]:9510"),
    (f"--hosts {A} --listen :0", 2, "--listen"), (f"--hosts {A} --routes x", 2, "needs --topology"),
    (f"--hosts {A} --device mlx5_9", 1, "mlx5_9"), (f"--hosts {A} --topology /nowhere", 2, "/nowhere")])
def test_mistakes_are_named(softnic, options, status, said):
    assert said in softnic("ib").run(f"watch --port {free_port()}", options, status=status).err


def test_other_commands_load_neither_library():
    libraries = subprocess.check_output(["ldd", RDMAMETER], text=True)
    assert "libjansson" in libraries and not re.search("curl|microhttpd", libraries)


def test_the_rules_pass_their_unit_tests(host):
    host.spawn("promtool check rules --lint-fatal", ALERTS).wait().expect()
    host.spawn("promtool test rules", ROOT / "tests" / "alerts_test.yml").wait().expect()


def test_the_dashboard_and_the_rules_use_only_series_that_exist(softnic, host, tmp_path):
    a, b = pair(softnic("ib"), softnic("ib"))
    dashboard = (ROOT / "deploy" / "dashboard.json").read_text()
    assert set(re.findall(r"rdmameter_\w+", dashboard + ALERTS.read_text())) <= \
        {sample.name for sample in a.probes(1, 1).samples}
    queries = [target["expr"].replace("$__rate_interval", "1m")
               for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
    rules = [{"record": f"panel{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert "12 rules found" in host.spawn("promtool check rules", tmp_path / "rules.yml").wait().expect().out
    with pytest.raises(OSError, match="404"):
        fetch(f"http://{A}:{a.port}/")


@pytest.mark.parametrize("name", ["watch", "serve"])
def test_the_units_are_valid_and_hardened(host, tmp_path, name):
    unit = tmp_path / f"rdmameter-{name}.service"
    unit.write_text((ROOT / "deploy" / f"{unit.name}.in").read_text().replace("@bindir@", str(BUILD)))
    assert unit.name not in host.spawn("systemd-analyze verify --man=no", unit).wait().expect().err
    host.spawn("systemd-analyze security --offline=yes --threshold=20", unit).wait().expect()


@pytest.mark.full
def test_a_cut_pair_fires_an_alert_is_located_and_clears(host, tmp_path):
    script = Path(__file__).with_name("watch_lab.py")
    seen = json.loads(host.spawn(LAB / "cluster", "6 --head", [sys.executable, script, tmp_path], "quick")
                      .wait(600).expect().out)

    def unjudged(result):
        return {entry["code"] for entry in result.get("not_judged", [])} - {"starved"}

    assert promtool_remarks(seen["metrics"]) == [] and seen["alerts_before"] == seen["alerts_after"] == []
    assert seen["alerts"] == [["RdmaProbeLoss", "node2", "node5"], ["RdmaProbeLoss", "node5", "node2"]]
    assert [(each["kind"], *sorted(each["hosts"])) for each in seen["cut"]["findings"]] == \
        [("unreachable", "node2", "node5")]
    assert seen["cut"]["status"] == 3 and seen["lossy_links"] == 2
    for result in seen["healthy"], seen["repaired"]:
        assert result["findings"] == [] and not unjudged(result)
        assert result["status"] == (4 if result.get("not_judged") else 0)
    assert seen["stopped"]["findings"] == [] and seen["stopped"]["status"] == 4
    assert "agent_down" in unjudged(seen["stopped"])
    assert re.search("to node5 \\S+ is losing probes\n.*to node5 \\S+ has recovered", seen["log"], re.S)
