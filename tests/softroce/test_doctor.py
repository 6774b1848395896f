"""The doctor, and the probe after a failed run, on faults planted between two guests."""
import pytest

from harness import RDMAMETER

LARGE = "meta length gt 2000"


def findings(ended):
    assert all(finding["remedy"] for finding in ended.result["findings"]) and ended.error is None
    return [(finding["kind"], *finding["hosts"]) for finding in ended.result["findings"]]


def message(ended):
    (finding,) = ended.result["findings"]
    return finding["message"]


def packets(ended):
    """Whether each packet that was tried arrived, by its sender and by whether it was full-size."""
    return {(row["sender"], row["size_bytes"] == 4096): row["passed"] for row in ended.rows if row["step"] == "packet"}


def test_a_healthy_pair_has_no_finding_and_no_warning(a, b):
    for address in (b.address, b.address6):
        ended = a.json("doctor", address)
        assert (ended.result["findings"], ended.result["warnings"], ended.err) == ([], [], "")
        assert packets(ended) == {(0, False): True, (1, False): True, (0, True): True, (1, True): True}
    for end in (0, 1):
        assert {row["step"] for row in ended.rows if row["end"] == end} == {
            "port", "gid", "mtu", "permissions", "memlock", "clock"}


def test_a_little_loss_is_not_taken_for_a_closed_path(a, b):
    for guest in (a, b):
        guest.drop("numgen inc mod 3 == 0")
    assert findings(a.json("doctor", b.address)) == []


def add_port(guest):
    guest.shell("ip link add d0 type dummy && rdma link add rxe1 type rxe netdev d0",
                undo="rdma link delete rxe1; ip link del d0")


def test_a_port_that_is_down_at_either_end_is_a_finding(a, b):
    add_port(a)
    add_port(b)
    ended = a.json("doctor", b.address, status=3)
    assert findings(ended) == [("port_down", "host1"), ("port_down", "host2")] and len(packets(ended)) == 4
    assert findings(a.json("doctor", b.address, "--device rxe0 --peer-device RXE0:1")) == []

    server = b.spawn(RDMAMETER, "serve --once --port 18600")
    ended = a.json("doctor", b.address, "--port 18600 --device rxe0 --peer-device rxe1", status=3)
    assert findings(ended) == [("port_down", "host2")] and message(ended) == "rxe1:1 is down" and not packets(ended)
    server.wait().expect()


def test_a_port_with_no_address_is_a_finding(a):
    add_port(a)
    a.shell("ip link set d0 up")
    assert findings(a.json("doctor", status=3)) == [("gid", "host1")]


def test_a_low_locked_memory_limit_is_a_finding_where_it_binds(a, b):
    limited = f"ulimit -l 64; exec setpriv --bounding-set=-ipc_lock {RDMAMETER}"
    server = b.script(f"{limited} serve --once --port 18600")
    ended = a.script(f"ulimit -l 64; exec {RDMAMETER} doctor {b.address} --port 18600 --json").wait().expect(3)
    assert findings(ended) == [("memlock", "host2")] and "64 KiB" in message(ended)
    server.wait().expect()


def test_a_device_that_may_not_be_opened_is_a_finding(a):
    a.shell("chmod 0 /dev/infiniband/uverbs0", undo="chmod 666 /dev/infiniband/uverbs0")
    ended = a.spawn("setpriv --bounding-set=-dac_override", RDMAMETER, "doctor --json").wait().expect(3)
    assert findings(ended) == [("permissions", "host1")] and "uverbs0 of rxe0" in message(ended)


def test_frames_too_small_for_the_ports_packets_are_a_finding(a):
    a.shell("mkdir -p /run/net && echo 1500 >/run/net/mtu && mount --bind /run/net/mtu /sys/class/net/eth0/mtu",
            undo="umount /sys/class/net/eth0/mtu")
    assert findings(a.json("doctor", status=3)) == [("mtu", "host1")]


def test_unequal_mtus_are_a_finding(a, b):
    b.shell("ip link set eth0 mtu 1500", undo="ip link set eth0 mtu 9000")
    ended = a.json("doctor", b.address, status=3)
    assert findings(ended) == [("mtu", "host1", "host2")]
    assert "4096 on rxe0 of host1, and 1024 on rxe0 of host2" in message(ended)


