"""The compatible commands on a real kernel stack, against a stock perftest and against each other."""
import itertools

import pytest

from harness import BUILD, wait_until
from perftest_kit import OURS, SIZED, STOCK, banner, calibrated, check_both_roles, check_run, matrix, row, stock_version

PORTS = itertools.count(19000)
LATE_LISTENER = [f"LD_PRELOAD={BUILD}/tests/late-listener.so"]
# An emulated guest takes longer over a burst than the usual 67 ms, and Linux 6.1's Soft-RoCE breaks a connection
# on which it times out twice: see docs/testing.md. This gives it 4 s.
ACK_TIMEOUT = "-u 20"


def start_pair(a, b, command, both, client="", server="", folders=(OURS, OURS), address=None):
    port = next(PORTS)
    listening = b.spawn([folders[1] / command], both, server, f"-p {port}")
    if folders[0] != OURS:
        b.await_listener(port, cm=bool({"-R", "-z"} & set(both.split())))
    return a.spawn([folders[0] / command], both, client, f"-p {port}", address or b.address), listening


def pair(*arguments, status=0, **settings):
    """An end that fails is reported at once, since a stock peer may then wait for ever."""
    jobs = start_pair(*arguments, **settings)
    wait_until(lambda: any(job.outcome.exists() for job in jobs), "either end")
    for job in sorted(jobs, key=lambda job: not job.outcome.exists()):
        job.wait().expect(status)
    return [job.wait() for job in jobs]


@pytest.mark.parametrize("command, options", matrix())
def test_both_roles_complete_against_stock(a, b, command, options):
    count = 5 if "-a" in options else 20
    both = f"-F {ACK_TIMEOUT} {options}" + ("" if "-D" in options else f" -n {count}")
    # A window of one second must hold many messages.
    if command in SIZED and "-D" in options:
        both += " -s 2048"
    if "-a" in options:
        both += " -t 1"
    # Between guests Soft-RoCE takes seconds over a read of 8 MiB, so both ends share one.
    if "-a" in options and "read" in command:
        b = a

    def run(folders):
        patient = ["--timeout 60" * (folder == OURS) for folder in folders]
        return pair(a, b, command, both, *patient, folders=folders)

    check_both_roles(run, "rxe", command, options, count)


@pytest.mark.parametrize("folders", [(STOCK, OURS), (OURS, STOCK)], ids=["server", "client"])
def test_long_messages_cross_both_ways_on_several_qps_in_order(a, b, folders):
    counters = "cd /sys/class/infiniband/rxe0/ports/1/hw_counters; cat out_of_seq_request send_rnr_err"
    before = [guest.shell(counters).out for guest in (a, b)]
    ends = calibrated(lambda: pair(a, b, "ib_send_bw", f"-F -q 3 -b -n 20 {ACK_TIMEOUT}", folders=folders))
    ours = ends[folders.index(OURS)]
    check_run(ours, "ib_send_bw", "-q 3 -b", 20)
    assert row(ours)[0] == 65536 and [guest.shell(counters).out for guest in (a, b)] == before


@pytest.mark.parametrize("command, options", [
    ("ib_send_lat", ""), ("ib_send_lat", "-e"), ("ib_send_lat", "-c UD"), ("ib_write_lat", ""), ("ib_read_bw", "-q 3"),
    ("ib_send_bw", "-b -q 3"), ("ib_send_bw", "-b -q 3 --use-srq"), ("ib_send_bw", "-b -q 3 -c UD")])
def test_a_stock_server_that_is_late_to_listen_is_dialled_again(a, b, command, options):
    def run():
        both = f"-F -R {options} -n 20 -s 64 -p {next(PORTS)}"
        server = b.spawn("env", LATE_LISTENER, [STOCK / command], both)
        return a.spawn([OURS / command], both, "--timeout 60", b.address).wait().expect(), server.wait().expect()

    check_run(calibrated(run)[0], command, f"-R {options} -s 64", 20)


@pytest.mark.parametrize("command, options", [("ib_send_bw", ""), ("ib_send_lat", "-c UD"), ("ib_write_bw", "-q 3")])
def test_a_stock_client_is_never_refused_however_slow_we_are_to_listen(a, b, command, options):
    """Version 6.06 crashes when it is."""
    def run():
        port = next(PORTS)
        both = f"-F -R {options} -n 20 -s 64 -p {port}"
        server = b.spawn("env", LATE_LISTENER, [OURS / command], both, "--timeout 60")
        b.await_listener(port, cm=True)
        client = a.spawn([STOCK / command], both, b.address).wait().expect()
        assert "RDMA CM event error" not in client.err
        return client, server.wait().expect()

    check_run(calibrated(run)[1], command, f"-R {options} -s 64", 20)


