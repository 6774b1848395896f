"""What each option of the compatible commands does, between two ends of ours on the reference device."""
import json
import os
import re
import signal
import statistics
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, LAB, ROOT, best_of, wait_until
from perftest_formats import check_format
from perftest_kit import BW, LAT, OLD, OURS, RULE, banner, check_run, pair, refdev_matrix, row, rows, serve, start_pair

MIB = 1 << 20
SLOW_READS = {"REFDEV_LATENCY_NS": 1000}


@pytest.fixture
def spied(refdev):
    refdev.environment["LD_PRELOAD"] = f"{BUILD}/tests/verbs-spy.so:{refdev.environment['LD_PRELOAD']}"
    return refdev


def seen(ended, name):
    return [int(value) for value in re.findall(f"^spy: {name}=(\\d+)", ended.err, re.M)]


def alone(host, command, *arguments, status=1):
    return host.spawn([OURS / command], *arguments).wait().expect(status)


def listed(ended):
    return [float(value) for value in re.findall(r"^\d+, (\S+)$", ended.out, re.M)]


@pytest.mark.parametrize("command, options", refdev_matrix())
def test_two_ends_of_ours_complete(refdev, command, options):
    both = options.replace("-D 1", "-D 500ms") if "-D" in options else f"{options} -n 10"
    for role, ended in zip(("client", "server"), pair(refdev, command, both)):
        check_run(ended, command, options, 10)
        check_format("refdev", command, options, role, ended.out)


@pytest.mark.parametrize("command, options, name, usual, values", [
    ("ib_write_bw", "--sl 5", "sl", [0], [5]),
    ("ib_write_bw", "--tclass 96", "tclass", [0], [96]),
    ("ib_write_bw", "--qp 3 --flow_label 7,0x10", "flow_label", [0], [7, 16, 7]),
    ("ib_write_bw", "--mtu 1024", "mtu", [4096], [1024]),
    ("ib_write_bw", "--qp-timeout 18", "timeout", [14], [18]),
    ("ib_write_bw", "--retry_count 3", "retries", [7], [3]),
    ("ib_write_bw", "--pkey_index 2", "pkey_index", [0], [2]),
    ("ib_write_bw", "--dlid 77", "dlid", [1], [77]),
    ("ib_write_bw", "--gid-index 0", "global", [0], [1]),
    ("ib_write_bw", "--force-link ethernet", "global", [0], [1]),
    ("ib_write_bw", "--connection UC", "qp_type", [2], [3]),
    ("ib_write_bw", "--tx-depth 7", "send_entries", [130], [9]),
    ("ib_write_bw", "--post_list 8", "send_chain", [1], [8]),
    ("ib_write_bw", "--post_list 8 --cq-mod 2", "signalled", [1], [4]),
    ("ib_write_bw", "--size 64 --inline_size 64", "inline", [0], [1]),
    ("ib_write_bw", "--write_with_imm", "opcode", [0], [1]),
    ("ib_send_bw", "--send_with_imm", "opcode", [2], [3]),
    ("ib_atomic_bw", "--atomic_type CMP_AND_SWAP", "opcode", [6], [5]),
    ("ib_read_bw", "--outs 3", "reads", [16], [3]),
    ("ib_write_bw", "--cqe_poll 5", "poll_batch", [32], [5]),
    ("ib_write_bw", "--disable_dynamic_polling", "poll_batch", [32], [16]),
    ("ib_write_bw", "--disable_pcie_relaxed", "relaxed", [1], [0]),
    ("ib_write_bw", "--odp", "on_demand", [0], [1]),
    ("ib_write_bw", "--qp 2 --mr_per_qp", "region_bytes", [65536], [65536, 65536]),
    ("ib_write_bw", "--rate_limit 10 --rate_limit_type HW", "static_rate", [0], [3]),
    ("ib_write_bw", "--rate_limit 56", "static_rate", [0], [12]),
    ("ib_write_bw_postlist", "--post 10", "send_chain", [100], [10]),
    ("ib_write_bw_postlist", "-g 20", "send_chain", [100], [20]),
    ("ib_send_lat", "--inline_size 0", "inline", [1], [0]),
])
def test_an_option_reaches_verbs(spied, command, options, name, usual, values):
    assert [seen(pair(spied, command, given)[0], name) for given in ("", options)] == [usual, values]


