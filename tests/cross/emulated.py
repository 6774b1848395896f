"""The executables of each cross build, under qemu-user. `scripts/cross` runs this."""
from contextlib import closing

import pytest

from harness import BUILD, OPS, Host

# Debian's name: QEMU's, and the clock that the machine must choose.
MACHINES = {"arm64": ("aarch64", "cycles"), "s390x": ("s390x", "monotonic"), "armhf": ("arm", "monotonic")}


@pytest.fixture(params=MACHINES)
def emulated(request, tmp_path):
    """A machine with no adapter. Its `prefix` runs a program of its build."""
    cpu, clock = MACHINES[request.param]
    with closing(Host(SYSFS_PATH=str(tmp_path))) as host:
        host.build, host.clock = BUILD / "cross" / request.param, clock
        host.prefix = [f"qemu-{cpu}", "-L", f"{host.build}-root"]
        yield host


@pytest.mark.parametrize("test", ["lat", "bw"])
def test_every_operation_delivers_its_bytes(emulated, test):
    ended = emulated.spawn(emulated.prefix, emulated.build / "rdmameter", test,
                           "--device fi:shm --op all --size 1k --count 50 --verify --json").wait().expect()
    assert [(row["op"], row["status"], row["operations"]) for row in ended.rows] == [(op, "ok", 50) for op in OPS]
    assert [end["clock"]["source"] for end in ended.result["ends"]] == [emulated.clock] * 2


def test_the_library_times_a_sleep(emulated):
    table = emulated.spawn(emulated.prefix, emulated.build / "examples" / "sites").wait().expect().out
    sites = {name: figures for name, *figures in map(str.split, table.splitlines())}
    assert sites["send_message"][0] == "100" and float(sites["send_message"][-1]) > 19.9e6
