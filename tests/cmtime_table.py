"""The tables that cmtime prints with -C."""
import re

ROWS = ["full connect", "create id", "bind addr", "resolve addr", "resolve route", "create qp", "init qp attr",
        "init qp", "rtr qp attr", "rtr qp", "rts qp attr", "rts qp", "cm connect", "establish", "disconnect",
        "destroy id", "destroy qp"]
COLUMNS = ["avg", "total", "each", "sum", "max", "min"]


def tables(out):
    """Each is its first line's words, and the figures of each row."""
    found = []
    for kind, count, body in re.findall(r"^(qp_conn|cm_conn) +(\d+)\nthreads +\d+\nstep .*\n((?:.*\n){17})", out, re.M):
        rows = {line[:13].strip(): dict(zip(COLUMNS, map(int, line[13:].split()))) for line in body.splitlines()}
        assert list(rows) == ROWS
        found.append(((kind, int(count)), rows))
    return found


def form(out):
    """Without the figures, and without what depends on who came first."""
    out = re.sub("^(Running as OOB root|Picking source address .*)\n", "", out, flags=re.M)
    return re.sub(r" +\d+(?= |$)", lambda figure: "#" * len(figure[0]), out, flags=re.M)
