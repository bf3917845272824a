#!/usr/bin/env python3
"""Runs hbase_shell.rb on a real HBase 2.6 and in `tessera shell`, and compares what they print.

HBase's answers come from ShellStandIn.java, which makes the client calls that HBase's shell makes.
So the rows, cells, filters and escapes are HBase's own, but the layout is not checked against it.
TESSERA_BUILD names the build directory.
"""

import argparse
import ast
import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent / "e2e"), str(HERE.parents[1])]

from harness import Cluster  # noqa: E402

from bench.harness import isolation, java  # noqa: E402
from bench.harness.cluster import Shape  # noqa: E402
from bench.harness.hbase import HBase  # noqa: E402

SCRIPT = (HERE / "hbase_shell.rb").read_text()
COMMANDS = [line for line in SCRIPT.splitlines() if line and not line.startswith("#")]
TOKEN = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|=>|-?\w+""")
# These report progress in words of their own; later commands show what they did.
CHATTY = ("create ", "alter ", "truncate")
DIFFERS = " # differs"


def as_call(command):
    """[name, argument...], with every scalar as a string. It shares no code with our parser."""

    def as_python(match):
        token = match[0]
        return ":" if token == "=>" else token if token[0] == '"' else repr(token.strip("'"))

    name, _, arguments = command.removesuffix(DIFFERS).partition(" ")
    return [name, *ast.literal_eval(f"[{TOKEN.sub(as_python, arguments)}]")]


def ask_hbase():
    calls = json.dumps([as_call(command) for command in COMMANDS])
    with (
        tempfile.TemporaryDirectory() as scratch,
        HBase(Path(scratch) / "hbase", Shape(nodes=1, memory_mib=512)) as hbase,
    ):
        return hbase.run_client([str(HERE / "ShellStandIn.java")], calls)


def hbase_output():
    java.install()
    command = isolation.isolated_command([sys.executable, __file__])
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def tessera_output():
    os.environ["TZ"] = "UTC"
    with Cluster(tempfile.mkdtemp()) as cluster:
        return cluster.shell(SCRIPT).stdout


def answers(output):
    """Each command's lines, with the times that a server's clock gave made alike."""
    output = re.sub(r"timestamp=2[^,]*", "timestamp=now", output)
    parts = re.split(r"^Took .* seconds\n", output, flags=re.MULTILINE)[:-1]
    return [
        [] if command.startswith(CHATTY) and "ERROR" not in part else part.splitlines()
        for command, part in zip(COMMANDS, parts, strict=True)
    ]


def main():
    if isolation.is_isolated():
        sys.stdout.write(ask_hbase())
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="save HBase's output here, or reuse it if saved")
    keep = parser.parse_args().keep
    reference = keep.read_text() if keep and keep.exists() else hbase_output()
    if keep:
        keep.write_text(reference)

    surprises = 0
    both = zip(COMMANDS, answers(reference), answers(tessera_output()), strict=True)
    for command, theirs, ours in both:
        if (theirs != ours) != command.endswith(DIFFERS):
            surprises += 1
            difference = difflib.unified_diff(theirs, ours, "HBase", "Tessera", lineterm="")
            print(command, *difference, sep="\n")
    marked = sum(command.endswith(DIFFERS) for command in COMMANDS)
    print(f"{len(COMMANDS)} commands, {marked} marked as differing; {surprises} surprises")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
