"""Drives tests/programs/ledger.c."""

import contextlib
import os
import subprocess

from harness import BUILD

LEDGER = BUILD / "tests" / "ledger"


def environment(cluster):
    return {**os.environ, "TESSERA_CLUSTER": cluster.address}


def create(cluster):
    cluster.shell("create 'ledger', 'a', 'b', SPLITS => ['3', '6', '9', 'b', 'd']")


def run(cluster, command, *args):
    result = subprocess.run(
        [LEDGER, command, "ledger", *map(str, args)],
        env=environment(cluster),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def stored(cluster):
    return set(run(cluster, "list").split())


@contextlib.contextmanager
def writing(cluster, prefix, acknowledged):
    """Writes in the background, and yields a function that waits for more acknowledgements."""
    process = subprocess.Popen(
        [LEDGER, "write", "ledger", prefix],
        env=environment(cluster),
        stdout=subprocess.PIPE,
        text=True,
    )

    def wait_for(count):
        for _ in range(count):
            line = process.stdout.readline()
            assert line, "the writer failed"
            acknowledged.add(line.strip())

    with process:
        try:
            yield wait_for
        finally:
            process.kill()
            acknowledged.update(process.stdout.read().split())
