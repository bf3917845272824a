"""The Bigtable API's status codes and limits."""

import pytest
from bigtable_stubs import (
    DATA,
    INSTANCE,
    INSTANCES,
    KIB,
    MIB,
    TABLES,
    Api,
    Code,
    Table,
    add,
    admin,
    aggregate,
    chain,
    data,
    fold,
    interleave,
    put,
    refused,
)

INVALID = Code.INVALID_ARGUMENT
ALL = {"pass_all_filter": True}
LABEL = {"apply_label_transformer": "x"}
APPEND = {"family_name": "f", "append_value": b"x"}
WRITE = {"row_key": b"r", "mutations": [put()]}
HUGE_TYPE = {"struct_type": {"fields": [{"field_name": "n" * 4096}]}}


@pytest.fixture(scope="module")
def api(cluster):
    with Api(cluster.addresses[0]) as connected:
        yield connected


@pytest.fixture(scope="module")
def empty(api):
    """A table that only refused calls touch, so none of their answers can depend on its rows."""
    table = api.create({"f": {}, "sum": aggregate("sum")})
    schema = table.call("GetTable")
    yield table
    assert table.read() == [] and table.call("GetTable") == schema


def nested(levels):
    return ALL if levels == 1 else chain(ALL, nested(levels - 1))


def sized_filter(size):
    row_filter = {"value_range_filter": {"start_value_closed": b"x" * (size - 8)}}
    assert data.RowFilter.pb()(**row_filter).ByteSize() == size
    return row_filter


def field(number, body):
    """A length-delimited field, for bytes that no library would produce."""
    head, length = bytearray([number << 3 | 2]), len(body)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + body


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("ReadRows", {}),
        ("ReadRows", {"filter": {"block_all_filter": True}}),
        ("SampleRowKeys", {}),
        ("MutateRow", WRITE),
        ("MutateRows", {"entries": [WRITE, WRITE]}),
        ("CheckAndMutateRow", {"row_key": b"r", "true_mutations": [put()]}),
        ("ReadModifyWriteRow", {"row_key": b"r", "rules": [APPEND]}),
        ("GetTable", {}),
        ("DeleteTable", {}),
        ("DropRowRange", {"row_key_prefix": b"r"}),
        ("DropRowRange", {"delete_all_data_from_table": False}),
        ("ModifyColumnFamilies", {"modifications": [{"id": "g", "create": {}}]}),
        ("GenerateConsistencyToken", {}),
        ("CheckConsistency", {"consistency_token": "x"}),
    ],
)
def test_a_missing_table_is_not_found(api, method, fields):
    with refused(Code.NOT_FOUND, "missing"):
        Table(api, f"{INSTANCE}/tables/missing").call(method, **fields)


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("MutateRow", {"row_key": b"r", "mutations": [put(family="absent")]}),
        ("MutateRow", {"row_key": b"r", "mutations": [fold("merge_to_cell", {}, "absent")]}),
        ("CheckAndMutateRow", {"row_key": b"r", "true_mutations": [put(family="absent")]}),
        ("ReadModifyWriteRow", {"row_key": b"r", "rules": [{**APPEND, "family_name": "absent"}]}),
        ("ReadRows", {"filter": {"column_range_filter": {"family_name": "absent"}}}),
        ("ModifyColumnFamilies", {"modifications": [{"id": "absent", "update": {}}]}),
        ("ModifyColumnFamilies", {"modifications": [{"id": "absent", "drop": True}]}),
    ],
)
def test_an_unknown_family_is_not_found(empty, method, fields):
    with refused(Code.NOT_FOUND, "absent"):
        empty.call(method, **fields)


def test_a_busy_row_of_a_missing_table_is_refused_without_trying_each_entry(api):
    with refused(Code.NOT_FOUND, "missing"):
        Table(api, f"{INSTANCE}/tables/missing").write_many([WRITE] * 100_000, timeout=20)


