"""`rdmameter trace` on the reference device."""
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, RDMAMETER, ROOT, document, free_port, wait_until
from traced import PROGRAMS, SUBJECT, Trace, trace


@pytest.fixture
def fickle(refdev):
    refdev.environment.update(LD_PRELOAD=f"{PROGRAMS}/fickle.so:{refdev.environment['LD_PRELOAD']}", REFDEV_WR="1")
    return refdev


def test_stock_perftest_makes_1000_posts_and_its_stall_shows(refdev, tmp_path):
    port = free_port()
    device = {"REFDEV_LATENCY_NS": 1000, "REFDEV_SPIKE_NS": 5e6, "REFDEV_SPIKE_EVERY": 600}
    refdev.spawn(f"ib_read_lat -F -n 1000 -p {port}")
    wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
    traced = trace(refdev, tmp_path, f"-- ib_read_lat -F -n 1000 -p {port} 127.0.0.1", env=device)
    latency = traced.of("completion")["read"]["latency_ns"]
    assert traced.counts()["ibv_post_send"] == latency["count"] == 1000
    assert latency["min"] >= 1990 and latency["max"] >= 4.99e6
    assert "t_typical" in traced.ended.out and "ibv_post_send" in traced.ended.err


@pytest.mark.parametrize("clock", ["auto", "monotonic"])
def test_calls_completions_and_sizes_are_counted_and_errno_and_wr_id_untouched(sanitized, tmp_path, clock):
    traced = trace(sanitized, tmp_path, "--clock", clock, SUBJECT, "writes 500")
    once = "get_device_list open_device alloc_pd reg_mr create_cq create_qp modify_qp destroy_qp destroy_cq"
    assert traced.counts() == {"ibv_post_send": 500, "ibv_poll_cq": 1000, **{f"ibv_{name}": 1 for name in once.split()}}
    polls = traced.of("call")["ibv_poll_cq"]
    assert polls["empty"]["operations"] == polls["empty"]["latency_ns"]["count"] == polls["latency_ns"]["count"] == 500
    assert traced.counts("completion") == traced.timed("completion") == {"write": 500}
    assert traced.of("message")["write"]["sizes"] == [{"below_bytes": 16, "count": 500, "bytes": 4000}]
    costs = [row["total_ns"] + row.get("empty", {}).get("total_ns", 0) for row in traced.of("call").values()]
    assert costs == sorted(costs, reverse=True) and not traced.warnings and traced.ended.out == ""


@pytest.mark.parametrize("mode, call, op", [("writes", "ibv_post_send", "write"), ("lists", "ibv_post_send", "read"),
                                            ("builders", "ibv_wr_complete", "send")])
@pytest.mark.parametrize("every", [1, 64])
def test_one_call_in_n_is_timed_and_all_are_counted(refdev, tmp_path, mode, call, op, every):
    traced = trace(refdev, tmp_path, f"--stamp-every {every}", SUBJECT, mode, "640",
                   env={"REFDEV_WR": 1, "REFDEV_LATENCY_NS": 50000})
    assert traced.counts()[call] == traced.counts("completion")[op] == 640
    assert traced.timed()[call] == traced.timed("completion")[op] == traced.counts("message")[op] == 640 // every
    assert traced.of("message")[op]["sampled"] == (every > 1)
    # Paired with a later post, a completion would seem to beat the device.
    assert traced.of("completion")[op]["latency_ns"]["min"] >= 99000


def test_unsignalled_requests_have_a_size_and_no_completion(refdev, tmp_path):
    traced = trace(refdev, tmp_path, SUBJECT, "lists 50")
    assert {op: row["bytes"] for op, row in traced.of("message").items()} == {"write": 15000, "read": 50 * 4096}
    assert traced.counts("completion") == {"read": 50}