def test_receive_options_reach_verbs(spied):
    server = pair(spied, "ib_send_bw", "--rx-depth 40 --recv_post_list 10")[1]
    assert (seen(server, "recv_entries"), seen(server, "recv_chain")) == ([40], [10])
    assert (banner(server)["RX depth"], banner(server)["Recv Post List"]) == ("40", "10")


def test_options_for_an_extended_device_reach_verbs(spied):
    spied.environment["REFDEV_WR"] = "1"
    usual = pair(spied, "ib_write_bw")[0]
    assert banner(usual)["ibv_wr* API"] == "ON" and not seen(usual, "send_chain")
    assert seen(usual, "thread_domain") == [1]
    asked = pair(spied, "ib_write_bw", "--use_old_post_send --no_lock", "--use-null-mr")[0]
    assert banner(asked)["ibv_wr* API"] == "OFF"
    assert (seen(asked, "thread_domain"), seen(asked, "lkey")) == ([1], [0x7777])


def test_the_payload_comes_from_a_file_of_words(spied, tmp_path):
    words = tmp_path / "words"
    words.write_text("0x11223344,0xaabbccdd\n")
    client = pair(spied, "ib_write_bw", "", ["--payload_file_path", words])[0]
    assert seen(client, "payload") == [int.from_bytes(bytes.fromhex("44332211ddccbbaa"), "little")]
    words.write_text("0x11223344,0xabc")
    assert "word 2" in alone(spied, "ib_write_bw", ["--payload_file_path", words]).err


def test_the_buffer_is_a_mapped_file(spied, tmp_path):
    file = tmp_path / "buffer"
    file.write_bytes(bytes(8192) + b"\x07" * 65536)
    client = pair(spied, "ib_write_bw", "", ["--mmap", file, "--mmap-offset", "8k"])[0]
    assert seen(client, "payload") == [0x0707070707070707]


@pytest.mark.parametrize("command, size, count", [
    ("ib_write_bw", 65536, 5000), ("ib_read_bw", 65536, 1000), ("ib_send_bw", 65536, 1000), ("ib_atomic_bw", 8, 1000),
    ("ib_write_lat", 2, 1000), ("ib_read_lat", 2, 1000), ("ib_send_lat", 2, 1000), ("ib_atomic_lat", 8, 1000),
    ("ib_rdma_bw", 65536, 1000), ("ib_rdma_lat", 1, 1000), ("ib_write_bw_postlist", 65536, 5000),
])
def test_the_defaults_are_perftests(refdev, command, size, count):
    assert row(pair(refdev, command)[0])[:2] == [size, count]


@pytest.mark.parametrize("options, size", [("--size 64k", 65536), ("-s4KiB", 4096), ("--siz=1M", MIB), ("-s 0x10", 16),
                                           ("-s 1 -s 2K", 2048)])
def test_sizes_are_read_as_typed(refdev, options, size):
    assert row(pair(refdev, "ib_write_bw", options, "--iters 7")[0])[:2] == [size, 7]


def test_a_sweep_has_every_size_also_in_the_file(refdev, tmp_path):
    file = tmp_path / "sweep.json"
    client, server = pair(refdev, "ib_write_bw", "--all -n 5", ["--out_json", "--out_json_file", file])
    saved = json.loads(file.read_text())
    assert [r[0] for r in rows(client)] == [r["MsgSize"] for r in saved["all_results"]] == [2 << i for i in range(23)]
    assert saved["results"] == saved["all_results"][-1] and rows(server) == rows(client)[-1:]


def test_the_file_has_perftests_keys_one_a_line(refdev, tmp_path):
    client = pair(refdev, "ib_read_bw", "", "--out_json --report_gbits", cwd=tmp_path)[0]
    text = (tmp_path / "perftest_out.json").read_text()
    saved = json.loads(text)
    assert list(saved["results"]) == ["MsgSize", "n_iterations", "BW_peak", "BW_average", "MsgRate"]
    assert list(saved["results"].values()) == row(client)
    assert list(saved["test_info"]) == (
        "test Dual_port Device Number_of_qps Transport_type Connection_type Using_SRQ PCIe_relax_order ibv_wr_API "
        "TX_depth CQ_Moderation Mtu Link_type Outstand_reads rdma_cm_QPs Use_ROCm_memory Use_MUSA_memory "
        "Data_ex_method").split()
    assert (saved["test_info"]["test"], saved["rdmameter"]["unit"]) == ("RDMA_Read_BW_Test", "Gb/s")
    assert all(line.count('": ') <= 1 for line in text.splitlines())


