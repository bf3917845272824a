"""What reads and writes through the Bigtable API do, on rows that are spread over three nodes."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from bigtable_stubs import (
    MIB,
    Api,
    Cell,
    Code,
    add,
    aggregate,
    cells_in,
    chain,
    data,
    fold,
    int64,
    interleave,
    put,
    refused,
)

LETTERS = [bytes([letter]) for letter in b"abcdefgh"]


@pytest.fixture(scope="module")
def api(cluster):
    with Api(cluster.addresses[0]) as connected:
        yield connected


@pytest.fixture
def table(api):
    families = {"f": {}, "g": {}, "sum": aggregate("sum")}
    return api.create({**families, "min": aggregate("min_"), "max": aggregate("max_")}, [b"m"])


@pytest.fixture(scope="module")
def letters(api):
    table = api.create(splits=[b"c", b"f"])
    table.fill((key, put()) for key in LETTERS)
    return table


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({}, b"abcdefgh"),
        ({"row_ranges": [{}]}, b"abcdefgh"),
        ({"row_keys": [b"g", b"missing", b"a", b"g"]}, b"ag"),
        ({"row_ranges": [{"start_key_closed": b"b", "end_key_open": b"f"}]}, b"bcde"),
        ({"row_ranges": [{"start_key_open": b"b", "end_key_closed": b"f"}]}, b"cdef"),
        ({"row_ranges": [{"start_key_closed": b"c", "end_key_closed": b"c"}]}, b"c"),
        ({"row_ranges": [{"start_key_open": b"f", "end_key_closed": b""}]}, b"gh"),
        ({"row_ranges": [{"start_key_closed": b"f", "end_key_open": b""}]}, b"fgh"),
        (
            {
                "row_keys": [b"b", b"e"],
                "row_ranges": [{"start_key_open": b"f"}, {"end_key_closed": b"c"}],
            },
            b"abcegh",
        ),
    ],
)
def test_a_row_set_is_a_union_in_either_direction(letters, rows, expected):
    assert b"".join(letters.keys(rows=rows)) == expected
    assert b"".join(letters.keys(rows=rows, reversed=True)) == expected[::-1]
    assert b"".join(letters.keys(rows=rows, rows_limit=3)) == expected[:3]
    assert b"".join(letters.keys(rows=rows, rows_limit=3, reversed=True)) == expected[::-1][:3]


def test_any_node_serves_any_row(cluster, letters):
    for address in cluster.addresses:
        with Api(address) as other:
            assert letters._replace(api=other).keys() == LETTERS


def test_a_read_of_nothing_sends_nothing(letters):
    assert letters.call("ReadRows", rows={"row_keys": [b"missing"]}) == []


@pytest.mark.parametrize(("wanted", "returned"), [(b"v", 8), (b"other", 0)])
def test_statistics_come_last_and_alone(letters, wanted, returned):
    *_, last = letters.call(
        "ReadRows", filter={"value_regex_filter": wanted}, request_stats_view="REQUEST_STATS_FULL"
    )
    view = last.request_stats.full_read_stats_view
    counts = view.read_iteration_stats
    assert not last.chunks
    assert (counts.rows_seen_count, counts.cells_seen_count) == (8, 8)
    assert (counts.rows_returned_count, counts.cells_returned_count) == (returned, returned)
    assert view.request_latency_stats.frontend_server_latency.ToMicroseconds() > 0


def test_samples_are_the_splits_and_then_the_end(letters):
    def sampled(**fields):
        samples = letters.call("SampleRowKeys", **fields)
        offsets = [sample.offset_bytes for sample in samples]
        assert offsets == sorted(offsets)
        return [sample.row_key for sample in samples]

    assert sampled() == [b"c", b"f", b""]
    assert sampled(row_range={"start_key_closed": b"d"}) == [b"f", b""]
    assert sampled(row_range={"end_key_open": b"e"}) == [b"c", b"e"]
    assert sampled(row_range={"end_key_closed": b"f"}) == [b"c", b"f"]


@pytest.fixture(scope="module")
def grid(api):
    """One row, whose values number its cells in order."""
    table = api.create({"f": {}, "g": {}})
    cells = [("f", b"", 1), ("f", b"a", 3), ("f", b"a", 2), ("f", b"b", 1), ("g", b"b", 2)]
    table.write(b"r", *(put(b"%d" % i, q, ms * 1000, f) for i, (f, q, ms) in enumerate(cells)))
    return table


def columns(**bounds):
    return {"column_range_filter": {"family_name": "f", **bounds}}


def times(start, end):
    return {"start_timestamp_micros": start, "end_timestamp_micros": end}


ALL, NONE = {"pass_all_filter": True}, {"block_all_filter": True}
FIRST, ONLY_G = {"cells_per_row_limit_filter": 1}, {"family_name_regex_filter": "g"}


@pytest.mark.parametrize(
    ("row_filter", "expected"),
    [
        ({}, b"01234"),
        (ALL, b"01234"),
        (NONE, b""),
        ({"row_key_regex_filter": b"r|s"}, b"01234"),
        ({"row_key_regex_filter": b""}, b""),
        ({"row_sample_filter": 1 - 1e-15}, b"01234"),
        ({"row_sample_filter": 1e-15}, b""),
        (ONLY_G, b"4"),
        ({"column_qualifier_regex_filter": b""}, b"0"),
        ({"column_qualifier_regex_filter": rb"\C"}, b"1234"),
        ({"value_regex_filter": b"[13]"}, b"13"),
        (columns(), b"0123"),
        (columns(start_qualifier_closed=b"a", end_qualifier_open=b"b"), b"12"),
        (columns(start_qualifier_open=b"a", end_qualifier_closed=b"b"), b"3"),
        ({"value_range_filter": {"start_value_closed": b"1", "end_value_open": b"3"}}, b"12"),
        ({"value_range_filter": {"start_value_open": b"1", "end_value_closed": b"3"}}, b"23"),
        ({"value_bitmask_filter": {"mask": b"\x01"}}, b"13"),
        ({"timestamp_range_filter": times(2000, 0)}, b"124"),
        ({"timestamp_range_filter": times(1001, 3000)}, b"24"),
        ({"cells_per_row_offset_filter": 3}, b"34"),
        ({"cells_per_row_limit_filter": 2}, b"01"),
        ({"cells_per_column_limit_filter": 1}, b"0134"),
        (chain({"cells_per_row_offset_filter": 1}, FIRST), b"1"),
        (interleave(ONLY_G, FIRST, FIRST), b"004"),
        ({"condition": {"predicate_filter": ONLY_G, "true_filter": FIRST}}, b"0"),
        ({"condition": {"predicate_filter": NONE, "true_filter": FIRST}}, b""),
        ({"condition": {"predicate_filter": NONE, "false_filter": ONLY_G}}, b"4"),
        (chain(interleave(ALL, chain(ONLY_G, {"sink": True})), FIRST), b"04"),
    ],
)
def test_each_filter_reaches_the_server(grid, row_filter, expected):
    assert b"".join(grid.values(filter=row_filter)) == expected


def test_a_label_survives_stripping_and_never_carries_over(grid):
    marked = chain(FIRST, {"apply_label_transformer": "x-1"}, {"strip_value_transformer": True})
    assert grid.read(filter=interleave(marked, ONLY_G)) == [
        Cell(b"r", "f", b"", 1000, b"", ("x-1",)),
        Cell(b"r", "g", b"b", 2000, b"4"),
    ]


def test_markers_go_only_to_clients_that_announce_them(api):
    table = api.create()
    table.fill((b"%04d" % i, put(b"ab" * 5000)) for i in range(1000))
    costly = interleave(*({"value_regex_filter": b"[ab]*c%d" % i} for i in range(20)))
    flags = data.FeatureFlags.pb()(last_scanned_row_responses=True).SerializeToString()
    header = [("bigtable-features", base64.urlsafe_b64encode(flags).decode().rstrip("="))]

    markers = [
        r.last_scanned_row_key for r in table.call("ReadRows", filter=costly, metadata=header)
    ]
    assert markers and markers == sorted(set(markers))
    assert table.call("ReadRows", filter=costly) == []


def test_replies_stay_under_4_mib_unless_one_row_is_larger(api):
    table = api.create()
    sizes = [MIB // 2, 4 * MIB - 100, 10, 5 * MIB, 10, 3 * MIB, 3 * MIB]
    for i, size in enumerate(sizes):
        table.write(b"%d" % i, put(b"x" * size))
    for fields in [{}, {"rows_limit": 100}, {"reversed": True}]:
        replies = table.call("ReadRows", **fields)
        assert sorted(len(cell.value) for cell in cells_in(replies)) == sorted(sizes)
        assert [len(r.chunks) for r in replies if r.ByteSize() > 4 * MIB] == [1]


def test_timestamps_are_whole_milliseconds(table):
    before = time.time_ns() // 10**6 * 1000
    rounded = {**put(b"rounded", b"c", 2999), "timestamp_origin": "CLIENT_AUTO_GENERATED"}
    table.write(b"r", put(b"", b"a", -1), put(b"", b"b", -1), rounded, put(b"zero", b"d", 0))
    a, b, c, d = (cell.timestamp for cell in table.read())
    assert before <= a == b <= time.time_ns() // 1000 and a % 1000 == 0
    assert (c, d) == (2000, 0)


def test_deletes_remove_what_exists_and_no_more(table):
    column = {"family_name": "f", "column_qualifier": b"q"}
    table.write(b"r", *(put(b"%d" % i, b"q", i * 1000) for i in range(5)), put(b"g", family="g"))
    table.write(b"r", {"delete_from_column": {**column, "time_range": times(1000, 3000)}})
    assert table.values() == [b"4", b"3", b"0", b"g"]
    table.write(b"r", {"delete_from_column": {**column, "time_range": times(4000, 0)}})
    table.write(b"r", {"delete_from_family": {"family_name": "g"}})
    assert table.values() == [b"3", b"0"]
    table.write(b"r", {"delete_from_column": column}, put(b"older", timestamp=0))
    assert table.values() == [b"older"]
    table.write(b"r", {"delete_from_row": {}})
    assert table.read() == []


def test_a_failed_write_changes_nothing(table):
    table.write(b"r", put(b"text"))
    with refused(Code.NOT_FOUND, "absent"):
        table.write(b"r", put(b"changed"), put(family="absent"))
    column = {"family_name": "f", "column_qualifier": b"q"}
    with refused(Code.FAILED_PRECONDITION, "8"):
        rules = [{**column, "append_value": b"!"}, {**column, "increment_amount": 1}]
        table.call("ReadModifyWriteRow", row_key=b"r", rules=rules)
    assert table.values() == [b"text"]


def test_a_batch_fails_only_its_bad_entries_and_keeps_each_rows_order(table):
    entries = [(b"a", put(b"1")), (b"a", put(family="absent")), (b"a", put(b"2"))]
    entries += [(b"", put()), (b"z", put(timestamp=1)), (b"z",), (b"z", put(b"3"))]
    bad = Code.INVALID_ARGUMENT
    assert table.write_many(entries) == [Code.OK, Code.NOT_FOUND, Code.OK, bad, bad, bad, Code.OK]
    assert table.values() == [b"2", b"3"]

    table.fill((row, put(b"%d" % i)) for i in range(5000) for row in (b"a", b"z"))
    assert table.values() == [b"4999", b"4999"]


def test_a_conditional_write_takes_one_branch(table):
    def check(**fields):
        return table.call("CheckAndMutateRow", row_key=b"r", **fields).predicate_matched

    assert not check(true_mutations=[put(b"existed")])
    assert table.read() == []
    assert not check(false_mutations=[put(b"new")])
    swap = {"true_mutations": [put(b"yes")], "false_mutations": [put(b"no")]}
    assert check(predicate_filter={"value_regex_filter": b"new"}, **swap)
    assert table.values() == [b"yes"]
    assert not check(predicate_filter={"value_regex_filter": b"new"}, **swap)
    assert table.values() == [b"no"]


def test_rules_build_on_each_other_and_report_each_column_once(table):
    future = 4 * 10**15
    table.write(b"r", put(b"a", b"text", future))
    text, count = (
        {"family_name": "f", "column_qualifier": b"text"},
        {"family_name": "g", "column_qualifier": b"n"},
    )
    rules = [{**count, "increment_amount": 5}, {**text, "append_value": b"b"}]
    rules += [{**count, "increment_amount": -7}, {"family_name": "f", "append_value": b"c"}]
    row = table.call("ReadModifyWriteRow", row_key=b"r", rules=rules).row
    got = [(f.name, c.qualifier, c.cells[0].value) for f in row.families for c in f.columns]
    assert row.key == b"r"
    assert got == [("f", b"", b"c"), ("f", b"text", b"ab"), ("g", b"n", int64(-2))]
    assert row.families[0].columns[1].cells[0].timestamp_micros == future
    assert table.values() == [b"c", b"ab", int64(-2)]


def test_increments_through_different_nodes_each_count_once(cluster, table):
    def count(address):
        with Api(address) as api:
            rules = [{"family_name": "f", "increment_amount": 1}]
            request = {"table_name": table.name, "row_key": b"r", "rules": rules}
            rows = [api.call("ReadModifyWriteRow", **request).row for _ in range(30)]
            return [row.families[0].columns[0].cells[0].value for row in rows]

    with ThreadPoolExecutor() as pool:
        seen = sum(pool.map(count, cluster.addresses), [])
    assert sorted(seen) == [int64(n) for n in range(1, 91)]


def test_aggregates_fold_inputs_and_states(table):
    families = ["max", "min", "sum"]
    for number in [4, -9, 2]:
        table.write(b"r", *(add(number, family) for family in families))
    assert table.values() == [int64(4), int64(-9), int64(-3)]
    for state in [{"bytes_value": int64(7)}, {"raw_value": int64(-10)}, {}]:
        table.write(b"r", *(fold("merge_to_cell", state, family) for family in families))
    assert table.values() == [int64(7), int64(-10), int64(-6)]
    table.write(b"r", {"delete_from_row": {}}, add(1), add(2, timestamp=2000))
    assert table.values() == [int64(2), int64(1)]


def test_a_token_makes_an_addition_count_once_through_any_node(cluster, table):
    once = {"idempotency": {"token": b"12345678"}}
    for address in cluster.addresses:
        with Api(address) as other:
            table._replace(api=other).write(b"r", add(1), **once)
    repeat = {"row_key": b"r", "mutations": [add(1)], **once}
    fresh = {"row_key": b"r", "mutations": [add(10)], "idempotency": {"token": b"87654321"}}
    table.fill([repeat, fresh, (b"r", add(100)), fresh])
    assert table.values() == [int64(111)]


def test_a_ping_is_answered(api):
    assert api.call("PingAndWarm", name="projects/p/instances/i").ByteSize() == 0
