"""libfabric programs under `rdmameter trace`."""
import pytest

from harness import free_port, wait_until
from libfabric2 import LIBFABRIC2, each_libfabric, needs_libfabric2
from perftest_kit import listens
from traced import PROGRAMS, Trace, trace

COUNT, SIZE, GOODBYE = 5, 8192, 4  # after its messages, each end sends one more of four bytes


def pingpong(near, far, folder, options, library, ours=""):
    port, environment = free_port(), {**library, "FI_TCP_IFACE": "lo"}
    command = f"-- fi_pingpong {options} -I {COUNT} -S {SIZE}"
    server = far.start("trace --output", folder / "server.json", ours, command, f"-B {port}", env=environment)
    wait_until(lambda: listens(port))
    client = trace(near, folder, ours, command, f"-P {port} 127.0.0.1", env=environment)
    ended = server.wait().expect()
    return client, Trace((folder / "server.json").read_text(), ended)


def taken(end, names):
    """The calls that did not come back with FI_EAGAIN."""
    return sum(row["operations"] - row.get("empty", {}).get("operations", 0)
               for name, row in end.of("call").items() if name in names)


def check(client, server):
    for end, other in (client, server), (server, client):
        assert taken(end, ("fi_send", "fi_tsend", "fi_sendmsg", "fi_tsendmsg")) == COUNT + 1
        assert end.counts("completion") == {"send": COUNT + 1, "recv": COUNT + 1}
        assert end.counts()["fi_getinfo"] >= 1 == end.counts()["fi_fabric"] == end.counts()["fi_endpoint"]
        sums = [end.total(key, "adapter") for key in ("operations", "bytes", "received", "outstanding")]
        assert sums == [COUNT + 1, COUNT * SIZE + GOODBYE, COUNT + 1, 0]
        (peer,) = end.all("peer")
        assert {peer["peer"]} == {row["address"] for row in other.all("queue_pair") if row["api"] == "libfabric"}
        assert not {"ibv_post_send", "ibv_wr_complete", "ibv_poll_cq", "ibv_start_poll"} & set(end.counts())


@each_libfabric
@pytest.mark.parametrize("options", ["-p shm -e rdm", pytest.param("-p tcp -e msg", marks=pytest.mark.full),
                                     pytest.param("-p tcp -e rdm -m tagged", marks=pytest.mark.full)])
def test_counts_are_exact_on_software_providers(host, tmp_path, options, library):
    client, server = pingpong(host, host, tmp_path, options, library)
    check(client, server)
    assert client.timed("completion") == client.counts("completion")
    assert client.of("message")["send"]["bytes"] == COUNT * SIZE + GOODBYE


@pytest.mark.full
@each_libfabric
@pytest.mark.parametrize("ours", ["", "--stamp-every 3"])
def test_counts_are_exact_on_efa_and_what_reaches_verbs_is_not_counted_again(softnic, tmp_path, library, ours):
    client, server = pingpong(softnic("efa"), softnic("efa"), tmp_path, "-p efa -e rdm", library, ours)
    check(client, server)
    assert [row["api"] for row in client.all("queue_pair") if row.get("under_libfabric")] == ["verbs"]


def endpoint(host, folder, library, provider, mode, ours=""):
    environment = {**library, "FI_TCP_IFACE": "lo", "PROVIDER": provider}
    return trace(host, folder, ours, PROGRAMS / "endpoint", mode, env=environment)


@each_libfabric
def test_rma_and_atomics_are_counted_exactly(host, tmp_path, library):
    traced = endpoint(host, tmp_path, library, "shm", "one-sided 3")
    assert [taken(traced, [name]) for name in ("fi_write", "fi_read", "fi_fetch_atomic", "fi_inject_write")] == [3] * 4
    assert traced.counts("completion") == {"write": 3, "read": 3, "other": 3}
    (peer,) = traced.all("peer")
    assert [peer[key] for key in ("operations", "bytes", "outstanding")] == [12, 3 * (1000 + 300 + 8 + 16), 0]
    assert not traced.warnings


@each_libfabric
def test_a_peers_writes_with_data_are_received(host, tmp_path, library):
    traced = endpoint(host, tmp_path, library, "shm", "with-data 3")
    (adapter,) = traced.all("adapter")
    assert traced.counts("completion") == {"write": 3, "recv": 3}
    assert [adapter[key] for key in ("operations", "received", "queue_pairs")] == [3, 3, 1]
    assert adapter["received_bytes"] == traced.of("message")["recv"]["bytes"]


@pytest.mark.full
def test_posts_that_are_refused_again_and_again_are_no_progress(host, tmp_path):
    traced = endpoint(host, tmp_path, {}, "shm", "refused 4", "--hang-after 1s")
    assert traced.of("call")["fi_send"]["empty"]["operations"] and traced.result["trace"]["pauses"]


@each_libfabric
def test_a_failed_completion_has_its_operation_and_size_and_a_cancelled_one_is_a_flush(host, tmp_path, library):
    traced = endpoint(host, tmp_path, library, "shm", "truncated 1")
    (failure,) = [row["failure"] for row in traced.all("queue_pair") if "failure" in row]
    assert (failure["status"], failure["op"], failure["size_bytes"]) == ("FI_ETRUNC", "recv", 10)
    assert [traced.total(key) for key in ("failed", "flushed", "outstanding")] == [1, 1, 0]
    assert [warning["code"] for warning in traced.result["warnings"]] == ["completion_error"]


@needs_libfabric2
def test_tcp_still_knows_a_domain_by_its_table(host, tmp_path):
    traced = endpoint(host, tmp_path, LIBFABRIC2, "tcp", "per-thread 4")
    assert traced.counts("completion") == {"send": 4, "recv": 4}


@pytest.mark.full
@needs_libfabric2
def test_each_version_of_fi_getinfo_reaches_its_own(host, tmp_path):
    """Our plug-in is built against Debian's, and so must not get the newest struct fi_info."""
    traced = trace(host, tmp_path, host.program, "lat --device fi:shm --count 10 --warmup 0", env=LIBFABRIC2)
    assert traced.counts()["fi_getinfo"] >= 2 and traced.counts("completion")["recv"] >= 20
