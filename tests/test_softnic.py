"""Each of softnic's checks can fail: a right request passes, and the same with one thing wrong does not."""
import pytest

from harness import BUILD, LAB
from lab.softnic_layouts import LAYOUTS, Adapter, Gid

SUBJECT = BUILD / "tests" / "softnic-subject"
SEND, WRITE, READ, ADD = "opcode=2", "opcode=0", "opcode=4", "opcode=6 bytes=8"
UC, UD, SRD = "type=3", "type=4", "type=0xff access=5"
LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC = 1, 2, 4, 8

SENT = ["local: success", "remote: success", "moved: 64"]
MOVED = ["local: success", "moved: 64"]
LOST = ["local: success", "moved: 0"]
PROTECTION, LENGTH, OPERATION = "local protection error", "local length error", "local QP operation error"
ACCESS, INVALID = "remote access error", "remote invalid request error"
RETRIES, RNR = "transport retry counter exceeded", "RNR retry counter exceeded"
FLUSHED = "Work Request Flushed Error"
# What libefa calls these depends on its release.
EFA_ERRORS = {"local: vendor error 7": f"local: {ACCESS}", "local: vendor error 13": f"local: {RETRIES}",
              "local: response timeout error": f"local: {RETRIES}"}


def start(softnic, settings, both=None, **remote):
    """The subject, between two adapters. They have the fields of `both`, and the remote one those of `remote`."""
    both = both or {"driver": "efa" if SRD in settings else "mlx5_core"}
    host = softnic([Adapter("a", **both), Adapter("b", **both | remote)])
    process = host.spawn([SUBJECT], "a b", settings)
    process.sysfs = host.sysfs
    return process


def outcome(*arguments, **options):
    lines = start(*arguments, **options).wait().expect().out.splitlines()
    # libmlx5 dumps the CQE of an error among them.
    return [EFA_ERRORS.get(line, line) for line in lines if ": " in line and not line.startswith("mlx5")]


def failed(status):
    return [f"local: {status}", "moved: 0"]


@pytest.mark.parametrize("settings, expected", [
    (SEND, SENT), (WRITE, MOVED), (READ, MOVED), (ADD, ["local: success", "moved: 8"]),
    (f"{SEND} inline=1 bytes=32", [*SENT[:2], "moved: 32"]), (f"{SEND} global=1", SENT),
    (f"{UC} {SEND}", SENT), (f"{UC} {WRITE}", MOVED), (UD, SENT), (SRD, SENT), (f"{SRD} {READ}", MOVED),
    (f"{WRITE} offset=8128", MOVED), (f"{WRITE} iova=0x10000", MOVED), (f"{SEND} remote.state=2", SENT),
    (f"{WRITE} local.access=0 remote.access={LOCAL_WRITE | REMOTE_WRITE} qp_access={REMOTE_WRITE}", MOVED),
    (f"{WRITE} dmabuf=1 iova=0x10000", MOVED), (f"{READ} remote.dmabuf=1", MOVED), (f"{SRD} dmabuf=1", SENT),
])
def test_a_right_request_succeeds(softnic, settings, expected):
    assert outcome(softnic, settings) == expected


@pytest.mark.parametrize("wrong", ["key_flip=1", "key_flip=0x10000", "deregister=1", "other_pd=1", "offset=8129",
                                   "offset=-1", "region_bytes=63"])
@pytest.mark.parametrize("right", [WRITE, READ, f"{WRITE} dmabuf=1", f"{SRD} {READ}"])
def test_a_bad_key_or_bound_fails_the_request(softnic, right, wrong):
    assert outcome(softnic, f"{right} receives=0 local.{wrong}") == failed(PROTECTION)
    assert outcome(softnic, f"{right} receives=0 remote.{wrong}") == failed(ACCESS)


