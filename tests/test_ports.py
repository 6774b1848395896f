"""Which port is measured when none is named, on hosts laid out as the clouds' are."""
import json
import socket

import pytest

from harness import BUILD, MPIRUN, PATIENCE, free_port
from lab.softnic_layouts import Adapter, Gid, put
from libfabric2 import LIBFABRIC2, needs_libfabric2
from perftest_kit import pair

BRIEF = "--count 10 --size 64"
CUT_OFF = {"subnet": "elsewhere"}


def devices(ended):
    return [end["device"] for end in ended.result["ends"]]


def warned(ended, code="faster_port"):
    return "\n".join(warning["message"] for warning in ended.result["warnings"] if warning["code"] == code)


def between(client, server, *options, command=f"bw {BRIEF}", **more):
    return client.json(command, server.serve().at, *options, **more)


@pytest.mark.parametrize("layout, device", [
    ("rails", "mlx5_0"), ("front", "mlx5_ib0"), ("mana", "mana_0"), ("routed", "mlx5_1"), ("pod", "mlx5_2")])
def test_the_fabric_is_measured_and_not_the_port_that_was_dialled(softnic, layout, device):
    ended = between(softnic(layout), softnic(layout))
    assert devices(ended) == [device, device] and ended.row["operations"] == 10 and not warned(ended)


@pytest.mark.parametrize("command", ["survey --count 5", f"lat {BRIEF}", "connect --count 2", "doctor",
                                     "register --size 4k --count 2"])
def test_every_command_takes_the_same_port(softnic, command):
    host = softnic("front")
    far = [] if command.startswith("register") else [softnic("front").serve().at]
    ended = host.start(command, *far, "--json").wait()
    assert set(devices(ended)) == {"mlx5_ib0"} and not ended.result.get("error")


def test_a_slower_port_that_is_named_is_taken_without_a_word(softnic):
    ended = between(softnic("front"), softnic("front"), "--device mlx5_an0")
    assert devices(ended) == ["mlx5_an0", "mlx5_an0"] and not warned(ended)


def test_among_the_fastest_the_dialled_port_comes_before_the_natural_order(softnic):
    rails = [Adapter("mlx5_10"), Adapter("mlx5_9")]
    assert devices(between(softnic(rails), softnic(rails))) == ["mlx5_9", "mlx5_9"]
    rails.append(Adapter("mlx5_11", gids=[Gid("127.0.0.1/8")]))
    assert devices(between(softnic(rails), softnic(rails))) == ["mlx5_11", "mlx5_11"]


@pytest.mark.parametrize("change, reason", [({"state": "down"}, "it is down"), ({"node": False}, "no device node"),
                                            (None, "no usable port of that kind")])
def test_a_faster_port_that_cannot_be_used_is_named_with_the_reason(softnic, change, reason):
    ended = between(softnic("front"), softnic("front", mlx5_ib0=change))
    assert devices(ended) == ["mlx5_an0", "mlx5_an0"]
    assert "mlx5_ib0:1 (400 Gb/s)" in warned(ended) and reason in warned(ended)


def test_rails_that_are_down_are_named_although_they_tell_no_rate(softnic):
    down = {"state": "down", "gbps": 10}
    ended = softnic("rails", **{f"mlx5_{rail}": down for rail in range(8)}).json(f"bw {BRIEF}")
    assert devices(ended) == ["ibp1s0", "ibp1s0"] and "mlx5_0:1 and 7 more" in warned(ended)
    assert not warned(softnic([Adapter("mlx5_0"), Adapter("mlx5_1", **down)]).json(f"bw {BRIEF}"))


def test_a_rail_that_does_not_reach_the_peer_gives_way_to_the_next(softnic):
    ended = between(softnic("rails"), softnic("rails", mlx5_0=CUT_OFF))
    assert devices(ended) == ["mlx5_1", "mlx5_1"]
    assert "not from mlx5_0:1" in warned(ended) and "dropped" in warned(ended)


def test_subnets_with_one_prefix_and_sm_lid_are_told_apart_by_the_probe(softnic):
    client = softnic([Adapter("mlx5_0", subnet="compute")])
    server = softnic([Adapter("mlx5_0", subnet="storage"), Adapter("mlx5_1", subnet="compute")])
    assert devices(between(client, server)) == ["mlx5_0", "mlx5_1"]


@pytest.mark.full
def test_a_fabric_that_is_cut_off_gives_way_to_the_slower_kind(softnic):
    ended = between(softnic("rails"), softnic("rails", **{f"mlx5_{rail}": CUT_OFF for rail in range(8)}))
    assert devices(ended) == ["ibp1s0", "ibp1s0"] and "8 pairs of ports failed" in warned(ended)


