"""The programs in docs/clients.md run as they are written."""

import re
import shutil

import pytest
from harness import ROOT
from programs import output_of

PAGE = (ROOT / "docs" / "clients.md").read_text()
CLIENTS = {"bash": "bash", "python": "python", "go": "go", "js": "node", "java": "java"}


@pytest.mark.skipif(not shutil.which("cbt"), reason="the page makes its table with cbt")
def test_each_program_on_the_page_reads_the_greeting(cluster, tmp_path):
    programs = re.findall(rf"^```({'|'.join(CLIENTS)})\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert len(programs) == 7
    for language, text in programs:
        source = tmp_path / f"program.{language}"
        source.write_text(text)
        client = "hbase" if "hadoop" in text else CLIENTS[language]
        assert "hello" in output_of(client, source, cluster.addresses[2]), text
