"""connect, register and cmtime on a real kernel stack, between two guests."""
import re

import pytest

from connections import SET_UP, TEAR_DOWN, accounted, all_made, explained, steps, time_of
from harness import BUILD, RDMAMETER, best_of, wait_until

OURS, DEBIANS = BUILD / "compat" / "cmtime", "/usr/bin/cmtime"


def holding(guest, kind, at_least):
    wait_until(lambda: guest.shell(f"rdma resource show {kind}").out.count("\n") >= at_least)


def left_nothing(guest, kind):
    wait_until(lambda: not re.search("type RC|state (?!RTS|LISTEN)", guest.shell(f"rdma resource show {kind}").out))


def cmtime_server(guest, program, port):
    server = guest.spawn(program, f"-p {port}")
    guest.await_listener(port, cm=True)
    return server


def cmtime_counts(err):
    line = re.search(r"of (\d+) connections, (\d+) were made, (\d+) failed and (\d+) were not", err)
    count, *fates = map(int, line.groups())
    assert sum(fates) == count
    return fates


@pytest.mark.full
def test_a_thousand_connections_give_every_step_and_the_steps_make_the_total(a, b):
    rows = a.json("connect", b.address, "--count 1000 --timeout 60s").rows
    near, far = steps(rows), steps(rows, 1)
    assert set(all_made(near, 1000)) == {*SET_UP, *TEAR_DOWN, "total", "first_message"}
    assert set(all_made(far, 1000)) == {*SET_UP[4:], *TEAR_DOWN, "total"}
    assert 0.95 < explained(near) <= 1.000001 and 0.95 < explained(far) <= 1.000001
    assert near["total"]["settings"] \
        == {"method": "cm", "depth": 1, "threads": 1, "qp_states": "rdmameter", "gid_index": 1}
    left_nothing(b, "cm_id")


@pytest.mark.parametrize("family, options", [("address", "--depth 20 --threads 2"), ("address6", "--tclass 32")])
def test_every_method_connects(a, b, family, options):
    rows = a.json("connect", getattr(b, family), "--method all --count 40 --timeout 60s", options).rows
    taken = {method: all_made(steps(rows, method=method), 40) for method in ("cm", "cm-no-qp", "manual", "fabric")}
    for method in taken:
        all_made(steps(rows, 1, method=method), 40)
    assert "create_qp" not in taken["cm-no-qp"] and "connect" not in taken["manual"]
    assert steps(rows, method="fabric")["total"]["settings"]["provider"] == "verbs"


def test_delay_goes_into_connect_and_not_into_the_local_steps(a, b):
    before = steps(a.json("connect", b.address, "--count 4").rows)
    a.netem("delay 150ms")
    b.netem("delay 150ms")
    after = steps(a.json("connect", b.address, "--count 4").rows)
    for step in before.keys() - {"total"}:
        round_trips = (time_of(after[step], "min") - time_of(before[step], "min")) / 300e6
        assert round(round_trips) == (step in ("connect", "first_message", "disconnect")), step


@pytest.mark.full
def test_lost_packets_are_counted_as_time_outs_and_kept_out_of_the_times(a, b):
    b.drop("numgen inc mod 20 0")
    ended = a.json("connect", b.address, "--count 60 --depth 30 --timeout 2s", status=1)
    near = steps(ended.rows)
    assert accounted(near)["operations"] > 0 and ended.error["code"] == "connections_failed"
    assert any("timeout" in row.get("failures", {}) for row in near.values())
    accounted(steps(ended.rows, 1))


@pytest.mark.full
def test_a_path_that_passes_no_rdma_is_given_up_on(a, b):
    b.drop()
    near = steps(a.json("connect", b.address, "--count 1000 --timeout 2s", status=1).rows)
    assert accounted(near)["unfinished"] >= 998 and list(near["connect"]["failures"]) == ["timeout"]


