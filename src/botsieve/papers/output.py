"""A reproduction's folder: checked before the work, and filled from a document after it."""

import hashlib
import itertools
import json
import os
import re
import tempfile
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError, InputWarning
from ..flows.io.export import exporting
from ..flows.io.folders import single_inputs
from ..flows.io.sources import Input, Sources, inputs_of
from ..flows.options import ReadOptions
from ..simulation.identity import source_digest
from ..storage.files import check_writable, replacing
from ..threads import core_count
from . import provenance
from .document import Document, Figure, ResultTable
from .page import write_report

REPORT, MANIFEST = "report.html", "manifest.json"
_FORMAT = "botsieve reproduction 1"
_OURS = re.compile(r"report\.html|figures/[\w.-]+\.svg|tables/[\w.-]+\.csv")


class Output:
    """Make one before the work starts. `options` are the run's own, as plain data."""

    def __init__(
        self,
        folder: str | Path,
        sources: Sources,
        *,
        test: "Sources | None" = None,
        reading: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        threads: int | None = None,
    ) -> None:
        self._started = time.monotonic()
        self.folder = Path(folder)
        self.cache = self.folder / ".cache"  # for finished runs, so that the work can resume
        self._reading = {k: v for k, v in (reading or {}).items() if v is not None}
        self._options = dict(options or {})
        how = ReadOptions(**self._reading)
        given = {"data": sources} | ({} if test is None else {"test": test})
        self._check([each for named in given.values() for each in inputs_of(named)])
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # reading will warn
            inputs = [(r, i) for r, s in given.items() for i in single_inputs(s, how)]
        if how.labels is not None:
            inputs.append(("labels", Input(str(how.labels), str(how.labels))))
        with ThreadPoolExecutor(core_count(threads)) as pool:
            sums = pool.map(provenance.checksum, [each for _, each in inputs])
            self.inputs = [{"role": r} | s for (r, _), s in zip(inputs, sums, strict=True)]
        self._versions = provenance.versions()

    @property
    def key(self) -> str:
        """Changes with the inputs' content, the way they are read, and any code."""
        content = [(each["role"], each["label"], each["sha256"]) for each in self.inputs]
        reading = {name: value for name, value in self._reading.items() if name != "labels"}
        text = json.dumps(
            [content, reading, self._versions, source_digest()], sort_keys=True, default=str
        )
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def name(self, role: str = "data") -> str:
        """A short name for the inputs (or, with "test", the test inputs), to head a table."""
        names = [each["name"] for each in self.inputs if each["role"] == role]
        if len(names) <= 2:
            return " and ".join(map(os.path.basename, names))
        folder = os.path.basename(os.path.commonpath(map(os.path.abspath, names)))
        return f"{len(names)} files in {folder or '/'}"

    def write(self, document: Document) -> Document:
        """Nothing in the folder changes until every new file is ready. The report comes last."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".botsieve-", dir=self.folder) as draft:
            files = self._fill(Path(draft), document)
            self._set_aside([*self._earlier_files(), *files, MANIFEST])
            for name in [MANIFEST, *files]:
                (self.folder / name).parent.mkdir(exist_ok=True)
                os.replace(Path(draft, name), self.folder / name)
        return replace(document, report=self.folder / REPORT)

    def _check(self, inputs: list[Input]) -> None:
        folder = self.folder.resolve()
        for each in inputs:
            if isinstance(each.content, str) and folder.is_relative_to(Path(each.name).resolve()):
                raise InputError(
                    f"Cannot write to {self.folder}: it is within the input {each.name}, so its "
                    "tables would later be read as traffic. Give another folder."
                )
        for name in ("", "figures", "tables", "earlier", self.cache.name):
            there = next(p for p in (folder / name, *(folder / name).parents) if p.exists())
            if not there.is_dir():
                raise InputError(f"Cannot write to {self.folder}: {there} is not a folder.")
            if not os.access(there, os.W_OK | os.X_OK):
                raise InputError(f"Cannot write to {self.folder}: no permission for {there}.")
        taken = [name for name in (REPORT, MANIFEST) if (folder / name).exists()]
        if taken and not self._earlier_files():
            raise InputError(
                f"Cannot write to {self.folder}: its {taken[0]} is not from an earlier "
                "reproduction. Move it, or give another folder."
            )
        for name in taken:
            check_writable(folder / name)

    def _earlier_files(self) -> list[str]:
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            files = manifest["files"] if manifest["format"] == _FORMAT else []
            return [name for name in files if _OURS.fullmatch(name)]
        except (OSError, ValueError, KeyError, TypeError):
            return []

    def _set_aside(self, names: list[str]) -> None:
        """An earlier run's files may have taken hours, or been edited, so they move together."""
        there = [name for name in dict.fromkeys(names) if os.path.lexists(self.folder / name)]
        if not there:
            return
        places = (self.folder / "earlier" / str(number) for number in itertools.count(1))
        aside = next(place for place in places if not place.exists())
        for name in sorted(there, key=lambda name: name != REPORT):
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(self.folder / name, aside / name)
        warnings.warn(f"The earlier results are now in {aside}.", InputWarning, stacklevel=3)

    def _fill(self, draft: Path, document: Document) -> list[str]:
        (draft / "figures").mkdir()
        (draft / "tables").mkdir()
        claims = document.summary()["claims"]
        tables, drawn = [("claims", pl.DataFrame(claims))] if claims else [], {}
        for part in (part for section in document.sections for part in section.parts):
            if isinstance(part, ResultTable):
                tables.append((part.name, part.frame()))
            elif isinstance(part, Figure):
                tables.append((part.name, part.chart.table()))
                drawn[part.name] = part.chart.svg()
        files = [f"figures/{name}.svg" for name in drawn] + [f"tables/{n}.csv" for n, _ in tables]
        if len(set(files)) < len(files) or not all(map(_OURS.fullmatch, files)):
            raise ValueError(f"Tables and figures need distinct, plain names, got {files}.")
        for name, picture in drawn.items():
            with replacing(draft / f"figures/{name}.svg") as file:
                file.write(picture)
        for name, frame in tables:
            with exporting(draft / f"tables/{name}.csv") as add:
                add(frame)
        manifest = {
            "format": _FORMAT,
            "paper": document.paper,
            "options": self._options | self._reading,
            "seeds": list(document.seeds),
            "inputs": self.inputs,
            "versions": self._versions,
            "machine": provenance.machine(),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self._started, 1),
            "files": [*files, REPORT],
        }
        manifest["command"] = provenance.command(manifest)
        write_report(draft / REPORT, document, drawn, manifest)
        with replacing(draft / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=2, default=str).encode())
        return [*files, REPORT]
