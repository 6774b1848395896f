"""What was measured is kept, whatever ends the run and wherever the output goes."""
import fcntl
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import document, wait_until
from namespaces import two_hosts

LINK = {"REFDEV_GBPS": 100}


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "r.json"


def partial_of(saved):
    return Path(f"{saved}.partial")


def await_partial(saved, rows=1):
    wait_until(lambda: partial_of(saved).exists() and len(json.loads(partial_of(saved).read_text())["results"]) >= rows)
    return document(partial_of(saved).read_text())


def operations(row):
    return row.get("directions", [row])[0]["operations"]


def await_traffic_after_checkpoint(client, saved):
    """Returns the running row as it was saved."""
    def counted():
        intervals = sum(json.loads(line)["operations"] for line in client.out.split("\n")[:-1])
        return max(intervals, operations(await_partial(saved)["results"][0]))

    (row,) = await_partial(saved)["results"]
    wait_until(lambda: counted() > operations(row))
    return row


@pytest.mark.parametrize("options", [
    "bw --interval 20ms", "lat --interval 20ms", "bw --reverse --interval 20ms", "lat --reverse --interval 20ms",
    "bw --qp-type uc --interval 20ms", "bw --device fi:shm --interval 20ms",
    *(pytest.param(options, marks=pytest.mark.full) for options in
      ["bw", "lat", "bw --reverse", "lat --reverse", "bw --bidir", "bw --device fi:tcp", "lat --device fi:shm",
       "bw --mix 64,4k", "bw --rate 100"]),
])
def test_the_running_row_is_kept_when_the_server_dies(refdev, saved, options):
    server = refdev.unplug_for(options).serve()
    client = refdev.start(options, server.at, "--time 1h --jsonl --output", saved)
    before = await_traffic_after_checkpoint(client, saved)
    server.signal(signal.SIGKILL)
    client.wait().expect(1)
    (row,) = document(saved.read_text())["results"]
    assert row["status"] == "failed" and row["cut_short"] and row["reason"]
    assert operations(row) >= operations(before) > 0 and not partial_of(saved).exists()
    assert ("latency_ns" in row and bool(row["latency_ns"]["buckets"])) == options.startswith("lat")
    assert ("gbps" in row) == (options.startswith("bw") and "--bidir" not in options)


@pytest.mark.parametrize("options", ["bw", "bw --reverse", "lat --reverse"])
def test_it_is_kept_when_the_server_stops_it(refdev, options):
    """As at --max-time. With --reverse, no reading has been sent yet."""
    server = refdev.serve()
    client = refdev.start(options, "--forever --interval 10ms --jsonl", server.at)
    wait_until(lambda: client.out.count("\n") > 5)
    os.kill(server.pid, signal.SIGTERM)
    *intervals, row = map(json.loads, client.wait().expect(1).out.splitlines())
    assert row["cut_short"] and row["operations"] >= sum(interval["operations"] for interval in intervals[:4])


def test_it_is_kept_at_the_servers_max_time(refdev):
    ended = refdev.json("bw --forever --warmup 0", refdev.serve("--max-time 3s").at, status=1)
    assert "--max-time" in ended.row["reason"] and ended.row["cut_short"] and ended.row["gbps"] > 0


@pytest.mark.full
def test_it_is_kept_when_the_link_goes_out(host, saved):
    far, near = two_hosts(host, "192.0.2.1/24", "192.0.2.2/24")
    far.start("serve").wait_for("listening")
    client = near.start("bw 192.0.2.1 --forever --interval 20ms --timeout 3s --jsonl --output", saved)
    before = await_traffic_after_checkpoint(client, saved)
    far.ip("link set eth0 down")
    client.wait().expect(1)
    (row,) = document(saved.read_text())["results"]
    assert row["cut_short"] and row["operations"] >= before["operations"] > 0


@pytest.mark.parametrize("options", ["", pytest.param("--reverse", marks=pytest.mark.full)])
def test_the_wait_for_a_dead_link_is_not_counted_as_slow_traffic(refdev, options):
    outage = {**LINK, "REFDEV_SPIKE_EVERY": 20000, "REFDEV_SPIKE_NS": 10**12}
    began = time.monotonic()
    row = refdev.json("bw --forever --timeout 2s", options, env=outage, status=1).row
    assert row["cut_short"] and 15000 < row["operations"] < 20000
    assert row["seconds"] < time.monotonic() - began - 2 and row["gbps"] < 101


def test_ctrl_c_cuts_a_timed_row_short_but_not_an_endless_one(refdev):
    for length, cut in ("--time 1h", True), ("--forever", False):
        client = refdev.start("bw --interval 10ms --jsonl", length)
        wait_until(lambda: client.out)
        client.signal(signal.SIGINT)
        assert json.loads(client.wait().expect(130).out.splitlines()[-1]).get("cut_short", False) == cut


def test_a_killed_soak_leaves_its_figures_and_the_next_run_keeps_them(refdev, saved):
    soak = refdev.start("bw --forever --interval 50ms --output", saved)
    (first,) = await_partial(saved)["results"]
    wait_until(lambda: await_partial(saved)["results"][0]["operations"] > first["operations"])
    soak.kill()
    left = await_partial(saved)
    (row,) = left["results"]
    assert left["partial"] and row["cut_short"] and row["interval_count"] > 1 and row["gbps"] > 0
    refdev.run("bw --count 5 --output", saved)
    assert json.loads(Path(f"{saved}.partial.~1~").read_text()) == left and not partial_of(saved).exists()