def test_a_failure_is_a_file_too(refdev, tmp_path):
    alone(refdev, "ib_write_bw", "--ib-dev nothing --out_json",
          ["--out_json_file", tmp_path / "f"])
    assert json.loads((tmp_path / "f").read_text())["error"]["code"] == "no_device"


@pytest.mark.parametrize("command, options, header, layout", [
    ("ib_write_bw", "", " #bytes     #iterations    BW peak[MiB/sec]    BW average[MiB/sec]   MsgRate[Mpps]",
     " %-7d    %-10d       %-7.2f            %-7.2f\t\t     %-7.6f"),
    ("ib_write_bw", "--report_gbits --rate_limit 0.05 -s 1k -n 256",
     " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]",
     " %-7d    %d           %-7.6f            %-7.6f            %-7.6f"),
    ("ib_read_lat", "", " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
     "t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] ",
     " %-7d %d          %-7.2f        %-7.2f      %-7.2f  \t       %-7.2f     \t%-7.2f\t\t%-7.2f \t\t%-7.2f"),
    ("ib_read_lat", "--duration 900ms --cpu_util",
     " #bytes        #iterations       t_avg[usec]    tps average    CPU_Util[%]",
     " %-7d       %d            %-7.2f        %-7.2f\t    %-3.2f"),
])
def test_tables_are_exact_to_the_byte(refdev, command, options, header, layout):
    client = pair(refdev, command, options)[0]
    assert client.out.endswith(f"{RULE}\n{header}\n{layout % tuple(row(client))}\n{RULE}\n")
    assert client.out.count("65536") <= 1


@pytest.mark.parametrize("options", ["", "-n 50000", "-D 900ms"])
def test_the_peak_is_real_at_any_length_and_never_beats_the_link(refdev, options):
    _, _, peak, average, mpps = row(pair(refdev, "ib_write_bw", options, "--report_gbits", env={"REFDEV_GBPS": 100})[0])
    assert 0 < average <= peak <= 100.5 and average == pytest.approx(mpps * 65536 * 8 / 1000, rel=1e-3)


def test_each_end_prints_in_its_own_unit_and_may_hide_the_peak(refdev):
    client, server = map(row, pair(refdev, "ib_write_bw", "", "--report_gbits", "--noPeak --CPU-freq"))
    assert server[2] == 0 < client[2] and client[3] == pytest.approx(server[3] * MIB * 8 / 1e9, abs=0.01)


def test_a_stall_shows_in_the_maximum_the_mean_and_the_deviation(refdev):
    stall = {**SLOW_READS, "REFDEV_SPIKE_NS": 5_000_000, "REFDEV_SPIKE_EVERY": 700}
    client = pair(refdev, "ib_read_lat", "", "--report-unsorted", env=stall)[0]
    _, _, _, most, median, mean, deviation, *_ = row(client)
    samples = listed(client)
    assert len(samples) == 999 and samples[698] > 2500 and most > 4900 and 1.9 <= median
    assert [most, mean, deviation] == pytest.approx([max(samples), statistics.mean(samples),
                                                     statistics.pstdev(samples)], rel=2e-3)


@pytest.mark.parametrize("command, option, count", [
    ("ib_send_lat", "--report-histogram", 49), ("ib_read_lat", "--report-histogrm", 49),
    ("ib_read_lat", "--report-hist", 49), ("ib_rdma_lat", "-H", 49), ("ib_rdma_bw", "-H", 50)])
def test_samples_are_listed_in_order(refdev, command, option, count):
    client = pair(refdev, command, "-n 50", option)[0]
    assert len(listed(client)) == count and listed(client) == sorted(listed(client))
    assert client.out.count("#bytes") == 2 and "#, usec\n" in client.out


def test_ticks_replace_microseconds(refdev):
    client = pair(refdev, "ib_read_lat", "-n 50", "--report-cycles -U", env=SLOW_READS)[0]
    assert "#, cycles\n" in client.out and row(client)[2] == pytest.approx(min(listed(client)), rel=1e-3)
    assert row(client)[4] > 40, "2 us is at least this many ticks of any counter"