@pytest.mark.parametrize("settings, status", [
    (f"{READ} local.access=0", PROTECTION),
    (f"{ADD} local.access=0", PROTECTION),
    (f"{WRITE} remote.access={LOCAL_WRITE | REMOTE_READ | REMOTE_ATOMIC}", ACCESS),
    (f"{READ} remote.access={LOCAL_WRITE | REMOTE_WRITE | REMOTE_ATOMIC}", ACCESS),
    (f"{ADD} remote.access={LOCAL_WRITE | REMOTE_WRITE | REMOTE_READ}", ACCESS),
    (f"{SRD} {READ} remote.access={LOCAL_WRITE}", ACCESS),
    (f"{WRITE} remote.qp_access={REMOTE_READ | REMOTE_ATOMIC}", ACCESS),
    (f"{READ} remote.qp_access={REMOTE_WRITE | REMOTE_ATOMIC}", ACCESS),
    (f"{ADD} remote.qp_access={REMOTE_WRITE | REMOTE_READ}", ACCESS),
    (f"{WRITE} return_to_init=1", OPERATION),
    (f"{WRITE} local.state=6", FLUSHED),
    (f"{WRITE} remote.state=1", RETRIES),
    (f"{WRITE} remote.state=6", RETRIES),
    (f"{READ} local.rd_atomic=0", OPERATION),
    (f"{READ} remote.dest_rd_atomic=0", INVALID),
    (f"{READ} inline=1 bytes=8", OPERATION),
    (f"{ADD} remote.offset=4", INVALID),
    (f"{ADD} local.offset=4", LENGTH),
    (f"{WRITE} bytes=2048 remote.mtu=5", INVALID),
    (f"{UD} bytes=4097", LENGTH),
    (f"{WRITE} local.qpn_offset=1", RETRIES),
    (f"{WRITE} remote.qpn_offset=1", RETRIES),
    (f"{WRITE} remote.rq_psn=6", RETRIES),
    (f"{WRITE} remote.lid=9", RETRIES),
    (f"{WRITE} local.lid=9", RETRIES),
    (f"{WRITE} global=1 remote.gid_flip=8", RETRIES),
    (SEND, RNR),
    (SRD, RNR),
])
def test_a_wrong_request_fails_as_on_an_adapter(softnic, settings, status):
    assert outcome(softnic, f"{settings} receives=0") == failed(status)


@pytest.mark.parametrize("settings, expected", [
    ("room=63", [f"local: {INVALID}", f"remote: {LENGTH}"]),
    ("remote.key_flip=1", ["local: remote operation error", f"remote: {PROTECTION}"]),
    ("remote.access=0", ["local: remote operation error", f"remote: {PROTECTION}"]),
    (f"{UD} room=103", ["local: success", f"remote: {LENGTH}"]),
    (f"{SRD} room=63", [f"local: {INVALID}", f"remote: {LENGTH}"]),
])
def test_a_wrong_receive_fails(softnic, settings, expected):
    assert outcome(softnic, settings) == [*expected, "moved: 0"]


@pytest.mark.parametrize("settings", [f"{UD} remote.qkey=1", f"{UD} remote.lid=9", f"{UD} receives=0",
                                      f"{UC} receives=0", f"{UC} {WRITE} remote.key_flip=1"])
def test_an_unreliable_message_is_lost_in_silence(softnic, settings):
    assert outcome(softnic, settings) == LOST


@pytest.mark.parametrize("settings, refusal", [
    (f"access={REMOTE_WRITE}", "register: Invalid argument"),
    ("protection=0", "register: Bad address"),
    ("iova=1", "register: Invalid argument"),
    ("dmabuf=1 region_bytes=8193", "register: Invalid argument"),
    ("dmabuf=1 fd=999", "register: Bad file descriptor"),
    *((settings, "modify_qp: Invalid argument") for settings in [
        "first_state=2", "rtr_mask_flip=0x100", "rtr_mask_flip=0x200", "port=2", "pkey_index=1", "mtu=6",
        "rd_atomic=17", "dest_rd_atomic=17", "global=1 sgid_index=2"]),
])
def test_a_wrong_command_is_refused(softnic, settings, refusal):
    assert outcome(softnic, settings) == [refusal]