def test_refused_posts_are_failures_and_keep_the_rest_in_step(refdev, tmp_path):
    traced = trace(refdev, tmp_path, SUBJECT, "overfill 200")
    assert traced.of("call")["ibv_post_send"]["failed"] == 200 and "200 posts" in traced.warnings["queue_full"]
    assert traced.timed("completion") == traced.counts("message") == {"write": 128}
    assert traced.of("call")["ibv_post_send"]["failures"] == {"ENOMEM": 200}
    assert [traced.total(key) for key in ("operations", "bytes", "outstanding")] == [128, 1024, 0]


@pytest.mark.parametrize("options", ["", "--clock monotonic", "--stamp-every 3"])
def test_built_posts_stay_in_step_when_they_overlap_or_are_aborted_or_refused(fickle, tmp_path, options):
    traced = trace(fickle, tmp_path, options, SUBJECT, "tangled 100")
    posts, reads, writes = traced.of("call")["ibv_wr_complete"], *map(traced.of("message").get, ("read", "write"))
    assert (posts["operations"], posts["failed"], traced.counts("completion")) == (600, 200, {"read": 6500})
    assert traced.timed("completion") == {"read": reads["operations"]}
    assert (reads["bytes"], writes["bytes"]) == (4096 * reads["operations"], 100 * writes["operations"])
    if "--stamp-every" not in options:
        assert (posts["latency_ns"]["count"], reads["operations"], writes["operations"]) == (600, 6500, 7000)
    assert (traced.total("operations"), traced.total("bytes")) == (13500, 6500 * 4096 + 7000 * 100)
    assert traced.total("outstanding") == 0 and posts["failures"] == {"ENOMEM": 200}


@pytest.mark.parametrize("extended", [0, 1])
def test_failures_and_empty_waits_are_apart_and_inner_calls_are_not_counted(refdev, tmp_path, extended):
    calls = trace(refdev, tmp_path, SUBJECT, "refusals 7", env={"REFDEV_WR": extended}).of("call")
    assert calls["ibv_create_comp_channel"]["failed"] == calls["ibv_query_port"]["operations"] == 7
    assert calls["ibv_create_comp_channel"]["failures"] == {"EOPNOTSUPP": 7}
    assert (calls["ibv_get_async_event"]["failed"], calls["ibv_get_async_event"]["empty"]["operations"]) == (0, 7)


def test_a_provider_may_replace_its_functions(fickle, tmp_path):
    traced = trace(fickle, tmp_path, SUBJECT, "transition 30")
    assert traced.ended.out == "replacements: 30 30\n"
    assert traced.counts()["ibv_post_send"] == traced.counts()["ibv_wr_complete"] == 60
    assert traced.timed("completion") == {"send": 60, "recv": 60, "write": 60}
    assert "ibv_create_qp" not in traced.counts()


def test_a_program_may_wrap_the_functions_itself(refdev, tmp_path):
    assert trace(refdev, tmp_path, SUBJECT, "wrapping 9").counts()["ibv_post_send"] == 9


def test_extended_polls(fickle, tmp_path):
    traced = trace(fickle, tmp_path, SUBJECT, "extended 20")
    for name in "ibv_start_poll", "ibv_next_poll":
        assert (traced.counts()[name], traced.of("call")[name]["empty"]["operations"]) == (40, 20)
    assert traced.counts()["ibv_end_poll"] == 20 and traced.timed("completion") == {"write": 40}


def test_completion_errors_are_counted_by_status(fickle, tmp_path):
    traced = trace(fickle, tmp_path, SUBJECT, "writes 3", env={"FICKLE_STATUS": 13})
    assert traced.of("completion_error")["completion_error"]["statuses"] == {"rnr_retry_exc_err": 3}
    assert not traced.of("completion") and "no receive posted" in traced.ended.err


def test_registering_the_same_memory_again_gets_advice(refdev, tmp_path):
    traced = trace(refdev, tmp_path, SUBJECT, "reregister 40")
    assert traced.counts()["ibv_reg_mr"] == 41 and "again 40 times" in traced.warnings["repeated_registration"]
    assert not trace(refdev, tmp_path, SUBJECT, "register-apart 40").warnings


