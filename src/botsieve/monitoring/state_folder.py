"""Opens a state folder: for the one `detect` that writes it, or for anyone who reads it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from ..site_state.store import STORE, Store
from ..storage.folders import existing, private_folder

SNAPSHOT = "detect.state"  # all that releases up to 0.2.0 kept, in one archive
_LOCK = "detect.lock"


class NothingSaved(InputError):
    pass


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep any other `detect` out of it. A kill frees it."""
    from ..storage.locks import sole_holder  # which Windows lacks, and only a state folder needs

    with ExitStack() as stack:
        try:
            refusal = f"Another botsieve detect is using {private_folder(folder)}."
            stack.enter_context(sole_holder(folder / _LOCK, refusal))
        except OSError as error:
            cause = error.strerror
            raise InputError(f"Cannot use {folder} as the state folder: {cause}.") from error
        yield


def is_claimed(folder: Path) -> bool:
    """Whether detection is running there."""
    from ..storage.locks import is_held

    return is_held(folder / _LOCK)


def set_aside(path: Path, suffix: str) -> Path:
    """Rename a file, with SQLite's side files, and never over another."""
    names = (path.with_name(f"{path.name}.{suffix}{f'-{n}' * (n > 1)}") for n in range(1, 10**6))
    target = next(name for name in names if not name.exists())
    for side in "-wal", "-shm", "":
        with suppress(FileNotFoundError):
            Path(f"{path}{side}").rename(f"{target}{side}")
    return target


def has_history(state: Path) -> bool:
    return (state / STORE).exists() or (state / SNAPSHOT).exists()


def read_store(state: str | Path) -> Store:
    """A folder that `detect` has yet to migrate is migrated in memory, and left as it is."""
    folder = existing(state)
    if (folder / STORE).exists():
        store = Store(folder / STORE)
        if store.query("SELECT 1 FROM state LIMIT 1"):
            return store
        store.close()
    if not (folder / SNAPSHOT).exists():
        raise NothingSaved(f"{folder} has no {STORE}. Run `detect --state {folder}` first.")
    from .snapshot_migration import as_store

    return as_store(folder / SNAPSHOT)
