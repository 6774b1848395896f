"""What perftest 6.29 prints, with its numbers masked, so that the comparison needs no 6.29 at hand.

To record it again, run the tests with RECORD_FORMATS=1, one at a time, and STOCK_PERFTEST naming a 6.29's folder.
"""
import os
import re
from collections import defaultdict
from functools import cache

from harness import ROOT

RULE = "-" * 87
FOLDER = ROOT / "tests" / "fixtures" / "perftest-6.29"


def masked(text):
    """Without its numbers, and without the spaces that pad each to its column; all other spacing stays."""
    def unpad(match, width):
        return "N" + match[2][max(0, width - len(match[1])):]

    text = re.sub(r"(?m)^( \d+ +)(\d+)( +)(?=[\d.]+ +[\d.]+ *\t\t)",
                  lambda match: match[1] + "N" + match[3][max(0, 10 - len(match[2])):], text)
    text = re.sub(r"(\d+\.\d\d)\b( *)", lambda match: unpad(match, 7), text)
    return re.sub(r"0x[0-9a-f]+|\d+(\.\d+)?", "N", text)


def comparable(text, options):
    """Masked, and without the differences that docs/perftest.md lists."""
    text = text.replace(" WARNING: BW peak won't be measured in this run.\n", "")
    text = text.replace("-nan", "0.00")  # stock's deviation overflows when samples are tens of milliseconds apart
    text = re.sub(f"{RULE}\n(?={RULE}|\n\\*)", "", text)
    if "--reversed" in options:
        text = re.sub(r"\n\*+\n.*\n\*+\n", "", text)
    return masked(re.sub(r"(ibv_wr\* API +: )O(N|FF)", r"\1", text)).replace(RULE, "<rule>")


@cache
def recorded(device):
    """Each format by its case. In the file, a format follows the '== ' lines of all the cases that have it."""
    blocks = re.findall(r"(?m)((?:^== .*\n)+)((?:^(?!== ).*\n)*)", (FOLDER / f"{device}.txt").read_text())
    return {line[3:]: text for lines, text in blocks for line in lines.splitlines()}


def record(device, case, text):
    recorded(device)[case] = text
    headings = defaultdict(str)
    for name, text in sorted(recorded(device).items()):
        headings[text] += f"== {name}\n"
    (FOLDER / f"{device}.txt").write_text("".join(heading + text for text, heading in headings.items()))


def check_format(device, command, options, role, ours, stock=None):
    """`stock` is the output of a 6.29 in the same role, if there is one."""
    case = f"{role}: {command} {options}".strip()
    if os.environ.get("RECORD_FORMATS") and stock:
        record(device, case, comparable(stock, options))
    for output in [ours, stock] if stock else [ours]:
        assert comparable(output, options) == recorded(device)[case], case
