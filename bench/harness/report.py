"""Text for people: progress on stderr, and tables that are printed a row at a time."""

import sys
import time
from collections.abc import Sequence
from typing import TextIO


def progress(message: str) -> None:
    print(f"# {time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


class Table:
    """Its columns are as wide as their titles, so a row needs no knowledge of later ones."""

    _MIN_WIDTH = 8

    def __init__(self, out: TextIO, titles: Sequence[str]) -> None:
        self._out = out
        self._widths = [max(len(title), self._MIN_WIDTH) for title in titles]
        self.add(titles)

    def add(self, row: Sequence[object]) -> None:
        cells = (str(cell).rjust(width) for cell, width in zip(row, self._widths, strict=True))
        print("  ".join(cells), file=self._out, flush=True)