@pytest.mark.parametrize("option", ["--stamp_freq 10", "--freq 10", "-f 10"])
def test_one_stamp_covers_several_exchanges(refdev, option):
    client = pair(refdev, "ib_read_lat", "-n 200", f"{option} -U", env=SLOW_READS)[0]
    assert len(listed(client)) == 20 and row(client)[1] == 200 and 1.9 <= row(client)[2] < 19


def test_a_timed_run_states_its_window_and_keeps_its_percentiles(refdev, tmp_path):
    client = pair(refdev, "ib_read_lat", "", "--duration 600ms --margin 200ms --out_json", cwd=tmp_path)[0]
    saved = json.loads((tmp_path / "perftest_out.json").read_text())
    _, count, _, rate = row(client)
    assert "middle 200ms of 600ms" in client.err
    assert count / rate == pytest.approx(saved["rdmameter"]["window_seconds"], rel=1e-3)
    assert 0 < saved["results"]["t_min"] <= saved["results"]["percentile_99"] <= saved["results"]["t_max"]


@pytest.mark.parametrize("command", ["ib_read_lat", "ib_write_lat", "ib_send_lat"])
def test_a_pause_is_taken_and_is_in_no_sample(refdev, command):
    _, count, _, rate = row(pair(refdev, command, "-D 500ms", "--latency_gap 50000")[0])
    assert rate <= 21 and count > 0
    assert row(pair(refdev, command, "-n 10", "--latency_gap 50000")[0])[2] < 20000


@pytest.mark.parametrize("command, option, value", [
    ("ib_write_bw", "bandwidth", "bw_avg"), ("ib_send_lat", "latency", "avg_lat"),
    ("ib_read_bw", "message_rate", "msgRate_avg")])
def test_one_figure_alone(refdev, tmp_path, command, option, value):
    client = pair(refdev, command, "", f"--output {option} --out_json", cwd=tmp_path)[0]
    assert client.out == "%f\n" % json.loads((tmp_path / "perftest_out.json").read_text())["results"][value]
    assert float(client.out) > 0


def test_both_directions_are_over_one_window(refdev):
    client, server = pair(refdev, "ib_write_bw", "--bidirectional --report-both", env={"REFDEV_GBPS": 100})
    total, local, remote = (figures[3] for figures in rows(client))
    assert total == pytest.approx(2 * min(local, remote), abs=0.02) and rows(server)[1:] == rows(client)[:0:-1]
    assert total > 0


def test_reversed_it_is_the_server_that_sends(refdev):
    client, server = pair(refdev, "ib_write_bw", "--reversed", "", "-n 33", env={"REFDEV_COUNT": 1})
    assert "refdev: 33 operations" in server.err and "refdev:" not in client.err and row(client)[1] == 33


def test_a_warm_up_is_posted_and_not_counted(refdev):
    client = pair(refdev, "ib_write_bw", "-n 500 -t 20 --perform_warm_up", env={"REFDEV_COUNT": 1})[0]
    assert "refdev: 520 operations" in client.err and row(client)[1] == 500


@pytest.mark.parametrize("limit, column, most", [
    ("--rate_limit 2 --rate_limit_type SW --report_gbits", 3, 2), ("--rate_limit 100 --rate_units M", 3, 100),
    ("--rate_limit 20000 --rate_units p", 4, 0.02)])
def test_a_rate_limit_holds(refdev, limit, column, most):
    def achieved():
        client = pair(refdev, "ib_write_bw", "-s 4k -n 5000", limit)[0]
        assert row(client)[column] <= most * 1.001 and "offered rate" in client.err
        return row(client)[column]

    best_of(achieved, lambda rate: rate > 0.8 * most)


def test_bursts_have_the_size_asked_for(refdev):
    def pauses():
        """The messages that came more than half a period, of 100 ms, after the one before."""
        client = pair(refdev, "ib_write_bw", "-n 20 -Q 1 -U", "--rate_limit 50 --rate_units p --burst_size 5")[0]
        return [i for i, gap in enumerate(listed(client)) if gap > 50_000]

    best_of(pauses, lambda found: found == [5, 10, 15])


@pytest.mark.parametrize("limit, status", [("--limit_bw 1e9", 1), ("--limit_bw 0.5", 0), ("--limit_msgrate 1e6", 1),
                                           ("--limit_msgrate 0.000001", 0)])
