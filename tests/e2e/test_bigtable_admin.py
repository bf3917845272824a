"""Administration through the Bigtable API, and how its names map onto Tessera's."""

import time

import pytest
from bigtable_stubs import Api, Code, admin, aggregate, put, refused


@pytest.fixture(scope="module")
def api(cluster):
    with Api(cluster.addresses[0]) as connected:
        yield connected


def ids(resources):
    return [resource.name.rpartition("/")[2] for resource in resources]


def test_each_instance_is_a_namespace_of_its_own(cluster, api):
    names = {
        "projects/tessera/instances/default": "t",
        "projects/tessera/instances/a": "a:t",
        "projects/a/instances/default": "a.default:t",
        "projects/a/instances/b": "a.b:t",
        "projects/a.b/instances/c": "a.b.c:t",
    }
    for parent, name in names.items():
        api.create(parent=parent, table_id="t").write(b"r", put(f"<{name}>".encode()))
    for parent, name in names.items():
        assert [t.name for t in api.call("ListTables", parent=parent).tables] == [
            f"{parent}/tables/t"
        ]
        assert f"<{name}>" in cluster.shell(f"scan '{name}'").stdout
    assert ids(api.call("ListInstances", parent="projects/a").instances) == ["b", "default"]
    assert ids(api.call("ListInstances", parent="projects/tessera").instances) == ["a", "default"]

    for alias in ["projects/tessera/instances/a.b", "projects/a/instances/b.c"]:
        with refused(Code.INVALID_ARGUMENT, "instance id"):
            api.call("GetTable", name=f"{alias}/tables/t")
    with refused(Code.INVALID_ARGUMENT, "table id"):
        api.call("ReadRows", table_name="projects/tessera/instances/default/tables/a:t")


def test_every_instance_exists_and_has_one_cluster(api):
    instance = "projects/new/instances/never-used"
    assert api.call("GetInstance", name=instance).state == admin.Instance.State.READY
    (only,) = api.call("ListClusters", parent=instance).clusters
    assert (only.name, only.serve_nodes) == (f"{instance}/clusters/tessera", 3)
    assert api.call("GetCluster", name=only.name) == only
    (usual,) = api.call("ListClusters", parent="projects/new/instances/-").clusters
    assert usual.name == "projects/new/instances/default/clusters/tessera"
    with refused(Code.NOT_FOUND):
        api.call("GetCluster", name=f"{instance}/clusters/other")


def test_a_schema_comes_back_as_it_was_given(api):
    young = {"max_age": {"seconds": 60, "nanos": 5000}}
    both = {"intersection": {"rules": [young, {"max_num_versions": 1}]}}
    rule = {"union": {"rules": [{"max_num_versions": 3}, both]}}
    table = api.create({"kept": {}, "ruled": {"gc_rule": rule}, "low": aggregate("min_")})
    got = table.call("GetTable")
    assert got.granularity == admin.Table.TimestampGranularity.MILLIS
    assert got.column_families["kept"] == admin.ColumnFamily.pb()()
    assert got.column_families["ruled"] == admin.ColumnFamily.pb()(gc_rule=rule)
    low = got.column_families["low"].value_type.aggregate_type
    assert low.WhichOneof("aggregator") == "min_" and low.state_type.HasField("int64_type")


@pytest.mark.parametrize(
    ("view", "fields"),
    [
        ("NAME_ONLY", set()),
        ("SCHEMA_VIEW", {"column_families", "granularity"}),
        ("REPLICATION_VIEW", {"cluster_states"}),
        ("FULL", {"column_families", "granularity", "cluster_states"}),
    ],
)
def test_a_view_chooses_the_fields(api, view, fields):
    parent = f"projects/views/instances/{view}"
    got = api.create(parent=parent).call("GetTable", view=view)
    assert {field.name for field, _ in got.ListFields()} == {"name", *fields}
    assert list(api.call("ListTables", parent=parent, view=view).tables) == [got]
    assert not api.call("ListTables", parent=parent).tables[0].column_families


def test_listing_goes_page_by_page(api):
    parent = "projects/p/instances/pages"
    for table_id in "dbac":
        api.create(parent=parent, table_id=table_id)
    first = api.call("ListTables", parent=parent, page_size=2)
    last = api.call("ListTables", parent=parent, page_size=2, page_token=first.next_page_token)
    assert (ids(first.tables), ids(last.tables)) == (["a", "b"], ["c", "d"])
    assert not last.next_page_token


