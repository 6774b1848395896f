"""The port's counters in a row, and the warnings that they give."""
import signal

import pytest

from harness import BUILD, document, wait_until


def run_across_a_rise(host, counter):
    """The result of a run in the middle of which the counter goes from 0 to 7."""
    counter.write_text("0\n")
    client = host.start("bw --op send --size 8 --forever --interval 50ms --jsonl --output", host.sysfs / "r.json")
    wait_until(lambda: '"interval"' in client.out or client.popen.poll() is not None, "the first interval")
    counter.write_text("7\n")
    client.signal(signal.SIGINT)
    client.wait().expect(130)
    return document((host.sysfs / "r.json").read_text())


def warnings(result, code):
    return [warning["message"] for warning in result["warnings"] if warning["code"] == code]


@pytest.mark.parametrize("counter, warned", [
    ("symbol_error", True), ("link_downed", True), ("port_rcv_errors", True), ("port_xmit_discards", True),
    ("port_xmit_data", False)])
def test_errors_on_the_link_are_a_warning(softnic, counter, warned):
    host = softnic("ib")
    result = run_across_a_rise(host, host.sysfs / "class/infiniband/mlx5_0/ports/1/counters" / counter)
    assert result["results"][0]["ends"][0]["counters"] == {counter: 7}
    assert [f"{counter} +7" in message for message in warnings(result, "link_errors")] == [True] * warned


def test_an_adapter_behind_libfabric_has_its_counters(softnic):
    host = softnic("efa")
    result = run_across_a_rise(host, host.sysfs / "class/infiniband/rdmap16s0/ports/1/hw_counters/retrans_pkts")
    assert result["results"][0]["ends"][0]["counters"] == {"retrans_pkts": 7} and warnings(result, "retransmitting")


def test_pause_frames_are_found_below_a_vlan_on_a_bond(softnic):
    host = softnic("mana")
    host.environment["LD_PRELOAD"] = f"{BUILD}/tests/pause-frames.so {host.environment['LD_PRELOAD']}"
    for link in ("lo/lower_bond0", "bond0/lower_eth3", "bond0/lower_eth4"):
        (host.sysfs / "class/net" / link).mkdir(parents=True)
    ended = host.json("bw --count 5")
    assert ended.row["ends"][0]["counters"] == {"rx_pause": 3 + 4} and warnings(ended.result, "paused")
