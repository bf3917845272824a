"""Tessera from build/, as `tessera start` runs it: embedded for one node, else a process each."""

from collections.abc import Sequence

from . import REPOSITORY, BenchError, processes
from .cluster import Cluster

BUILD = REPOSITORY / "build"
PROGRAM = BUILD / "tessera"
LIBRARY = BUILD / "libtessera.so"


def require_build() -> None:
    for product in (PROGRAM, LIBRARY):
        if not product.exists():
            raise BenchError(f"{product} is missing; run scripts/build")


class Tessera(Cluster):
    address = "127.0.0.1:18086"

    def shell(self, script: str) -> str:
        """Runs a script in `tessera shell`, and returns its output."""
        command = [str(PROGRAM), "shell", "-n", "--cluster", self.address]
        return processes.run("tessera shell", command, script)

    def create_tables(self, tables: Sequence[str], family: str, splits: Sequence[str]) -> None:
        keys = ", ".join(f"'{key}'" for key in splits)
        self.shell("".join(f"create '{t}', '{family}', SPLITS => [{keys}]\n" for t in tables))

    def drop_table(self, table: str) -> None:
        self.shell(f"disable '{table}'\ndrop '{table}'\n")

    def _start(self) -> None:
        command = [
            *(str(PROGRAM), "start", "--dir", str(self.directory / "data")),
            *("--listen", self.address),
            *(("--nodes", str(self.shape.nodes)) if self.shape.nodes > 1 else ()),
            *("--set", f"durability={self.shape.durability}"),
            *("--set", f"memory={self.shape.memory_mib}MiB"),
        ]
        self.servers.start("tessera", command)
        self.servers.wait_until("tessera", self._is_ready)

    def _is_ready(self) -> bool:
        return any(line.startswith("ready") for line in self.servers.log("tessera").splitlines())
