"""Odd values for every numeric option, given to a stock perftest and to ours."""
import re
import subprocess
from functools import cache

import pytest

from harness import BUILD, ROOT, wait_until
from perftest_kit import OURS, STOCK, banner, calibrated, pair, row, rows, serve, start_pair, stock_version

# The last is 16 in an int.
ODD = ["16k", "16K", "16x", "1.5", "0x10", "010", "0", "-1", "300", "70000", "4294967312", ""]
# What makes an option legal, whatever its value.
COMPANY = {"--tos": "-R", "--vector": "-e", "--margin": "-D 1000000", "--post_list": "-D 5", "--recv_post_list": "-D 5",
           "--cuda_mem_type": "--odp --use_cuda 0", "--rate_limit": "--rate_limit_type SW",
           "--burst_size": "--rate_limit 1 --rate_limit_type SW"}
# With these perftest would hang, fail later, or pass any run. docs/perftest.md lists them.
ONLY_STOCK_TAKES = {
    "--port": ["0", "-1", ""], "--post_list": ["0", "-1", "70000", ""], "--recv_post_list": ["0", "-1", "70000", ""],
    "--pkey_index": ["-1"], "--mmap-offset": ["-1"], "--wait_destroy": ["-1"], "--limit_bw": [""],
    "--limit_msgrate": [""], "--use_cuda": ["0x10", "300", "70000", "4294967312"],
    "--use_rocm": ["0x10", "300", "70000", "4294967312"]}
# We also take a unit or a fraction wherever it makes sense, and a larger count.
ONLY_OURS_TAKES = ["16k", "16K", "1.5", "--iters=4294967312"]


@cache
def help_of(folder, command):
    return subprocess.run([folder / command, "--help"], capture_output=True, text=True).stdout


def numeric_options():
    """Each with a command that has it."""
    found = {}
    for command in "ib_send_bw", "ib_read_bw", "ib_send_lat":
        for name in re.findall(r"(--[\w-]+)=(?:N|BYTES|SECONDS|X|LIST)\b", help_of(OURS, command)):
            found.setdefault(name, command)
    del found["--report-counters"]
    return found


def taken(host, folder, command, name):
    """The values with which it gets as far as to look for the device."""
    def is_taken(value):
        argv = [folder / command, "-d", "none", *COMPANY.get(name, "").split(), f"{name}={value}"]
        ended = subprocess.run(argv, capture_output=True, text=True, env=host.environment, timeout=60)
        return re.search(r"no such device: none|none not found|Unable to find", ended.stderr)

    return [value for value in ODD if is_taken(value)]


@pytest.mark.full
def test_each_difference_is_on_the_list(refdev):
    options = {name: command for name, command in numeric_options().items() if name in help_of(STOCK, command)}
    assert len(options) > 30
    for name, command in options.items():
        ours, stock = (taken(refdev, folder, command, name) for folder in (OURS, STOCK))
        assert stock, name
        assert [value for value in stock if value not in ours] == ONLY_STOCK_TAKES.get(name, []), name
        if stock_version() >= 6.29:
            assert [value for value in ours if value not in stock
                    and not {value, f"{name}={value}"} & set(ONLY_OURS_TAKES)] == [], name


def test_the_list_is_in_the_manual():
    section = (ROOT / "docs/perftest.md").read_text().split("## Odd values")[1].split("\n## ")[0]
    assert [name for name in ONLY_STOCK_TAKES if f"`{name}`" not in section] == []


@pytest.fixture
def spied(refdev):
    refdev.environment["LD_PRELOAD"] = f"{BUILD}/tests/verbs-spy.so:{refdev.environment['LD_PRELOAD']}"
    return refdev


def reached_verbs(ended):
    seen = {name: int(value) for name, value in re.findall(r"^spy: (\w+)=(\d+)", ended.err, re.M)}
    # The device has five bits for the time-out.
    seen["timeout"] %= 32
    return {name: seen[name] for name in ("mtu", "timeout", "sl", "tclass", "dlid", "reads", "pkey_index")}


@pytest.mark.parametrize("options, size, notes", [
    ("-m 1500 -u 34 -S 261 --tclass 352 --dlid 65613 -o -1 -s 12x -x 256 -i 257 --pkey_index 9000", 12, 10),
    pytest.param("-m 0x400 -u 0x12 -S 0x3 --tclass 0x60 -o 0x4 -s 0x20K -x 0x0", 32768, 0, marks=pytest.mark.full),
    pytest.param("-m 9000 -u -1 -o 70000 -s 4,096 -t 4294967312", 4, 5, marks=pytest.mark.full)])
def test_the_value_is_the_one_that_stock_uses(spied, options, size, notes):
    ours, stock = (calibrated(lambda: pair(spied, "ib_read_bw", f"-F -n 20 {options}", folders=(folder, folder)))[0]
                   for folder in (OURS, STOCK))
    assert reached_verbs(ours) == reached_verbs(stock) and row(ours)[0] == row(stock)[0] == size
    assert banner(ours)["TX depth"] == banner(stock)["TX depth"]
    assert ours.err.count("as perftest takes it\n") == notes and not re.search("error|fail", ours.err, re.I)


@pytest.mark.parametrize("limit, status", [("-w 0.001M", 0), ("-w 1e9M", 1), ("-y 1e6pps", 1)])
def test_a_limit_loses_its_suffix_and_still_holds(refdev, limit, status):
    client, _ = pair(refdev, "ib_write_bw", "-n 20", limit, status=status)
    assert f"'{limit[3:]}' is taken as" in client.err


def test_flow_labels_keep_twenty_bits(spied):
    client, _ = pair(spied, "ib_write_bw", "-q 2 -n 5 --flow_label 0x100007,9x")
    assert re.findall(r"spy: flow_label=(\d+)", client.err) == ["7", "9"] and "taken as 7,9" in client.err


@pytest.mark.parametrize("options, note", [("--numa_node 1000 --disable_numa", "--numa_node has no effect"),
                                           ("--use_hugepages --mmap FILE", "--use_hugepages has no effect")])
def test_an_option_that_stock_overrides_is_dropped(refdev, tmp_path, options, note):
    (tmp_path / "FILE").write_bytes(bytes(1 << 17))
    assert note in pair(refdev, "ib_write_bw", "-n 5", options, cwd=tmp_path)[0].err


def test_an_endless_run_overrides_all_sizes(refdev):
    client, _ = start_pair(refdev, "ib_write_bw", "-a --run_infinitely -D 50ms")
    wait_until(lambda: len(rows(client)) > 1, "two rows")
    assert {figures[0] for figures in rows(client)} == {65536} and "--all has no effect" in client.err


def test_a_port_wraps_as_it_does_in_stock(refdev):
    server = serve(refdev, "ib_write_bw")
    refdev.spawn([OURS / "ib_write_bw"], f"-n 5 -p {server.port + 65536} 127.0.0.1").wait().expect()


def test_a_port_that_is_down_is_told_from_one_that_is_active(softnic):
    host = softnic("rails", mlx5_0={"state": "down"})
    ended = host.spawn([OURS / "ib_write_bw"], "-d mlx5_0").wait().expect(1)
    assert re.search(r"no active port: mlx5_0:1.*, but mlx5_\w+:1 is active", ended.err)