def test_a_missed_limit_is_exit_1_after_the_table(refdev, limit, status):
    for ended in pair(refdev, "ib_write_bw", limit, status=status):
        assert row(ended) and ended.out.endswith(RULE + "\n") and (limit.split()[0] in ended.err) == bool(status)


@pytest.mark.parametrize("command, options, rows_at_server", [("ib_write_bw", "", False), ("ib_send_bw", "", True),
                                                              ("ib_read_bw", "-b", True)])
def test_an_endless_run_prints_as_it_goes_and_ends_on_a_signal(refdev, command, options, rows_at_server):
    client, server = start_pair(refdev, command, f"--run_infinitely -D 100ms {options}")
    wait_until(lambda: len(rows(client)) >= 3, "three rows")
    client.signal(signal.SIGINT)
    assert client.wait().expect().out.endswith(f"\n\n User stopped traffic\n{RULE}\n")
    assert server.wait().expect().out.endswith(f" Client closed connection\n{RULE}\n")
    assert bool(rows(server)) == rows_at_server


def test_the_file_of_an_endless_run_keeps_up(refdev, tmp_path):
    file = tmp_path / "saved"
    start_pair(refdev, "ib_write_bw", "--run_infinitely -D 50ms", ["--out_json", "--out_json_file", file])
    wait_until(lambda: file.exists() and len(json.loads(file.read_text()).get("all_results", [])) >= 3, "three rows")


def test_a_reader_who_pauses_loses_nothing_and_holds_nobody_up(refdev):
    server = serve(refdev, "ib_read_lat")
    client = refdev.spawn([OURS / "ib_read_lat"], "-n 50000 -U", server.at, stdout=subprocess.PIPE)
    server.wait().expect()
    assert len(re.findall(rb"(?m)^\d+, ", client.popen.stdout.read())) == 49999
    client.wait().expect()


def test_counters_show_their_change(refdev, tmp_path):
    counter = tmp_path / "class/infiniband/refdev0/ports/1/counters/sent"
    counter.parent.mkdir(parents=True)
    counter.write_text("40\n")
    client, _ = start_pair(refdev, "ib_write_bw", "--run_infinitely -D 100ms", "--report-counters counters/sent",
                           env={"SYSFS_PATH": tmp_path})
    wait_until(lambda: "\tcounters/sent=0\n\n" in client.out)
    (tmp_path / "new").write_text("47\n")
    (tmp_path / "new").rename(counter)
    wait_until(lambda: "\tcounters/sent=7\n\n" in client.out)


def running_on(process):
    wait_until(lambda: rows(process), "a row")
    return {frozenset(os.sched_getaffinity(int(task.name))) for task in Path(f"/proc/{process.pid}/task").iterdir()}


def test_placement_follows_the_option_or_the_affinity_from_outside(refdev):
    first, *_, last = sorted(os.sched_getaffinity(0))
    server = serve(refdev, "ib_send_bw", f"--run_infinitely -D 50ms --pin_cores {first}")
    client = refdev.spawn(f"taskset -c {last}", [OURS / "ib_send_bw"], "--run_infinitely -D 50ms", server.at)
    assert (running_on(server), running_on(client)) == ({frozenset([first])}, {frozenset([last])})


@pytest.mark.parametrize("option, preferred", [("", True), ("--disable_numa", False)])
def test_memory_prefers_the_adapters_node(refdev, tmp_path, option, preferred):
    (tmp_path / "class/infiniband/refdev0/device").mkdir(parents=True)
    (tmp_path / "class/infiniband/refdev0/device/numa_node").write_text("0\n")
    client = pair(refdev, "ib_write_bw", "", option, env={"SYSFS_PATH": tmp_path, "RDMAMETER_LOG": "place"})[0]
    assert ("memory on node 0" in client.err) == preferred


def test_a_numa_node_is_taken_or_refused(refdev):
    client = pair(refdev, "ib_write_bw", "", "--numa_node 0", env={"RDMAMETER_LOG": "place"})[0]
    assert "memory on node 0" in client.err and banner(client)["NUMA node"] == "0"
    assert "--numa_node names no CPU" in alone(refdev, "ib_write_bw", "--numa_node 1000").err


