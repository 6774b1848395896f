"""The compatible commands beside the perftest that is first on PATH. Arguments pick sections."""
import shlex
import sys
from functools import partial

from lab import ROOT, heading, lab, medians, perftest, ratios, shell, show, usage

OURS = shlex.quote(str(ROOT / "build" / "compat")) + "/"


def cost() -> None:
    for options, builder, limit in (("write_bw", 0, 25), ("read_bw", 0, 25), ("send_bw", 0, 35), ("write_bw", 1, 35),
                                    ("write_bw -q 64", 0, 35), ("write_bw -q 64", 1, 45)):
        count = f"REFDEV_WR={builder} {lab('owncost')} {{}}ib_{options} -s 8 -F"
        # Without -N, stock's search for a peak would fall in the short run alone.
        show(f"Own instructions, ib_{options} -s 8{' through ibv_wr_*' * builder}", float(shell(count.format(OURS))),
             None if builder else float(shell(count.format("") + " -N")), f"<= {limit}", 1)


def rate() -> None:
    for options, rounds, target in (" -n 20000000", 9, 1.7), ("", 15, 2):
        theirs, ours = (partial(perftest, f"{folder}ib_write_bw -s 8{options}", 4) for folder in ("", OURS))
        show(f"Rate of ib_write_bw -s 8{options}, over perftest's", ratios(theirs, ours, rounds=rounds)[0], 1,
             f">= {target}")


def seconds(command: str) -> float:
    return usage(f"env REFDEV_GBPS=400 {lab('pair')} {command} -F")[0]


def wait() -> None:
    for command, target in ("ib_write_bw", 6), ("ib_send_lat -a", 8):
        ours, theirs = medians(partial(seconds, OURS + command), partial(seconds, command), rounds=3)
        show(f"{command} at 400 Gb/s, seconds from start to exit", ours, theirs, f"{target} times sooner")


if __name__ == "__main__":
    heading("perftest")
    for section in cost, rate, wait:
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
