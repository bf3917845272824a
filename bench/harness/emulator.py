"""Google's Bigtable emulator: one Go process that keeps its tables in memory."""

import shutil
from pathlib import Path

from . import BenchError, isolation, processes
from .cluster import Service

ABSENT = "Google's cbtemulator is neither on PATH nor in the Cloud SDK that holds cbt"

_PORT = 18087


def find() -> str | None:
    found = shutil.which("cbtemulator")
    if not found and (cbt := shutil.which("cbt")):
        sdk = Path(cbt).resolve().parents[1]
        found = shutil.which("cbtemulator", path=sdk / "platform" / "bigtable-emulator")
    return found


class Emulator(Service):
    address = f"127.0.0.1:{_PORT}"

    def _start(self) -> None:
        isolation.require_isolation()
        program = find()
        if not program:
            raise BenchError(ABSENT)
        self.servers.start("emulator", [program, "-host", "127.0.0.1", "-port", str(_PORT)])
        self.servers.wait_until("the emulator", lambda: processes.is_listening(_PORT))
