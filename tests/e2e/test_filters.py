"""Filters whose effect spans regions, which only the client can see to."""

import re

import pytest


@pytest.fixture(scope="module")
def server(embedded):
    """Rows a to f of the table `letters`, two in each region. Each row's value is its key."""
    puts = "".join(f"put 'letters', '{key}', 'f:q', '{key}'\n" for key in "abcdef")
    embedded.shell("create 'letters', 'f', SPLITS => ['c', 'e']\n" + puts)
    return embedded


@pytest.mark.parametrize(
    ("text", "forward", "backward"),
    [
        ("PageFilter(3)", "abc", "fed"),
        ("InclusiveStopFilter('c')", "abc", "fedc"),
        ("PrefixFilter('d')", "d", "d"),
        ("PrefixFilter('a') AND PrefixFilter('f')", "", ""),
        ("WHILE ValueFilter(!=, 'binary:c')", "ab", "fed"),
        ("WHILE RowFilter(!=, 'binary:b') OR PrefixFilter('f')", "af", "fedc"),
    ],
)
def test_a_filter_applies_to_the_scan_as_a_whole(server, text, forward, backward):
    def keys(options):
        output = server.shell(f"scan 'letters', {{FILTER => \"{text}\"{options}}}").stdout
        return "".join(re.findall(r"^ (\w) column=", output, re.MULTILINE))

    assert keys("") == forward
    assert keys(", REVERSED => true") == backward
    counted = server.shell(f"count 'letters', FILTER => \"{text}\"").stdout
    assert f"{len(forward)} row(s)" in counted


def test_a_bad_pattern_is_reported_though_no_row_could_pass(server):
    text = "PrefixFilter('a') AND PrefixFilter('f') AND ValueFilter(=, 'regexstring:(')"
    result = server.shell(f"scan 'letters', {{FILTER => \"{text}\"}}", check=False)
    assert result.returncode == 1
    assert "bad RE2 pattern" in result.stderr
