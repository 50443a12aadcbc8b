"""Keeps a gateway's process small. Its libraries, not its rows, take most of the memory."""

import ctypes
import os
import platform
import signal
import sys
from collections.abc import Callable
from importlib import import_module

from ..threads import bound_libraries, core_count

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_MOST_THREADS = 4  # unless more are asked for


def keep_small(threads: int | None, compile_kernels: Callable[[], None]) -> None:
    """For a gateway that trains. Call it before Polars or numba is imported."""
    import multiprocessing

    # Each thread of a pool has memory of its own, and a gateway has little work for them.
    bound_libraries(threads or 1)
    # Polars' allocator returns freed memory only while it is busy, and a gateway mostly is not.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    # A fit's large arrays would otherwise come from the heap, whose gaps are never given back.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 20)
    # The compiler never gives its 50 MB back, so a first start fills numba's cache in a child.
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=_as_child, args=[compile_kernels], daemon=True)
    child.start()
    child.join()
    _import_numba()


def keep_detection_small(threads: int | None, compile_kernels: Callable[[], None] | None) -> None:
    """The same for one that detects, and so is busier. One that trains too gives its kernels."""
    # Allocators keep freed memory for each thread, so by default it grows with the cores.
    # A parent that has imported Polars passes on Polars' own setting, so this replaces it.
    os.environ["_RJEM_MALLOC_CONF"] = "narenas:1,dirty_decay_ms:100,muzzy_decay_ms:0"
    # With huge pages, a large table that is nearly empty would take all of its size.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    threads = threads or min(core_count(), _MOST_THREADS)
    if compile_kernels:
        keep_small(threads, compile_kernels)
    else:
        bound_libraries(threads)
        _import_numba()


def release_memory() -> None:
    """After a burst of work. glibc would keep what was freed, for the thread that freed it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _as_child(work: Callable[[], None]) -> None:
    for ending in signal.SIGINT, signal.SIGTERM:
        signal.signal(ending, signal.SIG_DFL)
    _import_numba()
    work()


def _import_numba() -> None:
    # numba loads SciPy's BLAS, 16 MB, merely to see whether it is there. No kernel here calls it.
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]