def test_bad_entries_do_not_make_a_new_table_seem_missing(api):
    with refused(Code.NOT_FOUND):
        Table(api, f"{INSTANCE}/tables/late").write(b"r", put())
    assert api.create(table_id="late").write_many([(b"r", put(timestamp=1))]) == [INVALID]


def test_nothing_is_created_twice(api, empty):
    with refused(Code.ALREADY_EXISTS):
        api.create(table_id=empty.name.rpartition("/")[2])
    with refused(Code.ALREADY_EXISTS):
        empty.modify({"id": "f", "create": {}})


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"rows": {"row_keys": [b""]}}, "empty"),
        ({"rows": {"row_keys": [b"k" * 4097]}}, "4096"),
        ({"rows": {"row_ranges": [{"start_key_closed": b"k", "end_key_open": b"k"}]}}, "range"),
        ({"rows": {"row_ranges": [{"start_key_open": b"k", "end_key_closed": b"k"}]}}, "range"),
        ({"rows": {"row_ranges": [{"start_key_closed": b"z", "end_key_open": b"a"}]}}, "range"),
        ({"rows_limit": -1}, "negative"),
    ],
)
def test_a_bad_read_is_invalid(empty, fields, text):
    with refused(INVALID, text):
        empty.read(**fields)


@pytest.mark.parametrize(
    ("row_filter", "text"),
    [
        ({"pass_all_filter": False}, "false"),
        ({"block_all_filter": False}, "false"),
        (chain(ALL), "two"),
        (interleave(), "two"),
        ({"row_sample_filter": 0.0}, "probability"),
        ({"row_sample_filter": 1.0}, "probability"),
        ({"family_name_regex_filter": "f:"}, "':'"),
        ({"value_regex_filter": rb"(a)\1"}, "pattern"),
        ({"row_key_regex_filter": b"(?=a)"}, "pattern"),
        ({"cells_per_row_offset_filter": -1}, "offset"),
        ({"cells_per_row_limit_filter": 0}, "positive"),
        ({"cells_per_column_limit_filter": -1}, "positive"),
        ({"timestamp_range_filter": {"start_timestamp_micros": -1000}}, "time"),
        ({"apply_label_transformer": "x" * 16}, "15"),
        ({"apply_label_transformer": "X"}, "label"),
        (chain(LABEL, interleave(ALL, LABEL)), "label"),
        ({"condition": {"true_filter": chain(ALL, {"sink": True})}}, "sink"),
        (nested(21), "20 levels"),
        (sized_filter(20481), "20480"),
    ],
)
def test_a_bad_filter_is_invalid_even_with_no_cell_to_judge(empty, row_filter, text):
    with refused(INVALID, text):
        empty.read(filter=row_filter)
    with refused(INVALID, text):
        branches = {"true_mutations": [put()], "false_mutations": [put()]}
        empty.call("CheckAndMutateRow", row_key=b"r", predicate_filter=row_filter, **branches)


INVERTED = {"start_timestamp_micros": 2000, "end_timestamp_micros": 1000}


@pytest.mark.parametrize(
    ("mutation", "text"),
    [
        ({}, "kind"),
        (put(timestamp=1500), "milliseconds"),
        (put(timestamp=-1000), "timestamp"),
        (put(qualifier=b"q" * (16 * KIB + 1)), "16384"),
        ({"delete_from_column": {"family_name": "f", "time_range": INVERTED}}, "inverted"),
        (put(family="sum"), "aggregate"),
        (add(1, "f"), "sum, min or max"),
        (add(1, timestamp=-1), "timestamp"),
        (fold("add_to_cell", {"string_value": "1"}, "sum"), "int_value"),
        (fold("merge_to_cell", {"bytes_value": b"short"}, "sum"), "8 bytes"),
        (fold("merge_to_cell", {"string_value": "12345678"}, "sum"), "8 bytes"),
    ],
)
def test_a_bad_mutation_is_invalid_wherever_it_is(empty, mutation, text):
    with refused(INVALID, text):
        empty.write(b"r", put(), mutation)
    with refused(INVALID, text):
        untaken = {"true_mutations": [mutation], "false_mutations": [put()]}
        empty.call("CheckAndMutateRow", row_key=b"r", **untaken)
    assert empty.write_many([(b"r", put(), mutation)]) == [INVALID]


