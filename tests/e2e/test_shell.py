"""The shell with scripts and pipes.

A transcript in tests/cli/shell_transcripts has commands after "> ", each followed by its output.
TESSERA_REWRITE=1 writes today's output into the transcripts; read the diff before committing it.
"""

import os
import re
import subprocess

import pytest
from harness import ROOT, TESSERA, free_ports, tessera

TRANSCRIPTS = sorted((ROOT / "tests/cli/shell_transcripts").glob("*.txt"))
TOOK = re.compile(r"^Took \d+\.\d{4} seconds\n", re.MULTILINE)


@pytest.fixture(autouse=True)
def utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


def replay(cluster, commands):
    """What each command prints. An error ends a shell, so another takes over after it."""
    outputs = []
    while len(outputs) < len(commands):
        script = "".join(f"{command}version\n" for command in commands[len(outputs) :])
        result = cluster.shell(script, check=False)
        *finished, last = re.split(r"(?m)^Tessera \S+\n", TOOK.sub("", result.stdout))
        outputs += finished
        assert result.returncode == (1 if result.stderr else 0), result.stderr
        if result.stderr:
            outputs.append(last + re.sub(r" \(line \d+\)|line \d+, ", "", result.stderr))
    return outputs


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(cluster, path):
    text = path.read_text()
    steps = re.findall(r"(?m)^((?:#.*\n|\n)*)(> .*\n(?:>  .*\n)*)", text)
    outputs = replay(cluster, [re.sub(r"(?m)^> ", "", command) for _, command in steps])
    actual = "".join("".join(step) + output for step, output in zip(steps, outputs, strict=True))
    if os.environ.get("TESSERA_REWRITE"):
        path.write_text(actual)
    assert actual == text


def cells(cluster, script):
    """The (row, value) of every cell that the script's scans print."""
    return re.findall(r"(?m)^ (\S+) column=.*, value=(.*)$", cluster.shell(script).stdout)


def values(cluster, script):
    return [value for _, value in cells(cluster, script)]


def three_versions(table, kept):
    puts = "".join(f"t.put 'r', 'f:q', 'v{n}', {n}\n" for n in (1, 2, 3))
    return f"t = create '{table}', {{NAME => 'f', VERSIONS => {kept}}}\n{puts}"


def test_deleteall_of_a_family_empties_it(cluster):
    script = """t = create 'family', 'f', 'g'
        t.put 'r', 'f:1', 'gone'; t.put 'r', 'g:1', 'kept'
        t.deleteall 'r', 'f'; t.scan"""
    assert values(cluster, script) == ["kept"]


def test_delete_at_a_timestamp_takes_only_that_version(cluster):
    script = three_versions("middle", 3) + "t.delete 'r', 'f:q', 2; t.scan VERSIONS => 9"
    assert values(cluster, script) == ["v3", "v1"]


def test_a_put_after_a_delete_is_visible_whatever_its_timestamp(cluster):
    script = """t = create 'older', 'f'
        t.put 'r', 'f:q', 'first', 9; t.deleteall 'r'; t.put 'r', 'f:q', 'older', 1
        t.scan; t.flush; t.major_compact; t.scan"""
    assert values(cluster, script) == ["older", "older"]


@pytest.mark.parametrize("compacted", [False, True])
def test_a_delete_never_brings_back_a_surplus_version(cluster, compacted):
    script = three_versions(f"surplus{compacted}", 2) + "t.flush; t.major_compact\n" * compacted
    assert values(cluster, script + "t.delete 'r', 'f:q', 3; t.scan VERSIONS => 9") == ["v2"]


def test_high_bytes_are_ordinary_in_scans_and_deletes(cluster):
    keys = [r"\x7F", r"\x80", r"\x80\xFF", r"\x80\xFF\x00", r"\x81", r"\xFF", r"\xFF\xFF"]
    puts = "".join(f"t.put \"{key}\", 'f:q', 'v'\n" for key in keys)
    cluster.shell(f"t = create 'high', 'f', SPLITS => [\"\\x80\\xFF\"]\n{puts}")

    def rows(script):
        return [row for row, _ in cells(cluster, f"t = get_table 'high'\n{script}")]

    assert rows("t.scan") == keys
    assert rows(r't.scan ROWPREFIXFILTER => "\x80\xFF"') == keys[2:4]
    assert rows(r't.scan ROWPREFIXFILTER => "\xFF"') == keys[5:]
    assert rows(r't.deleteall "\x80"; t.scan') == keys[:1] + keys[2:]
    assert rows(r't.deleteall ROWPREFIXFILTER => "\xFF"; t.scan') == keys[:1] + keys[2:5]
    assert rows(r"""t.deleteall({ROWPREFIXFILTER => "\x80\xFF"}, 'f'); t.scan""") == keys[:5:4]


def test_a_reversed_prefix_scan_gives_the_prefix_descending(cluster):
    keys = ["a", "b", "b1", "b2", r"b\xFF", "c"]
    puts = "".join(f"t.put \"{key}\", 'f:q', 'v'\n" for key in keys)
    script = f"t = create 'reversed', 'f', SPLITS => ['b2', 'c']\n{puts}"
    found = cells(cluster, script + "t.scan ROWPREFIXFILTER => 'b', REVERSED => true")
    assert [row for row, _ in found] == keys[4:0:-1]


