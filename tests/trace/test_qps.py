"""What `rdmameter trace` says of each QP, peer and adapter, of hangs, and of what it cannot see."""
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import free_port, wait_until
from libfabric2 import LIBFABRIC2, needs_libfabric2
from perftest_kit import listens
from traced import CONNECTED, PROBED, PROGRAMS, SUBJECT, Trace, check_write_bw, trace


@pytest.mark.parametrize("ours, theirs", [
    ("", ""), pytest.param("--stamp-every 64", "-l 4 -Q 4", marks=pytest.mark.full),
    pytest.param("--stamp-every 7", "--use_old_post_send", marks=pytest.mark.full),
])
def test_each_qp_of_stock_ib_write_bw_is_exact_and_has_its_peer(softnic, tmp_path, ours, theirs):
    port = free_port()
    command = f"-- ib_write_bw -F -d mlx5_3 -q 3 -n 200 -s 1000 -p {port} {theirs}"
    near, far = softnic("rails"), softnic("rails")
    server = far.start("trace --output", tmp_path / "server.json", command)
    wait_until(lambda: listens(port))
    client = trace(near, tmp_path, ours, command, "127.0.0.1")
    server.wait().expect()
    assert check_write_bw(client, Trace((tmp_path / "server.json").read_text(), None), 200, 1000) == "LID 69"
    used = {row["device"]: row["operations"] for row in client.all("adapter")}
    assert len(used) == 9 and {name for name in used if used[name]} == {"mlx5_3"} and not client.warnings


@pytest.mark.parametrize("signalled, said", [(1, "a write of 3000 B"), (0, "probably a write of 3000 B,")])
def test_a_failed_completion_names_its_qp_peer_adapter_operation_and_size(softnic, tmp_path, signalled, said):
    traced = trace(softnic("ib"), tmp_path, CONNECTED, f"wrong-key {signalled}")
    near, far = traced.all("queue_pair")
    assert [near[key] for key in ("operations", "failed", "flushed", "outstanding")] == [3, 1, 1, 0]
    message = traced.warnings["completion_error"]
    assert message.startswith(f"mlx5_0:1 QP {near['qp_num']} to LID 1 QP {far['qp_num']}: ")
    assert f"{said} failed with rem_access_err (10)" in message and len(traced.result["warnings"]) == 1


def test_a_hang_is_named_and_saved_and_a_report_does_not_end_the_command(softnic, tmp_path):
    file = tmp_path / "trace.json"
    process = softnic("ib").start("trace --hang-after 100ms --output", file, CONNECTED, "stuck 1")
    process.wait_for("has had 1 request(s) outstanding")
    wait_until(lambda: file.exists() and "stalled" in file.read_text())
    process.signal(signal.SIGURG)
    process.wait_for("is still running")
    so_far = Trace(file.read_text(), None)
    near, far = so_far.all("queue_pair")
    assert so_far.result["partial"] and near["outstanding"] == 1 and near["stall"]["seconds"] >= 0.1
    assert f"mlx5_0:1 QP {near['qp_num']} to LID 1 QP {far['qp_num']} has had" in process.err
    assert not near["stall"]["polled"] and "the command is not polling" in process.err
    os.kill(process.pid, signal.SIGUSR1)
    assert process.wait().expect().err.count("has had 1 request") == 1
    ended = Trace(file.read_text(), None)
    assert "partial" not in ended.result and (ended.total("outstanding"), ended.total("received_bytes")) == (0, 100)


def saved(file, condition):
    """The first that `trace` has saved, while its command runs, of which this holds."""
    def look():
        traced = Trace(file.read_text(), None) if file.exists() else None
        return traced if traced and condition(traced) else None
    return wait_until(look)


def test_a_stall_says_that_the_command_was_polling(softnic, tmp_path):
    softnic("ib").start("trace --hang-after 100ms --output", tmp_path / "t.json", CONNECTED, "unanswered 1")
    traced = saved(tmp_path / "t.json", lambda so_far: any(row.get("stall", {}).get("polled") for row in so_far.rows))
    assert "the path is cut" in {warning["code"]: warning for warning in traced.result["warnings"]}["stalled"]["remedy"]


def test_the_qps_of_a_process_that_has_ended_do_not_stall(softnic, tmp_path):
    """The second process's stall shows that the limit has passed for the first too."""
    script = f"{CONNECTED} abandon 1; echo next >&2; exec {CONNECTED} stuck 1"
    process = softnic("ib").start("trace --hang-after 200ms --output", tmp_path / "t.json", "sh -c", [script])
    traced = saved(tmp_path / "t.json", lambda so_far: any(
        "stall" in row and row["params"]["qp"] == 2 for row in so_far.all("queue_pair")))
    stalls = {row["params"]["qp"]: row["stall"] for row in traced.all("queue_pair") if "stall" in row}
    # On a busy machine it may have stalled while it lived.
    assert 0 not in stalls or stalls[0]["at_seconds"] + stalls[0]["seconds"] <= stalls[2]["at_seconds"], process.err


