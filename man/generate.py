#!/usr/bin/env python3
"""generate.py TEMPLATE TABLES OUTPUT VERSION DOCS: fills the @FIELDS@ of a manual page or a completion script."""
import json
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]  # a command or an option, as describe.c and src/compat/perftest/manual.c print it
Fields = dict[str, str]

# What a value is, by the option's name or else by what --help calls the value.
SOURCES = {"device": "device", "interface": "interface", "FILE": "file"}


def roff(text: str) -> str:
    escapes = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti"}
    return r"\&" * text.startswith(".") + "".join(escapes.get(letter, letter) for letter in text)


def value_name(option: Row) -> str:
    return str(option.get("value", "|".join(option["words"])))


def entry(option: Row, note: str = "") -> str:
    form = option.get("form", f"--{option['name']} {value_name(option)}".strip())
    names, gap, value = re.split(r"(=|(?<!,) |$)", form, maxsplit=1)
    default = f" Default: {option['preset']}." if "preset" in option else ""
    return f".TP\n\\fB{roff(names)}\\fR{gap}\\fI{roff(value)}\\fR\n{roff(option['help'] + '.' + default + note)}\n"


def grouped(entries: list[tuple[str, str]]) -> str:
    titles = dict.fromkeys(title for title, _ in entries)
    return "".join(f".SS {roff(title)}\n" + "".join(text for under, text in entries if under == title)
                   for title in titles)


def rdmameter_page(commands: list[Row]) -> Fields:
    """An option that several commands share is described once, and any other under its command."""
    users: dict[str, list[str]] = {}
    first: dict[str, Row] = {}
    for command in commands:
        for option in command["options"]:
            users.setdefault(entry(option), []).append(command["name"])
            first.setdefault(entry(option), option)
    sections = ""
    for command in commands:
        usage = f"rdmameter {command['name']} [OPTION...] {command['operands']}".strip()
        sections += f".SS {roff(usage)}\n{roff(command['summary'])}.\n"
        sections += "".join(text for text, names in users.items() if names == [command["name"]])
    return {"COMMANDS": sections,
            "OPTIONS": grouped([(option["group"], entry(option, f" For {', '.join(users[text])}."))
                                for text, option in first.items() if len(users[text]) > 1])}


def spelled(names: str) -> str:
    return " ".join("--" + re.sub("/(.)", r" (-\1)", name) for name in names.split())


def perftest_page(tool: Row) -> Fields:
    return {
        "SUMMARY": roff(tool["summary"][0].lower() + tool["summary"][1:]),
        "DEFAULTS": roff("-s {size} -n {count} -t {depth} -I {inline}".format(**tool)),
        "PEER": "This command of perftest 1.2 talks only to rdmameter's." if tool["old"] else
                "The other end may be rdmameter's command or perftest's, in either role.",
        "OPTIONS": grouped([(option["group"], entry(option)) for option in tool["options"]]),
        "REFUSED": "".join(f".TP\nFor {roff(what)}\n{roff(spelled(names))}\n"
                           for what, names in tool["refused"].items()),
    }


def source(option: Row) -> str | None:
    return SOURCES.get(option["name"], SOURCES.get(value_name(option)))


def operand_source(command: Row) -> str:
    operands = command["operands"]
    return "" if not operands else "host" if "HOST" in operands else "command" if "COMMAND" in operands else "file"


def bash(commands: list[Row]) -> Fields:
    def takes(option: Row) -> str:
        words = " ".join(["list" if option["list"] else "word", *option["words"], *["all"] * option["list"]])
        return "" if not value_name(option) else words if option["words"] else source(option) or "text"

    cases = ""
    for command in commands:
        cases += f"    {command['name']})\n      operands={operand_source(command)}\n      options=(\n"
        cases += "".join(f"        [--{option['name']}]={shlex.quote(takes(option))}\n"
                         for option in command["options"])
        cases += "      ) ;;\n"
    return {"COMMANDS": " ".join(command["name"] for command in commands), "CASES": cases}


def zsh(commands: list[Row]) -> Fields:
    def escaped(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    def specification(option: Row) -> str:
        words = " ".join(option["words"] + ["all"] * option["list"]).replace(":", r"\:")
        action = (f"_sequence compadd - {words}" if option["list"] else f"({words})" if words else
                  {"file": "_files", "device": "_rdmameter_devices", "interface": "_net_interfaces", None: " "}[
                      source(option)])
        value = value_name(option)
        return (f"*--{option['name']}{'=' if value else ''}[{escaped(option['help'])}]" +
                (f":{escaped(value)}:{action}" if value else ""))

    operands: dict[str, list[str]] = {
        "": [], "host": ["::host:_hosts"], "command": ["(-)*:::command:_normal"], "file": ["*:file:_files"]}
    cases = ""
    for command in commands:
        lines = [*map(specification, command["options"]), *operands[operand_source(command)]]
        cases += f"    {command['name']}) options=(\n" + "".join(f"      {shlex.quote(line)}\n" for line in lines)
        cases += "    ) ;;\n"
    return {"COMMANDS": "".join(f"    {shlex.quote(command['name'] + ':' + command['summary'])}\n"
                                for command in commands), "CASES": cases}


def main(template: str, tables: str, output: str, version: str, docs: str) -> None:
    name, rows = Path(output).stem, json.loads(Path(tables).read_text())
    makers: dict[str, Callable[[], Fields]] = {
        "rdmameter.1.in": lambda: rdmameter_page(rows["commands"]),
        "rdmameter.bash.in": lambda: bash(rows["commands"]),
        "rdmameter.zsh.in": lambda: zsh(rows["commands"]),
        "perftest.1.in": lambda: perftest_page(next(tool for tool in rows if tool["name"] == name)),
        "ib_clock_test.1.in": lambda: {"OPTIONS": "".join(
            map(entry, next(command["options"] for command in rows["commands"] if command["name"] == "clock")))},
        "cmtime.1.in": lambda: {"OPTIONS": "".join(
            entry({**flag, "form": f"-{flag['name']} {flag.get('value', '')}".strip()}) for flag in rows["cmtime"])},
    }
    fields = {"NAME": name, "TITLE": name.upper(), "VERSION": version, "DOCS": roff(docs),
              **makers[Path(template).name]()}
    Path(output).write_text(re.sub(r"@([A-Z]+)@", lambda field: fields[field[1]].rstrip("\n"),
                                   Path(template).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
