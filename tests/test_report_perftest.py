"""Reading perftest's tables and --out_json files."""
import json

import pytest

from perftest_kit import OURS, RULE, STOCK, pair, rows
from saved import bw, made_up, save

BANNER = f"""{RULE}
                    RDMA_Write BW Test
 Dual-port       : OFF\t\tDevice         : mlx5_0
 Number of qps   : 1\t\tTransport type : IB
 Connection type : RC\t\tUsing SRQ      : OFF
 TX depth        : 128
 Mtu             : 4096[B]
{RULE}
"""
HEADING = " #bytes     #iterations    BW peak[{0}]    BW average[{0}]   MsgRate[Mpps]\n"
TABLE = BANNER + HEADING.format("MiB/sec") + f" 65536      5000       11921.00    11920.93\t\t     0.190735\n{RULE}\n"


def read(host, path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return host.json("report", path).rows


@pytest.mark.parametrize("folder", [STOCK, OURS], ids=["stock", "ours"])
@pytest.mark.parametrize("command, options, op, params", [
    ("ib_write_bw", "", "write", {}), ("ib_read_bw", "--report_gbits -q 2", "read", {"queues": 2}),
    ("ib_send_bw", "-b -t 16", "send", {"bidir": True, "depth": 16}), ("ib_atomic_lat", "", "fetch-add", {}),
    ("ib_send_lat", "", "send", {}),
])
def test_a_real_table_and_its_file_give_the_printed_figures(refdev, tmp_path, folder, command, options, op, params):
    client, _ = pair(refdev, command, f"-F -n 200 {options}", f"--out_json --out_json_file={tmp_path}/out.json",
                     folders=(folder, folder), env={"REFDEV_GBPS": 50, "REFDEV_LATENCY_NS": 1000})
    (printed,) = rows(client)
    (from_table,), (from_file,) = read(refdev, tmp_path / "log", client.out), read(refdev, tmp_path / "out.json")
    assert (from_table["op"], from_table["size_bytes"], from_table["params"]) == (op, printed[0], params)
    assert (from_file["op"], from_file["size_bytes"]) == (op, printed[0])
    if command.endswith("bw"):
        assert from_table["gbps"] > 0 and from_file["gbps"] > 0
        assert from_table["gbps"] == pytest.approx(printed[3] * (1 if "gbits" in options else 2**23 / 1e9), rel=0.01)
        assert from_file["gbps"] == pytest.approx(from_file["mpps"] * printed[0] * 8e-3, rel=0.01)
    else:
        assert from_table["latency_ns"]["p50"] > 0 and from_file["latency_ns"]["p50"] > 0
        assert from_table["latency_ns"]["p50"] == pytest.approx(printed[4] * 1000)
        assert from_table["latency_ns"].keys() == from_file["latency_ns"].keys()


@pytest.mark.parametrize("content", [
    TABLE, TABLE.replace("MiB", "MB"), TABLE.replace("\n", "\r\n").encode("utf-16"), TABLE.expandtabs(),
    "$ ib_write_bw node2\n" + TABLE + "$ exit\n", TABLE + TABLE,
    TABLE.replace("11921.00    11920.93", "100.00 100.00"),
    json.dumps({"test_info": {"test": "RDMA_Write_BW_Test"},
                "results": {"MsgSize": 65536, "BW_peak": 0, "BW_average": 11920.93, "MsgRate": 0.190735}}),
    json.dumps({"test_info": {"test": "RDMA_Write_BW_Test"},
                "results": {"MsgSize": 65536, "BW_peak": 0, "BW_average": 100.0, "MsgRate": 0.190735}}),
], ids=range(9))
def test_the_unit_is_found_whatever_the_label(sanitized, tmp_path, content):
    (row,) = read(sanitized, tmp_path / "old", content)
    assert (row["op"], row["gbps"]) == ("write", pytest.approx(100, rel=1e-5))


@pytest.mark.parametrize("content, message", [
    (TABLE[:-len(RULE) - 4], "line 10: this row is cut short"), (TABLE[:-len(RULE) - 1], "no closing line"),
    (BANNER, "ends before a row"), (TABLE.replace("11920.93", "nan"), "line 10: one of its figures is not a number"),
    ("{\ntest_info: {\ntest: RDMA_Write_BW_Test,\n},\nresults: {\nMsgSize: 65536,\n", "line 6: the file is cut short"),
], ids=range(5))
def test_a_damaged_one_is_refused(sanitized, tmp_path, content, message):
    (tmp_path / "old").write_text(content)
    assert message in sanitized.run("report", tmp_path / "old", status=2).err


def test_what_perftest_did_not_measure_is_not_shown_as_zero(sanitized, tmp_path):
    (tmp_path / "old").write_text(" #bytes  #iterations  t_avg[usec]  tps average\n 2   400000   1.25   400000.00\n")
    assert sanitized.run("report", tmp_path / "old").out.splitlines()[3].split()[3:] == [*"-----", "1.25", "us", "-"]


def test_a_deviation_that_overflowed_is_left_out(sanitized, tmp_path):
    heading = " #bytes #iterations t_min[usec] t_max t_typical t_avg t_stdev 99% percentile 99.9% percentile\n"
    (row,) = read(sanitized, tmp_path / "old", heading + " 2 1000 2.03 90000.00 2.04 92.00 -nan 2.10 90000.00\n")
    assert row["latency_ns"]["p50"] == 2040 and "stdev" not in row["latency_ns"]


def test_an_old_baseline_is_compared_with_our_result(sanitized, tmp_path):
    (tmp_path / "old").write_text(TABLE)
    new = save(tmp_path / "new.json", made_up(*bw(89, 90, 91)))
    assert "from 100.0 Gb/s to 90.00 Gb/s" in sanitized.run("compare", tmp_path / "old", new, status=3).out
