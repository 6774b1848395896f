"""Made-up InfiniBand fabrics, as ibnetdiscover and dump_fts print them, and results measured on them."""
import random

from saved import made_up


class Fabric:
    """A node is a switch's name or an adapter's description. `cables` maps each end of a cable to the other."""

    def __init__(self):
        self.switches, self.adapters, self.cables, self.rates, self.routes = {}, {}, {}, {}, {}

    def plug(self, one, other):
        """Takes the next free port of each, and returns those."""
        ends = []
        for node in one, other:
            nodes = self.adapters if " " in node else self.switches
            nodes[node] = nodes.get(node, 0) + 1
            ends.append((node, nodes[node]))
        self.cables[ends[0]], self.cables[ends[1]] = ends[1], ends[0]
        return ends[0][1], ends[1][1]

    def swap(self, one, other):
        """Exchanges the leaf ports of two adapters."""
        first, second = self.cables[one, 1], self.cables[other, 1]
        self.cables.update({(one, 1): second, second: (one, 1), (other, 1): first, first: (other, 1)})

    def lids(self):
        return {node: lid for lid, node in enumerate([*self.adapters, *self.switches], 1)}

    def rate(self, end):
        return self.rates.get(end) or self.rates.get(self.cables[end]) or "4xNDR"

    def ibnetdiscover(self):
        lids = self.lids()

        def node_id(node):
            return f'"H-{guid(lids[node]) - 1:016x}"' if node in self.adapters else f'"S-{guid(lids[node]):016x}"'

        def port_id(node, port):
            return f"[{port}]({guid(lids[node]):x}) " if node in self.adapters else f"[{port}]"

        lines = ["#", "# Topology file: made up", "#"]
        for node, ports in [*self.switches.items(), *self.adapters.items()]:
            kind, own = ("Ca", f"lid {lids[node]} lmc 0 ") if node in self.adapters else ("Switch", "")
            lines += ["", "vendid=0x2c9", "devid=0x1021", f'{kind}\t{ports} {node_id(node)}\t\t# "{node}"']
            for port in range(1, ports + 1):
                far, far_port = self.cables[node, port]
                lines.append(f'{port_id(node, port)}\t{node_id(far)}{port_id(far, far_port)}\t\t# {own}"{far}" '
                             f"lid {lids[far]} {self.rate((node, port))}")
        return "\n".join(lines) + "\n"

    def ibnetdiscover_ports(self):
        """The layout of -p."""
        lids = self.lids()

        def port(node, number):
            return f"{'CA' if node in self.adapters else 'SW'} {lids[node]:5} {number:2} {guid(lids[node]):#018x}"

        return "".join(f"{port(*near)} {self.rate(near).replace('x', 'x ')} - {port(*far)} "
                       f"( '{near[0]}' - '{far[0]}' )\n" for near, far in self.cables.items())

    def dump_fts(self, names=True):
        lids = self.lids()
        tails = [f" : (Channel Adapter portguid {guid(lids[name]):#018x}: '{name}')" if names else " "
                 for name in self.adapters]
        for switch, ports in self.routes.items():
            yield (f"Unicast lids [0x0-{len(lids):#x}] of switch Lid {lids[switch]} guid {guid(lids[switch]):#018x} "
                   f"({switch}):\n  Lid  Out   Destination\n       Port     Info \n")
            yield "".join(f"{lid:#06x} {port:03}{tail}\n" for lid, (port, tail) in enumerate(zip(ports, tails), 1))
            yield f"{len(ports)} valid lids dumped \n"

    def save(self, folder):
        """Returns the options that name the files."""
        (folder / "ibnetdiscover.txt").write_text(self.ibnetdiscover())
        with open(folder / "dump_fts.txt", "w") as file:
            file.writelines(self.dump_fts())
        return ["--topology", str(folder / "ibnetdiscover.txt"), "--routes", str(folder / "dump_fts.txt")]

    def path(self, source, target):
        """Every switch on it, and every port that it leaves by."""
        place, crossed = list(self.adapters).index(target), [(source, 1)]
        while (node := self.cables[crossed[-1]][0]) != target:
            crossed += [node, (node, self.routes[node][place])]
        return crossed

    def result(self, shares, tried=None, guids=True):
        """All pairs on each rail, with 3% noise. `shares` has what a switch, a port or a pair of adapters lets by."""
        noise, lids, ends, rows = random.Random(1), self.lids(), [], []

        def cell(source, target):
            if source == target or (tried and (source, target) not in tried):
                return None
            share = min(shares.get(part, 1) for part in [*self.path(source, target), (source, target)])
            return round(390 * share * noise.gauss(1, 0.03), 1)

        for rail, device in enumerate(sorted({name.split()[1] for name in self.adapters})):
            names = [name for name in self.adapters if name.endswith(device)]
            cells = [[cell(source, target) for target in names] for source in names]
            rows.append({"test": "cluster", "step": "bw", "op": "write", "size_bytes": 65536, "status": "ok",
                         "params": {"rail": rail}, "gbps": 390.0, "threshold_percent": 20, "matrix": {
                             "figure": "gbps", "ends": list(range(len(ends), len(ends) + len(names))),
                             "values": [[figure or None for figure in line] for line in cells],
                             "failed": [[a, b] for a, line in enumerate(cells) for b, figure in enumerate(line)
                                        if figure == 0]}})
            ends += [{"host": name.split()[0], "device": device, "rail": rail,
                      **({"port_guid": f"{guid(lids[name]):#018x}"} if guids else {})} for name in names]
        return made_up(*rows, command="cluster", ends=ends)


def guid(lid):
    return 0xe09d730300000000 + 2 * lid


def fat_tree(hosts, rails=1, per_leaf=4, spines=None, per_pod=None):
    """A leaf has one rail of `per_leaf` hosts. With `per_pod` leaves in a pod there is a third tier.

    Routes go by the destination's number, as a subnet manager's for a fat tree do.
    """
    fabric, spines = Fabric(), spines or per_leaf
    leaves = [(rail, group) for rail in range(rails) for group in range(hosts // per_leaf)]
    pod_size = per_pod or len(leaves)
    pods = len(leaves) // pod_size
    for leaf, (rail, group) in enumerate(leaves):
        for host in range(group * per_leaf, (group + 1) * per_leaf):
            fabric.plug(f"leaf{leaf}", f"node{host + 1} mlx5_{rail}")
        for spine in range(spines):
            fabric.plug(f"leaf{leaf}", f"spine{leaf // pod_size * spines + spine}")
    for spine in range(pods * spines if per_pod else 0):
        for core in range(pod_size):
            fabric.plug(f"spine{spine}", f"core{spine % spines * pod_size + core}")

    targets = [(place, place // per_leaf) for place in range(len(fabric.adapters))]
    for leaf in range(len(leaves)):
        fabric.routes[f"leaf{leaf}"] = [1 + (place % per_leaf if at == leaf else per_leaf + place % spines)
                                        for place, at in targets]
    for spine in range(pods * spines):
        fabric.routes[f"spine{spine}"] = [1 + at % pod_size + (0 if at // pod_size == spine // spines else pod_size)
                                          for _, at in targets]
    for core in range(spines * pod_size if per_pod else 0):
        fabric.routes[f"core{core}"] = [1 + at // pod_size for _, at in targets]
    return fabric
