"""Tables of a fixed size that cost time and memory only for the part in use."""

import math
import mmap

import numpy as np
from numpy.typing import DTypeLike


def blank_table(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """As `np.zeros`, which clears every page at once when it is handed memory that was in use."""
    shape = (shape,) if isinstance(shape, int) else shape
    pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype).reshape(shape)