# The server sends nothing but its handshake until that has been echoed, so some packets go untried.
@pytest.mark.parametrize("at, match, direction, tried", [
    ("b", "", "from host1 to host2", {(0, False): False, (1, False): True}),
    ("a", "", "from host2 to host1", {(0, False): True, (1, False): False, (0, True): True}),
    ("ab", "", "both ways", {(0, False): False, (1, False): False}),
    ("b", LARGE, "from host1 to host2", {(0, False): True, (1, False): True, (0, True): False, (1, True): True}),
    ("a", LARGE, "from host2 to host1", {(0, False): True, (1, False): True, (0, True): True, (1, True): False}),
])
def test_dropped_packets_are_named_with_their_direction(a, b, at, match, direction, tried):
    for name in at:
        {"a": a, "b": b}[name].drop(match)
    ended = a.json("doctor", b.address, status=3)
    assert findings(ended) == [("large_packets_dropped" if match else "packets_dropped", "host1", "host2")]
    assert packets(ended) == tried
    assert f"{'only large' if match else 'RDMA'} packets are dropped {direction}" in message(ended)
    assert ("ping works" in message(ended)) == (not match)


def test_a_smaller_mtu_passes_where_large_packets_are_dropped(a, b):
    b.drop(LARGE)
    assert findings(a.json("doctor", b.address, "--mtu 1k")) == []


@pytest.mark.parametrize("match, options, cause, remedy", [
    ("", "lat", "RDMA packets are dropped from {} to host2", "UDP port 4791"),
    ("", "lat --cm", "RDMA packets are dropped from {} to host2", "UDP port 4791"),
    (LARGE, "bw --retries 1 --threads 2", "only large packets are dropped from {} to host2", "MTU"),
    (LARGE, "bw --qp-type ud --count 20", "only large packets are dropped from {} to host2", "MTU"),
    ("@th,64,8 lt 0x20 " + LARGE, "bw --retries 1", "packets pass both ways", "did not answer"),
])
def test_a_failed_run_names_the_cause_at_both_ends(a, b, match, options, cause, remedy):
    """The last match drops only packets with a reliable connection's opcode, which the probe does not send."""
    b.drop(match)
    server = b.spawn(RDMAMETER, "serve --once --port 18600")
    error = a.json(options, b.address, "--port 18600 --timeout 5s", status=1).error
    assert cause.format("host1") in error["message"] and remedy in error["remedy"]
    assert cause.format("the client") in server.wait().expect(1).err


def add_cable(a):
    """Joins two more devices, rxe1 and rxe2, in one guest."""
    a.shell("ip link add v1 type veth peer name v2 && sysctl net.ipv4.conf.all.accept_local=1 && for n in 1 2; do "
            "ip addr add 198.51.100.$n/24 dev v$n && ip link set v$n mtu 2200 up && "
            "rdma link add rxe$n type rxe netdev v$n; done",
            undo="rdma link del rxe1; rdma link del rxe2; ip link del v1; sysctl net.ipv4.conf.all.accept_local=0")


@pytest.mark.full
def test_a_port_that_goes_down_in_a_run_is_not_taken_for_a_filter(a):
    add_cable(a)
    job = a.script(f"exec {RDMAMETER} lat --device rxe1 --peer-device rxe2 --time 100s --timeout 5s --events --json "
                   "--verbose 2>/run/steps")
    a.shell("timeout 60 sh -c 'until grep -qs \"): run$\" /run/steps; do sleep 0.1; done' && ip link set v2 down")
    error = job.wait().expect(1).error
    assert "could not be tried: at host1, rxe1:1 is down" in error["message"] and "cable" in error["remedy"]


@pytest.mark.full
def test_of_several_adapters_the_one_that_drops_packets_is_named(a):
    add_cable(a)
    a.drop("ip daddr 198.51.100.2 " + LARGE)
    error = a.json("bw --device rxe0,rxe1 --peer-device rxe0,rxe2 --threads 2 --events --count 5",
                   "--retries 1 --qp-timeout 18", status=1).error
    assert "a probe of rxe1:1 then found that only large packets are dropped from" in error["message"]
