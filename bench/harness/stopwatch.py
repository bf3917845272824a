"""Times whole `tessera` commands, from before their process starts until it has ended."""

import resource
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from statistics import median
from typing import TextIO

from . import BenchError, processes
from .report import Table
from .tessera import Tessera


@dataclass(frozen=True)
class Timing:
    case: str
    size: int
    unit: str
    runs: int
    seconds: float  # The median of the runs.
    client_cpu_seconds: float  # The mean, as is the server's. The latter moves in clock ticks.
    server_cpu_seconds: float
    other_cores: float


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what} gave a wrong answer: {found!r:.200}, not {wanted!r:.200}")


def _ended_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Stopwatch:
    """Prints each timing as a row of one table, and keeps them all."""

    def __init__(self, cluster: Tessera, out: TextIO) -> None:
        self._clocks = (
            _ended_children_cpu_seconds,
            cluster.servers.cpu_seconds,
            processes.machine_cpu_seconds,
        )
        self._timings: list[Timing] = []
        titles = ("size", "unit", "ms", "per second", "client CPU ms", "server CPU ms")
        self._table = Table(out, ("case".rjust(14), *titles, "other cores"))

    def time(
        self,
        case: str,
        size: tuple[int, str],
        command: Callable[[], str],
        check: Callable[[str], None],
        runs: int = 1,
    ) -> None:
        """Runs `command`, and once the clocks have stopped gives each run's output to `check`."""
        seconds, outputs = [], []
        before = [clock() for clock in self._clocks]
        began, own_cpu = time.perf_counter(), time.process_time()
        for _ in range(runs):
            start = time.perf_counter()
            outputs.append(command())
            seconds.append(time.perf_counter() - start)
        client, server, machine = (c() - b for c, b in zip(self._clocks, before, strict=True))
        others = max(0, machine - client - server - (time.process_time() - own_cpu))
        other_cores = others / (time.perf_counter() - began)
        for output in outputs:
            check(output)
        self._add(
            Timing(case, *size, runs, median(seconds), client / runs, server / runs, other_cores)
        )

    def results(self) -> object:
        return [asdict(timing) for timing in self._timings]

    def _add(self, t: Timing) -> None:
        self._timings.append(t)
        self._table.add(
            (
                *(t.case, f"{t.size:,}", t.unit),
                *(f"{t.seconds * 1e3:,.1f}", f"{t.size / t.seconds:,.0f}"),
                *(f"{s * 1e3:,.0f}" for s in (t.client_cpu_seconds, t.server_cpu_seconds)),
                f"{t.other_cores:.2f}",
            )
        )
