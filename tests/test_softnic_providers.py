"""Our commands on the real libmlx5 and libefa."""
import pytest

from harness import BUILD, OPS
from perftest_kit import OURS, STOCK, calibrated, check_run, pair, row

DEVICES = {"rails": "mlx5_0", "efa": "fi:efa"}


def two_hosts(softnic, layout, **changes):
    """The client's host, and the arguments that reach a server on another."""
    return softnic(layout, **changes), softnic(layout).serve().at


def devices(ended):
    return [end["device"].split("/")[0] for end in ended.result["ends"]]


def verified_ops(ended):
    assert all(row["status"] == "ok" and row["verified"] for row in ended.rows)
    return list(dict.fromkeys(row["op"] for row in ended.rows))


@pytest.mark.parametrize("layout", DEVICES)
def test_survey_runs_every_operation(softnic, layout):
    client, server = two_hosts(softnic, layout)
    ended = client.json("survey", server, "--count 5 --warmup 0")
    assert devices(ended) == [DEVICES[layout]] * 2
    rows = [row for row in ended.rows if row["test"] != "connect"]
    assert {(row["test"], row["op"], row["status"]) for row in rows} == {
        (test, op, "ok") for test in ("lat", "bw") for op in OPS}


@pytest.mark.parametrize("layout", DEVICES)
def test_every_operation_delivers_the_right_bytes(softnic, layout):
    client, server = two_hosts(softnic, layout)
    ended = client.json("bw", server, "--op all --verify --size 64k --count 20 --warmup 0")
    assert devices(ended) == [DEVICES[layout]] * 2 and verified_ops(ended) == OPS


@pytest.mark.parametrize("options, ops", [
    ("bw --post-api classic --bidir", OPS), ("bw --post-api wr --batch 4", OPS), ("bw --sge 3", OPS[:5]),
    ("lat --events", ["send", "write-imm", "read"]), ("bw --qp-type uc", OPS[:2]), ("lat --qp-type ud", OPS[:2]),
])
def test_each_way_to_post_delivers_the_right_bytes(softnic, options, ops):
    ended = softnic("ib").json(options, "--op", ",".join(ops), "--verify --size 24,1k --count 12 --warmup 0")
    assert verified_ops(ended) == ops


@pytest.mark.parametrize("ours", ["client", "server"])
def test_ib_write_bw_runs_against_stocks(softnic, ours):
    folders = (OURS, STOCK) if ours == "client" else (STOCK, OURS)
    host = softnic("ib")
    ends = calibrated(lambda: pair(host, "ib_write_bw", "-F -n 200", folders=folders))
    own, stock = ends if ours == "client" else reversed(ends)
    check_run(own, "ib_write_bw", "", 200)
    assert row(own)[:2] == row(stock)[:2] == [65536, 200]


@pytest.mark.parametrize("command, options", [("ib_write_bw", "--use-null-mr"), ("ib_send_bw", "--use-srq -q 2")])
def test_what_the_reference_device_lacks_works(softnic, command, options):
    client, _ = pair(softnic("ib"), command, f"{options} -s 64 -n 600")
    check_run(client, command, "", 1200 if "-q" in options else 600)


def test_gpu_memory_is_registered_as_a_dma_buf(softnic):
    host = softnic("ib")
    host.environment["LD_PRELOAD"] = f"{BUILD}/tests/libcuda.so.1:{host.environment['LD_PRELOAD']}"
    ended = host.json("bw --memory cuda:0 --op all --verify --size 8,64k --count 12", env={"STAND_IN_GPU": "export"})
    assert verified_ops(ended) == OPS
    assert {row["settings"]["gpu_registration"] for row in ended.rows} == {"dma-buf"}


@pytest.mark.parametrize("status, said", [(4, "protection"), (10, "access"), (12, "retry")])
def test_an_error_completion_fails_the_run_with_its_cause(softnic, status, said):
    client, server = two_hosts(softnic, "ib", mlx5_0={"limits": {"fail_at": 50, "fail_status": status}})
    assert said in client.json("bw", server, "--size 8 --count 200", status=1).error["message"]


def test_a_port_that_goes_down_during_a_run_is_named(softnic):
    host, peer = softnic("ib"), softnic("ib")
    client = host.start("bw", peer.serve().at, "--size 8 --time 100s --qp-timeout 8 --json", env={"SOFTNIC_LOG": 1})
    client.wait_for("is ready")
    (host.sysfs / "class/infiniband/mlx5_0/ports/1/state").write_text("1: DOWN\n")
    message = client.wait().expect(1).error["message"]
    assert "mlx5_0" in message and "down" in message
