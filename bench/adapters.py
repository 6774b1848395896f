"""The tool's own cost with eight adapters beside one, and what adapters finds on ports of known rates."""
import json
import sys
import time

from lab import RDMAMETER, heading, lab, shell, show


def cost() -> None:
    """Threads that share a CPU also yield, so eight on one adapter are the baseline on a small machine."""
    def count(op: str, ports: int, threads: int) -> float:
        return float(shell(f"REFDEV_PORTS={ports} {lab('owncost')} {RDMAMETER} bw --op {op} --size 8 --device all "
                           f"--threads {threads} --queues {threads}"))

    for op in "write", "read":
        eight = count(op, 8, 8)
        show(f"Own instructions per 8-byte {op}, 8 adapters; 1 with 8 threads", eight, count(op, 1, 8), "equal", 1)
        show("The same, beside 1 with one thread", eight, count(op, 1, 1), "equal with a CPU each", 1)


def verdicts() -> None:
    for device, wanted in (("REFDEV_GBPS=400", []), ("REFDEV_GBPS=400,400,400,400,400,200,400", ["refdev5:1"]),
                           ("REFDEV_GBPS=400 REFDEV_SHARED=2+3:400", ["refdev2:1", "refdev3:1"])):
        began = time.monotonic()
        result = json.loads(shell(f"REFDEV_PORTS=8 {device} {lab('refdev')} {RDMAMETER} adapters --json || true"))
        named = [name for finding in result["findings"] for name in finding["devices"]]
        print(f"{device}: named {named}, wanted {wanted}; {len(result.get('not_judged', []))} not judged; "
              f"{time.monotonic() - began:.1f} s")


heading("with one")
for section in cost, verdicts:
    if len(sys.argv) == 1 or section.__name__ in sys.argv:
        section()
