"""What a run of detection is given, and the detector that follows from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..detector.baseline.updates import UPDATES, in_force
from ..detector.detector import Detector, load
from ..errors import InputError
from ..features.site_options import SiteOptions
from ..flows.options import ReadOptions
from ..site_state.own_model import MODEL


def _refuse(error: InputError) -> None:
    raise error


@dataclass(frozen=True)
class DetectSettings:
    models: Detector | Sequence[Path]
    reading: ReadOptions = field(default_factory=ReadOptions)
    devices: SiteOptions = field(default_factory=SiteOptions)
    site: str | None = None
    state: Path | None = None
    allow: Path | None = None
    asn: Path | None = None

    @property
    def model_files(self) -> list[Path]:
        return [] if isinstance(self.models, Detector) else list(self.models)

    @property
    def detector_files(self) -> list[Path]:
        """All that decides how a flow is scored."""
        kept = [] if self.state is None else [self.state / MODEL, self.state / UPDATES]
        return [*self.model_files, *kept, *map(Path, self.devices.several("devices"))]

    def load_detector(
        self, *, updated: bool = True, on_damage: Callable[[InputError], None] = _refuse
    ) -> Detector:
        """The models, with the state folder's model and its update of the baseline.

        Either of those two is left out if it does not load and `on_damage` returns.
        """
        detector = self.models if isinstance(self.models, Detector) else load(*self.models)
        if self.state is None:
            return detector
        parts = list(detector.parts)
        try:
            kept = load(self.state / MODEL).parts if (self.state / MODEL).exists() else ()
            # Whatever else that file holds, it never displaces the parts that the user trained.
            parts += (part for part in kept if part.kind in ("site", "network"))
        except InputError as error:
            on_damage(error)
        if any(part.kind == "site" for part in parts):
            # Liars can sway the shared network, so it has no say where a site can do without it.
            parts = [part for part in parts if part.kind != "network"]
        if updated and detector.baseline is not None:
            try:
                parts.append(in_force(self.state, detector.baseline))
            except InputError as error:
                on_damage(error)
        return Detector({part.kind: part for part in parts}.values()) if parts else detector
