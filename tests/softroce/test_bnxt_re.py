"""What Broadcom's driver does differently, on a Soft-RoCE device that is passed off as theirs."""
from harness import BUILD, RDMAMETER

BROADCOM = f"env LD_PRELOAD={BUILD}/tests/bnxt-re.so"


def run(guest, options):
    return guest.spawn(BROADCOM, RDMAMETER, options, "--timeout 60s --json").wait().expect()


def test_the_mtu_of_an_rdma_cm_connection_is_not_taken_from_the_qp(a):
    ended = run(a, "bw --cm --size 8 --count 5")
    mtu = ended.result["ends"][0]["mtu"]
    assert ended.row["settings"]["mtu"] == ended.row["responder_settings"]["mtu"] == mtu > 256


def test_each_receive_on_an_srq_has_an_entry(a):
    assert run(a, "bw --srq --op write-imm --size 8 --count 300").row["operations"] == 300
