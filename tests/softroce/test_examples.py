"""Runs the examples in the README and the recipes as they are written, in a guest whose peer is node2."""
import re
import shlex

import pytest

from harness import BUILD, ROOT

# What the examples take for granted. Each "host" that ssh reaches is this guest under another name.
PROPS = {
    "bin/ssh": '''#!/bin/sh
        while [ "${1#-}" != "$1" ]; do [ "$1" != -o ] || shift; shift; done
        host=$1; shift
        exec unshare --uts sh -c "hostname $host; $*"''',
    "my_program": f"#!/bin/sh\nexec {ROOT}/tests/lab/pair ib_send_lat -F -n 100",
    "old_script.sh": f"#!/bin/sh\nexec {ROOT}/tests/lab/pair ib_write_bw -F -n 100",
    "hosts": "node1\nnode2",
}
ENVIRONMENT = f"""PATH=$PWD/bin:{shlex.quote(str(BUILD))}:$PATH \
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self"""

# These two are what runs this test, and the second guest is running the third.
ALREADY_RUNNING = ("scripts/test", "rdmameter serve")
GIVES_A_VERDICT = ("rdmameter adapters", "rdmameter cluster", "rdmameter compare", "--expect")


def examples(page):
    """The indented lines that are commands, without their comments."""
    lines = re.findall(r"(?m)^    ((?:rdmameter|mpirun|PATH=|scripts/|bench/).*?)(?: +#.*)?$",
                       (ROOT / page).read_text())
    return [line for line in lines if not line.startswith(ALREADY_RUNNING)]


@pytest.fixture
def desk(a, b):
    """A function that runs a command in a folder with the props."""
    a.shell("mkdir -p /tmp/desk/bin; cd /tmp/desk\n" + "".join(
        f"echo {shlex.quote(text)} >{name}; chmod +x {name}\n" for name, text in PROPS.items()))
    a.shell(f"printf '127.0.0.1 localhost\\n{b.address} node2\\n' >/tmp/hosts; mount --bind /tmp/hosts /etc/hosts",
            undo="umount /etc/hosts")
    return lambda command: a.script(f"cd /tmp/desk; export {ENVIRONMENT}\n{command}").wait(600)


@pytest.mark.full
@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
def test_every_example_runs(page, desk, host, a):
    commands = examples(page)
    assert len(commands) >= 10
    for command in commands:
        if command.startswith("scripts/"):
            host.spawn(shlex.split(command), cwd=ROOT).wait().expect()
            continue
        # This one's client must find the server that ssh has started, which is here.
        ended = desk(command.replace("bench/run hardware node2",
                                     f"python3 {ROOT}/bench/hardware.py --count 20 --rounds 1 {a.address}"))
        verdict = any(words in command for words in GIVES_A_VERDICT)
        assert ended.status in ((0, 3, 4) if verdict else (0,)), f"{command}\n{ended.out}\n{ended.err}"
