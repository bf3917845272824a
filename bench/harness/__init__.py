"""The benchmark harness.

main                     the command line, and the list of suites
isolation, processes     the loopback-only namespace, and the servers started in it
cluster, hbase, tessera  the systems under test, behind one interface
java, report             the peers' jars and our Java classes; text tables
ycsb, ycsb_driver        the YCSB suite
"""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


class BenchError(Exception):
    """The benchmark cannot go on. The message says why, and is shown without a traceback."""