def test_a_killed_sweep_leaves_every_row_that_it_printed(refdev, saved):
    sweep = refdev.start("bw --size 8..8M --time 100ms --repeat 100 --jsonl --output", saved)
    wait_until(lambda: sweep.out.count("\n") >= 3)
    sweep.kill()
    printed = [json.loads(line) for line in sweep.out.splitlines(True)[:3]]
    assert await_partial(saved)["results"][:3] == printed


def test_a_run_that_measured_nothing_does_not_replace_a_soak(refdev, saved):
    soak = refdev.start("bw --forever --interval 10ms --output", saved)
    await_partial(saved)
    soak.signal(signal.SIGINT)
    soak.wait().expect(130)
    hours = saved.read_text()
    for _ in range(2):
        refdev.run("bw --device missing --output", saved, status=1)
    assert [backup.read_text() for backup in saved.parent.glob("r.json.~*")] == [hours]


def test_only_the_last_row_is_marked_as_that(refdev):
    rows = refdev.json("bw --size 8,16 --repeat 2 --count 5").rows
    assert [row.get("last") for row in rows] == [None, None, None, True]


def start_unread(host, *arguments):
    client = host.start(*arguments, stdout=subprocess.PIPE)
    fcntl.fcntl(client.popen.stdout, fcntl.F_SETPIPE_SZ, 4096)
    return client


@pytest.mark.parametrize("options", ["bw --interval 2ms --time 1s", "lat --count 1000 --repeat 15"])
def test_a_reader_that_pauses_stops_nothing_and_misses_nothing(refdev, saved, options):
    client = start_unread(refdev, options, "--jsonl --output", saved)
    wait_until(saved.exists)
    lines = client.popen.stdout.readlines()
    client.wait().expect()
    rows = document(saved.read_text())["results"]
    assert sum(map(len, lines)) > 4096 and len(lines) == sum(1 + row.get("interval_count", 0) for row in rows)
    assert [json.loads(line) for line in lines[-len(rows):]] == rows


def test_a_signal_ends_the_wait_for_a_reader(refdev, saved):
    client = start_unread(refdev, "lat --count 1000 --repeat 15 --jsonl --output", saved)
    wait_until(saved.exists)
    wait_until(lambda: client.popen.poll() is not None or client.signal(signal.SIGTERM))
    assert "cannot write the result" in client.wait().expect(1).err


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
@pytest.mark.parametrize("command", ["lat --count 5", "lat --count 5 --json", "register --size 4k --count 2"])
def test_output_to_standard_output_is_the_document_alone(refdev, tmp_path, command, name):
    assert refdev.run(command, "--output", name, cwd=tmp_path).rows and not list(tmp_path.iterdir())


def test_rows_and_the_document_cannot_share_a_file(refdev, saved):
    with saved.open("w") as out:
        assert "both" in refdev.run("lat --jsonl --output", saved, stdout=out, status=2).err
    assert "both" in refdev.run("lat --csv --output -", status=2).err


@pytest.mark.parametrize("options", ["bw --size 8,16", "bw --op all", "bw --repeat 2", "bw --rate 1k,2k", "lat --load"])
def test_forever_is_refused_with_rows_that_it_would_never_reach(refdev, options):
    assert "--forever would never get past the first" in refdev.run(options, "--forever", status=2).err


def shm_files(*pids):
    return [file for pid in pids for pattern in (f"rdmameter-*-{pid}-*", f"{pid}:*")
            for file in Path("/dev/shm").glob(pattern)]


@pytest.mark.parametrize("victims", ["client", "peer", "both"])
def test_a_run_that_is_killed_while_it_sets_up_leaves_nothing_in_dev_shm(host, victims):
    client = host.start("bw --device fi:shm --size 8 --queues 16 --count 1 --repeat 1000")
    pids = {"client": client.pid, "peer": wait_until(client.children)[0]}

    def signal_all(number):
        for pid in pids.values():
            os.kill(pid, number)

    def caught_with_files():
        signal_all(signal.SIGSTOP)
        return all(shm_files(pid) for pid in pids.values()) or signal_all(signal.SIGCONT)

    wait_until(caught_with_files)
    for name in ["peer", "client"]:
        os.kill(pids[name], signal.SIGKILL if victims in (name, "both") else signal.SIGCONT)
    client.wait()
    if victims == "both":
        wait_until(lambda: not os.path.exists(f"/proc/{pids['peer']}/exe"), "the peer to end")
        host.run("lat --count 5")
    wait_until(lambda: not shm_files(*pids.values()), "the files to go", 30)


def test_a_run_on_efa_has_no_file_in_dev_shm_that_a_kill_would_leave(softnic):
    client = softnic("efa").start("bw --forever --verbose").wait_for("): run\n")
    mapped = {Path(line.split()[5]) for line in Path(f"/proc/{client.pid}/maps").read_text().splitlines()
              if " /dev/shm/" in line}
    assert mapped and not [file for file in mapped if file.parent == Path("/dev/shm") and file.exists()]
