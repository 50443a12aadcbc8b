"""How the kernels that read packets are compiled, and how they read bytes.

Anyone can send those bytes. So every index is checked, and a mistake in a kernel is an IndexError
and never a stray read or write. The readers here give 0 past the end, so that a clipped or lying
header needs no case of its own.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

# No kernel here allocates, and counting references to its arrays would take most of its time.
_OPTIONS: dict[str, Any] = {"boundscheck": True, "error_model": "numpy", "_nrt": False}
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
helper = register_jitable(forceinline=True, **_OPTIONS)  # for kernels to call

# numba compiles a helper anew for each width of its numbers, so narrow fields are made `wide`.
wide: Any = np.int64
Record = Any  # one row of a structured array, whose fields a kernel reads as attributes


def kernel(function: Callable[..., Any]) -> Any:
    # numba keeps a kernel by its name, until its own file changes. Its helpers are in others.
    function.__qualname__ += f"_{_SOURCES:08x}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


@helper
def byte(data: np.ndarray, at: int) -> int:
    return wide(data[at]) if 0 <= at < len(data) else 0


@helper
def number(data: np.ndarray, at: int, size: int) -> int:
    """Of up to 8 bytes, in network order. The eighth may make it negative."""
    value = 0
    for place in range(at, at + size):
        value = value << 8 | byte(data, place)
    return value


@helper
def copy(source: np.ndarray, target: np.ndarray, at: int) -> int:
    """Return where the copy ends."""
    for place in range(len(source)):
        target[at + place] = source[place]
    return at + len(source)
