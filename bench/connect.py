"""Many connections at once beside Debian's cmtime, and how the cost of a connection grows. Arguments pick sections."""
import json
import shlex
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from lab import RDMAMETER, ROOT, ROUNDS, heading, lab, shell, show

CMTIME = shlex.quote(str(ROOT / "build" / "compat" / "cmtime"))

# Each client meets its own kind of server. The first round, which loads the programs, is not counted.
GUESTS = f"""
ulimit -n 4096
if [ $HOST = $HOSTS ]; then
  /usr/bin/cmtime -p 7471 & servers=$!
  {CMTIME} -p 7472 & servers="$servers $!"
  {RDMAMETER} serve & servers="$servers $!"
  until [ $(rdma resource show cm_id | grep -c LISTEN) = 2 ]; do sleep 0.2; done
  touch listening
fi
if [ $HOST != 1 ]; then
  until [ -e finished ]; do sleep 1; done
  exec kill $servers
fi
trap 'touch finished' EXIT
set -e
until [ -e listening ]; do sleep 0.2; done
for round in $(seq 0 {ROUNDS}); do
  /usr/bin/cmtime -s 192.0.2.$HOSTS -p 7471 -c 1000 >/run/debian.$round
  {CMTIME} -s 192.0.2.$HOSTS -p 7472 -c 1000 >/run/ours.$round
  {RDMAMETER} connect 192.0.2.$HOSTS --count 1000 --depth 1000 --json >/run/connect.$round
done
cp /run/debian.* /run/ours.* /run/connect.* .
"""


def total(text: str) -> Any:
    return next(row for row in json.loads(text)["results"] if row["step"] == "total")


def stage_ms(text: str) -> list[float]:
    return [float(line.split(":")[1].split()[0]) for line in text.splitlines() if ":" in line]


def set_up_in(hosts: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shell(f"cd {shlex.quote(folder)} && {lab('softroce')} --hosts {hosts} bash -c {shlex.quote(GUESTS)}")
        debian, ours, connect = ([Path(folder, f"{name}.{number + 1}").read_text() for number in range(ROUNDS)]
                                 for name in ("debian", "ours", "connect"))
    set_up = [statistics.median(sum(stage_ms(text)[:-2]) for text in runs) for runs in (ours, debian)]
    whole = [statistics.median(sum(stage_ms(text)) for text in runs) for runs in (ours, debian)]
    show("  connect --depth 1000",
         statistics.median(1000 * total(text)["seconds"] for text in connect), set_up[1], "no more", 0)
    show("  our cmtime", set_up[0], set_up[1], "no more", 0)
    show("  our cmtime, with tearing them down", whole[0], whole[1], "no more", 0)


def at_once() -> None:
    for hosts, where in (1, "in one guest"), (2, "between two guests"):
        print(f"Setting up 1,000 connections {where}, ms")
        set_up_in(hosts)


def scale() -> None:
    rounds = [[total(shell(f"{RDMAMETER} connect --device fi:tcp --count {count} --json")) for count in (500, 5000)]
              for _ in range(ROUNDS)]
    for what, key, times in (("Time", "seconds", 10), ("Memory", "memory_each_bytes", 1)):
        ratio = statistics.median(many[key] / few[key] / times for few, many in rounds)
        show(f"{what} for each of 5,000 connections on fi:tcp, over 500", ratio, None, "<= 1.5")


if __name__ == "__main__":
    heading("cmtime")
    for section in (scale, at_once):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section()