def test_what_describe_prints_creates_the_same_table(cluster):
    def descriptor(table):
        lines = cluster.shell(f"describe '{table}'").stdout.splitlines()
        return [lines[1].removeprefix(f"{table}, "), *lines[3:-2]]

    cluster.shell("""create 'original', 'a', {NAME => 'b', VERSIONS => 2147483647, TTL => 90061},
        {NAME => 'c', VERSIONS => 4, MIN_VERSIONS => 2, COMPRESSION => 'ZSTD'},
        {NAME => 'd', GC_RULE => {ALL_OF => [{AGE_MICROS => 1500}, {ANY_OF => [{VERSIONS => 2},
            {AGE_MICROS => 7000}]}]}},
        {NAME => 'e', AGGREGATE => 'SUM'}, MAX_FILESIZE => '1GB', DELETION_PROTECTION => true""")
    original = descriptor("original")
    assert len(original) == 6
    cluster.shell(f"create 'copy', {', '.join(original)}")
    assert descriptor("copy") == original


def test_regions_come_from_a_splits_file_and_are_listed(cluster, tmp_path):
    (tmp_path / "splits").write_bytes(b"\xef\xbb\xbfm\r\n\n\\xFF\nc")
    script = f"t = create 'filed', 'f', SPLITS_FILE => '{tmp_path}/splits'; t.count; t.list_regions"
    lines = cluster.shell(script).stdout.splitlines()
    header, *regions = [[f.strip() for f in line.split("|")] for line in lines if "|" in line]
    assert header[2:4] == ["START_KEY", "END_KEY"]
    bounds = [["", "c"], ["c", "m"], ["m", r"\xFF"], [r"\xFF", ""]]
    assert [region[2:4] for region in regions] == bounds
    assert {region[0] for region in regions} <= set(cluster.addresses)


def test_status_counts_and_names_the_nodes(cluster):
    output = cluster.shell("status 'detailed'").stdout
    assert output.startswith("1 active master, 3 servers, 0 dead, ")
    assert all(f"{address} live" in output for address in cluster.addresses)


def test_a_script_file_stops_at_its_first_error_and_names_the_line(cluster, tmp_path):
    script = tmp_path / "script.rb"
    script.write_bytes(
        b"\xef\xbb\xbfcreate 'ran',\r\n 'f'\r\nscan 'absent'\r\ncreate 'not', 'f'\r\n"
    )
    result = cluster.run("shell", script, check=False)
    assert result.returncode == 1
    assert re.fullmatch(r"ERROR: .*absent.* \(line 3\)\n", result.stderr)
    assert TOOK.sub("", cluster.shell("list 'ran|not'").stdout) == "TABLE\nran\n1 row(s)\n"


def test_a_value_longer_than_the_buffers_comes_back_whole(cluster):
    value = r"a\xFE" * 300_000
    script = f"t = create 'long', 'f'\nt.put 'r', 'f:q', \"{value}\"\nt.scan"
    assert values(cluster, script) == [value]


def test_a_scan_that_is_read_slowly_goes_on_even_across_a_restart(embedded):
    keys = [f"{row:03}" for row in range(100)]
    puts = "".join(f"t.put '{key}', 'f:q', '{'x' * 50000}'\n" for key in keys)
    embedded.shell(f"t = create 'slow', 'f'\n{puts}")
    command = [TESSERA, "shell", "--cluster", embedded.address]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as shell:
        shell.stdin.write("scan 'slow'")
        shell.stdin.close()
        assert shell.stdout.readline() == "ROW  COLUMN+CELL\n"
        embedded.kill()
        embedded.start()
        assert re.findall(r"(?m)^ (\d+) column", shell.stdout.read()) == keys
    assert shell.returncode == 0


def test_a_failed_write_of_the_output_is_an_error():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [TESSERA, "shell"], input="help", stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    assert "No space left" in result.stderr


def offline(script, *args):
    address = f"127.0.0.1:{free_ports(1)}"
    return tessera("shell", "--cluster", address, *args, stdin=script, check=False)


def test_help_covers_every_command_and_needs_no_cluster():
    names = re.findall(r"(?m)^  (\w+)   *[A-Z]", offline("help").stdout)
    assert {"scan", "create", "list_namespace_tables", "exit"} <= set(names)
    pages = TOOK.split(offline("".join(f"help '{name}'\n" for name in names)).stdout)
    assert [page.split()[0] for page in pages[:-1]] == names


def test_exit_ends_a_script_with_its_code():
    assert offline("exit\nnonsense").returncode == 0
    assert offline("quit 3").returncode == 3


def test_a_missing_cluster_or_script_is_named(tmp_path):
    assert "no cluster at 127.0.0.1:" in offline("list").stderr
    result = offline("", tmp_path / "absent.rb")
    assert result.returncode == 1
    assert "absent.rb: No such file" in result.stderr
