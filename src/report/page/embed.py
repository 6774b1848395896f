#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""embed.py FILE...: prints C that defines each file's text as a string, page.css as page_css."""
import json
import sys
from pathlib import Path

for path in map(Path, sys.argv[1:]):
    print(f"const char {path.name.replace('.', '_')}[] =")
    for line in path.read_text("ascii").splitlines(keepends=True):
        print(json.dumps(line).replace("?", r"\?"))  # C has trigraphs
    print(";")
