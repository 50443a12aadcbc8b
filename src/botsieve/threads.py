"""How many cores the work may use."""

import os

from .errors import require


def core_count(threads: int | None = None) -> int:
    """The number asked for, or else every core that this process may run on."""
    if threads is not None:
        require(threads >= 1, "threads", "at least 1", threads)
        return threads
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def bound_libraries(threads: int | None) -> None:
    """Bound the libraries' own pools. They read these once, so call it before importing them."""
    if threads is not None:
        for library in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM", "NUMBA_NUM"):
            os.environ[f"{library}_THREADS"] = str(core_count(threads))
