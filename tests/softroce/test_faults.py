"""Cases of the fault campaign that need a kernel's stack. scripts/faults runs all of it."""
import pytest

from harness import BUILD, ROOT


@pytest.mark.full
@pytest.mark.parametrize("scenes, calls", [("cmtime", "rdma_accept"), ("ib_write_bw", "ibv_req_notify_cq")])
def test_a_server_names_its_own_failed_call(a, scenes, calls):
    a.script(f"cd {ROOT}/tests; RDMAMETER_BUILD={BUILD} exec /usr/bin/python3 -m faults.campaign softroce --jobs 1 "
             f"--depth 1 --actions fail --scenes {scenes} --calls {calls}").wait(600).expect()
