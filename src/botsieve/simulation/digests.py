"""A checksum of a Python value, which follows a researcher's own code to all that it uses.

A file's checksum would not do. The script that defines a rule often lists the seeds too, and a
notebook has no file.
"""

import copyreg
import dis
import hashlib
import secrets
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from site import getsitepackages, getusersitepackages
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *getsitepackages(),
    getusersitepackages(),
    str(Path(__file__).parents[1]),
    "<frozen ",
)
# What Python notes on a class, and what differs between processes or with the line it stands on.
_BOOKKEEPING = {
    "__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__",
    "__dataclass_params__", "__dict__", "__doc__", "__firstlineno__", "__module__",
    "__slotnames__", "__weakref__", "_abc_impl",
}  # fmt: skip
_PLAIN = (type(None), type(...), bool, int, float, complex, str)
_THIS_PROCESS = secrets.token_hex(8)


class Digest:
    """Of values and, for classes and functions that are not installed, of their code."""

    def __init__(self, *values: Any) -> None:
        self.lasting = True  # false if some part, such as an open file, means nothing elsewhere
        self.modules: set[ModuleType] = set()  # those of the researcher's that it met
        self.imported: set[str] = set()  # the packages of theirs that a function imports as it runs
        self._hash = hashlib.sha256()
        self._open: list[int] = []
        self._named: dict[int, int] = {}
        self._add(values)

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]

    def _write(self, *words: object) -> None:
        self._hash.update(repr(words).encode())

    def _add(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self._write(value)
        elif type(value) in (bytes, bytearray):
            self._write(hashlib.sha256(value).digest())
        elif id(value) in self._named:
            self._write("as before", self._named[id(value)])
        elif id(value) in self._open:
            self._write("within itself", self._open.index(id(value)))
        else:
            if isinstance(value, type | FunctionType):
                self._named[id(value)] = len(self._named)
            self._open.append(id(value))
            self._write(type(value).__qualname__)
            for part in self._parts(value):
                self._add(part)
            self._write()
            self._open.pop()

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) in (set, frozenset):
            yield from sorted(value, key=lambda member: str(Digest(member)))
        elif type(value) in (dict, MappingProxyType):
            yield from value.items()
        elif isinstance(value, ModuleType):
            self._is_own(value.__name__)
            yield _of_module(value)
        elif isinstance(value, type):
            yield from self._of_class(value)
        elif isinstance(value, FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
        elif isinstance(value, property):
            yield from (value.fget, value.fset, value.fdel)
        elif isinstance(value, cached_property):
            yield value.func
        elif callable(wrapped := getattr(value, "__wrapped__", None)) and not self._is_own(
            type(value).__module__
        ):
            yield wrapped  # a library's wrapper holds a cache or compiled code, which varies
        else:
            yield from self._of_object(value)

    def _of_class(self, kind: type) -> Iterator[Any]:
        yield kind.__qualname__
        if self._is_own(kind.__module__):
            yield from (type(kind), kind.__bases__)
            yield {name: each for name, each in vars(kind).items() if name not in _BOOKKEEPING}
        else:
            yield _of_module(sys.modules[kind.__module__])

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        code, names = function.__code__, function.__globals__
        yield from (code, function.__defaults__, function.__kwdefaults__)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                yield cell.cell_contents
        if code.co_filename.startswith(_INSTALLED):
            yield sys.modules.get(names.get("__name__", ""))
            return
        self._is_own(function.__module__)
        yield vars(function)
        attributes = sorted({name for each in _nested(code) for name in each.co_names})
        imported = list(_imported_by(code, names))
        own = (module.__name__ for module in imported if self._is_own(module.__name__))
        self.imported.update(name.partition(".")[0] for name in own if name != "__main__")
        used, met = [*_read_by(code, names), *imported], set()
        while used:
            yield (value := used.pop())
            if isinstance(value, ModuleType) and value not in met and self._is_own(value.__name__):
                met.add(value)
                used += [vars(value)[name] for name in attributes if name in vars(value)]

    def _of_object(self, value: Any) -> Iterator[Any]:
        """What `copy` would make it again from."""
        reduce = copyreg.dispatch_table.get(type(value))
        try:
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # each library has its own way to refuse
            self.lasting = False
            parts = _THIS_PROCESS, id(value)
        if isinstance(parts, str):
            yield from (parts, getattr(value, "__module__", None))
        else:
            yield from (list(part) if isinstance(part, Iterator) else part for part in parts)

    def _is_own(self, name: str) -> bool:
        module = sys.modules.get(name)
        if module is None or name == "__main__":
            return True
        places = [getattr(module, "__file__", None) or "", *getattr(module, "__path__", ())]
        own = any(place and not place.startswith(_INSTALLED) for place in places)
        if own:
            self.modules.add(module)
        return own


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _read_by(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    """The global values that it reads."""
    for each in _nested(code):
        for step in dis.get_instructions(each):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in names:
                yield names[step.argval]


def _imported_by(code: CodeType, names: dict[str, Any]) -> Iterator[ModuleType]:
    for each in _nested(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, members = steps[at - 2].argval, steps[at - 1].argval
                with suppress(ImportError):
                    yield __import__(step.argval, names, None, members, level)


@cache
def _of_module(module: ModuleType) -> str:
    package = sys.modules.get(module.__name__.partition(".")[0], module)
    content = b""
    if module.__name__ != "__main__":
        with suppress(OSError):
            content = Path(vars(module).get("__file__") or "").read_bytes()
    version = vars(package).get("__version__")
    return f"{module.__name__} {version} {hashlib.sha256(content).hexdigest()}"