def test_any_process_that_is_stopped_is_named(softnic, tmp_path):
    script = f"{CONNECTED} stuck 1 & echo $! >&2; read _ <{tmp_path}/go; exec {CONNECTED} stuck 1"
    os.mkfifo(tmp_path / "go")
    process = softnic("ib").start("trace --hang-after 50ms sh -c", [script]).wait_for("posted")
    (tmp_path / "go").write_text("\n")
    first = int(re.search(r"^\d+$", process.wait_for("posted", 2).err, re.M)[0])
    os.kill(first, signal.SIGSTOP)
    try:
        process.wait_for(f"process {first} has been stopped")
    finally:
        os.kill(first, signal.SIGKILL)


@pytest.mark.full
def test_the_longest_pause_outlasts_many_later_ones(softnic, tmp_path):
    process = softnic("ib").start("trace --hang-after 10ms --output", tmp_path / "t.json", CONNECTED,
                                  "stuck-then-late 40").wait_for("outstanding for")
    time.sleep(1)
    process.signal(signal.SIGURG)
    process.wait_for("is still running")
    os.kill(process.pid, signal.SIGUSR1)
    process.wait().expect()
    pauses = Trace((tmp_path / "t.json").read_text(), None).result["trace"]["pauses"]
    assert len(pauses) <= 16 and max(pause["seconds"] for pause in pauses) >= 1


def test_the_result_is_saved_when_a_launcher_is_about_to_end_the_job(softnic, tmp_path):
    """mpirun sends SIGCONT first, and SIGKILL as soon as one rank has ended."""
    process = softnic("ib").start("trace --hang-after 1000s --output", tmp_path / "t.json", CONNECTED, "stuck 1")
    process.wait_for("posted").signal(signal.SIGCONT)
    wait_until((tmp_path / "t.json").exists)
    assert Trace((tmp_path / "t.json").read_text(), None).total("outstanding") == 1


@pytest.mark.parametrize("types, hidden", [(1, True), (2, True), (64, False)], ids=["qp", "cq", "pd"])
def test_a_program_that_takes_a_qps_queues_is_told_that_its_data_path_is_hidden(softnic, tmp_path, types, hidden):
    traced = trace(softnic("ib"), tmp_path, CONNECTED, f"take-queues {types}")
    assert traced.counts()["mlx5dv_init_obj"] == 1
    assert list(traced.warnings) == ["hidden_data_path"] * hidden and ("UCX_TLS" in traced.ended.err) == hidden


@pytest.mark.parametrize("mode, setting", [(f"devx {0x500}", "UCX_TLS"), (f"devx {0x200}", None),
                                           ("efa-queues 1", "FI_EFA_USE_DATA_PATH_DIRECT")])
def test_so_is_one_that_makes_a_qp_through_devx_or_takes_efas_queues(softnic, tmp_path, mode, setting):
    script = f"LD_PRELOAD=$LD_PRELOAD:{PROGRAMS}/direct.so exec {CONNECTED} {mode}"
    traced = trace(softnic("ib"), tmp_path, "sh -c", [script])
    assert list(traced.warnings) == ["hidden_data_path"] * bool(setting)
    assert not setting or setting in traced.ended.err


def test_a_qp_that_is_cast_to_an_extended_one_is_traced(refdev, tmp_path):
    traced = trace(refdev, tmp_path, SUBJECT, "cast 6", env={"REFDEV_WR": 1})
    assert traced.total("operations") == traced.counts()["ibv_wr_complete"] == 6


def test_sigcont_reaches_a_stopped_command(host):
    process = host.start("trace sh -c", ["echo $$ >&2; echo stops >&2; kill -STOP $$; exit 7"])
    stat = Path(f"/proc/{process.wait_for('stops').err.split()[0]}/stat")
    wait_until(lambda: ") T " in stat.read_text())
    os.kill(process.pid, signal.SIGCONT)
    process.wait().expect(7)


def test_a_qp_from_the_providers_own_call_is_traced(softnic, tmp_path):
    traced = trace(softnic("ib"), tmp_path, CONNECTED, "own-qp 4")
    assert traced.timed()["mlx5dv_create_qp"] == 1 and traced.timed("completion") == {"send": 4, "recv": 4}


