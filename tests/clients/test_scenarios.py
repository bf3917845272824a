"""Each of Google's clients runs a program that checks every answer it gets."""

import pytest
from programs import HERE, output_of

SOURCES = {
    "go": "scenario.go",
    "node": "scenario.js",
    "java": "Scenario.java",
    "hbase": "Scenario.java",
}


@pytest.mark.parametrize("client", SOURCES)
def test_a_client_keeps_an_inventory(cluster, client):
    output_of(client, HERE / client / SOURCES[client], cluster.addresses[1])

    table = f"shop.{client}:inventory"
    assert {region["node"] for region in cluster.json("regions", table)} == set(cluster.addresses)
    # Of 1,000 rows, each program deletes one and then the last hundred.
    assert "899 row(s)" in cluster.shell(f"count '{table}'").stdout
    assert "value=black" in cluster.shell(f"get '{table}', 'sku-0610'").stdout
