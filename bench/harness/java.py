"""The peers' jars from Maven Central, our classes in bench/java, and how to start a JVM."""

import functools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from . import REPOSITORY, BenchError, processes
from .cache import cached

SOURCES = REPOSITORY / "bench" / "java"

_OPENED = (
    *("java.io", "java.nio", "sun.nio.ch", "java.lang", "jdk.internal.ref"),
    *("java.lang.reflect", "java.util", "java.util.concurrent"),
)
_EXPORTED = (
    *("java.base/jdk.internal.misc", "java.base/sun.net.dns", "java.base/sun.net.util"),
    "java.security.jgss/sun.security.krb5",
)
_OPTIONS = (
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
    *(f"--add-exports={package}=ALL-UNNAMED" for package in _EXPORTED),
    "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
    "-Djava.net.preferIPv4Stack=true",
    f"-Duser.home={Path.home()}",  # Java would ignore HOME.
    "-XX:+DisplayVMOutputToStderr",
    "-XX:-UsePerfData",
)


def busy_options(heap_mib: int) -> list[str]:
    """For a JVM on the measured path: the collector with the best throughput, and a fixed heap."""
    return [
        *("-XX:+UseParallelGC", f"-Xms{heap_mib}m", f"-Xmx{heap_mib}m"),
        *("-XX:+UseTransparentHugePages", "-XX:+AlwaysPreTouch"),
        # Among a hundred busy threads the compiler would starve, and warming up take minutes.
        *("-XX:ThreadPriorityPolicy=1", "-XX:CompilerThreadPriority=-15"),
        # That policy would also make Java's own thread priorities count, which by default do not.
        *(f"-XX:JavaPriority{level}_To_OSPriority=0" for level in range(1, 11)),
    ]


# For a JVM off the measured path: it starts quickly, and takes little from the others.
IDLE_OPTIONS = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx1g")


def home() -> Path:
    javac = shutil.which("javac")
    if not javac:
        raise BenchError("no JDK found; install default-jdk-headless and maven")
    return Path(javac).resolve().parents[1]


def _jars() -> Path:
    pom = SOURCES / "pom.xml"
    maven = ["mvn", "-B", "-q", "-f", str(pom), "dependency:copy-dependencies"]
    return cached(
        "jars",
        [pom],
        lambda out: processes.run("installing HBase", [*maven, f"-DoutputDirectory={out}"]),
    )


@functools.cache
def install() -> list[Path]:
    """Returns the class path, having downloaded and compiled whatever it lacked."""
    jars = _jars() / "*"
    sources = sorted(SOURCES.glob("*.java"))
    javac = [str(home() / "bin" / "javac"), "-proc:none", "-cp", str(jars), *map(str, sources)]
    classes = cached(
        "classes",
        sources,
        lambda out: processes.run("compiling bench/java", [*javac, "-d", str(out)]),
    )
    return [SOURCES, classes, jars]  # SOURCES holds log4j.properties.


def command(
    main: Sequence[str], options: Sequence[str] = IDLE_OPTIONS, class_path: Sequence[Path] = ()
) -> list[str]:
    """Returns the command line for `main`, which is a class and its arguments."""
    path = os.pathsep.join(map(str, [*class_path, *install()]))
    return [str(home() / "bin" / "java"), *_OPTIONS, *options, "-cp", path, *main]
