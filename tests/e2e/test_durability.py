"""No acknowledged write is lost, whatever is killed."""

import signal

import ledger
import pytest
from harness import BUILD, TESSERA, Cluster, wait_until

VOLATILE = BUILD / "tests" / "tessera_volatile"

# Small enough that a kill finds flushes, compactions and log rolls in progress. Few enough rows
# are written that the writer never waits on its output, and so is always caught in mid-write.
CHURN = {"memtable_size": "128KiB", "block_size": "256KiB", "delete_delay": "1s"}


def lost_after_killing_everything(cluster, rounds):
    acknowledged = set()
    ledger.create(cluster)
    for number in range(rounds):
        with ledger.writing(cluster, f"-{number}", acknowledged) as wait_for:
            wait_for(1500 + 700 * number)
            cluster.kill()
        cluster.start()
    return acknowledged - ledger.stored(cluster)


@pytest.mark.parametrize("nodes", [None, 3], ids=["embedded", "three-nodes"])
@pytest.mark.parametrize("program", [TESSERA, VOLATILE], ids=["kill", "power-cut"])
def test_acknowledged_writes_survive_the_end_of_every_process(tmp_path, program, nodes):
    with Cluster(tmp_path, nodes, program, **CHURN) as cluster:
        assert not lost_after_killing_everything(cluster, rounds=3)


def test_unsynced_writes_survive_a_kill(tmp_path):
    with Cluster(tmp_path, 3, durability="flush", **CHURN) as cluster:
        assert not lost_after_killing_everything(cluster, rounds=2)


def test_the_power_cut_does_lose_unsynced_writes(tmp_path):
    """Without this, the tests above could pass on a disk that forgets nothing."""
    with Cluster(tmp_path, None, VOLATILE, durability="flush") as cluster:
        assert lost_after_killing_everything(cluster, rounds=1)


def all_live(cluster):
    return all(node["live"] for node in cluster.json("status")["nodes"])


def test_a_writer_rides_out_the_restart_of_each_process(tmp_path):
    acknowledged = set()
    with Cluster(tmp_path, 3, VOLATILE, **CHURN) as cluster:
        ledger.create(cluster)
        with ledger.writing(cluster, "", acknowledged) as wait_for:
            for server in cluster.servers:
                wait_for(4000)
                server.kill()
                server.start()
            wait_for(4000)
        assert acknowledged <= ledger.stored(cluster)


def test_a_frozen_node_loses_its_regions_and_rejoins(tmp_path):
    acknowledged = set()
    with Cluster(tmp_path, 3, **CHURN) as cluster:
        ledger.create(cluster)

        def owners():
            return {region["node"] for region in cluster.json("regions", "ledger")}

        assert owners() == set(cluster.addresses)
        with ledger.writing(cluster, "", acknowledged) as wait_for:
            wait_for(1000)
            cluster.nodes[2].signal(signal.SIGSTOP)
            wait_until(lambda: owners() == set(cluster.addresses[:2]))
            wait_for(5000)
            cluster.nodes[2].signal(signal.SIGCONT)
            wait_until(lambda: all_live(cluster))
            wait_for(5000)
        assert acknowledged <= ledger.stored(cluster)
