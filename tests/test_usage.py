"""The command line, and the forms that a result takes."""
import csv
import io
import json
import os
import pty
import re
import signal
import socket
import time

import pytest

from harness import ROOT, best_of, document


def commands(host):
    return re.findall(r"^  ([a-z]+) ", host.run("--help").out, re.M)


def test_help_and_version_exit_0(host):
    assert re.fullmatch(r"rdmameter \d+\.\d+\.\d+\n", host.run("--version").out)
    assert {"survey", "lat", "bw", "serve", "clock"} <= set(commands(host))
    for command in commands(host):
        assert host.run(command, "--help").out == host.run("help", command).out != ""


def test_the_manual_names_every_option(host):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for command in commands(host):
        for option in re.findall(r"^  (--[a-z-]+)", host.run(command, "--help").out, re.M):
            assert re.search(f"{option}(?![a-z-])", manual), option


@pytest.mark.parametrize("line, message", [
    ("lat --sise 8", "did you mean --size?"),
    ("lat --siz 8", "did you mean --size?"),
    ("lat -s 8", "no option -s"),
    ("latency", "did you mean 'lat'?"),
    ("lat --op wirte", "did you mean 'write'?"),
    ("lat --size 12x", "--size: '12x' is not a size"),
    ("bw --rate 2,5Gbps", "write 2.5Gbps for one value"),
    ("bw --size 1,5M", "may be a decimal comma"),
    ("bw --rate 1,10,100Gbps", "'10' has no unit"),
    ("lat --size", "--size needs a value"),
    ("lat --size --json", "--size needs a value"),
    ("lat --json=1", "--json takes no value"),
    ("lat --count 5 --time 1s", "not both"),
    ("lat --json --csv", "only one of"),
    ("lat --op read --qp-type ud", "cannot carry"),
    ("lat --op fetch-add --size 64", "always 8 bytes"),
    ("lat --cm --qp-type uc", "--cm cannot"),
    ("lat --device fi:shm --srq", "--srq needs a verbs device"),
    ("lat --ssh", "needs a HOST"),
    ("lat 127.0.0.1 127.0.0.2", "does not take the argument"),
    ("lat 127.0.0.1:18510", "--port"),
    ("bw --depth 8 --signal-every 9", "--signal-every is more than --depth"),
    ("bw --queues 1M", "not between 1 and 65536"),
    ("serve --allow 192.0.2.0/33", "--allow"),
])
def test_bad_usage_is_named(host, line, message):
    ended = host.run(line, status=2)
    assert message in ended.err and not ended.out


def test_order_case_and_spelling_do_not_matter(refdev):
    rows = [refdev.json(line).row for line in (
        "bw --op write-imm --size 4096 --count 1000 --batch 2 --depth 8 --qp-type uc",
        "BW --Qp_Type=UC --depth=8 --batch 2 --count 1K --size 4KiB --op WRITE_IMM --device REFDEV0:1")]
    for key in ("op", "size_bytes", "operations", "params"):
        assert rows[0][key] == rows[1][key]


@pytest.mark.parametrize("sizes, meant", [("8,4k", [8, 4096]), ("1, 5k", [1, 5120]), ("1B,5k", [1, 5120]),
                                          ("1.5k", [1536])])
def test_a_comma_that_can_only_part_values_does(refdev, sizes, meant):
    assert [row["size_bytes"] for row in refdev.json("bw --count 1 --size", [sizes]).rows] == meant


def test_an_unknown_device_is_named_beside_those_that_exist(refdev):
    assert re.search("mlx5_9.*refdev0", refdev.run("lat --device mlx5_9", status=1).err)
    assert "fi:nonesuch" in refdev.unplug_for("fi:").run("lat --device fi:nonesuch", status=1).err


