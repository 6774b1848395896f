"""What librdmameter and `rdmameter trace` add to a program, in instructions. Fails if a limit is passed."""
import re
import sys
import tempfile
from pathlib import Path
from typing import Optional

from lab import RDMAMETER, ROOT, heading, lab, shell, show

SHORT, LONG = 6400, 70400


def each(program: Path, what: str, prefix: str = "") -> float:
    """The difference between a long and a short run leaves out what happens only once."""
    def total(count: int) -> int:
        out = program.with_suffix(".out")
        shell(f"REFDEV_WR=1 {lab('refdev')} {prefix} valgrind -q --tool=callgrind --callgrind-out-file={out} "
              f"--toggle-collect='counted*' {program} {what} {count}")
        return int(re.findall(r"^(?:summary|totals): (\d+)", out.read_text(), re.M)[0])

    return (total(LONG) - total(SHORT)) / (LONG - SHORT)


def costs(folder: Path) -> list[tuple[str, float, Optional[int]]]:
    enabled, disabled, library = folder / "enabled", folder / "disabled", ROOT / "build" / "src" / "lib"
    compiler = f"cc -O2 -I'{ROOT}/include' '{ROOT}/bench/probes.c' -libverbs"
    shell(f"{compiler} -o {enabled} -L'{library}' -Wl,-rpath,'{library}' -lrdmameter")
    shell(f"{compiler} -o {disabled} -DRDMM_DISABLE")
    bare = each(enabled, "bare")
    rows: list[tuple[str, float, Optional[int]]] = [
        ("A timed site", each(enabled, "site") - bare, 50),
        ("A log call that is off", each(enabled, "log") - bare, 5),
        ("A site that is compiled out", each(disabled, "site") - bare, 0),
    ]
    for what, name, limits in (
        ("post", "ibv_post_send", (100, 35)), ("wr", "The four ibv_wr_* calls of a post", (100, 40)),
        ("unsignalled", "The same, asking for no completion", (100, 40)),
        ("poll", "ibv_poll_cq with one completion", (160, 70)), ("receive", "The same, of a receive", (160, 70)),
        ("empty", "An empty ibv_poll_cq", (None, None)),
    ):
        alone = each(disabled, what)
        for every, limit in zip((1, 64), limits):
            traced = each(disabled, what, f"{RDMAMETER} trace --stamp-every {every} --")
            rows.append((f"{name}, --stamp-every {every}", traced - alone, limit))
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        measured = costs(Path(work))
    heading("")
    for title, cost, most in measured:
        show(title, cost, None, "" if most is None else f"<= {most}", 1)
    sys.exit(any(most is not None and cost > most for _, cost, most in measured))
