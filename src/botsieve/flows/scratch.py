"""Room on disk for rows that do not fit in memory."""

import os
import shutil
import tempfile
import threading
import weakref

import numpy as np

from ..errors import InputError

LEFT_FREE = 500_000_000  # bytes, for whatever else uses the disk


class Scratch:
    """A temporary file without a name: nobody else can open it, and no way of ending leaves it.

    Its space is freed once nothing refers to it. Any thread may use it.
    """

    def __init__(self) -> None:
        self._folder = scratch_folder()
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._end = 0

    def reserve(self, size: int) -> int:
        """Where `size` more bytes may be written."""
        check_room(size, self._folder)
        with self._lock:
            self._end += size
            return self._end - size

    def write(self, start: int, data: memoryview) -> None:
        with self._lock:
            self._file.seek(start)
            self._file.write(data)
            self._file.flush()

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def mapped(self, start: int, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        """The pages that are touched count as memory only for as long as the array lives."""
        with self._lock:
            return np.asarray(np.memmap(self._file, dtype, "c", start, shape))


def scratch_folder() -> str:
    """/tmp is often in memory, so it is used only if asked for or if there is no /var/tmp."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if on_disk else tempfile.gettempdir()


def check_room(size: int, folder: str) -> None:
    if (free := shutil.disk_usage(folder).free) < size + LEFT_FREE:
        raise InputError(
            f"The input is too large for memory, and {folder} has only {free / 1e9:.1f} GB free "
            f"for it, with at least {(size + LEFT_FREE) / 1e9:.1f} GB more needed. Set TMPDIR to "
            "a folder on a larger disk, or give less input."
        )
