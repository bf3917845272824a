"""What is downloaded or compiled, kept outside the repository under a digest of its sources."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .report import progress

CACHE = Path(
    os.environ.get("TESSERA_BENCH_CACHE") or Path.home() / ".cache" / "tessera-bench"
).resolve()


def cached(name: str, sources: Sequence[Path], make: Callable[[Path], object]) -> Path:
    """Returns the directory that `make` filled for these sources, calling it if there is none."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    directory = CACHE / f"{name}-{digest[:12]}"
    if not directory.exists():
        progress(f"preparing {directory}")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as staging:
            made = Path(staging) / name
            made.mkdir()
            make(made)
            made.rename(directory)
    return directory