@pytest.mark.full
def test_if_no_port_reaches_the_peer_the_test_fails_on_the_best(softnic):
    server = softnic([Adapter("mlx5_1", subnet="elsewhere")])
    ended = between(softnic([Adapter("mlx5_0", 100), Adapter("mlx5_1")]), server, "--timeout 3s", status=1)
    assert devices(ended) == ["mlx5_1", "mlx5_1"] and "dropped" in ended.error["message"]


def test_a_failure_of_the_second_rail_does_not_name_the_first(softnic):
    server = softnic("rails", mlx5_1=CUT_OFF)
    both = "--device mlx5_0,mlx5_1 --peer-device mlx5_0,mlx5_1 --timeout 5s"
    message = between(softnic("rails"), server, both, status=1).error["message"]
    assert "mlx5_1:1" in message and "mlx5_0" not in message


def test_doctor_does_not_pass_a_host_whose_first_rail_is_cut_off(softnic):
    ended = between(softnic("rails"), softnic("rails", mlx5_0=CUT_OFF), command="doctor", status=3)
    assert any("mlx5_0:1 does not reach mlx5_0:1" in finding["message"] for finding in ended.result["findings"])


def test_a_port_outside_the_partition_is_passed_over(softnic):
    rails = [Adapter("mlx5_0"), Adapter("mlx5_1", pkeys=(0xffff, 0x8002))]
    ended = between(softnic(rails), softnic(rails), "--pkey 0x8002")
    assert devices(ended) == ["mlx5_1", "mlx5_1"] and "not in partition 0x8002" in warned(ended)


def test_ports_whose_default_partitions_differ_are_passed_over(softnic):
    ended = between(softnic("rails"), softnic("rails", mlx5_0={"pkeys": (0x8002,)}))
    assert devices(ended) == ["mlx5_1", "mlx5_1"]


@pytest.mark.parametrize("option", ["--device mlx5_3", "--peer-device mlx5_3", "--interface rail2"])
def test_a_routed_rail_faces_the_same_rail(softnic, option):
    assert devices(between(softnic("routed"), softnic("routed"), option)) == ["mlx5_3", "mlx5_3"]


def test_a_pod_uses_only_its_own_gids(softnic):
    pod = softnic("pod")
    assert [end["gid_index"] for end in between(pod, softnic("pod")).result["ends"]] == [2, 2]
    assert "no such GID" in pod.json(f"bw {BRIEF} --gid 1", status=1).error["message"]
    assert "no device node" in pod.json(f"bw {BRIEF} --device mlx5_0", status=1).error["message"]


def test_an_efa_that_is_hidden_is_named(softnic):
    ended = softnic("hidden").json(f"bw {BRIEF}")
    assert devices(ended) == ["ibp115s0f0", "ibp115s0f0"]
    assert "rdmap79s0 (400 Gb/s): it has no device node" in warned(ended)


@needs_libfabric2
@pytest.mark.parametrize("changes", [{}, pytest.param({"ibp115s0f0": {"state": "down"}}, marks=pytest.mark.full),
                                     pytest.param({"ibp115s0f0": {"gbps": 400}}, marks=pytest.mark.full)])
def test_efas_win_over_a_management_port(softnic, changes):
    """libfabric 1.17 finds no EFA beside another RDMA adapter."""
    server = softnic("efa-ib", **changes).serve(env=LIBFABRIC2)
    ended = softnic("efa-ib", **changes).json(f"bw {BRIEF}", server.at, env=LIBFABRIC2)
    assert [end["domain"] for end in ended.result["ends"]] == ["rdmap79s0-rdm"] * 2 and not warned(ended)


def test_an_efa_has_its_own_numa_node_and_line_rate(softnic):
    host = softnic("efa", rdmap16s0={"numa_node": 3}, rdmap17s0={"numa_node": 5})
    for option, node in ("", 3), ("--device fi:efa", 3), ("--device fi:efa/rdmap17s0-rdm", 5):
        end = host.json(f"bw {BRIEF}", option).result["ends"][0]
        assert (end["provider"], end["numa_node"], end["line_gbps"]) == ("efa", node, 100)


def test_an_interface_does_not_choose_an_efa(softnic):
    assert "does not use IP" in softnic("efa").json(f"bw {BRIEF} --interface lo", status=1).error["message"]


def test_an_option_that_needs_verbs_says_why_the_efa_is_not_used(softnic):
    ended = softnic("efa-ib").json(f"bw {BRIEF} --mtu 1024")
    assert devices(ended) == ["ibp115s0f0", "ibp115s0f0"] and "rdmap79s0 (400 Gb/s): --mtu needs" in warned(ended)


