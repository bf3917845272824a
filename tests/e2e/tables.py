"""Reads whole tables back, byte for byte."""

import codecs
import subprocess

from harness import BUILD


def cells(cluster, table):
    """Each cell as [row, family, qualifier, timestamp, value]; None if there is no table."""
    dump = subprocess.run(
        [BUILD / "tests" / "dump_table", cluster.address, table], capture_output=True, timeout=300
    )
    if dump.returncode:
        assert b"no table" in dump.stderr.lower(), dump.stderr
        return None
    return [
        [codecs.escape_decode(field)[0] for field in line.split(b"\t")]
        if b"\\" in line
        else line.split(b"\t")
        for line in dump.stdout.splitlines()
    ]


def values(cluster, table):
    return [cell[4] for cell in cells(cluster, table)]
