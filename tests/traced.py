"""Reads the result of `rdmameter trace`."""
import re

from harness import BUILD, document

PROGRAMS = BUILD / "tests" / "trace"
SUBJECT, PROBED, CONNECTED = PROGRAMS / "subject", PROGRAMS / "probed", PROGRAMS / "connected"


class Trace:
    def __init__(self, text, ended):
        self.result, self.ended = document(text), ended
        self.rows = self.result["results"]
        self.warnings = {warning["code"]: warning["message"] for warning in self.result["warnings"]}

    def of(self, kind):
        """The rows of one kind, by their operation or else their step."""
        return {row.get("op", row["step"]): row for row in self.rows if row["kind"] == kind}

    def all(self, kind):
        return [row for row in self.rows if row["kind"] == kind]

    def total(self, key, kind="queue_pair"):
        return sum(row[key] for row in self.all(kind))

    def counts(self, kind="call"):
        return {name: row["operations"] for name, row in self.of(kind).items()}

    def timed(self, kind="call"):
        return {name: row.get("latency_ns", {}).get("count", 0) for name, row in self.of(kind).items()}


def trace(host, folder, *arguments, **options):
    ended = host.run("trace --output", folder / "trace.json", *arguments, **options)
    return Trace((folder / "trace.json").read_text(), ended)


def check_write_bw(client, server, count, size):
    """Both ends of `ib_write_bw -q 3`. Each prints the QP numbers of both."""
    numbers = {side: [int(number, 16) for number in re.findall(rf"{side} address:.* QPN (0x\w+)", client.ended.out)]
               for side in ("local", "remote")}
    rows, far = ({row["qp_num"]: row for row in end.all("queue_pair")} for end in (client, server))
    assert sorted(rows) == sorted(numbers["local"]) and len(rows) == 3
    for own, peer in zip(numbers["local"], numbers["remote"], strict=True):
        row = rows[own]
        assert [row[key] for key in ("operations", "bytes", "failed", "outstanding")] == [count, count * size, 0, 0]
        assert (row["peer"], row["peer_qp_num"]) == (far[peer]["address"], peer)
        assert (far[peer]["peer"], far[peer]["peer_qp_num"], far[peer]["operations"]) == (row["address"], own, 0)
    (peer,) = client.all("peer")
    assert (peer["queue_pairs"], peer["bytes"]) == (3, 3 * count * size) == (3, client.total("bytes", "adapter"))
    return peer["peer"]
