"""The compatible commands' flags for GPU memory, and --data_validation, on an adapter that moves real bytes."""
import re

import pytest

from perftest_kit import OURS, RULE, STOCK, banner, pair, row, start_pair, stock_version
from test_gpu import with_gpus

full = pytest.mark.full
VALIDATE = "--data_validation -F"
# More than two laps of a ring of 24 chunks, each of 32 messages.
LAPS = "-s 2048 -t 32 -n 2000"


def passed(ended):
    lines = re.findall(r"VALIDATION: PASSED.* - (\d+) chunks, (\d+) bytes", ended.out)
    return [tuple(map(int, line)) for line in lines]


def checker(command, ends):
    return ends[command == "ib_write_bw"]


@pytest.mark.parametrize("command", ["ib_write_bw", "ib_read_bw"])
def test_every_byte_is_checked_between_two_ends_of_ours(softnic, command):
    ends = pair(softnic("ib"), command, VALIDATE, f"{LAPS} --data_validation_debug")
    assert [passed(ended) for ended in ends if passed(ended)] == [[(2000, 2000 * 2048)]]
    assert checker(command, ends).out.endswith(f"{RULE}\nVALIDATION: PASSED - 2000 chunks, 4096000 bytes\n")
    assert "24 chunks of 32 messages" in ends[0].err


@pytest.mark.parametrize("command", ["ib_write_bw", "ib_read_bw"])
def test_both_directions_and_every_qp_are_checked(softnic, command):
    for ended in pair(softnic("ib"), command, f"{VALIDATE} -b -q 5 -s 1001 -n 150"):
        assert passed(ended) == [(750, 750 * 1001)]


@pytest.mark.parametrize("command, request_number", [("ib_write_bw", 20), ("ib_write_bw", 102), ("ib_read_bw", 90)],
                         ids=["write", "last-chunk", "read"])
def test_a_flipped_bit_fails_both_ends_and_keeps_the_figures(softnic, command, request_number):
    host = softnic("ib", mlx5_0={"limits": {"flip_at": request_number}})
    ends = pair(host, command, f"{VALIDATE} -s 2048 -t 32 -n 100", status=1)
    assert "VALIDATION: FAILED" in checker(command, ends).err
    for ended in ends:
        assert row(ended)[1] == 100 and "corrupt at offset 1024: 0x1" in ended.err and not passed(ended)


@full
def test_a_timed_run_is_checked_to_its_last_message(softnic):
    # The pace keeps the whole run within its first chunk, of 8192 messages.
    options = f"{VALIDATE} -s 8 -D 1 -f 0 --rate_limit 200 --rate_units p --rate_limit_type SW"
    client, server = pair(softnic("ib"), "ib_write_bw", options)
    assert row(client)[1] <= passed(server)[0][0] < 8192
    _, server = pair(softnic("ib", mlx5_0={"limits": {"flip_at": 1}}), "ib_write_bw", options, status=1)
    assert "message 1 of QP 0 is corrupt" in server.err


def test_ends_that_differ_in_it_say_so(softnic):
    for ended in pair(softnic("ib"), "ib_write_bw", "", VALIDATE, status=1):
        assert "--data_validation is" in ended.err


@full
@pytest.mark.parametrize("command, options", [("ib_write_bw", LAPS), ("ib_read_bw", f"{LAPS} -x 0"),
                                              ("ib_write_bw", "-b -q 3 -s 100 -n 2000")])
@pytest.mark.parametrize("folders", [(OURS, STOCK), (STOCK, OURS)], ids=["client", "server"])
def test_a_stock_peer_checks_our_bytes_and_we_check_its(softnic, command, options, folders):
    if stock_version() < 6.29:
        pytest.skip("--data_validation needs a stock perftest 6.29: set STOCK_PERFTEST")
    ends = pair(softnic("ib"), command, f"{VALIDATE} {options}", folders=folders)
    for ended in ends if "-b" in options else [checker(command, ends)]:
        assert passed(ended)[0][1] > 0


def test_an_older_stock_peer_is_named(softnic):
    if stock_version() >= 6.29:
        pytest.skip("it needs a stock perftest before 6.29")
    _, server = start_pair(softnic("ib"), "ib_read_bw", "", "", VALIDATE, folders=(STOCK, OURS))
    assert "needs perftest 6.29" in server.wait().expect(1).err


@pytest.mark.parametrize("options, works", [("", "peermem"), ("--use_rocm_dmabuf", "export")])
def test_rocm_memory_is_used_and_checked(softnic, options, works):
    host = with_gpus(softnic("ib"), "rocm", works)
    client, server = pair(host, "ib_write_bw", f"--use_rocm=1 {options} {VALIDATE} -s 4k -n 200")
    assert "bytes of GPU buffer on ROCm device 1\n" in client.out and banner(client)["Use ROCm memory"] == "ON"
    assert passed(server) == [(200, 200 * 4096)]


@pytest.mark.parametrize("kind, options, works, status, said", [
    ("rocm", "--use_rocm 0 --use_rocm_dmabuf", "peermem", 1, "dma-buf"),
    ("cuda", "--use_cuda 0 --use_cuda_dmabuf", "export pcie", 1, "dma-buf"),
    ("cuda", "--use_cuda 0 --use_cuda_dmabuf --use_cuda_pcie_mapping", "export pcie", 0, ""),
    ("cuda", "--use_cuda 0 --use_cuda_dmabuf --use_data_direct", "export pcie", 1, "Data Direct"),
    ("cuda", "--odp --use_cuda 1 --cuda_mem_type 1", "tell peermem", 0, "managed memory on GPU 1"),
    ("cuda", "--use_cuda 1 --cuda_mem_type 0", "tell peermem", 0, "device memory on GPU 1"),
    ("cuda", "--odp --use_cuda 1 --cuda_mem_type 4", "", 0, "")])
def test_each_memory_flag_reaches_the_driver(softnic, kind, options, works, status, said):
    client, _ = pair(with_gpus(softnic("ib"), kind, works), "ib_write_bw", "-n 5 --no_enhanced_reorder", options,
                     status=status)
    assert said in client.err


@pytest.mark.parametrize("options, complaint", [
    ("--use_rocm_dmabuf", "needs --use_rocm"), ("--use_rocm 0 --use_cuda 0", "only one of"),
    ("--use_cuda 0 --use_data_direct", "need --use_cuda_dmabuf"), ("--use_cuda 0 --cuda_mem_type 1", "need --odp"),
    ("--use_cuda 0 --cuda_mem_type 2", "is not supported"), ("--data_validation -c UC", "needs RC"),
    ("--data_validation -a", "cannot go with --all"), ("--unsolicited_write", "needs -c SRD"),
    ("-c DC", "DC is not supported"), ("--rate_limit_type PP", "PP is not supported"),
    ("--use_neuron 0", "is not supported"), ("-c XRC -R", "only RC and UD")])
def test_a_wrong_mixture_is_refused_by_name(host, options, complaint):
    assert complaint in host.spawn([OURS / "ib_write_bw"], options).wait().expect(1).err