def test_queues_are_kept_after_the_table(refdev):
    client, server = start_pair(refdev, "ib_write_bw", "", "--wait_destroy 1h")
    server.wait().expect()
    wait_until(lambda: rows(client) and client.out.endswith(RULE + "\n"))
    with pytest.raises(subprocess.TimeoutExpired):
        client.wait(0.3)


def test_the_control_connection_uses_the_addresses_given(refdev):
    server = serve(refdev, "ib_write_bw", "--bind_source_ip 127.0.0.2 -q 2")
    assert "cannot reach" in alone(refdev, "ib_write_bw", server.at, "--timeout 200ms").err
    alone(refdev, "ib_write_bw", f"--port {server.port} --bind_source_ip 127.0.0.3 127.0.0.2")
    assert "--qp is 2 here and 1" in server.wait().expect(1).err
    assert "an IPv6 address of 127.0.0.1" in alone(refdev, "ib_write_bw", "--ipv6-addr 127.0.0.1").err


@pytest.mark.parametrize("command, options, complaint", [
    ("ib_write_bw", "-s x12", "'x12' is not a size"), ("ib_write_bw", "-n 4", "at least 5"),
    ("ib_rdma_bw", "-n 1", "--iters"), ("ib_write_bw", "-c XC", "'XC' is not one of RC, UC, UD, XRC, SRD"),
    ("ib_write_bw", "--use_musa=0", "--use_musa is not supported"), ("ib_write_bw", "-O", "--dualport (-O) is not"),
    ("ib_write_bw", "--aes_xts", "--aes_xts is not supported"),
    ("ib_write_bw", "--rep", "could be any of"), ("ib_write_bw", "--itres 5", "did you mean --iters?"),
    ("ib_write_bw", "-s", "--size needs a value"), ("ib_write_bw", "--all=1", "--all takes no value"),
    ("ib_write_bw", "a b", "cannot both be the host"), ("ib_write_lat", "-b", "no use for --bidirectional"),
    ("ib_atomic_bw", "-s 16", "no use for --size"), ("ib_read_bw", "-c UC", "cannot carry"),
    ("ib_write_bw", "-D 2 -f 1", "twice --margin"), ("ib_write_bw", "-a -D 2", "--all cannot go"),
    ("ib_write_lat", "-e", "--write_with_imm"), ("ib_write_bw", "-w fast", "--limit_bw: 'fast'"),
    ("ib_send_bw", "-g -M 1:2", "--MGID"), ("ib_send_bw", "-g", "not supported on InfiniBand"),
    ("ib_write_bw", "--ib-dev mlx5_9", "no such device: mlx5_9:1; it has refdev0:1"),
    ("ib_write_bw", "--ib-port 2", "no such device: refdev0:2"), ("ib_write_bw", "-x 9", "no such GID"),
    ("ib_write_lat", "--use_cuda 0", "cannot watch GPU memory"),
    ("ib_write_bw", "-d fi:tcp", "verbs device"), ("ib_write_bw", "--output latency", "--output"),
    ("ib_write_bw", "--out_json --out_json_file /nowhere/f", "cannot write /nowhere/f"),
])
def test_a_bad_line_is_refused_by_name(refdev, command, options, complaint):
    ended = alone(refdev, command, options)
    assert complaint in ended.err and not ended.out


@pytest.mark.parametrize("options", ["", "-R"])
def test_there_is_no_fallback_without_a_device(host, options):
    assert "has no RDMA device" in alone(host, "ib_write_bw", options, "127.0.0.1").err


@pytest.mark.parametrize("command", BW + LAT + OLD)
def test_every_option_in_the_help_is_in_a_test(host, command):
    assert alone(host, command, "--version", status=0).out == "Version: 6.29\n"
    names = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", alone(host, command, "--help", status=0).out, re.M)
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_perftest*.py"))
    assert len(names) > 40 and "--use_musa" not in names
    assert [name for name in names if not re.search(name + r"(?![\w-])", tests)] == []


def test_own_instructions_per_write():
    cost = subprocess.check_output([LAB / "owncost", OURS / "ib_write_bw", "-s", "8", "-F"], timeout=300)
    assert 5 < float(cost) <= 25


def test_the_clock_test_is_rdmameters(host):
    assert alone(host, "ib_clock_test", "--help", status=0).out.startswith("Usage: rdmameter clock")
