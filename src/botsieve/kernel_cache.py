"""Makes sure that numba has somewhere to keep compiled kernels."""

import atexit
import os
from pathlib import Path


def provide() -> None:
    """numba tries beside the package and then in the user's cache, and fails if both are
    read-only, as they are for a service's user and in many containers."""
    package = Path(__file__).parent
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if os.environ.get("NUMBA_CACHE_DIR") or _can_be_filled(package) or _can_be_filled(cache):
        return
    import shutil
    import tempfile

    # A new folder each time: numba runs what it finds there, so it must have no guessable name.
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="botsieve-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def _can_be_filled(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), folder)
    return os.access(nearest, os.W_OK)
