"""Checks that each folder of src/ includes only from itself and from those before it."""
import re
import sys
from pathlib import Path

LAYERS = "probe model host memory loop transport engine peer report cli cluster cmtime perftest trace".split()

# Only a transport may include its library's headers, but for the tracer and two files of perftest's.
LIBRARIES = {
    "infiniband/": ("transport/verbs/", "trace/", "compat/perftest/rules.c"),
    "rdma/rdma_": ("transport/verbs/", "trace/", "compat/perftest/relay.c"),
    "rdma/f": ("transport/fabric/",),
    "mpi.h": ("cluster/mpi.c",),
}


def faults(source: Path) -> list[str]:
    found = []
    for path in sorted(source.rglob("*.[ch]")):
        name = path.relative_to(source).as_posix()
        allowed = LAYERS[: LAYERS.index(name.split("/")[0]) + 1]
        for mark, header in re.findall(r'^#include ([<"])(.*)[>"]', path.read_text(), re.M):
            upwards = mark == '"' and header.split("/")[0] not in allowed
            foreign = any(header.startswith(library) and not name.startswith(owners)
                          for library, owners in LIBRARIES.items())
            if upwards or foreign:
                found.append(f"src/{name} may not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parent.parent / "src")) or None)
