"""A network namespace that has only loopback, with an empty HOME.

Hadoop's servers listen on every interface and admit anyone, so they run nowhere else. The
namespace also makes every port free, and keeps the user's settings and credentials out of reach.
"""

import os
import socket
from collections.abc import Sequence
from typing import NoReturn

from . import BenchError
from .cache import CACHE

_MARK = "TESSERA_BENCH_ISOLATED"
_INHERITED = ("PATH", "LANG", "TMPDIR", "JAVA_HOME", "PYTHONPATH")
# Hadoop looks up its own host name, and only this one is sure to resolve to loopback.
_SET_UP = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && hostname localhost && exec "$@"'


def is_isolated() -> bool:
    return _MARK in os.environ


def require_isolation() -> None:
    if not is_isolated() or socket.gethostname() != "localhost":
        raise BenchError("peers run only in a namespace; use isolation.isolated_command")


def isolated_command(command: Sequence[str]) -> list[str]:
    """Returns a command line that runs `command` in a new namespace."""
    home = CACHE / "empty-home"
    home.mkdir(parents=True, exist_ok=True)
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= {"HOME": str(home), "TESSERA_BENCH_CACHE": str(CACHE), _MARK: "1"}
    return [
        *("env", "-i", *(f"{name}={value}" for name, value in environment.items())),
        *("unshare", "--net", "--uts", *(["--map-root-user"] if os.geteuid() else [])),
        *("sh", "-c", _SET_UP, "sh", *command),
    ]


def execute_isolated(command: Sequence[str]) -> NoReturn:
    """Replaces this process with `command`, in a new namespace."""
    os.execvp("env", isolated_command(command))
