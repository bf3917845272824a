"""Google's own clients, unchanged, against three nodes."""

import asyncio
import datetime
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigtable
from google.cloud.bigtable import column_family, data, row_filters, row_set
from google.cloud.bigtable.data import read_modify_write_rules as rules
from google.cloud.bigtable.data import row_filters as data_filters

needs_isolation = pytest.mark.skipif(
    len(Path("/proc/net/route").read_text().splitlines()) > 1,
    reason="these clients may call out to Google; scripts/test gives them only loopback",
)
pytestmark = [needs_isolation, pytest.mark.filterwarnings("ignore:Connecting to Bigtable emulator")]


@pytest.fixture(autouse=True)
def emulator_mode(cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("BIGTABLE_EMULATOR_HOST", cluster.addresses[1])
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def instance():
    client = bigtable.Client(project="shop", credentials=AnonymousCredentials(), admin=True)
    return client.instance("main")


def create(instance, name):
    table = instance.table(name)
    families = {"item": column_family.MaxVersionsGCRule(2), "stock": None}
    table.create(initial_split_keys=[b"sku-0300", b"sku-0600"], column_families=families)
    return table


def test_the_classic_python_client(instance):
    table = create(instance, "classic")
    assert table.exists() and not instance.table("absent").exists()
    week = column_family.MaxAgeGCRule(datetime.timedelta(days=7))
    table.column_family("log", week).create()
    assert table.list_column_families()["log"].gc_rule == week

    with table.mutations_batcher() as batcher:
        for i in range(1000):
            row = table.direct_row(b"sku-%04d" % i)
            row.set_cell("item", b"colour", b"red" if i % 10 == 0 else b"blue")
            batcher.mutate(row)
    assert table.read_row(b"sku-0010").cell_value("item", b"colour") == b"red"
    assert table.read_row(b"absent") is None
    assert [sample.row_key for sample in table.sample_row_keys()] == [b"sku-0300", b"sku-0600", b""]

    red = row_filters.ValueRegexFilter(b"red")
    wanted = row_set.RowSet()
    wanted.add_row_range_from_keys(b"sku-0280", b"sku-0320")
    wanted.add_row_key(b"sku-0990")
    found = [row.row_key[4:] for row in table.read_rows(row_set=wanted, filter_=red)]
    assert found == [b"0280", b"0290", b"0300", b"0310", b"0990"]

    repaint = table.conditional_row(b"sku-0010", red)
    repaint.set_cell("item", b"colour", b"green", state=True)
    assert repaint.commit()
    delivery = table.append_row(b"sku-0010")
    delivery.increment_cell_value("stock", b"count", 12)
    assert delivery.commit()["stock"][b"count"][0][0] == (12).to_bytes(8, "big")
    assert table.read_row(b"sku-0010").cell_value("item", b"colour") == b"green"

    table.drop_by_prefix(b"sku-00")
    assert sum(1 for _ in table.read_rows()) == 900
    table.truncate()
    assert list(table.read_rows()) == []
    table.delete()
    assert "classic" not in [table.table_id for table in instance.list_tables()]


def test_the_python_data_client(instance):
    create(instance, "data")

    async def scenario():
        credentials = AnonymousCredentials()
        async with data.BigtableDataClientAsync(project="shop", credentials=credentials) as client:
            table = client.get_table("main", "data")
            async with table.mutations_batcher() as batcher:
                for i in range(1000):
                    price = data.SetCell("item", b"price", i)
                    await batcher.append(data.RowMutationEntry(b"sku-%04d" % i, price))

            shards = data.ReadRowsQuery().shard(await table.sample_row_keys())
            rows = await table.read_rows_sharded(shards)
            assert len(shards) == 3 and sum(int(row[0]) for row in rows) == sum(range(1000))
            cheap = data_filters.ValueRangeFilter(end_value=2)
            assert len(await table.read_rows(data.ReadRowsQuery(row_filter=cheap))) == 3

            remove = {"true_case_mutations": data.DeleteAllFromRow()}
            assert await table.check_and_mutate_row(b"sku-0001", cheap, **remove)
            assert not await table.check_and_mutate_row(b"sku-0700", cheap, **remove)
            assert not await table.row_exists(b"sku-0001")
            dearer = rules.IncrementRule("item", b"price", 5)
            assert int((await table.read_modify_write_row(b"sku-0700", dearer))[0]) == 705
            with pytest.raises(exceptions.NotFound):
                await table.mutate_row(b"sku-0700", data.SetCell("absent", b"q", b"v"))

    asyncio.run(scenario())


@pytest.mark.skipif(not shutil.which("cbt"), reason="cbt is not installed")
def test_cbt(cluster, tmp_path):
    # Given no credentials, cbt would ask gcloud for some.
    credentials = tmp_path / "credentials.json"
    blank = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "none")
    credentials.write_text(json.dumps({"type": "authorized_user", **blank}))
    command = [shutil.which("cbt"), "-project=zoo", "-instance=main", f"-creds={credentials}"]

    def cbt(*args, check=True):
        environment = {name: os.environ[name] for name in ["HOME", "BIGTABLE_EMULATOR_HOST"]}
        result = subprocess.run(
            [*command, *args], env=environment, capture_output=True, text=True, timeout=60
        )
        assert (result.returncode == 0) == check, result.stderr
        return result.stdout if check else result.stderr

    cbt("createtable", "animals", "families=about:maxversions=1,seen:never:intsum", "splits=h,p")
    cbt("createfamily", "animals", "log")
    cbt("setgcpolicy", "animals", "log", "maxage=1d", "or", "maxversions=3")
    assert cbt("ls") == "animals\n"
    assert "(age() > 1d || versions() > 3)" in cbt("ls", "animals")
    assert "main" in cbt("listinstances") and "tessera" in cbt("listclusters")

    for name, home in [("ant", "hill"), ("owl", "barn"), ("yak", "steppe")]:
        cbt("set", "animals", name, f"about:home={home}")
    cbt("addtocell", "animals", "owl", "seen:times=2@1000")
    cbt("addtocell", "animals", "owl", "seen:times=3@1000")
    cbt("waitforreplication", "animals")
    owl = cbt("lookup", "animals", "owl")
    assert '"barn"' in owl and r'\x00\x05"' in owl
    last = cbt("read", "animals", "reversed=true", "count=1", "include-stats=full")
    assert "steppe" in last and "rows_returned_count: 1" in last
    assert "hill" in cbt("read", "animals", "regex=a.*")
    assert "NotFound" in cbt("set", "animals", "ant", "absent:q=v", check=False)

    cbt("deleterow", "animals", "ant")
    assert cbt("count", "animals") == "2\n"
    assert "steppe" in cluster.shell("get 'zoo.main:animals', 'yak'").stdout
    cbt("deleteallrows", "animals")
    assert cbt("count", "animals") == "0\n"
    cbt("deletetable", "animals")
    assert cbt("ls") == ""