@pytest.mark.parametrize("device, counters, warnings", [
    ("mlx5_0", {"symbol_error": 3}, ["link_errors"]), ("mlx5_0", {"port_xmit_data": 10**9}, ["hidden_data_path"]),
    ("mlx5_0", {"port_xmit_data": 10**8, "port_rcv_data": 10**10}, []),  # it acknowledges a peer's writes
    ("mlx5_1", {"symbol_error": 3, "port_xmit_data": 10**9}, []),
])
def test_the_counters_of_the_ports_that_it_uses_give_warnings(softnic, tmp_path, device, counters, warnings):
    host = softnic("rails", ibp1s0=None, **{f"mlx5_{n}": None for n in range(2, 8)})
    used = trace(host, tmp_path, CONNECTED, "late 0").all("queue_pair")[0]["device"]
    device = used if device == "mlx5_0" else ({"mlx5_0", "mlx5_1"} - {used}).pop()
    folder = host.sysfs / f"class/infiniband/{device}/ports/1/counters"
    script = "".join(f"echo {value} >{folder}/{name}; " for name, value in counters.items()) + f"{CONNECTED} late 0"
    traced = trace(host, tmp_path, "sh -c", [script])
    assert list(traced.warnings) == warnings
    assert {row["device"]: row["counters"] for row in traced.all("adapter") if row["counters"]} == {device: counters}


def test_each_call_has_its_share_of_the_run(refdev, tmp_path):
    traced = trace(refdev, tmp_path, SUBJECT, "writes 100")
    for row in traced.all("call"):
        assert row["share"] == pytest.approx(row["total_ns"] / 1e9 / traced.result["trace"]["seconds"], rel=1e-4)


@pytest.mark.full
def test_a_hundred_thousand_qps_are_all_counted_in_bounded_memory(refdev, tmp_path):
    """The reference device has 65,536, so two processes have a device each."""
    script = f"for n in 1 2; do touch {tmp_path}/$n; REFDEV_FILE={tmp_path}/$n {SUBJECT} many 50000; done"
    traced = trace(refdev, tmp_path, "sh -c", [script])
    alone = refdev.spawn(SUBJECT, "many 50000").wait().expect()
    assert traced.total("queue_pairs", "adapter") == traced.total("operations", "adapter") == 100000
    assert len(traced.all("queue_pair")) == 256 and "and 99990 more" in traced.ended.err
    assert max(map(int, traced.ended.out.split())) - int(alone.out) < 160 * 1024


@pytest.mark.full
def test_closed_qps_make_room_and_stay_in_the_sums(refdev, tmp_path):
    script = f"for n in 1 2 3; do touch {tmp_path}/$n; REFDEV_FILE={tmp_path}/$n {SUBJECT} one-by-one 50000; done"
    traced = trace(refdev, tmp_path, "sh -c", [script])
    assert traced.result["trace"]["queue_pairs"] == traced.total("operations", "adapter") == 150000
    assert traced.total("bytes", "adapter") == 8 * 150000 and not traced.warnings


@needs_libfabric2
def test_the_newer_providers_own_calls_are_timed(softnic, tmp_path):
    """libfabric 2 comes with a newer libmlx5. NCCL finds the function as this does."""
    traced = trace(softnic("ib"), tmp_path, CONNECTED, "dma-buf 1", env=LIBFABRIC2)
    assert traced.of("call")["mlx5dv_reg_dmabuf_mr"]["failed"] == traced.timed()["mlx5dv_reg_dmabuf_mr"] == 1


def test_a_child_that_detaches_itself_is_named_or_waited_for(refdev, tmp_path):
    def detached(gate):
        os.mkfifo(tmp_path / gate)
        return [f"setsid -f sh -c 'timeout 100 cat {tmp_path / gate}; exec {SUBJECT} writes 7'; echo left >&2"]

    left = trace(refdev, tmp_path, "sh -c", detached("first"))
    (tmp_path / "first").write_text("")
    assert "outlives the command" in left.warnings["still_running"] and not left.rows
    process = refdev.start("trace --wait-all --output", tmp_path / "all.json", "sh -c", detached("second"))
    process.wait_for("left")
    (tmp_path / "second").write_text("")
    process.wait().expect()
    whole = Trace((tmp_path / "all.json").read_text(), None)
    assert whole.counts()["ibv_post_send"] == 7 and not whole.warnings


def test_the_timeline_has_the_programs_own_sites(host, tmp_path):
    traced = trace(host, tmp_path, "--timeline", tmp_path / "t.json", PROBED, "spans 5")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert {event["cat"] for event in events} == {"site"} and len(events) == sum(traced.counts("site").values()) >= 5