@pytest.mark.parametrize(
    ("method", "fields", "text"),
    [
        ("MutateRow", {"mutations": [put()]}, "empty"),
        ("MutateRow", {**WRITE, "row_key": b"k" * 4097}, "4096"),
        ("MutateRow", {"row_key": b"r"}, "no mutations"),
        ("MutateRow", {**WRITE, "idempotency": {"token": b"1234567"}}, "8 bytes"),
        ("MutateRow", {**WRITE, "mutations": [put(family="f\0x")]}, "zero byte"),
        ("MutateRows", {}, "no entries"),
        ("CheckAndMutateRow", {"row_key": b"r"}, "no changes"),
        ("CheckAndMutateRow", {"false_mutations": [put()]}, "empty"),
        ("ReadModifyWriteRow", {"row_key": b"r"}, "no rules"),
        ("ReadModifyWriteRow", {"rules": [APPEND]}, "empty"),
        ("ReadModifyWriteRow", {"row_key": b"r", "rules": [{"family_name": "f"}]}, "neither"),
        ("ReadModifyWriteRow", {"row_key": b"r", "rules": [{**APPEND, "family_name": "sum"}]}, ""),
        ("DropRowRange", {}, "row_key_prefix"),
        ("DropRowRange", {"row_key_prefix": b""}, "empty"),
        ("GetTable", {"view": 99}, "view"),
        ("ModifyColumnFamilies", {}, "no modifications"),
        ("ModifyColumnFamilies", {"modifications": [{"id": "f", "drop": False}]}, "drop"),
    ],
)
def test_a_bad_request_is_invalid(empty, method, fields, text):
    with refused(INVALID, text):
        empty.call(method, **fields)


def test_over_100000_mutations_are_invalid(empty):
    many = [data.Mutation.pb()(delete_from_row={})] * 100_001
    halves = [{"row_key": b"r", "mutations": part} for part in (many[:50_000], many[50_000:])]
    for method, fields in [
        ("MutateRow", {"row_key": b"r", "mutations": many}),
        ("MutateRows", {"entries": halves}),
        ("CheckAndMutateRow", {"row_key": b"r", "false_mutations": many}),
        ("ReadModifyWriteRow", {"row_key": b"r", "rules": [APPEND] * 100_001}),
    ]:
        with refused(INVALID, "100000"):
            empty.call(method, **fields)


def test_what_is_just_within_each_limit_works(api):
    family = "F" * 64
    table = api.create({family: {"gc_rule": {"max_age": {"nanos": 10**6}}}, "f": {}}, [b"5"])
    table.write(b"k" * 4096, put(b"", b"q" * 16 * KIB))
    assert len(table.read(filter=nested(20))) == 1
    assert table.read(filter=sized_filter(20480)) == []
    assert table.read(filter={"apply_label_transformer": "x" * 15})[0].labels == ("x" * 15,)
    assert api.create(table_id="_" + "t" * 49).read() == []

    keys = [b"%05d" % i for i in range(100_000)]
    table.fill((key, put()) for key in keys)
    assert table.keys(rows={"row_keys": keys}) == keys


def test_the_answer_to_100000_bad_entries_is_split(empty):
    assert set(empty.write_many([(b"r", put(timestamp=1))] * 100_000)) == {INVALID}


