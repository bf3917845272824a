"""Run these tests through scripts/test-clients, which installs the clients and isolates them."""

import pytest
from harness import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A master and three nodes. Each client uses an instance of its own."""
    with open("/proc/net/route") as routes:
        if len(routes.readlines()) > 1:
            pytest.exit("these clients may call out to Google; use scripts/test-clients")
    with Cluster(tmp_path_factory.mktemp("cluster"), nodes=3) as running:
        yield running