@pytest.mark.parametrize("command, options, facts", [
    ("ib_write_bw", "--rdma_cm -q 3", {"rdma_cm QPs": "ON", "Data ex. method": "rdma_cm"}),
    ("ib_read_lat", "--comm_rdma_cm", {"rdma_cm QPs": "OFF", "Data ex. method": "rdma_cm"}),
    ("ib_rdma_bw", "--cma", {"rdma_cm QPs": "ON", "TX depth": "20"}),
    ("ib_rdma_lat", "-c", {"rdma_cm QPs": "ON"}),
    ("ib_send_bw", "--use-srq --events -b -q 3", {"Using SRQ": "ON"}),
    ("ib_send_lat", "-R -c UD", {"Connection type": "UD", "Max inline data": "188[B]"}),
    ("ib_send_bw", "-c UD", {"Connection type": "UD", "GID index": "1"}),
    ("ib_write_lat", "--write_with_imm -e --ipv6", {"GID index": "2"}),
    ("ib_write_bw_postlist", "-c UC -s 256", {"Post List": "20", "Max inline data": "400[B]"}),
])
def test_two_ends_of_ours_complete(a, b, command, options, facts):
    ends = pair(a, b, command, f"{options} {ACK_TIMEOUT} -n 20")
    for ended in ends:
        check_run(ended, command, options, 20)
    assert facts.items() <= banner(ends[0]).items()


@pytest.mark.parametrize("options", ["--ipv6-addr --ipv6", "-R"])
def test_ipv6_carries_everything(a, b, options):
    assert banner(pair(a, b, "ib_write_bw", f"{options} -n 5", address=b.address6)[0])["GID index"] == "2"


@pytest.mark.parametrize("folders", [(OURS, OURS), (OURS, STOCK), (STOCK, OURS)], ids=["ours", "client", "server"])
def test_datagrams_reach_a_multicast_group(a, b, folders):
    # Soft-RoCE does not join a group at the IP layer, so this is the one that every host is in.
    group = "0xff:2:0:0:0:0:0:0:0:0:0:0:0:0:0:1"
    ends = pair(a, b, "ib_send_bw", f"-F --mcg --MGID {group} -x 2 -n 20 -s 64", folders=folders)
    assert all(" MGID: 255:02:00:00:00:00:00:00:00:00:00:00:00:00:00:01\n" in ended.out for ended in ends)
    assert row(ends[1])[1] == 20


@pytest.mark.full
def test_the_type_of_service_is_on_the_packets(a, b):
    b.drop("ip dscp cs3")
    pair(a, b, "ib_write_bw", "-R -n 5 --timeout 3")
    ends = pair(a, b, "ib_write_bw", "-R -n 5 --timeout 3 --tos 96", status=1)
    assert all("rdmameter: error in step" in ended.err for ended in ends)


def test_a_completion_vector_is_the_devices_to_refuse(a, b):
    assert "Using rxe0_comp0" in pair(a, b, "ib_read_lat", "-n 5 -e --vector 0")[0].out
    assert all("completion vectors" in ended.err for ended in pair(a, b, "ib_read_lat", "-e --vector 99", status=1))


def test_huge_pages_are_taken_from_the_pool(a, b):
    assert "huge" in pair(a, b, "ib_write_bw", "-n 5", "--use_hugepages", status=1)[0].err
    a.shell("echo 4 >/proc/sys/vm/nr_hugepages", undo="echo 0 >/proc/sys/vm/nr_hugepages")
    pair(a, b, "ib_write_bw", "-n 5", "--use_hugepages")


@pytest.mark.parametrize("client", [OURS, STOCK], ids=["ours", "stock"])
def test_lost_datagrams_end_the_run_and_are_counted(a, b, client):
    b.drop("numgen inc mod 10 == 3")
    ends = pair(a, b, "ib_send_bw", "-F -c UD -n 100", server="--timeout 4", folders=(client, OURS))
    for ended in ends[client != OURS:]:
        assert row(ended)[1] == 90 and "10 messages were lost" in ended.err


def test_both_ends_describe_a_path_that_drops_rdma(a, b):
    b.drop()
    for ended in pair(a, b, "ib_write_bw", "-n 5 --timeout 3", status=1):
        assert "in step 'run'" in ended.err and ended.err.count("MTU 4096, active") == 2


def test_a_device_that_rdma_cm_does_not_use_is_an_error(a, b):
    b.shell("ip link add d0 type dummy && ip addr add 198.51.100.2/24 dev d0 && ip link set d0 up && "
            "rdma link add rxe1 type rxe netdev d0", undo="rdma link del rxe1; ip link del d0")
    assert "not an address of rxe1:1" in pair(a, b, "ib_write_bw", "-R", server="-d rxe1", status=1)[1].err


