"""Checks the structure of src/ that docs/architecture.md describes. It reads the objects in build/."""
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE, BUILD = ROOT / "src", ROOT / "build"

# Each folder uses only itself and those before it.
LAYERS = ("lib util memory config result host loop transport engine control measure fabric report cli cluster "
          "watch compat trace").split()

# Who may include each library's headers.
LIBRARIES = {
    "infiniband/": ("transport/verbs/", "trace/", "compat/perftest/rules.c"),
    "rdma/rdma_": ("transport/verbs/", "trace/"),
    "rdma/f": ("transport/ofi/", "trace/"),
    "mpi.h": ("cluster/mpi.c",),
}

# The one file that makes each call, the tracer aside.
CALLERS = {
    "ibv_modify_qp": "transport/verbs/qp.c",
    "rdma_get_cm_event": "transport/verbs/cm.c",
    "ibv_reg_mr": "transport/verbs/mr.c",
    "ibv_reg_dmabuf_mr": "transport/verbs/mr.c",
}

# For each file, less its suffix, the files that it uses, each with one name that shows it.
Uses = dict[str, dict[str, str]]


def module(name: str) -> str:
    return name.rsplit(".", 1)[0]


def linked_uses() -> Iterator[tuple[str, str, str]]:
    """Each file, a file whose function or variable it uses, and that name."""
    objects = {str(BUILD / entry["output"]): path.relative_to(SOURCE).as_posix()
               for entry in json.loads((BUILD / "compile_commands.json").read_text())
               if (path := (BUILD / entry["file"]).resolve()).is_relative_to(SOURCE)}
    listing = subprocess.check_output(["nm", "--print-file-name", "--extern-only", *objects], text=True)
    symbols = [(objects[file], kind, name) for file, kind, name in re.findall(r"^(.*):\w* +(\w) (\w+)$", listing, re.M)]
    # The tracer defines the names of the libraries that it stands in front of.
    homes = {name: file for file, kind, name in symbols
             if kind != "U" and not (file.startswith("trace/") and re.match("_?(ibv|rdma|mlx5dv|fi)_|dl", name))}
    return ((file, homes[name], name) for file, kind, name in symbols if kind == "U" and name in homes)


def find_uses(sources: dict[str, str]) -> Uses:
    uses: Uses = defaultdict(dict)
    included = [(name, header, f"#include {header}") for name, text in sources.items()
                for header in re.findall(r'^#include "(.*)"', text, re.M)]
    for user, used, why in [*included, *linked_uses()]:
        if module(user) != module(used):
            uses[module(user)][module(used)] = why
    return uses


def upward_uses(uses: Uses) -> Iterator[str]:
    for user, used in uses.items():
        allowed = LAYERS[: LAYERS.index(user.split("/")[0]) + 1]
        yield from (f"{user} may not use {name} ({why})" for name, why in used.items()
                    if name.split("/")[0] not in allowed)


def circles(uses: Uses) -> Iterator[str]:
    left = {user: dict(used) for user, used in uses.items()}
    while True:
        try:
            TopologicalSorter(left).prepare()
            return
        except CycleError as error:
            files = error.args[1][::-1]
            yield "a circle: " + ", ".join(f"{a} uses {b} ({left[a][b]})" for a, b in zip(files, files[1:]))
            del left[files[0]][files[1]]


def misplaced_calls(sources: dict[str, str]) -> Iterator[str]:
    for name, text in sources.items():
        for header in re.findall(r"^#include <(.*)>", text, re.M):
            if any(header.startswith(library) and not name.startswith(users) for library, users in LIBRARIES.items()):
                yield f"{name} may not include {header}"
        for call, caller in CALLERS.items():
            if re.search(rf"\b{call}\((?!\))", text) and not name.startswith((caller, "trace/")):
                yield f"{name} may not call {call}(); that is for {caller}"


def repeated_tags(sources: dict[str, str]) -> Iterator[str]:
    homes = defaultdict(list)
    for name, text in sources.items():
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", text):
            homes[tag].append(name)
    yield from (f"the tag {tag} is defined in {' and '.join(names)}" for tag, names in homes.items() if len(names) > 1)


def main() -> None:
    sources = {path.relative_to(SOURCE).as_posix(): path.read_text() for path in sorted(SOURCE.rglob("*.[ch]"))}
    uses = find_uses(sources)
    faults = [*upward_uses(uses), *circles(uses), *misplaced_calls(sources), *repeated_tags(sources)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
