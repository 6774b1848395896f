"""The hosts that softnic emulates, and the sysfs tree that describes one to libibverbs and to softnic.d/."""
from dataclasses import dataclass, field, replace
from ipaddress import IPv6Address, ip_interface

from lab import pci_tree
from lab.pci_tree import link, put

COUNTERS = ("symbol_error link_downed link_error_recovery local_link_integrity_errors port_rcv_errors "
            "port_xmit_discards port_xmit_wait excessive_buffer_overrun_errors port_xmit_data port_rcv_data").split()
EFA_COUNTERS = ("tx_bytes tx_pkts rx_bytes rx_pkts rx_drops retrans_bytes retrans_pkts retrans_timeout_events "
                "unresponsive_remote_events impaired_remote_conn_events").split()
PCI_IDS = {"mlx5_core": (0x15b3, 0x1021), "efa": (0x1d0f, 0xefa2)}
# active_speed and active_width for each rate. Verbs has no code for more than 400 Gb/s on four lanes.
SPEEDS = {10: (4, 1), 25: (32, 1), 40: (4, 2), 50: (64, 1), 56: (16, 2), 100: (32, 2), 200: (64, 2), 400: (128, 2),
          800: (128, 2)}
STATES = {"down": "1: DOWN", "init": "2: INIT", "active": "4: ACTIVE"}


@dataclass
class Gid:
    """An address of a RoCE port."""
    address: str            # with its prefix length
    interface: str = "lo"   # any other is made up
    ifindex: int = 1
    foreign: bool = False   # the interface is in another network namespace, so this host does not list it


@dataclass
class Adapter:
    """An adapter with one port: RoCE if it has gids, and otherwise InfiniBand or EFA."""
    name: str
    gbps: int = 400
    driver: str = "mlx5_core"
    gids: list = field(default_factory=list)
    subnet: str = "fabric"  # a port reaches only those of the same subnet, on any host
    state: str = "active"
    pkeys: tuple = (0xffff,)
    numa_node: int = 0
    node: bool = True       # it has a device node in /dev/infiniband
    gpu: int = 0            # the PCI vendor of a GPU that shares a switch with it
    limits: dict = field(default_factory=dict)  # as softnic.d/softnic.h lists them, in struct limits


def ib(host):
    """One 400 Gb/s InfiniBand port"""
    return [Adapter("mlx5_0")]


def rails(host):
    """Eight of them, and a 100 Gb/s InfiniBand management port that sorts first"""
    return [Adapter("ibp1s0", 100, subnet="management"), *(Adapter(f"mlx5_{rail}") for rail in range(8))]


def gpus(host):
    """The same, with each rail under a PCIe switch beside an NVIDIA GPU"""
    return [replace(adapter, gpu=pci_tree.NVIDIA * (adapter.gbps == 400)) for adapter in rails(host)]


def front(host):
    """A 100 Gb/s Ethernet port on the interface that is dialled (lo), and a 400 Gb/s InfiniBand port"""
    return [Adapter("mlx5_an0", 100, gids=[Gid("127.0.0.1/8")], subnet="management"), Adapter("mlx5_ib0")]


def mana(host):
    """An Ethernet port whose driver leaves max_msg_sz at 0"""
    return [Adapter("mana_0", 100, gids=[Gid("127.0.0.1/8")], limits={"max_msg_sz": 0})]


def routed(host):
    """Four 400 Gb/s RoCE rails, each a /31 of its own, and a 100 Gb/s port on the interface that is dialled"""
    return [Adapter("mlx5_0", 100, gids=[Gid("127.0.0.1/8")], subnet="management"),
            *(Adapter(f"mlx5_{rail + 1}", gids=[Gid(f"198.18.{rail}.{2 * host + 1}/31", f"rail{rail}", 1000 + rail)])
              for rail in range(4))]


def pod(host):
    """A shared RoCE adapter whose first GIDs are other namespaces', among three that have no device node"""
    gids = [Gid(f"198.18.0.{host + 1}/16", "ens2np0", 1007, foreign=True),
            Gid(f"198.18.1.{host + 1}/16", "net1", 1000, foreign=True),  # another pod's, with the index of ours
            Gid(f"198.18.2.{host + 1}/16", "net1", 1000)]
    others = [Adapter(f"mlx5_{n}", gids=[Gid(f"198.19.{n}.{host + 1}/24", f"ens{n}np0", 1010 + n, foreign=True)],
                      node=False) for n in (0, 1, 3)]
    return [*others, Adapter("mlx5_2", gids=gids)]


def efa(host):
    """Two 100 Gb/s EFAs"""
    return [Adapter(name, 100, "efa", subnet="efa") for name in ("rdmap16s0", "rdmap17s0")]


def efa_ib(host):
    """Two 400 Gb/s EFAs beside a usable 100 Gb/s InfiniBand management port"""
    return [Adapter("ibp115s0f0", 100, subnet="management"),
            *(Adapter(name, 400, "efa", subnet="efa") for name in ("rdmap79s0", "rdmap80s0"))]


def hidden(host):
    """A 100 Gb/s InfiniBand management port beside a 400 Gb/s EFA that has no device node"""
    return [Adapter("ibp115s0f0", 100, subnet="management"), Adapter("rdmap79s0", 400, "efa", subnet="efa", node=False)]


LAYOUTS = {layout.__name__.replace("_", "-"): layout
           for layout in (ib, rails, gpus, front, mana, routed, pod, efa, efa_ib, hidden)}


def put_table(folder, values):
    put(folder, **{str(index): value for index, value in enumerate(values)})


