"""Instructions for a post and for a completion, libmlx5's included, beside the perftest that is first on PATH."""
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Callable

from lab import RDMAMETER, ROOT, heading, lab, shell, show

LATE_POLL = ROOT / "build" / "late-poll.so"
SHORT, LONG, RARELY = 512, 1024, 64
PORT = 18533

# Gives the shell commands of a server and of its client, for so many messages, with one in so many signalled.
Commands = Callable[[int, int], tuple[str, str]]


def instructions(server: str, client: str) -> int:
    """From the client's first poll to its last, on the thread that polls."""
    with tempfile.TemporaryDirectory() as folder:
        counted = (f"LD_PRELOAD={shlex.quote(str(LATE_POLL))}:$LD_PRELOAD valgrind -q --tool=callgrind "
                   f"--fair-sched=yes --separate-threads=yes --compress-strings=no "
                   f"--callgrind-out-file={folder}/out --dump-before=await_adapter "
                   f"--toggle-collect=await_adapter --collect-atstart=yes")
        await_server = f"until ss -Hltn sport = {PORT} | grep -q .; do sleep 0.1; done"
        shell(f"{lab('softnic')} ib bash -c {shlex.quote(f'{server} & {await_server}; {counted} {client} && wait $!')}")
        between_polls = [path.read_text() for path in Path(folder).glob("out.*")]
    return sum(total(text) for text in between_polls if re.search("^fn=(start_poll|poll_cq)$", text, re.M))


def total(profile: str) -> int:
    return int(re.findall(r"^(?:summary|totals): (\d+)", profile, re.M)[0])


def post_and_completion(commands: Commands) -> tuple[float, float]:
    def each_message(signal_every: int) -> float:
        short, long = (instructions(*commands(count, signal_every)) for count in (SHORT, LONG))
        return (long - short) / (LONG - SHORT)

    both, mostly_posts = each_message(1), each_message(RARELY)
    completion = (both - mostly_posts) / (1 - 1 / RARELY)
    return both - completion, completion


def ours(op: str, options: str) -> Commands:
    return lambda count, every: (
        f"{RDMAMETER} serve --once --bind 127.0.0.1 --port {PORT} --timeout 60",
        f"{RDMAMETER} bw 127.0.0.1 --port {PORT} --timeout 60 --warmup 0 --op {op} --count {count} "
        f"--signal-every {every} {options}")


def stock(op: str, options: str) -> Commands:
    def commands(count: int, every: int) -> tuple[str, str]:
        server = f"ib_{op}_bw -F -N -p {PORT} -n {count} -Q {every} {options}"
        return server, f"{server} 127.0.0.1"
    return commands


def main() -> None:
    subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "bench" / "late_poll.c", "-o", LATE_POLL],
                   check=True)
    heading("perftest")
    for op, size, inline in (("write", 8, 220), ("write", 4096, 0)):
        inlined = f"-I {inline}" if inline else ""
        for api, flag in (("wr", ""), ("classic", "--use_old_post_send")):
            own = post_and_completion(ours(op, f"--size {size} --post-api {api}"))
            peer = post_and_completion(stock(op, f"-s {size} {inlined} {flag}"))
            for what, mine, theirs in zip(("Post", "Completion"), own, peer):
                show(f"{what} of a {op} of {size} bytes, --post-api {api}", mine, theirs, "", 0)


if __name__ == "__main__":
    main()