def test_roce_needs_the_global_header(softnic):
    roce = {"gids": [Gid("127.0.0.1/8")]}
    assert outcome(softnic, SEND, roce) == SENT
    assert outcome(softnic, "global=0", roce) == ["modify_qp: Invalid argument"]


@pytest.mark.parametrize("both, remote", [
    ({}, {"state": "down"}), ({"state": "down"}, {"state": "active"}), ({}, {"state": "init"}),
    ({}, {"subnet": "other"}), ({}, {"pkeys": [0x8002]}), ({"pkeys": [0x7fff]}, {}),
])
def test_a_port_that_is_down_or_apart_is_not_reached(softnic, both, remote):
    assert outcome(softnic, SEND, both, **remote) == failed(RETRIES)


def test_a_limited_member_of_a_partition_reaches_a_full_one(softnic):
    assert outcome(softnic, SEND, pkeys=[0x7fff]) == SENT


@pytest.mark.parametrize("settings, remote", [("", {"state": "down"}), ("", {"subnet": "other"}),
                                              ("remote.gid_flip=8", {}), ("remote.qkey=1", {})])
def test_an_efa_that_is_not_reached_fails_the_request(softnic, settings, remote):
    assert outcome(softnic, f"{SRD} {settings}", **remote) == failed(RETRIES)


def test_an_error_flushes_both_ends_and_tells_the_responder(softnic):
    assert outcome(softnic, f"{WRITE} remote.key_flip=1 requests=2 receives=2 remote.await=2 remote.await_event=1") == [
        "remote event: local access violation work queue error", f"local: {ACCESS}", f"local: {FLUSHED}",
        f"remote: {FLUSHED}", f"remote: {FLUSHED}", "moved: 0"]


def test_a_chosen_request_fails_with_a_chosen_status(softnic):
    assert outcome(softnic, f"{WRITE} requests=3", {"limits": {"fail_at": 2, "fail_status": 11}}) == [
        "local: success", "local: remote operation error", f"local: {FLUSHED}", "moved: 64"]


def test_a_cq_that_overruns_raises_an_event(softnic):
    assert outcome(softnic, f"{WRITE} cq=3 requests=5 local.await_event=1 local.await=0") == [
        "local event: CQ error", *["local: success"] * 4, "moved: 64"]


def test_a_port_that_goes_down_raises_an_event(softnic):
    process = start(softnic, f"{WRITE} remote.await_event=1 requests=0").wait_for("awaiting an event")
    (process.sysfs / "class/infiniband/b/ports/1/state").write_text("1: DOWN\n")
    assert "remote event: port error" in process.wait().expect().out


def test_more_inline_data_than_was_granted_fails(softnic):
    assert outcome(softnic, f"{WRITE} inline=1 bytes=17", {"limits": {"granted_inline": 16}}) == failed(LENGTH)


@pytest.mark.parametrize("within, beyond, breach", [
    ("requests=5", "requests=6", "the send queue is full"),
    ("receives=5", "receives=6", "the receive queue is full"),
    ("requests=5 cq=5", "requests=5 cq=4", "the completion queue could overrun"),
    ("receives=5 cq=5", "receives=5 cq=4", "the completion queue could overrun"),
    ("bytes=1", "bytes=0", "an empty scatter entry"),
])
def test_an_exact_adapter_allows_no_more_than_was_asked_for(softnic, within, beyond, breach):
    exact = {"limits": {"exact": 1}}
    assert outcome(softnic, f"{WRITE} {within}", exact)[0] == "local: success"
    assert outcome(softnic, f"{WRITE} {beyond}")[0] == "local: success"
    assert breach in start(softnic, f"{WRITE} {beyond} pause=1", exact).wait().expect(70).err


@pytest.mark.parametrize("layout", LAYOUTS)
def test_verbs_lists_the_adapters_that_have_a_device_node(host, layout):
    out = host.spawn([LAB / "softnic"], layout, "ibv_devinfo --list", env={"LD_PRELOAD": ""}).wait().expect().out
    assert set(out.split()[3:]) == {adapter.name for adapter in LAYOUTS[layout](0) if adapter.node}
