"""Saved results: the fixtures of format 1, and ones made up to have known figures."""
import json

import pytest

from harness import ROOT

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
KINDS = sorted(path.stem for path in FORMAT_1.glob("*.json"))
HOSTILE = '=1+<img src=x onerror="alert(1)">\'\x1b[2J\n</script>|`\\'


def fixture(kind):
    return json.loads((FORMAT_1 / f"{kind}.json").read_text())


def sampled_kinds(*quick):
    """Every kind, with all but these left to --full."""
    return [kind if kind in quick else pytest.param(kind, marks=pytest.mark.full) for kind in KINDS]


def save(path, result):
    path.write_text(json.dumps(result))
    return path


def made_up(*rows, command="bw", ends=None, **more):
    ends = ends or [{"host": name, "device": "mlx5_0", "rdma": True, "line_gbps": 400} for name in "ab"]
    return {"schema": 1, "tool": {"name": "rdmameter", "version": "0.1.0"}, "command": command, "ends": ends,
            "results": list(rows), "findings": [], "warnings": [], "error": None, **more}


def on_host(name, *rows, **more):
    return made_up(*rows, ends=[{"host": host, "device": "mlx5_0"} for host in (name, "server")], **more)


def bw(*figures, size=65536, **more):
    return [{"test": "bw", "op": "write", "size_bytes": size, "params": {}, "repeat": repeat, "status": "ok",
             "gbps": gbps, "line_share": gbps / 400, **more} for repeat, gbps in enumerate(figures)]


def lat(*medians, **tail):
    return [{"test": "lat", "op": "read", "size_bytes": 8, "params": {}, "repeat": repeat, "status": "ok",
             "latency_ns": {"p50": p50, **tail}} for repeat, p50 in enumerate(medians)]


def cluster(hosts, slow=None, failed=(), sparse=False):
    """Every link gives 390 Gb/s, but for those in `slow`. A sparse one is a ring."""
    def cell(a, b):
        return None if a == b or [a, b] in failed else (slow or {}).get((a, b), 390.0)

    cells = {"links": [[a, (a + 1) % hosts, cell(a, (a + 1) % hosts)] for a in range(hosts)]} if sparse else \
        {"values": [[cell(a, b) for b in range(hosts)] for a in range(hosts)]}
    row = {"test": "cluster", "step": "bw", "op": "write", "size_bytes": 65536, "params": {}, "status": "ok",
           "gbps": 390.0, "failed": len(failed), "threshold_percent": 10,
           "matrix": {"figure": "gbps", "ends": list(range(hosts)), "failed": list(failed), **cells}}
    return made_up(row, command="cluster", ends=[{"host": f"n{i}", "rail": 0, "line_gbps": 400} for i in range(hosts)])


def rewrite(value, leaf=lambda key, item: item, members=dict, key=None):
    """A copy with `leaf` applied to each plain value, and `members` to each object."""
    if isinstance(value, dict):
        return members({name: rewrite(item, leaf, members, name) for name, item in value.items()})
    return [rewrite(item, leaf, members, key) for item in value] if isinstance(value, list) else leaf(key, value)


def hostile(result):
    """With markup, a formula and an escape sequence in each text that does not choose a view."""
    keep = {"name", "command", "test", "kind", "figure", "status", "basis", "counted_at"}
    keep |= {"step"} if result["command"] != "trace" else set()
    keep |= {"op"} if result["command"] == "survey" else set()
    for row in result["results"]:
        row["params"][HOSTILE] = HOSTILE
    return rewrite(result, lambda key, item: HOSTILE + item if isinstance(item, str) and key not in keep else item)
