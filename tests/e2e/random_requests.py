"""Seeded Bigtable requests, all valid, and all of kinds that Google's emulator answers rightly.

What is left out on purpose:
- `sink`, which the emulator takes for pass-all, and `row_sample`, which is random;
- row limits and offsets over several families, whose order it varies;
- `strip_value` after a label, which it then loses;
- limits and offsets over cells that tie, because an interleave may order those in any way;
- min and max aggregates, and server timestamps.
"""

import functools
import itertools
import random
from typing import NamedTuple

from bigtable_stubs import add, aggregate, chain, fold, int64, interleave, put

PLAIN = ["a", "ab", "b"]
FAMILIES = {name: {} for name in [*PLAIN, "count"]} | {"sum": aggregate("sum")}
BYTES = [b"\x00", b"a", b"b", b"\xff"]
KEYS = sorted(b"".join(p) for n in (1, 2, 3) for p in itertools.product(BYTES, repeat=n))
SPLITS = [b"\x00b", b"a", b"ab\x00", b"b\xff", b"\xffa"]
QUALIFIERS = [b"", b"\x00", b"q", b"q\x00", b"qq", b"r", b"\xff"]
VALUES = [b"", b"\x00", b"a", b"ab", b"a\nb", b"b", b"\xfe\xff", b"b" * 700]
PATTERNS = [rb"\C*", rb".*", rb".+", rb"..?", rb"[a-q]\C*", rb"\C*\x00", rb"a|b+|q", b"[^\xff]*"]
# A read-modify-write takes the server's clock unless the cell is newer, as one from 2200 is.
FUTURE_MICROS = 7_258_118_400_000_000


class Cells(NamedTuple):
    """What may hold of the cells that reach some point of a filter."""

    several_families: bool = True
    labelled: bool = False
    altered: bool = False
    tied: bool = False

    def merged(self, other):
        return Cells(*(mine or theirs for mine, theirs in zip(self, other, strict=True)))


