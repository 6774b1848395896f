"""Reads the result of `rdmameter trace`."""
from harness import BUILD, document

PROGRAMS = BUILD / "tests" / "trace"
SUBJECT, PROBED = PROGRAMS / "subject", PROGRAMS / "probed"


class Trace:
    def __init__(self, text, ended):
        self.result, self.ended = document(text), ended
        self.rows = self.result["results"]
        self.warnings = {warning["code"]: warning["message"] for warning in self.result["warnings"]}

    def of(self, kind):
        """The rows of one kind, by their operation or else their step."""
        return {row.get("op", row["step"]): row for row in self.rows if row["kind"] == kind}

    def counts(self, kind="call"):
        return {name: row["operations"] for name, row in self.of(kind).items()}

    def timed(self, kind="call"):
        return {name: row.get("latency_ns", {}).get("count", 0) for name, row in self.of(kind).items()}


def trace(host, folder, *arguments, **options):
    ended = host.run("trace --output", folder / "trace.json", *arguments, **options)
    return Trace((folder / "trace.json").read_text(), ended)
