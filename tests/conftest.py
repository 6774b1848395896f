import tempfile
from contextlib import closing

import pytest

import harness
from harness import BUILD, NO_DEVICES, SANITIZERS, Host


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
