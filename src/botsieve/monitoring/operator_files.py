"""The files that may change under a live run: the model, the allow-list, edits and marks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..detector.detector import Detector
from ..errors import InputError, warn
from ..site_state.edits import EDITS, Edits
from ..site_state.marks import MARKS, read_marks
from ..storage.reloading import Reloader
from .enrichment import DeviceEnricher
from .settings import DetectSettings
from .suppression.allow_list import AllowList, read_allow_list
from .suppression.console_rules import with_edits
from .suppression.false_positives import FalsePositives


class Changed(NamedTuple):
    model: bool
    allow_list: bool
    marks: bool
    edits: bool


class OperatorFiles:
    """A changed file that does not load leaves the old one in force."""

    def __init__(self, settings: DetectSettings, behaviours: Sequence[str]) -> None:
        self._settings = settings
        self._enricher: DeviceEnricher | None = None  # until the run has started
        allow, folder = settings.allow, settings.state
        self._allow = _reloader(
            "allow-list",
            [allow] if allow else [],
            lambda: read_allow_list(allow, behaviours) if allow else AllowList((), behaviours),
        )
        edits = [folder / EDITS] if folder else []
        self._edits = _reloader("rules and names of the console", edits, self._load_edits)
        self._model = _reloader("model", settings.detector_files, self._load_model)
        self.rules: AllowList = with_edits(self._allow.current, self._edits.current)

    def start(self, enricher: DeviceEnricher) -> None:
        """Read the marks, which name the enricher's devices."""
        folder, self._enricher = self._settings.state, enricher
        self._marks = _reloader(
            "marks",
            [folder / MARKS] if folder else [],
            lambda: FalsePositives(read_marks(folder) if folder else [], enricher.devices),
        )

    @property
    def model(self) -> Detector:
        return self._model.current

    @property
    def false_positives(self) -> FalsePositives:
        return self._marks.current

    def refresh(self) -> Changed:
        files = self._model, self._allow, self._marks, self._edits
        changed = Changed(*(each.refresh() for each in files))
        if changed.allow_list or changed.edits:
            self.rules = with_edits(self._allow.current, self._edits.current)
        return changed

    def _load_model(self) -> Detector:
        if self._enricher is None:
            return self._settings.load_detector(on_damage=lambda e: warn(f"{e} It is left out."))
        if (detector := self._settings.load_detector()).features != self.model.features:
            raise InputError("The new model takes other input than the old. Restart to use it.")
        self._enricher.adopt(detector)  # here, since a faulty device list must keep the old model
        return detector

    def _load_edits(self) -> Edits:
        try:
            return Edits.read(self._settings.state) if self._settings.state else Edits()
        except InputError as error:
            if self._enricher is not None:
                raise
            warn(f"{error} It is left out.")
            return Edits()


def _reloader(what: str, paths: Sequence[Path], load: Callable[[], Any]) -> Reloader[Any]:
    return Reloader(paths, load, lambda error: warn(f"{error} Keeping the old {what}."))
