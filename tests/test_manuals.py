"""The manual pages and the completion scripts say what the programs' own help says."""
import re
import shlex
from pathlib import Path

import pytest

from harness import BUILD, ROOT

MAN = BUILD / "man"
COMPATIBLE = sorted(path.name for path in (BUILD / "compat").iterdir() if re.fullmatch(r"ib_\w+|cmtime", path.name))

BASH = r"""
source /usr/share/bash-completion/bash_completion && source "$1" && shift
for COMP_LINE; do
  mapfile -t COMP_WORDS < <(grep -oE '[=:]|[^ =:]+' <<<"$COMP_LINE")
  [[ $COMP_LINE == *' ' ]] && COMP_WORDS+=('')
  COMP_POINT=${#COMP_LINE} COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
  _rdmameter rdmameter "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  echo "${COMPREPLY[*]}"
done
"""

# Only a shell on a terminal completes. Each line is typed with a tab, and then shown and dropped by a key of ours.
ZSH = r"""
zmodload zsh/zpty && zpty shell zsh -fi
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD; bindkey -e; show() {
  print -r -- \$'\n'\"<\$((6 * 7))>\$BUFFER<end>\"; BUFFER= }; zle -N show; bindkey '^T' show; echo ready\$?"
zpty -r shell seen '*ready0*'
for line in $@[2,-1]; do
  zpty -wn shell "$line"$'\t\C-T'
  zpty -r shell seen '*<42>*<end>*'
  print -r -- ${${seen##*<42>}%%<end>*}
done
"""


def output(host, *argv, **options):
    return host.spawn(*argv, **options).wait().expect().out


def page(host, path):
    ended = host.spawn("man --warnings=w -l", path, env={"MANWIDTH": 1000, "LC_ALL": "C"}).wait().expect()
    assert not ended.err and not re.search("@[A-Z]+@", ended.out)
    return ended.out


def flags(text):
    """Those that start a line of a list of options."""
    return {flag for line in re.findall(r"^\s+\[?(-[-\w]+(?:, -[-\w]+)*)", text, re.M) for flag in line.split(", ")}


@pytest.fixture
def options(host):
    commands = re.findall(r"^  ([a-z]+) ", host.run("--help").out, re.M)
    assert {"survey", "trace"} <= set(commands)
    return {command: flags(host.run(command, "--help").out) for command in commands}


def test_the_page_has_every_command_and_option(host, options):
    text = page(host, MAN / "rdmameter.1")
    assert re.findall(r"^   rdmameter (\w+) ", text, re.M) == list(options)
    assert flags(text) == set().union(*options.values())


@pytest.mark.parametrize("name", COMPATIBLE)
def test_each_compatible_command_has_a_page_with_its_options(host, name):
    helped = flags(output(host, BUILD / "compat" / name, "--help"))
    taken, _, refused = page(host, MAN / f"{name}.1rdmameter").partition("REFUSED OPTIONS")
    assert helped and flags(taken) == helped
    assert ("--aes_xts" in refused) == (name.startswith("ib_") and name != "ib_clock_test")


def test_the_librarys_page_has_what_it_exports(host):
    offered = set(re.findall(r"\brdmm_\w+", (ROOT / "src" / "lib" / "rdmameter.map").read_text()))
    documented = set(re.findall(r"(rdmm_\w+)\(", page(host, ROOT / "man" / "librdmameter.3")))
    assert offered - documented == {"rdmm_site_open", "rdmm_log_write"}, "only the macros' own may be left out"


def test_bash_offers_each_commands_options(host, options):
    lines = output(host, ["bash", "-c", BASH, "bash"], MAN / "rdmameter",
                   [f"rdmameter {command} --" for command in options]).splitlines()
    assert [set(line.split()) for line in lines] == [names | {"--help"} for names in options.values()]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_tab_finishes_the_word(host, tmp_path, shell):
    (tmp_path / "saved.json").touch()
    endings = {
        "sur": "survey", "--compat": "--compat-dir", "lat --hist": "--histogram", "bw --qp-type r": "rc",
        "bw --op read,fe": "read,fetch-add", "lat --output sav": "saved.json",
        "trace --stamp-every 4 --timeline-e": "--timeline-events", "trace --log -- rdmameter doc": "doctor",
    }
    script, where = (BASH, MAN / "rdmameter") if shell == "bash" else (ZSH, MAN)
    lines = output(host, [shell, "-c", script, shell], where, [f"rdmameter {typed}" for typed in endings],
                   cwd=tmp_path, env={"TERM": "dumb"}).splitlines()
    assert [shlex.split(line)[-1].rstrip(",=") for line in lines] == list(endings.values())


def test_a_build_names_its_own_compatible_commands(host):
    assert Path(host.run("--compat-dir").out.rstrip("\n")) == BUILD / "compat"
