"""Writes PCI devices into a made-up sysfs tree, with all that hwloc reads. hwloc needs the tree to be named sys."""
import struct

BRIDGE, INFINIBAND, ETHERNET, GPU = 0x0604, 0x0207, 0x0200, 0x0302
NVIDIA, AMD, BROADCOM = 0x10de, 0x1002, 0x1000
ACS_REDIRECT, ACS_DIRECT_TRANSLATED = 0x1d, 0x40


def put(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def write_cpus(root, sockets=1):
    """A CPU for each socket, and with several a NUMA node too."""
    put(root / "devices/system/cpu", online=f"0-{sockets - 1}")
    for cpu in range(sockets):
        mask = f"{1 << cpu:x}"
        put(root / f"devices/system/cpu/cpu{cpu}/topology", core_cpus=mask, package_cpus=mask, core_id=0,
            physical_package_id=cpu)
        if sockets > 1:
            put(root / f"devices/system/node/node{cpu}", cpumap=mask)


def set_link(folder, gts=32, lanes=16, most_gts=32, most_lanes=16):
    put(folder, current_link_speed=f"{gts:.1f} GT/s PCIe", current_link_width=lanes,
        max_link_speed=f"{most_gts:.1f} GT/s PCIe", max_link_width=most_lanes)


def set_acs(folder, control):
    """The ACS capability follows another, as it does in a real port."""
    config = bytearray((folder / "config").read_bytes())
    struct.pack_into("<I", config, 0x100, 0x0001 | 1 << 16 | 0x148 << 20)
    struct.pack_into("<IHH", config, 0x148, 0x000d | 1 << 16, 0x7f, control)
    (folder / "config").write_bytes(config)


def set_serial(folder, serial):
    name = b"An adapter"
    fields = b"".join(key + bytes([len(value)]) + value for key, value in
                      [(b"PN", b"SN-less part"), (b"SN", serial.encode().ljust(24)), (b"RV", b"\0")])
    (folder / "vpd").write_bytes(struct.pack("<BH", 0x82, len(name)) + name +
                                 struct.pack("<BH", 0x90, len(fields)) + fields + b"\x78")


def write_function(root, parent, address, kind, vendor, device=0, buses=None, numa_node=0):
    """Returns its folder. `parent` is a bridge's folder or None, and a bridge has `buses`: its first and last."""
    folder = (parent or root / f"devices/pci{address[:7]}") / address
    put(folder, vendor=f"{vendor:#06x}", device=f"{device:#06x}", numa_node=numa_node,
        local_cpus=f"{1 << max(numa_node, 0):x}", **{"class": f"{kind << 8:#08x}"})
    config = bytearray(4096)
    struct.pack_into("<HH6xH2xB", config, 0, vendor, device, kind, kind == BRIDGE)
    if buses:
        struct.pack_into("BBB", config, 0x18, int(address[5:7], 16), *buses)
    (folder / "config").write_bytes(config)
    set_link(folder)
    link(root / "bus/pci/devices" / address, folder)
    return folder


def write_switch(root, domain, gpu_vendor=None, numa_node=0):
    """Fills a PCI domain, and returns the port above bus 03, which is left for an adapter.

    00:01.0 is the root port, 01:00.0 the switch, 02:00.0 and 02:01.0 its ports, and 04:00.0 the GPU, if any.
    """
    def bridge(parent, address, *buses):
        return write_function(root, parent, f"{domain:04x}:{address}", BRIDGE, BROADCOM, 0, buses, numa_node)

    switch = bridge(bridge(None, "00:01.0", 1, 4), "01:00.0", 2, 4)
    if gpu_vendor:
        write_function(root, bridge(switch, "02:01.0", 4, 4), f"{domain:04x}:04:00.0", GPU, gpu_vendor,
                       numa_node=numa_node)
    return bridge(switch, "02:00.0", 3, 3)