class Requests(random.Random):
    def several(self, make, most, least=1):
        return [make() for _ in range(self.randint(least, most))]

    def key(self):
        return self.choice(KEYS)

    def timestamp(self):
        return 1000 * self.randrange(6)

    def time_range(self):
        start = self.timestamp()
        end = self.choice([0, start + 1000 + self.timestamp()])
        return {"start_timestamp_micros": start, "end_timestamp_micros": end}

    def bounds(self, noun, choices):
        """Each end is open, closed or absent. An empty string would not be a bound."""
        low, high = sorted(self.sample([each for each in choices if each], 2))
        kinds = ["open", "closed", "closed", None]
        first, last = self.choice(kinds), self.choice(kinds)
        if high == low + b"\x00" and first == "open":
            first = "closed"
        ends = [("start", first, low), ("end", last, high)]
        return {f"{end}_{noun}_{kind}": value for end, kind, value in ends if kind}

    def mutation(self):
        family, qualifier = self.choice(PLAIN), self.choice(QUALIFIERS)
        column = {"family_name": family, "column_qualifier": qualifier}
        number = self.randint(-1000, 1000)
        weighted = [
            (70, put(self.choice(VALUES), qualifier, self.timestamp(), family)),
            (6, add(number, timestamp=self.timestamp())),
            (3, fold("merge_to_cell", {"raw_value": int64(number)}, "sum", self.timestamp())),
            (5, {"delete_from_column": column}),
            (10, {"delete_from_column": {**column, "time_range": self.time_range()}}),
            (3, {"delete_from_family": {"family_name": self.choice(list(FAMILIES))}}),
            (1, {"delete_from_row": {}}),
        ]
        weights, mutations = zip(*weighted, strict=True)
        return self.choices(mutations, weights)[0]

    def mutations(self):
        return self.several(self.mutation, 6)

    def entries(self):
        """Rows are distinct, because entries may run in any order."""
        return [(key, *self.mutations()) for key in self.sample(KEYS, self.randint(1, 20))]

    def conditional_write(self):
        branches = self.sample(["true_mutations", "false_mutations"], self.randint(1, 2))
        request = {"row_key": self.key()} | {branch: self.mutations() for branch in branches}
        if self.random() < 0.9:
            request["predicate_filter"] = self.filter()
        return request

    def rule(self):
        if self.random() < 0.5:
            change = {"column_qualifier": b"n", "increment_amount": self.randint(-(2**40), 2**40)}
        else:
            change = {"column_qualifier": b"s", "append_value": self.choice(VALUES[1:-1])}
        return {"family_name": "count", **change}

    def read(self):
        request = {"reversed": self.random() < 0.4}
        if self.random() < 0.8:
            keys = self.several(self.key, 5, least=0)
            ranges = self.several(lambda: self.bounds("key", KEYS), 3, least=0)
            request["rows"] = {"row_keys": keys, "row_ranges": ranges}
        if self.random() < 0.4:
            request["rows_limit"] = self.choice([1, 2, 5, 30])
        if self.random() < 0.9:
            request["filter"] = self.filter()
        return request

    def filter(self):
        return self.tree(Cells(), self.randint(0, 3))[0]

    def tree(self, cells, depth):
        """Gives a filter that suits `cells`, and what may hold of its output."""
        if depth == 0:
            return self.leaf(cells)
        return self.choice([self.chain, self.interleave, self.condition])(cells, depth - 1)

    def subtree(self, cells, depth):
        return self.tree(cells, self.randint(0, depth))

    def chain(self, cells, depth):
        members = []
        if self.random() < 0.4:
            members.append({"family_name_regex_filter": self.choice(PLAIN)})
            cells = cells._replace(several_families=False)
        for _ in range(self.randint(2 - len(members), 3)):
            member, cells = self.subtree(cells, depth)
            members.append(member)
        return chain(*members), cells

    def interleave(self, cells, depth):
        members, outputs = zip(*self.several(lambda: self.subtree(cells, depth), 3, 2), strict=True)
        cells = functools.reduce(Cells.merged, outputs)
        return interleave(*members), cells._replace(tied=True)

    def condition(self, cells, depth):
        predicate, output = self.subtree(cells, depth)
        members = {"predicate_filter": predicate}
        output = cells._replace(labelled=output.labelled)
        for branch in ("true_filter", "false_filter"):
            if self.random() < 0.85:
                members[branch], result = self.subtree(cells, depth)
                output = output.merged(result)
        return {"condition": members}, output

    def leaf(self, cells):
        family, count = self.choice(PLAIN), self.randint(1, 4)
        columns = {"family_name": family, **self.bounds("qualifier", QUALIFIERS)}
        choices = [
            ({self.choice(["pass_all_filter"] * 3 + ["block_all_filter"]): True}, cells),
            ({"row_key_regex_filter": self.choice(PATTERNS)}, cells),
            ({"family_name_regex_filter": self.choice(["a.*", "a|b", ".", ".{2,}"])}, cells),
            ({"column_qualifier_regex_filter": self.choice(PATTERNS)}, cells),
            ({"value_regex_filter": self.choice(PATTERNS)}, cells),
            ({"column_range_filter": columns}, cells._replace(several_families=False)),
            ({"value_range_filter": self.bounds("value", VALUES)}, cells),
            ({"timestamp_range_filter": self.time_range()}, cells),
        ]
        if not cells.labelled:
            label = self.choice(["x", "y-1"])
            choices += [
                ({"strip_value_transformer": True}, cells._replace(altered=True)),
                ({"apply_label_transformer": label}, cells._replace(altered=True, labelled=True)),
            ]
        if not (cells.tied and cells.altered):
            choices.append(({"cells_per_column_limit_filter": count}, cells))
            if not cells.several_families:
                limits = ["cells_per_row_limit_filter", "cells_per_row_offset_filter"]
                choices += [({limit: count}, cells) for limit in limits * 3]
        return self.choice(choices)