@pytest.mark.parametrize("form", ["--csv", "--jsonl", ""])
def test_every_form_shows_the_rows_that_the_file_holds(sanitized, tmp_path, form):
    out = sanitized.run("lat --size 8..32 --count 50 --queues 2", form, "--output", tmp_path / "r.json").out
    rows = document((tmp_path / "r.json").read_text())["results"]
    assert [row["size_bytes"] for row in rows] == [8, 16, 32]
    if form == "--jsonl":
        assert [json.loads(line) for line in out.splitlines()] == rows
    elif form == "--csv":
        table = csv.DictReader(io.StringIO(out))
        assert [(float(cells["p99_ns"]), cells["params"], cells["gbps"]) for cells in table] \
            == [(row["latency_ns"]["p99"], "queues=2", "") for row in rows]
    else:
        assert re.findall(r"^send +(\d+) B +100 ", out, re.M) == ["8", "16", "32"] and "half a round trip" in out


def test_the_histogram_holds_every_sample(sanitized):
    out = sanitized.run("lat --count 500 --histogram").out
    assert sum(map(int, re.findall(r"s +(\d+) +[\d.]+%", out))) == 500 and "100.0000%  #" in out


def test_progress_appears_only_on_a_terminal(refdev):
    ours, theirs = pty.openpty()
    refdev.run("bw --time 10ms", stderr=theirs)
    assert b"[1/1] bw write 64 KiB" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert "[1/1]" not in refdev.run("bw --time 10ms").err


def test_verbose_logs_each_step(refdev):
    log = refdev.run("lat --count 5 --verbose").err
    steps = re.findall(r"^\S+:[0-9a-f]+:[0-9a-f]+: \d+ us\(\d+ us!*\): (\w+) done$", log, re.M)
    assert {"find_devices", "open_device", "open", "connect", "arm", "run", "close"} <= set(steps)


@pytest.mark.parametrize("options", ["lat", "bw", "bw --reverse", "bw --bidir --op send --device fi:tcp"])
def test_ctrl_c_prints_what_was_measured(refdev, options):
    """Nothing shows when the first operation is complete, so a signal that came before it is tried again."""
    def interrupted_row():
        client = refdev.start(options, "--count 1T --warmup 0 --verbose --json --size 8,16").wait_for("): run\n", 2)
        time.sleep(0.5)
        client.signal(signal.SIGINT)
        ended = client.wait().expect(130)
        assert ended.row["status"] == ended.error["code"] == "interrupted"
        return ended.row

    refdev.unplug_for(options)
    best_of(interrupted_row, lambda row: row.get("operations"))


def test_a_path_that_cannot_be_written_is_refused_before_the_run(host, tmp_path):
    for path in (tmp_path / "missing" / "r.json", tmp_path):
        assert f"--output: cannot write {path}" in host.run("lat --time 1h --output", path, status=2).err


def test_the_file_name_is_expanded_and_a_link_is_followed(refdev, tmp_path):
    client = refdev.start("lat --count 5 --output", tmp_path / "%h-%p-%r-%%.json", env={"SLURM_PROCID": 7})
    client.wait().expect()
    (saved,) = tmp_path.iterdir()
    assert saved.name == f"{socket.gethostname()}-{client.pid}-7-%.json"
    (tmp_path / "link").symlink_to(saved)
    refdev.run("bw --count 5 --output", tmp_path / "link")
    assert document(saved.read_text())["command"] == "bw"


def test_a_killed_run_leaves_the_old_file_alone(refdev, tmp_path):
    (tmp_path / "r.json").write_text("old")
    refdev.start("lat --time 1h --verbose --output", tmp_path / "r.json").wait_for("): run\n").kill()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failure_is_a_document_too_and_does_not_destroy_a_good_one(refdev, tmp_path):
    refdev.run("lat --count 5 --output", tmp_path / "r.json")
    good = (tmp_path / "r.json").read_text()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for timeout in "200ms", "3s":  # the first may run out in any step
            refdev.run(f"lat 127.0.0.1 --port {deaf.getsockname()[1]} --timeout {timeout} --output",
                       tmp_path / "r.json", status=1)
    assert document((tmp_path / "r.json").read_text())["error"]["step"] == "dial"
    assert [path.read_text() for path in tmp_path.glob("r.json?*")] == [good]
