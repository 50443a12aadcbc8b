"""Runs tasks that share their rows on a Dask cluster that the user has started."""

from __future__ import annotations

import json
import sys
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Lock
from types import ModuleType
from typing import Any

from ..errors import InputError, printable, require, warn
from .digests import Digest
from .identity import software

_CONNECT_SECONDS = 10


class ClusterError(RuntimeError):
    """A task failed on a worker, for a cause that is not its input."""


class Shared:
    """What all tasks need. It travels packed, and each worker unpacks it once."""

    def __init__(self, unpack: Callable[[Any], Any], packed: Any) -> None:
        self._unpack, self._packed = unpack, packed
        self._lock, self._value = Lock(), None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self._unpack, self._packed)

    def value(self) -> Any:
        with self._lock:
            if self._value is None:
                self._value = self._unpack(self._packed)
            return self._value


def check_address(address: str | None) -> None:
    """Given no address, Dask would start a cluster of its own, with a dashboard."""
    if address is None:
        return
    valid = isinstance(address, str) and address.rpartition(":")[2].isdecimal() and ":" in address
    require(valid, "cluster", "a scheduler's address, such as tcp://127.0.0.1:8786", address)
    if find_spec("distributed") is None:
        raise InputError("--cluster needs Dask. In botsieve's clone: pip install '.[cluster]'.")


def as_finished(
    address: str, work: Callable[[Any, Any], Any], shared: Shared, tasks: Sequence[Any]
) -> Generator[tuple[int, Any], None, None]:
    """Yield each task's position and `work(shared value, task)`, which comes back as JSON."""
    check_address(address)
    if not tasks:
        return
    from distributed import KilledWorker, as_completed

    sent = _with_own_code(tasks)
    with _connected(address) as client:
        if not client.nthreads():
            warn(f"The cluster at {address} has no worker yet. The runs wait for one.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task's result and not scattered, so that the scheduler can make it again when
            # every worker that held it has died.
            held = client.submit(Shared, *shared.__reduce__()[1], pure=False)
        futures = {
            client.submit(_answer, work, held, task, software(), pure=False, priority=-at): at
            for at, task in enumerate(sent)
        }
        for future in as_completed(list(futures), loop=client.loop):
            try:
                answer = json.loads(future.result())
            except KilledWorker:
                raise InputError(
                    "A run ended several workers in turn, most likely for lack of memory. Give "
                    "them more, or use --sample. The finished runs are kept."
                ) from None
            except (CancelledError, OSError):
                raise InputError(
                    f"The cluster at {address} was lost. The same command goes on from the "
                    "finished runs."
                ) from None
            if "refused" in answer:
                raise InputError(answer["refused"])
            if "failed" in answer:
                lines = map(printable, answer["failed"].splitlines())
                raise ClusterError("\n".join(["A run failed on a worker.", *lines]))
            position = futures.pop(future)
            # Or the cluster would work it out again, should the worker that holds it die.
            future.release()
            yield position, answer["result"]


@contextmanager
def _connected(address: str) -> Generator[Any, None, None]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


def _with_own_code(tasks: Sequence[Any]) -> list[bytes]:
    """The researcher's classes go whole, since a worker may lack their file, or have an old one."""
    import cloudpickle

    digests = list(map(Digest, tasks))
    imported = [_modules_of(digest.imported) for digest in digests]
    modules = {m for digest in digests for m in digest.modules}
    modules.update(m for each in imported for m in each.values())
    added = [m for m in modules if m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        return list(map(cloudpickle.dumps, zip(tasks, imported, strict=True)))
    except Exception as error:  # each library has its own way to refuse
        raise InputError(f"Cannot send this method to the cluster: {error}.") from None
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _modules_of(packages: set[str]) -> dict[str, ModuleType]:
    return {name: m for name, m in list(sys.modules.items()) if name.partition(".")[0] in packages}


def _answer(
    work: Callable[[Any, Any], Any], shared: Shared, sent: bytes, expected: dict[str, str]
) -> str:
    """On a worker. Errors go back as text too, so that the user's process gets only plain data."""
    import cloudpickle

    try:
        for name, version in expected.items():
            if (own := software().get(name)) != version:
                raise InputError(
                    f"A worker has {name} {own}, and this machine has {version}, so their results "
                    "could differ. Install the same on all."
                )
        task, imported = cloudpickle.loads(sent)
        sys.modules.update(imported)  # where an import within a function will look first
        result = work(shared.value(), task)
        return json.dumps({"result": result}, default=lambda array: array.tolist())
    except InputError as error:
        return json.dumps({"refused": str(error)})
    except Exception:
        return json.dumps({"failed": traceback.format_exc()})
