"""Output that cannot be written: each command ends, fails, names the cause, and spoils no file."""
import os
import re
import resource
import signal
from pathlib import Path

import pytest

from harness import BUILD, RDMAMETER, document, wait_until, words
from perftest_kit import OURS, serve

ENDLESS = "bw --size 64 --forever --interval 10ms"
COMMANDS = ["--version", "--help", "lat --help", "lat --count 5 --repeat 1000", "bw --count 5 --json",
            ENDLESS + " --csv", "connect --count 2 --method manual --jsonl", "register --size 4k --count 2",
            "doctor"]
COMPATIBLE = ["ib_write_bw --help", "ib_send_lat --version", "cmtime --help"]


def fill_stdout():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)


def break_stdout():
    reader, writer = os.pipe()
    os.dup2(writer, 1)
    os.close(reader)


def limit_stdout():
    os.lseek(1, 4096, os.SEEK_SET)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


SPOILERS = {"No space left on device": fill_stdout, "Broken pipe": break_stdout,
            "Bad file descriptor": lambda: os.closerange(0, 2)}
each_cause = pytest.mark.parametrize("cause", SPOILERS)


@each_cause
@pytest.mark.parametrize("command", [f"rdmameter {command}" for command in COMMANDS] +
                         [f"compat/{command}" for command in COMPATIBLE])
def test_standard_output(refdev, command, cause):
    program, *arguments = command.split()
    ended = refdev.spawn(BUILD / program, arguments, preexec_fn=SPOILERS[cause]).wait().expect(1)
    assert f"cannot write the result: {cause}" in ended.err


def test_a_limit_on_file_size_is_an_error_and_no_signal(host):
    assert "File too large" in host.run("--version", status=1, preexec_fn=limit_stdout).err


@each_cause
@pytest.mark.parametrize("options", ["-n 5", "--run_infinitely -D 1"])
def test_standard_output_of_a_compatible_test(refdev, options, cause):
    server = serve(refdev, "ib_write_bw", "-s 64", options)
    client = refdev.spawn(OURS / "ib_write_bw", "-s 64", options, server.at, preexec_fn=SPOILERS[cause])
    assert f"cannot write the result: {cause}" in client.wait().expect(1).err
    assert "reports: cannot write the result" in server.wait().expect(1).err


def test_a_closed_standard_error_spoils_nothing(refdev):
    assert refdev.json("lat --count 5 --verbose", preexec_fn=lambda: os.close(2)).row["operations"] == 5


def on_full_disk(host, folder, *command):
    """Runs the command where `folder` is a disk that the file `saved` fills. Prints all that is there after it."""
    script = 'mount -t tmpfs -o size=4k none "$0" && cd "$0" && echo old >saved || exit 77\n' \
             '"$@" >/dev/null; status=$?; grep -H "" *; ls; exit $status'
    return host.spawn("unshare --map-root-user --mount sh -c", [script, folder, *words(*command)]).wait()


def check_full_disk(ended, status):
    assert re.search("cannot write .*saved: No space left on device", ended.expect(status).err)
    assert ended.out == "saved:old\nsaved\n"


@pytest.mark.parametrize("command, status", [
    ("lat --count 5 --output saved", 1), ("register --size 4k --count 2 --output saved", 1),
    ("doctor --output saved", 1), ("trace --output saved true", 125), ("trace --timeline saved true", 125),
])
def test_a_full_disk_leaves_the_old_file_alone(refdev, tmp_path, command, status):
    check_full_disk(on_full_disk(refdev, tmp_path, RDMAMETER, command), status)


def test_a_full_disk_is_found_before_the_run(refdev, tmp_path):
    check_full_disk(on_full_disk(refdev, tmp_path, RDMAMETER, "bw --time 1h --output saved"), 1)


def test_a_full_disk_under_a_compatible_test(refdev, tmp_path):
    server = serve(refdev, "ib_send_lat", "-n 5")
    check_full_disk(on_full_disk(refdev, tmp_path, OURS / "ib_send_lat", "-n 5 --out_json --out_json_file saved",
                                 server.at), 1)


def test_a_disk_that_fills_during_a_run_is_named_at_once_and_the_last_save_stays(refdev, tmp_path):
    script = 'mount -t tmpfs -o size=1M none "$0" && cd "$0" && exec "$@"'
    run = refdev.spawn("unshare --map-root-user --mount sh -c", [script, tmp_path, RDMAMETER],
                       "bw --size 64 --forever --interval 10ms --output saved")
    disk = Path(f"/proc/{run.pid}/cwd")
    wait_until((disk / "saved.partial").exists)
    folder = os.open(disk, os.O_RDONLY)
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2**20))
    run.wait_for("saved.partial: No space left on device").signal(signal.SIGINT)
    assert ".partial" in run.wait().expect(130).err.splitlines()[-1]
    assert document(Path(f"/proc/self/fd/{folder}/saved.partial").read_text())["results"][0]["operations"]
    os.close(folder)