def write_pci_device(root, adapter, index):
    vendor, device = PCI_IDS[adapter.driver]
    port = pci_tree.write_switch(root, index + 1, adapter.gpu, adapter.numa_node) if adapter.gpu else None
    address = f"{index + 1:04x}:03:00.0" if port else f"0000:{0x10 + index:02x}:00.0"
    pci = pci_tree.write_function(root, port, address, pci_tree.ETHERNET, vendor, device, numa_node=adapter.numa_node)
    if adapter.gpu == pci_tree.NVIDIA:
        put(root / "module/nvidia", initstate="live", taint="OE")
    if adapter.gbps > 400:
        pci_tree.set_link(pci, gts=64, most_gts=64)
    put(pci, modalias=f"pci:v{vendor:08X}d{device:08X}sv{vendor:08X}sd00000000bc02sc00i00")
    driver = root / "bus/pci/drivers" / adapter.driver
    link(driver / pci.name, pci)
    link(pci / "driver", driver)
    return pci


def write_interface(root, pci, gid, gbps):
    folder = root / "class/net" / gid.interface
    if folder.exists():  # it has one address, that of its first GID
        return
    address = ip_interface(gid.address)
    put(folder, ifindex=gid.ifindex, mtu=9000, speed=1000 * gbps, operstate="up")
    put(folder / "softnic", address=address.ip, netmask=address.netmask)
    link(folder / "device", pci)
    link(pci / "net" / gid.interface, folder)


def gid_text(gid):
    address = ip_interface(gid.address).ip
    return (IPv6Address(f"::ffff:{address}") if address.version == 4 else address).packed.hex(":", 2)


def write_port(port, adapter, lid):
    infiniband = adapter.driver != "efa" and not adapter.gids
    put(port, rate=f"{adapter.gbps} Gb/sec", state=STATES[adapter.state],
        phys_state="3: Disabled" if adapter.state == "down" else "5: LinkUp",
        link_layer="InfiniBand" if infiniband else "Ethernet" if adapter.gids else "Unknown",
        lid=hex(lid * infiniband), sm_lid=hex(infiniband))
    put_table(port / "pkeys", [f"{pkey:#06x}" for pkey in adapter.pkeys])
    if adapter.gids:
        put_table(port / "gids", map(gid_text, adapter.gids))
        put_table(port / "gid_attrs/types", ["RoCE v2"] * len(adapter.gids))
        put_table(port / "gid_attrs/ndevs", [gid.interface for gid in adapter.gids])
    else:
        # InfiniBand lists an unassigned GID as the subnet's prefix alone.
        gids = [f"fe80::a088:c203:1:{lid:x}"] + ["fe80::"] * infiniband
        put_table(port / "gids", [IPv6Address(gid).packed.hex(":", 2) for gid in gids])
        put_table(port / "gid_attrs/types", ["IB/RoCE v1"] * len(gids))
    if adapter.driver == "efa":
        put(port / "hw_counters", **dict.fromkeys(EFA_COUNTERS, 0))
    else:
        put(port / "counters", **dict.fromkeys(COUNTERS, 0))
        put(port / "hw_counters")


def write_adapter(root, adapter, index, lid):
    device, pci = root / "class/infiniband" / adapter.name, write_pci_device(root, adapter, index)
    put(device, node_type="7: unspecified" if adapter.driver == "efa" else "1: CA",
        node_guid=f"a088:c203:0001:{lid:04x}", board_id=f"MT_{adapter.gbps:010}", fw_ver="28.39.1002")
    pci_tree.set_serial(pci, f"MT{lid:010}")
    link(device / "device", pci)
    link(pci / "infiniband" / adapter.name, device)
    write_port(device / "ports/1", adapter, lid)
    for gid in adapter.gids:
        if gid.interface != "lo" and not gid.foreign:
            write_interface(root, pci, gid, adapter.gbps)
    speed, width = SPEEDS[adapter.gbps]
    put(device / "softnic", id=lid, subnet=adapter.subnet, node=int(adapter.node), active_speed=speed,
        active_width=width, **adapter.limits)
    put_table(device / "softnic/ifindex", [gid.ifindex for gid in adapter.gids])
    put(root / "class/infiniband_verbs", abi_version=6)
    uverbs = root / f"class/infiniband_verbs/uverbs{index}"
    put(uverbs, ibdev=adapter.name, abi_version=1, dev="1:3")  # /dev/null stands for the device node
    link(uverbs / "device", pci)


class Fabric:
    """Hosts that share one emulated network. Its files are kept in a folder, and its library is in a build."""

    def __init__(self, folder, build):
        self.folder, self.build, self.hosts = folder, build, 0

    def add_host(self, layout, **changes):
        """Returns the environment of a new host. The layout is a name or a list of adapters.

        Each change names an adapter, and gives new values for its fields, or None to take it out.
        """
        adapters = {adapter.name: adapter for adapter in (LAYOUTS[layout](self.hosts) if isinstance(layout, str)
                                                          else layout)}
        for name, fields in changes.items():
            adapter = adapters.pop(name) if fields is None else replace(adapters[name], **fields)
            if fields is not None:
                adapters[name] = adapter
        root = self.folder / f"host{self.hosts}/sys"
        pci_tree.write_cpus(root)
        for index, adapter in enumerate(adapters.values()):
            write_adapter(root, adapter, index, lid=64 * self.hosts + index + 1)
        self.hosts += 1
        return {"SYSFS_PATH": str(root), "SOFTNIC": str(self.folder / "fabric"),
                "LD_PRELOAD": f"{self.build}/tests/softnic.so"}
