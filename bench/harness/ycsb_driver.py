"""Our end of Driver.java: one JVM that runs YCSB's workloads against one cluster."""

import functools
import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from . import REPOSITORY, BenchError, java, processes, tessera
from .cluster import Cluster
from .hbase import HBase

Properties = Mapping[str, object]

_HEAP_MIB = 1024


@dataclass(frozen=True)
class Sample:
    """What the driver did since its previous reply."""

    operations: int
    seconds: float
    p50_us: float
    p99_us: float

    @property
    def per_second(self) -> float:
        return self.operations / self.seconds


@functools.cache
def build_jni() -> Path:
    """Compiles the bridge from Java to libtessera. It finds the library when it is loaded."""
    source = java.SOURCES / "tessera_jni.c"
    header = REPOSITORY / "client" / "tessera.h"
    jdk = java.home() / "include"
    name = "libtessera_jni.so"
    compiler = [
        *("cc", "-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"),
        *(f"-I{header.parent}", "-isystem", str(jdk), "-isystem", str(jdk / "linux")),
        *(str(source), f"-L{tessera.BUILD}", "-ltessera"),
    ]
    directory = java.cached(
        "jni",
        [source, header],
        lambda out: processes.run("compiling the JNI layer", [*compiler, "-o", str(out / name)]),
    )
    return directory / name


def _command(cluster: Cluster) -> list[str]:
    options = java.busy_options(_HEAP_MIB)
    if isinstance(cluster, HBase):
        return java.command(["Driver", "HBaseBinding"], options, [cluster.settings_directory])
    options += [f"-Dtessera.jni={build_jni()}", f"-Dtessera.cluster={tessera.Tessera.address}"]
    command = java.command(["Driver", "TesseraBinding"], options)
    return ["env", f"LD_LIBRARY_PATH={tessera.BUILD}", *command]


class Driver:
    """Runs inside a `with` block. Once any operation has failed, every call raises BenchError."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._log = cluster.directory / "driver.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                _command(cluster),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=cluster.directory,
                bufsize=0,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def start(self, properties: Properties) -> None:
        """Starts the threads of a workload, given as YCSB's properties."""
        self._ask("start", *(f"{name}={value}" for name, value in properties.items()))

    def watch(self, seconds: float) -> Sample:
        """Waits that long, or until a load is complete. The workload goes on afterwards."""
        return self._ask("watch", str(round(seconds * 1000)))

    def stop(self) -> None:
        self._ask("stop")

    def cpu_seconds(self) -> float:
        return processes.cpu_seconds([self._process.pid])

    def _ask(self, *words: str) -> Sample:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        try:
            requests.write(" ".join(words).encode() + b"\n")
            return Sample(**json.loads(replies.readline()))
        except (BrokenPipeError, json.JSONDecodeError):
            self._cluster.servers.check_alive()  # A dead server is the better explanation.
            log = self._log.read_text(errors="replace")
            raise BenchError(f"the YCSB driver failed:\n{processes.last_lines(log)}") from None