@pytest.mark.parametrize("mode", ["threads", "sharing"])
@pytest.mark.parametrize("every", [1, 7])
def test_sixteen_threads_count_exactly(fickle, tmp_path, mode, every):
    traced = trace(fickle, tmp_path, f"--stamp-every {every}", SUBJECT, mode, "5000")
    assert traced.counts()["ibv_post_send"] == traced.counts("completion")["write"] == 80000
    assert [traced.total(key) for key in ("operations", "bytes", "outstanding")] == [80000, 640000, 0]


@pytest.mark.parametrize("mode", ["threads", "sharing"])
def test_the_thread_sanitizer_is_clean(fickle, tmp_path, thread_sanitized, mode):
    preload = f"LD_PRELOAD={thread_sanitized}/tracer.so:{fickle.environment['LD_PRELOAD']}"
    # A thread's first post counts down on these, whose value nothing reads but for its sign.
    (tmp_path / "known").write_text("race:unclaimed_calls\n")
    traced = trace(fickle, tmp_path, "--timeline", tmp_path / "timeline", "--timeline-events 99 env", [preload],
                   thread_sanitized / "subject", mode, "500", env={"TSAN_OPTIONS": f"suppressions={tmp_path}/known"})
    assert traced.counts()["ibv_post_send"] == 8000 and "Sanitizer" not in traced.ended.err


def test_memory_does_not_grow_with_calls_or_with_threads_and_processes_that_have_ended(refdev, tmp_path):
    def kib(arguments):
        return int(trace(refdev, tmp_path, SUBJECT, arguments).ended.out)

    assert kib("memory 1000000") == kib("memory 10")
    assert kib("churn 300") - kib("churn 2") < 1024  # a thread's own figures take more than that
    assert trace(refdev, tmp_path, SUBJECT, "churn 50").counts()["ibv_post_send"] == 1000


def test_forks_and_child_programs_are_followed(refdev, tmp_path):
    script = f"{SUBJECT} forks 10 & {SUBJECT} writes 5; wait; exec {SUBJECT} writes 1"
    assert trace(refdev, tmp_path, "sh -c", [script]).counts()["ibv_post_send"] == 36


def test_libraries_that_are_loaded_later_are_traced(host, tmp_path):
    traced = trace(host, tmp_path, PROGRAMS / "loader", PROGRAMS / "plugin.so")
    assert traced.counts() == {"ibv_is_fork_initialized": 3}


def test_every_function_has_the_version_that_its_library_gives_it():
    def exported(library):
        path = subprocess.check_output(["cc", f"-print-file-name={library}"], text=True).strip()
        symbols = subprocess.check_output(["nm", "-D", path], text=True).replace("@@", "@")
        return {line.split()[2] for line in symbols.splitlines() if line.split()[1] == "T"}

    theirs = set().union(*map(exported, ["libibverbs.so", "librdmacm.so", "libmlx5.so", "libefa.so", "libfabric.so"]))
    # Debian 12's libraries are too old for these.
    later = {"mlx5dv_reg_dmabuf_mr@MLX5_1.25", "efadv_query_qp_wqs@EFA_1.4", "fi_fabric2@FABRIC_1.8",
             *(f"fi_getinfo@FABRIC_1.{minor}" for minor in (7, 8, 9, 10))}
    assert exported(BUILD / "rdmameter-trace.so") - theirs - later == {"dlsym", "dlvsym"}


def test_each_rank_has_its_file(refdev, tmp_path):
    script = f"exec {SUBJECT} writes $((OMPI_COMM_WORLD_RANK + 5))"
    refdev.spawn("mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 2", RDMAMETER,
                 "trace --output", tmp_path / "%r.json", "sh -c", [script]).wait().expect()
    for rank in 0, 1:
        assert Trace((tmp_path / f"{rank}.json").read_text(), None).counts()["ibv_post_send"] == rank + 5


def test_a_killed_program_gets_its_report(refdev, tmp_path):
    traced = trace(refdev, tmp_path, SUBJECT, "killed 321", status=137)
    assert traced.counts()["ibv_post_send"] == 321 and traced.result["trace"]["signal"] == 9
    assert "killed by signal 9" in traced.ended.err


