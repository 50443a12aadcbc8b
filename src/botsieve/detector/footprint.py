"""Keeps a gateway's process small. Its libraries, not its rows, take most of the memory."""

import ctypes
import os
import platform
import signal
import sys
from importlib import import_module

from ..threads import bound_libraries, core_count

_M_ARENA_MAX = -8
_MOST_THREADS = 4  # unless more are asked for


def keep_small(threads: int | None) -> None:
    """For a gateway that trains. Call it before Polars or numba is imported."""
    import multiprocessing

    # Each thread of a pool has memory of its own, and a gateway has little work for them.
    bound_libraries(threads or 1)
    # Polars' allocator returns freed memory only while it is busy, and a gateway mostly is not.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    # The compiler never gives its 50 MB back, so a first start fills numba's cache in a child.
    child = multiprocessing.get_context("fork").Process(target=_compile_kernels, daemon=True)
    child.start()
    child.join()
    _import_numba()


def keep_detection_small(threads: int | None, *, trains: bool) -> None:
    """The same for one that detects, and so is busier."""
    # Allocators keep freed memory for each thread, so by default it grows with the cores.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,dirty_decay_ms:100,muzzy_decay_ms:0")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    threads = threads or min(core_count(), _MOST_THREADS)
    if trains:
        keep_small(threads)
    else:
        bound_libraries(threads)
        _import_numba()


def _compile_kernels() -> None:
    for ending in signal.SIGINT, signal.SIGTERM:
        signal.signal(ending, signal.SIG_DFL)
    _import_numba()
    import numpy as np

    from ..features.flow_encoding import flow_encoder
    from ..models.learner import Batches, Descent
    from ..models.network import Network

    encoder, rng = flow_encoder(), np.random.default_rng(0)
    inputs = encoder.expand(np.zeros((1, len(encoder.fields.fields)), np.float32))
    network, step = Network((encoder.width, 2)), Batches.of_steps(1, 1, 1, rng)
    network.train(network.initial(rng), inputs, np.zeros(1, np.int64), step, Descent())


def _import_numba() -> None:
    # numba loads SciPy's BLAS, 16 MB, merely to see whether it is there. No kernel here calls it.
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]
