"""Keeps a gateway's process small. Its libraries, not its rows, take most of the memory."""

import os
import sys
from importlib import import_module

from ..threads import bound_libraries


def keep_small(threads: int | None) -> None:
    """Call it before Polars or numba is imported."""
    # Each thread of a pool has memory of its own, and a gateway has little work for them.
    bound_libraries(threads or 1)
    # Polars' allocator returns freed memory only while it is busy, and a gateway mostly is not.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    # numba loads SciPy's BLAS, 16 MB, merely to see whether it is there. No kernel here calls it.
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]
