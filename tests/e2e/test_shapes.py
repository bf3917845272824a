"""Tables of extreme shapes work, and what is past a limit is refused by name."""

import hashlib
import subprocess

from harness import BUILD

MIB = 1 << 20
OK, INVALID, PRECONDITION = 0, 3, 9


def shapes(cluster, *args):
    command = [BUILD / "tests" / "shapes", cluster.address, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return [line.split("\t") for line in result.stdout.splitlines()]


def check(cluster, shape, size, reads):
    """`reads` gives each read's cells, which must be the same at every stage."""
    answers = [
        [name, str(len(cells)), hashlib.md5(b"".join(cells)).hexdigest()]
        for name, cells in reads.items()
    ]
    stages = ["written", "flushed", "compacted"]
    expected = [[stage, *answer] for stage in stages for answer in answers]
    assert [line[:4] for line in shapes(cluster, shape, size)] == expected


def test_a_cell_of_100_mib(embedded):
    size = 100 * MIB
    huge = b"r/huge@0=" + (bytes(range(251)) * (size // 251 + 1))[:size]
    before, after = b"r/a@0=before", b"r/z@0=after"
    reads = {"whole": [before, huge, after], "column before": [before], "column after": [after]}
    check(embedded, "cell", size, reads)


def test_a_row_of_a_million_columns(embedded):
    cells = [b"r/%07d@0=%07d" % (i, i) for i in range(1_000_000)]
    check(embedded, "columns", len(cells), {"whole": cells, "one column": [cells[500_000]]})


def test_a_column_of_100_000_versions(embedded):
    cells = [b"r/q@%d=%07d" % (i, i) for i in reversed(range(100_000))]
    reads = {"whole": cells, "newest": cells[:1], "oldest": cells[-1:]}
    check(embedded, "versions", len(cells), reads)


def test_a_million_deleted_rows_at_the_start(embedded):
    check(embedded, "deleted", 1_000_000, {"first live row": [b"1000000/q@0=v"]})


def test_a_refusal_names_its_limit(embedded):
    expected = {
        "longest key": (OK, ""),
        "key": (INVALID, "a row key of 4097 bytes is over the limit of 4096"),
        "longest qualifier": (OK, ""),
        "qualifier": (INVALID, "a qualifier of 16385 bytes is over the limit of 16384"),
        "value": (INVALID, f"a value of {100 * MIB + 1} bytes is over the limit of {100 * MIB}"),
        "changes": (INVALID, "over the limit of 100000 changes"),
        "write": (INVALID, f"over the limit of {200 * MIB}"),
        "row": (PRECONDITION, "over the limit of 256 MiB"),
        "flushed row": (PRECONDITION, "over the limit of 256 MiB"),
        "part of the row": (OK, ""),
    }
    outcomes = shapes(embedded, "limits")
    assert [name for name, _, _ in outcomes] == list(expected)
    for name, code, message in outcomes:
        assert int(code) == expected[name][0], message
        assert expected[name][1] in message
