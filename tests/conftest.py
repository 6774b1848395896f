import os
import subprocess
import tempfile
from contextlib import closing

import pytest

from harness import BUILD, LAB, NO_DEVICES, Host


@pytest.fixture
def host(tmp_path):
    """A machine with no RDMA adapter, even if this one has some."""
    (tmp_path / "sys").mkdir()
    with closing(Host(SYSFS_PATH=str(tmp_path / "sys"), LD_PRELOAD=NO_DEVICES)) as machine:
        yield machine


@pytest.fixture(scope="session")
def refdev_library():
    return subprocess.check_output([LAB / "refdev", "printenv", "LD_PRELOAD"], text=True).strip()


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
    refdev.environment.update(
        ASAN_OPTIONS="verify_asan_link_order=0:exitcode=99",
        UBSAN_OPTIONS="halt_on_error=1:exitcode=99",
        LSAN_OPTIONS=f"print_suppressions=0:suppressions={os.path.dirname(__file__)}/leaks.txt",
        LD_LIBRARY_PATH=str(BUILD / "sanitized"),
    )
    return refdev
