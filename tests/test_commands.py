"""Every command that a document shows, or that a message tells the user to run, must parse."""
import re
import shlex

import pytest

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [path for path in sorted((ROOT / "src").rglob("*.c")) if not {"perftest", "cmtime"} & set(path.parts)]
LAST = "--no-such-option"
OPTION = r"(?<![\w-])--[a-z][a-z_-]*[a-z]"


@pytest.fixture
def options(host):
    """Each command's options."""
    commands = re.findall(r"^  ([a-z]+) ", host.run("--help").out, re.M)
    return {command: {"--help", *re.findall(f"^  ({OPTION})", host.run(command, "--help").out, re.M)}
            for command in commands}


def messages(path):
    """The file's string literals, with adjacent ones joined."""
    text = re.sub(r'"\s*\n\s*"', "", path.read_text())
    return re.findall(r'"((?:[^"\\\n]|\\.)*)"', text)


def unknown_options(text, options):
    """The options that directly follow a command's name in the text, and that the command lacks."""
    return [f"{command} {option}"
            for command, rest in re.findall(rf"(?<![\w/.-])({'|'.join(options)})((?: {OPTION}(?: [^ -]\S*)?)+)", text)
            for option in re.findall(OPTION, rest) if option not in options[command]]


def test_the_check_finds_an_option_that_a_command_lacks(options):
    assert unknown_options("run 'clock --json --repeat 5', or lat --repeat 5", options) == ["clock --repeat"]


def test_the_commands_in_messages_and_documents_have_their_options(options):
    texts = [page.read_text() for page in PAGES] + [text for path in SOURCES for text in messages(path)]
    assert [wrong for text in texts for wrong in unknown_options(text, options)] == []


def test_the_options_that_messages_name_exist(options):
    of_other_programs = {"--hostfile", "--out_json", "--mpi", "--nodes"}
    known = set().union(*options.values(), {"--version", "--answer-as", "--compat-dir"}, of_other_programs)
    ours = [path for path in SOURCES if path.name != "launch_command.c"]  # which has only srun's and mpirun's
    named = {option for path in ours for text in messages(path) if "style=" not in text
             for option in re.findall(OPTION, text)}
    assert len(named) > 30 and named - known == set()


def test_every_example_in_the_documents_parses(host, options):
    """Options are read in order, so an unknown one at the end is reached only if all the others were taken."""
    examples = [line for page in PAGES for line in re.findall(
        rf"(?m)^    (?:.* )?rdmameter ((?:{'|'.join(options)})\b(?:(?! {{2}}| -- | [|>&]).)*)",
        page.read_text().replace("\\\n", ""))]
    assert len(examples) > 40
    for example in examples:
        ended = host.start(shlex.split(example, comments=True), LAST).wait()
        assert f"has no option {LAST}" in ended.err, example