def test_a_slingshot_adapter_has_the_state_and_rate_of_its_interface(softnic):
    host = softnic([Adapter("mlx5_0", 100)])
    (host.sysfs / "class/cxi/cxi0/device/net/hsn0").mkdir(parents=True)
    put(host.sysfs / "class/net/hsn0", speed=200000, operstate="down")
    assert "cxi0 (200 Gb/s): it is down" in warned(host.json(f"bw {BRIEF}"))


def test_an_efa_that_libfabric_does_not_offer_gives_way(softnic):
    for command in f"bw {BRIEF}", "register --size 4k --count 2":
        ended = softnic("efa-ib").json(command, env={"FI_PROVIDER": "tcp"})
        assert set(devices(ended)) == {"ibp115s0f0"} and "not from rdmap79s0" in warned(ended)


def cluster(host):
    return host.spawn(MPIRUN, "-n 2", host.program, "cluster --test bw --time 10ms --json").wait()


def test_cluster_makes_rails_of_the_fastest_kind_and_names_the_rest(softnic):
    ended = cluster(softnic("routed", mlx5_3={"state": "down"}, mlx5_4={"gbps": 800, "node": False}))
    assert devices(ended) == ["mlx5_1", "mlx5_1", "mlx5_2", "mlx5_2"]
    assert "mlx5_0:1 (100 Gb/s" in warned(ended, "ports_left_out")
    assert "mlx5_3:1 (400 Gb/s, is not active" in warned(ended, "ports_left_out")
    assert "mlx5_4:1 (800 Gb/s, has no device node" in warned(ended)


@pytest.mark.full
def test_cluster_makes_a_rail_of_each_efa(softnic):
    ends = cluster(softnic("efa")).result["ends"]
    assert [end["domain"] for end in ends] == ["rdmap16s0-rdm"] * 2 + ["rdmap17s0-rdm"] * 2


def test_the_perftest_commands_say_what_an_efa_needs(softnic):
    ended = softnic("efa").spawn(BUILD / "compat/ib_write_bw", f"-p {free_port()}").wait().expect(1)
    assert "is an EFA" in ended.err and "-c SRD" in ended.err and "rdmameter bw" in ended.err


def test_the_perftest_commands_keep_the_first_device_and_name_a_faster_one(softnic):
    adapters = [Adapter("mlx5_0", 100), Adapter("mlx5_1", 100)]
    first = softnic(adapters).spawn("ibv_devices").wait().expect().out.split()[5]
    (other,) = {"mlx5_0", "mlx5_1"} - {first}
    ended, _ = pair(softnic(adapters, **{other: {"gbps": 400}}), "ib_write_bw", "-n 5 -s 64")
    assert first in ended.out and f"but {other} has 400 Gb/s" in ended.err


class HandClient:
    """Speaks to a server by hand, and has no port of its own."""

    def __init__(self, connection):
        self.connection, self.replies = connection, map(json.loads, connection.makefile())
        plan = {"settings": {"count": 5}, "flows": [{"test": "bw", "op": "write", "size_bytes": 8}]}
        self.send({"type": "hello", "protocol": [1, 1], "verbs": True, "plan": plan})
        self.ports = self.reply()["inventory"]["ports"]

    def send(self, message):
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def reply(self):
        return next(reply for reply in self.replies if reply["type"] not in ("alive", "waiting"))

    def try_last_port(self, **more):
        self.send({"type": "try", "port": len(self.ports) - 1, "peer": {**self.ports[-1], "lid": 999}, **more})


@pytest.fixture
def hand_client(softnic):
    with socket.create_connection(("127.0.0.1", softnic("ib").serve().port), PATIENCE) as connection:
        yield HandClient(connection)


def test_a_server_sends_nothing_to_a_port_from_which_no_probe_came(hand_client):
    """The client names a port that is not its own, sends nothing from it, and claims that every step went well."""
    hand_client.try_last_port(packets=True)
    for _ in "port opened", "agreed", "queue opened", "connected", "armed":
        hand_client.send(hand_client.reply())
    hand_client.send({"type": "probe", "done": True})
    assert hand_client.reply() == {"type": "probe", "done": False}
    hand_client.send({"type": "row"})
    assert "where 'path' was due" in hand_client.reply()["error"]["message"]


def test_a_server_limits_the_probes(hand_client):
    for _ in range(16):
        hand_client.try_last_port(packets=False)
        for _ in "opened", "agreed":
            hand_client.send(hand_client.reply())
    hand_client.try_last_port(packets=False)
    assert "sent 'try' where 'path' was due" in hand_client.reply()["error"]["message"]
