import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import harness
from harness import BUILD, NO_DEVICES, SANITIZERS, Host
from lab.softnic_layouts import Fabric


@pytest.fixture
def host(tmp_path):
    """A machine with no RDMA adapter, even if this one has some."""
    (tmp_path / "sys").mkdir()
    with closing(Host(SYSFS_PATH=str(tmp_path / "sys"), LD_PRELOAD=NO_DEVICES)) as machine:
        yield machine


@pytest.fixture(scope="session")
def refdev_library():
    return harness.refdev_library()


@pytest.fixture
def refdev(refdev_library):
    """A machine with the reference device. Give its REFDEV_* settings as env."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="refdev.") as wire:
        with closing(Host(LD_PRELOAD=refdev_library, REFDEV_FILE=wire.name)) as machine:
            yield machine


@pytest.fixture
def sanitized(refdev):
    """The same, running the build that has the address and undefined-behaviour sanitizers."""
    refdev.program = BUILD / "sanitized" / "rdmameter"
    refdev.environment.update(SANITIZERS)
    return refdev


@pytest.fixture
def softnic():
    """Makes hosts with emulated adapters under the real libmlx5 and libefa, all on one network.

    softnic("rails", mlx5_0={"state": "down"}, mlx5_1=None) takes the arguments of Fabric.add_host().
    The host's `sysfs` is its made-up sysfs tree, which a test may change.
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="softnic.") as folder, ExitStack() as hosts:
        fabric = Fabric(Path(folder), BUILD)

        def add_host(layout, **changes):
            machine = hosts.enter_context(closing(Host(**fabric.add_host(layout, **changes))))
            machine.sysfs = Path(machine.environment["SYSFS_PATH"])
            return machine
        yield add_host