@pytest.mark.full
def test_an_address_that_does_not_resolve_is_tried_three_times(a, b):
    b.shell("nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }; "
            "add rule inet t in meta l4proto 58 drop'", undo="nft delete table inet t")
    a.shell("ip -6 neigh flush dev eth0", undo="ip -6 neigh flush dev eth0")
    near = steps(a.json("connect", b.address, "--gid 2 --peer-gid 2 --count 2 --depth 2 --timeout 60s", status=1).rows)
    assert accounted(near)["failed"] == near["resolve_addr"]["failed"] == 2
    assert sum(near["resolve_addr"]["retries"].values()) == 4


def test_a_server_killed_halfway_leaves_counts_that_add_up(a, b):
    server = b.spawn(RDMAMETER, "serve --port 18600")
    a.netem("delay 20ms")
    client = a.spawn(RDMAMETER, "connect", b.address, "--port 18600 --count 5000 --json")
    holding(b, "cm_id", 10)
    server.signal("KILL")
    ended = client.wait().expect(1)
    total = accounted(steps(ended.rows))
    assert ended.error["code"] == "peer_lost" and 0 < total["operations"] < 5000 and total["status"] == "failed"


@pytest.mark.parametrize("bind", [False, True])
def test_cmtime_works_against_debians_in_both_roles_and_prints_the_same(a, b, bind):
    forms = []
    for port, (client, server) in enumerate([(OURS, DEBIANS), (DEBIANS, OURS)], 7480 + 2 * bind):
        cmtime_server(b, server, port)
        for _ in range(2):
            out = a.spawn(client, f"-s {b.address} -p {port} -c 50", f"-b {a.address}" * bind).wait().expect().out
            forms.append(re.sub(r" *\d+\.\d\d", lambda figure: "#" * len(figure[0]), out))
    assert len(set(forms)) == 1 and forms[0].count("#" * 44) == 7 + bind
    left_nothing(b, "qp")


def test_cmtime_counts_what_fails_and_exits_1(a, b):
    ended = a.spawn(OURS, f"-s {b.address} -p 7490 -c 20").wait().expect(1)
    assert cmtime_counts(ended.err) == [0, 20, 0] and "20 no_listener" in ended.err and "999999999" not in ended.out
    ended = a.spawn(OURS, "-s 192.0.2.77 -c 3 -t 100").wait().expect(1)
    assert cmtime_counts(ended.err) == [0, 3, 0] and ended.err.startswith("resolve addr: ")


@pytest.mark.full
def test_cmtime_ends_when_messages_are_lost(a, b):
    cmtime_server(b, DEBIANS, 7491)
    b.drop("numgen inc mod 20 0")
    ended = a.spawn(OURS, f"-s {b.address} -p 7491 -c 60 -t 200").wait().expect(1)
    assert cmtime_counts(ended.err)[0] > 0 and "timeout" in ended.err


def test_register_shows_what_untouched_and_huge_pages_cost(a):
    a.shell("echo 8 >/proc/sys/vm/nr_hugepages", undo="echo 0 >/proc/sys/vm/nr_hugepages")

    def least_times():
        rows = a.json("register --size 8M --count 5").rows
        assert {row["status"] for row in rows if "paging" in row["params"]} == {"unsupported"}
        return {tuple(row["params"].values()): row["latency_ns"]["min"] for row in rows
                if row["step"] == "register" and row["status"] == "ok"}

    best_of(least_times,
            lambda ns: ns[("untouched",)] > 3 * ns[()] > 0 and ns["huge", "untouched"] > 3 * ns[("huge",)] > 0)
    assert "nr_hugepages" in a.json("register --size 64M --memory huge --paging pinned", status=1).error["message"]


def test_register_names_the_locked_memory_limit(a):
    job = a.script(f"ulimit -l 1024; setpriv --bounding-set=-ipc_lock {RDMAMETER} register --json")
    error = job.wait().expect(1).error
    assert error["code"] == "memlock" and "1 MiB" in error["message"]