def test_the_call_that_it_was_killed_in_is_named(fickle):
    process = fickle.start("trace", SUBJECT, "writes 1", env={"FICKLE_SLEEP_MS": 100000}).wait_for("sleeping")
    os.kill(process.pid, signal.SIGTERM)
    assert "a thread was in ibv_alloc_pd" in process.wait().expect(143).err


def test_the_log_has_each_control_call_and_marks_a_stall(fickle):
    err = fickle.run("trace --log", SUBJECT, "writes 5", env={"FICKLE_SLEEP_MS": 600}).err
    lines = {line.split("): ")[1].split()[0]: line for line in err.splitlines() if " us(" in line}
    assert len(lines) == 9 and "ibv_post_send" not in lines and "!!!" in lines["ibv_alloc_pd"]


@pytest.mark.parametrize("room, kept", [(1000, 309), (50, 50)])
def test_the_timeline_keeps_the_latest_events_and_counts_the_rest(sanitized, tmp_path, room, kept):
    traced = trace(sanitized, tmp_path, "--timeline", tmp_path / "t.json", f"--timeline-events={room}", SUBJECT,
                   "writes 100")
    timeline = json.loads((tmp_path / "t.json").read_text())
    assert traced.result["trace"]["timeline"] == timeline["otherData"] == {"events": kept, "dropped": 309 - kept}
    calls, begun, ended = ([event for event in timeline["traceEvents"] if event["ph"] == phase] for phase in "Xbe")
    assert len(calls) + len(begun) == kept and calls[-1]["name"] == "ibv_destroy_cq"
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.002 for a, b in zip(calls, calls[1:]))
    assert all(a["id"] == b["id"] and 0 < a["ts"] <= b["ts"] for a, b in zip(begun, ended, strict=True))


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("other", ["t.json", "./t.json", "folder/../t.json", "here/t.json", "link"])
def test_the_result_and_the_timeline_cannot_be_one_file(host, tmp_path, other, exists):
    (tmp_path / "folder").mkdir()
    (tmp_path / "here").symlink_to(".")
    (tmp_path / "link").symlink_to("t.json")
    if exists:
        host.run("trace --timeline t.json true", cwd=tmp_path)
    before = {path: path.read_text() for path in tmp_path.glob("t.json*")}
    assert "one file" in host.run(f"trace --output t.json --timeline {other} touch ran", cwd=tmp_path, status=125).err
    assert before == {path: path.read_text() for path in tmp_path.glob("t.json*")} and not (tmp_path / "ran").exists()


def test_a_timeline_does_not_replace_a_result(host, tmp_path):
    trace(host, tmp_path, "true")
    host.run("trace --timeline", tmp_path / "trace.json", "true", status=125)
    assert document((tmp_path / "trace.json").read_text())["command"] == "trace"


def test_either_file_can_go_to_standard_output_but_not_both(refdev, tmp_path):
    ended = refdev.run("trace --output -", SUBJECT, "writes 7", cwd=tmp_path)
    assert Trace(ended.out, ended).counts()["ibv_post_send"] == 7 and "ibv_post_send" in ended.err
    ended = refdev.run("trace --timeline -", SUBJECT, "writes 7", cwd=tmp_path)
    assert [event["name"] for event in json.loads(ended.out)["traceEvents"]].count("ibv_post_send") == 7
    for other in "-", "/dev/stdout":
        assert "one file" in refdev.run(f"trace --output - --timeline {other} true", cwd=tmp_path, status=125).err
    assert not list(tmp_path.iterdir())


def test_a_trace_that_is_killed_leaves_no_file(host, tmp_path):
    script = f"""mount -t tmpfs none /dev/shm && mount -t tmpfs none $TMPDIR && cd $TMPDIR
        {RDMAMETER} trace --output a --timeline b sh -c 'kill -KILL $PPID; sleep 60'
        echo $? $(ls -A /dev/shm) $(ls -A)"""
    assert host.spawn("unshare -rm sh -c", [script], env={"TMPDIR": tmp_path}).wait().out == "137\n"