def failed_dial(a, *arguments):
    return a.spawn([OURS / "ib_write_bw"], "-R --timeout 5 -p 19997", *arguments).wait().expect(1).err


def test_a_dial_that_finds_no_listener_says_so(a, b):
    assert "nothing listens there" in failed_dial(a, b.address)


@pytest.mark.full
@pytest.mark.parametrize("address", ["192.0.2.77", "203.0.113.1"], ids=["silent", "unrouted"])
def test_a_dial_with_no_route_says_so(a, address):
    assert "there is no route to it" in failed_dial(a, address)


@pytest.mark.full
def test_a_dial_that_is_dropped_says_so(a, b):
    b.drop()
    assert "nothing answered" in failed_dial(a, b.address)


@pytest.mark.full
def test_a_dial_that_is_rejected_says_so(a, b):
    b.shell("ip addr add 192.0.2.22/24 dev eth0", undo="ip addr del 192.0.2.22/24 dev eth0")
    b.spawn([OURS / "ib_write_bw"], "-R -p 19997 --bind_source_ip 192.0.2.22")
    b.await_listener(19997, cm=True)
    assert "it rejected the connection" in failed_dial(a, b.address)


@pytest.mark.full
def test_a_dial_over_the_wrong_device_says_so(a, b):
    a.shell("ip link add d0 type dummy && ip addr add 198.51.100.1/24 dev d0 && ip link set d0 up",
            undo="ip link del d0")
    assert "no RDMA device of this host has a route" in failed_dial(a, "198.51.100.2")
    a.shell("rdma link add rxe1 type rxe netdev d0", undo="rdma link del rxe1")
    assert "from rxe1, which -d names: the route to it starts from 192.0.2.1" in failed_dial(a, "-d rxe1", b.address)


@pytest.mark.full
@pytest.mark.parametrize("kibibytes", [0, 32, 128])
def test_a_low_locked_memory_limit_is_named_with_rdma_cm(a, b, kibibytes):
    b.spawn([OURS / "ib_write_bw"], "-R -p 19996")
    b.await_listener(19996, cm=True)
    limited = f"ulimit -l {kibibytes}; exec setpriv --bounding-set=-ipc_lock"
    assert "(ulimit -l) is" in a.script(f"{limited} {OURS}/ib_write_bw -R -p 19996 {b.address}").wait().expect(1).err


@pytest.mark.full
@pytest.mark.parametrize("command", ["ib_write_bw", "ib_read_bw"])
@pytest.mark.parametrize("client", [OURS, STOCK], ids=["ours", "stock"])
def test_data_is_validated_over_rdma_cm(a, b, command, client):
    if client == STOCK and stock_version() < 6.29:
        pytest.skip("--data_validation needs a stock perftest 6.29: set STOCK_PERFTEST")
    ends = pair(a, b, command, f"-F -R {ACK_TIMEOUT} --data_validation -s 2048 -t 32 -n 128", folders=(client, OURS))
    assert "VALIDATION: PASSED - 128 chunks" in ends[command == "ib_write_bw"].out


@pytest.mark.parametrize("options, match", [("", "tcp dport 19999"), ("-z", "udp dport 4791")])
def test_the_passive_end_notices_that_a_stock_clients_host_has_died(a, b, options, match):
    server = b.script(f"exec {OURS}/ib_read_bw -p 19999 -n 100000000 -s 8 --timeout 4 {options} >/run/passive")
    b.shell("until grep -qs Waiting /run/passive; do sleep 0.1; done", undo="rm /run/passive")
    a.spawn([STOCK / "ib_read_bw"], f"-F -p 19999 -n 100000000 -s 8 -t 1 {options}", b.address)
    b.shell("until grep -qs bytes /run/passive; do sleep 0.1; done")
    b.shell("nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }; "
            f"add rule inet t in {match} drop'", undo="nft delete table inet t")
    assert "in step 'run': the client at 192.0.2.1" in server.wait().expect(1).err


@pytest.mark.parametrize("options, works, status", [
    ("--use_cuda 1", "peermem", 0), ("--use_cuda_bus_id 0000:3b:00.0 --use_cuda_dmabuf", "export,import", 0),
    ("--use_cuda=1 --use_cuda_dmabuf", "peermem", 1)])
def test_buffers_are_on_a_gpu(a, b, options, works, status):
    server = b.spawn([OURS / "ib_write_bw"], "-p 19998")
    stand_in = [f"LD_PRELOAD={BUILD}/tests/libcuda.so.1", f"STAND_IN_GPU={works}"]
    client = a.spawn("env", stand_in, [OURS / "ib_write_bw"], options, "-n 5 -p 19998", b.address).wait().expect(status)
    server.wait().expect(status)
    assert "dma-buf" in client.err if status else "bytes of GPU buffer on CUDA device 1\n" in client.out