@pytest.mark.parametrize(
    ("fields", "code", "text"),
    [
        ({"table_id": "t" * 51}, INVALID, "50"),
        ({"table_id": "-t"}, INVALID, "starts"),
        ({"table_id": "a/b"}, INVALID, "letters"),
        ({"parent": "projects/p"}, INVALID, "projects/P/instances/I"),
        ({"parent": "projects/a:b/instances/i"}, INVALID, "letters"),
        ({"splits": [b""]}, INVALID, "split"),
        ({"families": {"F" * 65: {}}}, INVALID, "64"),
        ({"families": {"f": {"gc_rule": {"max_num_versions": 0}}}}, INVALID, "max_num_versions"),
        ({"families": {"f": {"gc_rule": {"max_age": {"nanos": 999_999}}}}}, INVALID, "1 ms"),
        ({"families": {"f": {"gc_rule": {"max_age": {"seconds": 2**62}}}}}, INVALID, "max_age"),
        (
            {"families": {"f": {"gc_rule": {"union": {"rules": [{"max_num_versions": 1}] * 125}}}}},
            INVALID,
            "500",
        ),
        ({"families": {"f": {"value_type": HUGE_TYPE}}}, INVALID, "4096"),
        ({"families": {"f": aggregate("hllpp_unique_count")}}, Code.UNIMPLEMENTED, "sum"),
        ({"granularity": "MICROS"}, Code.UNIMPLEMENTED, "MILLIS"),
        ({"change_stream_config": {}}, Code.UNIMPLEMENTED, "change_stream_config"),
    ],
)
def test_a_bad_table_is_not_created(api, fields, code, text):
    parent = "projects/p/instances/refused"
    with refused(code, text):
        api.create(**{"parent": parent, **fields})
    assert not api.call("ListTables", parent=parent).tables


def test_bad_pages_and_masks_are_refused(api, empty):
    for fields in [{"page_size": -1}, {"page_token": "nonsense"}]:
        with refused(INVALID, "page"):
            api.call("ListTables", parent=INSTANCE, **fields)
    for paths, code in [
        ([], INVALID),
        (["name"], INVALID),
        (["column_families"], Code.UNIMPLEMENTED),
    ]:
        with refused(code):
            api.call("UpdateTable", table={"name": empty.name}, update_mask={"paths": paths})
    for path, text in [("value_type", "Immutable"), ("nonsense", "gc_rule")]:
        with refused(INVALID, text):
            empty.modify({"id": "f", "update": aggregate("sum"), "update_mask": {"paths": [path]}})
    with refused(Code.NOT_FOUND):
        api.call("GetOperation", name="operations/update")


@pytest.mark.parametrize(
    "path",
    [
        f"/{DATA}/ExecuteQuery",
        f"/{DATA}/ReadChangeStream",
        f"/{DATA}/GetClientConfiguration",
        f"/{TABLES}/UndeleteTable",
        f"/{TABLES}/GetIamPolicy",
        f"/{INSTANCES}/CreateInstance",
    ],
)
def test_other_methods_are_unimplemented(api, path):
    with refused(Code.UNIMPLEMENTED):
        api.channel.unary_unary(path)(b"", timeout=60)


def test_views_are_unimplemented(api, empty):
    with refused(Code.UNIMPLEMENTED, "views"):
        api.call("ReadRows", materialized_view_name=f"{INSTANCE}/materializedViews/v")
    with refused(Code.UNIMPLEMENTED, "views"):
        api.call("MutateRow", authorized_view_name=f"{empty.name}/authorizedViews/v", **WRITE)


def test_bytes_that_would_exhaust_the_parser_are_invalid(api, empty):
    deep_filter = deep_rule = b""
    for _ in range(10_000):
        deep_filter = field(1, field(1, deep_filter))
        deep_rule = field(4, field(1, deep_rule))
    table = admin.CreateTableRequest.pb()(parent=INSTANCE, table_id="deep").SerializeToString()
    name = field(1, empty.name.encode())
    for method, packed, text in [
        ("ReadRows", name + field(3, deep_filter), "nesting"),
        ("CreateTable", table + field(3, field(3, field(2, field(1, deep_rule)))), "nesting"),
        ("MutateRow", name + field(3, b"") * 2 * MIB, "too many parts"),
        ("ReadRows", name + field(2, field(1, b"k")) * 100_000, "too many parts"),
        ("ReadRows", name[:-1], "malformed"),
    ]:
        with refused(INVALID, text):
            api.call(method, packed=packed)