def test_modifications_apply_in_order_and_all_or_none(api):
    table = api.create({"f": {}, "sum": aggregate("sum")})
    table.write(b"r", put())
    with refused(Code.NOT_FOUND):
        table.modify({"id": "f", "drop": True}, {"id": "absent", "drop": True})
    assert table.values() == [b"v"]

    one = {"gc_rule": {"max_num_versions": 1}}
    schema = table.modify(
        {"id": "f", "drop": True},
        {"id": "f", "create": {}},
        {"id": "f", "update": one},
        {"id": "sum", "update": one, "update_mask": {"paths": ["gc_rule"]}},
    )
    assert {family.gc_rule.max_num_versions for family in schema.column_families.values()} == {1}
    assert schema.column_families["sum"].HasField("value_type")
    assert table.read() == []


def test_a_family_keeps_the_type_declared_for_it(cluster, api):
    text = {"value_type": {"string_type": {"encoding": {"utf8_bytes": {}}}}}
    number = {"value_type": {"int64_type": {}}}
    table = api.create({"f": text, "g": {}, "sum": aggregate("sum")}, table_id="typed")
    only_type = {"update_mask": {"paths": ["value_type"]}}
    table.modify({"id": "g", "update": number, **only_type}, {"id": "f", "update": {}})
    cluster.shell("alter 'p.i:typed', {NAME => 'f', COMPRESSION => 'ZSTD'}")
    families = table.call("GetTable").column_families
    assert families["f"] == admin.ColumnFamily.pb()(**text)
    assert families["g"] == admin.ColumnFamily.pb()(**number)
    with refused(Code.INVALID_ARGUMENT, "Immutable fields"):
        table.modify({"id": "sum", "update": text, **only_type})


def test_an_update_keeps_the_codec_that_the_shell_chose(cluster, api):
    cluster.shell("create 'p.i:packed', {NAME => 'f', COMPRESSION => 'ZSTD'}")
    update = {"id": "f", "update": {"gc_rule": {"max_num_versions": 7}}}
    name = "projects/p/instances/i/tables/packed"
    api.call("ModifyColumnFamilies", name=name, modifications=[update])
    described = cluster.shell("describe 'p.i:packed'").stdout
    assert "ZSTD" in described and "VERSIONS => '7'" in described


def test_rules_hide_cells_at_once(api):
    rules = [{"max_num_versions": 1}, {"max_age": {"seconds": 3600}}]
    table = api.create({k: {"gc_rule": {k: {"rules": rules}}} for k in ["intersection", "union"]})
    now = int(time.time()) * 10**6
    for family in ["intersection", "union"]:
        versions = [(b"new", now), (b"recent", now - 1000), (b"old", 1000)]
        table.write(b"r", *(put(value, b"q", at, family) for value, at in versions))
    assert table.values() == [b"new", b"recent", b"new"]


def test_dropping_rows_keeps_the_rest_and_the_splits(api):
    table = api.create(splits=[b"a\xff1"])
    keys = [b"a", b"a\xff", b"a\xff\xff", b"b", b"\xff", b"\xff\xff"]
    table.fill((key, put()) for key in keys)
    table.call("DropRowRange", delete_all_data_from_table=False)
    table.call("DropRowRange", row_key_prefix=b"a\xff")
    table.call("DropRowRange", row_key_prefix=b"\xff")
    assert table.keys() == [b"a", b"b"]
    table.call("DropRowRange", delete_all_data_from_table=True)
    table.write(b"a\xff", put(timestamp=0))
    assert table.keys() == [b"a\xff"]
    assert [sample.row_key for sample in table.call("SampleRowKeys")] == [b"a\xff1", b""]


def test_a_deleted_tables_rows_do_not_return(api):
    table = api.create(table_id="again")
    table.write(b"r", put())
    table.call("DeleteTable")
    with refused(Code.NOT_FOUND):
        table.write_many([(b"r", put())])
    assert api.create(table_id="again").read() == []


def test_protection_holds_until_an_update_lifts_it(cluster, api):
    table = api.create(deletion_protection=True)
    assert table.call("GetTable").deletion_protection
    with refused(Code.FAILED_PRECONDITION, "protected"):
        table.call("DeleteTable")
    with refused(Code.FAILED_PRECONDITION, "protected"):
        table.modify({"id": "f", "drop": True})
    table.call("DropRowRange", delete_all_data_from_table=True)

    mask = {"paths": ["deletion_protection", "change_stream_config"]}
    operation = api.call("UpdateTable", table={"name": table.name}, update_mask=mask)
    result = admin.Table.pb()()
    assert operation.done and operation.response.Unpack(result)
    assert result == table.call("GetTable") and not result.deletion_protection
    with Api(cluster.addresses[1]) as other:
        assert other.call("GetOperation", name=operation.name) == operation
    table.call("DeleteTable")


def test_a_consistency_token_belongs_to_its_table(api):
    table = api.create()
    token = table.call("GenerateConsistencyToken").consistency_token
    assert table.call("CheckConsistency", consistency_token=token).consistent
    with refused(Code.INVALID_ARGUMENT, "token"):
        api.create().call("CheckConsistency", consistency_token=token)
