"""How cmtime's processes meet and end, shown with -S. tests/softroce/test_cmtime.py has rdma_cm."""
import socket
import struct

import pytest

from cmtime_table import tables
from harness import BUILD, free_port

CMTIME = BUILD / "sanitized" / "compat" / "cmtime"
LISTENER = struct.pack("=H2s4s120xI4x", socket.AF_INET, b"\0\1", bytes([127, 0, 0, 1]), 1)


def start(host, port, options):
    return host.spawn(CMTIME, f"-C 127.0.0.1 -p {port} -B lo -S", options)


@pytest.mark.parametrize("threads", [1, 3])
def test_sockets_are_timed_at_both_ends(sanitized, threads):
    port = free_port()
    ends = [start(sanitized, port, f"{role} -c 200 -n {threads}") for role in ("", "-L")]
    outs = [end.wait().expect().out for end in ends]
    [(title, dialled)], [(_, accepted)] = map(tables, outs)
    assert title == ("cm_conn", 200) and sum("Running as OOB root" in out for out in outs) == 1
    assert 0 < dialled["cm connect"]["max"] <= dialled["cm connect"]["total"] <= dialled["full connect"]["total"]
    assert accepted["cm connect"]["total"] > 0 == dialled["create qp"]["total"]


def test_two_of_one_role_are_told_so(sanitized):
    port = free_port()
    for end in [start(sanitized, port, "-L") for _ in range(2)]:
        assert "all of the processes listen" in end.wait().expect(1).err


def test_a_missing_controller_is_given_up_on(sanitized):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        ended = start(sanitized, taken.getsockname()[1], "-t 100").wait().expect(1)
    assert "cannot reach the controller: Connection refused" in ended.err


@pytest.mark.parametrize("answer, said", [(b"", "has ended"), (b"\x07", "at barrier 7, and this one at 0"),
                                          (None, "is not a cmtime like this one")])
def test_a_root_that_leaves_or_errs_is_named(sanitized, answer, said):
    with socket.create_server(("127.0.0.1", 0)) as root:
        root.settimeout(20)
        leaf = start(sanitized, root.getsockname()[1], "")
        with root.accept()[0] as channel:
            record = channel.recv(136, socket.MSG_WAITALL)
            assert record == bytes(136)
            channel.sendall((b"x" * 136 if answer is None else LISTENER) + record)
            if answer is not None:
                assert channel.recv(1) == b"\0"
                channel.sendall(answer)
        assert said in leaf.wait().expect(1).err
