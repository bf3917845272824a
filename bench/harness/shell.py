"""Scripts of puts and gets, scans and counts through `tessera shell`, start-up included.

One node serves rows of one 100-byte cell. The scripts visit the rows in random order, a command
for each. Every output is checked; that of the gets and scans also proves the puts.
"""

import argparse
import random
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from . import tessera
from .cluster import Shape, memory_to_cache_mib
from .options import positive
from .stopwatch import Stopwatch, expect
from .tessera import Tessera, printed_cells, printed_row_counts

_COLUMN = b"f:v"
_VALUE_BYTES = 100
_FILTER_PREFIX = "a"  # Of one value in sixteen.
_SHORT_RUNS = 9
_LONG_SCRIPT_COMMANDS = 10_000  # From here on, one run is enough.


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", nargs="+", type=positive, help="default 1000 100000; quick 100 2000")
    add("--durability", choices=["flush", "fsync"], default="flush", help="default flush")


def prepare(options: argparse.Namespace) -> None:
    tessera.require_build()


def _time_table(cluster: Tessera, stopwatch: Stopwatch, count: int) -> None:
    def time(case: str, script: str, check: Callable[[str], None], runs: int) -> None:
        stopwatch.time(case, (count, "rows"), lambda: cluster.shell(script), check, runs)

    def time_scan(case: str, script: str, prefix: str) -> None:
        kept = sorted((key, value) for key, value in rows.items() if value.startswith(prefix))
        cells = [(key.encode(), _COLUMN, value.encode()) for key, value in kept]
        time(case, script, lambda out: expect(case, printed_cells(out), cells), _SHORT_RUNS)

    def check_puts(out: str) -> None:
        expect("put", out.count("Took "), count)

    def check_gets(out: str) -> None:
        values = [line.partition("value=")[2] for line in out.splitlines() if "value=" in line]
        expect("get", values, [rows[key] for key in wanted])

    def check_count(out: str) -> None:
        expect("count", printed_row_counts(out), [count])

    chance = random.Random(count)
    keys = [f"row{n:09}" for n in range(count)]
    rows = {key: chance.randbytes(_VALUE_BYTES // 2).hex() for key in chance.sample(keys, count)}
    wanted = chance.sample(keys, count)
    table = f"t{count}"
    cluster.shell(f"create '{table}', 'f'\n")
    runs = 1 if count >= _LONG_SCRIPT_COMMANDS else _SHORT_RUNS

    puts = "".join(f"put '{table}', '{k}', '{_COLUMN.decode()}', '{v}'\n" for k, v in rows.items())
    time("puts", puts, check_puts, runs)
    time("gets", "".join(f"get '{table}', '{key}'\n" for key in wanted), check_gets, runs)
    time_scan("scan", f"scan '{table}'\n", "")
    by_value = f"ValueFilter(=, 'binaryprefix:{_FILTER_PREFIX}')"
    time_scan("filtered scan", f"scan '{table}', FILTER => \"{by_value}\"\n", _FILTER_PREFIX)
    time("count", f"count '{table}'\n", check_count, _SHORT_RUNS)


def run(options: argparse.Namespace, scratch: Path, out: TextIO) -> object:
    sizes = sorted(set(options.rows or ([100, 2000] if options.quick else [1000, 100_000])))
    shape = Shape(1, options.durability, memory_to_cache_mib(sum(sizes), 1))
    print(f"Shell: one node, durability={shape.durability}", file=out)
    with Tessera(scratch / "tessera", shape) as cluster:
        stopwatch = Stopwatch(cluster, out)
        stopwatch.time(
            "start-up",
            (1, "list"),
            lambda: cluster.shell("list\n"),
            lambda output: expect("list", printed_row_counts(output), [0]),
            _SHORT_RUNS,
        )
        for count in sizes:
            _time_table(cluster, stopwatch, count)
    return {"durability": shape.durability, "results": stopwatch.results()}