def test_the_command_keeps_its_arguments_streams_and_status(host):
    script = 'cat; echo "$#" "$1"; echo oops >&2; exit 7'
    with open(__file__) as text:
        ended = host.run("trace sh -c", [script, "sh", "--help", *["--"] * 300], stdin=text, status=7)
    assert ended.out == Path(__file__).read_text() + "301 --help\n"
    assert ended.err.startswith("oops\n") and "made no RDMA call" in ended.err


@pytest.mark.parametrize("setting", ["--default-signal", "--ignore-signal=PIPE,CHLD,HUP", "--block-signal=INT"])
@pytest.mark.parametrize("command", ["grep ^Sig[BI] /proc/self/status", "ls /proc/self/fd"])
def test_the_command_inherits_the_same_signals_and_descriptors(host, setting, command):
    plain, traced = (host.spawn("env", setting, *prefix, command).wait().expect()
                     for prefix in ([], [RDMAMETER, "trace"]))
    assert plain.out == traced.out != ""


def test_a_signal_reaches_the_command_once_whoever_it_was_sent_to(host):
    script = """import signal, sys
both = signal.SIGINT, signal.SIGUSR1
signal.pthread_sigmask(signal.SIG_BLOCK, both)
print("ready", file=sys.stderr)
while signal.sigwait(both) == signal.SIGINT:
    print("interrupt", file=sys.stderr)"""
    process = host.start("trace", [sys.executable, "-c", script]).wait_for("ready")
    os.kill(process.pid, signal.SIGINT)
    process.wait_for("interrupt")
    process.signal(signal.SIGINT)
    process.wait_for("interrupt", 2)
    os.kill(process.pid, signal.SIGUSR1)
    assert process.wait().expect().err.count("interrupt") == 2


def test_a_static_program_is_told_that_it_cannot_be_traced(host, tmp_path):
    subprocess.run(["cc", "-static", "-xc", "-", "-o", tmp_path / "a"], input=b"int main(){return 4;}", check=True)
    assert list(trace(host, tmp_path, tmp_path / "a", status=4).warnings) == ["not_traced"]


def test_a_program_with_the_address_sanitizer_still_starts(host):
    del host.environment["LD_PRELOAD"]
    assert host.run("trace", BUILD / "sanitized" / "rdmameter", "--version").out.startswith("rdmameter")


def test_it_works_from_a_folder_whose_name_has_a_space(refdev, tmp_path):
    (tmp_path / "a b").mkdir()
    shutil.copy(BUILD / "rdmameter-trace.so", tmp_path / "a b")
    refdev.program = Path(shutil.copy(RDMAMETER, tmp_path / "a b"))
    assert trace(refdev, tmp_path, SUBJECT, "writes 2").counts()["ibv_post_send"] == 2


@pytest.mark.parametrize("arguments, status, message", [
    ("", 125, "needs a command"), ("--log --", 125, "needs a command"), ("--stamp-every 0 true", 125, "not between"),
    ("--lgo true", 125, "--log"), ("--timeline /dev/null/t true", 125, "cannot write"),
    ("--output /dev/full true", 125, "cannot write"), ("--output /dev/full false", 1, "cannot write"),
    ("/dev/null", 126, "Permission denied"), ("-- no-such-program", 127, "no-such-program"),
])
def test_its_own_failures_have_their_statuses(host, arguments, status, message):
    assert message in host.run("trace", arguments, status=status).err


def test_json_on_standard_error_is_one_document(host):
    assert document(host.run("trace --json true").err)["warnings"][0]["code"] == "no_calls"


@pytest.mark.full
def test_the_probes_stay_within_their_instruction_limits(host):
    del host.environment["LD_PRELOAD"]
    host.spawn([sys.executable], ROOT / "bench" / "probes.py").wait(600).expect()
