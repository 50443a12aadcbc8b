"""What a simulated run reports."""

from dataclasses import dataclass, field, fields
from typing import Any

from ..detector.detector import Detector
from ..federation.state import Standing


@dataclass(frozen=True)
class Simulation:
    """The figures are those of `detector`, the published model, on the test rows."""

    settings: dict[str, Any]
    metrics: dict[str, Any] = field(repr=False)
    validation_f1: float
    rounds_to_f1_80: int | None  # on validation rows
    backdoor_success: float | None
    backdoor_success_without_attack: float | None
    false_positive_rate_without_guard: float | None
    flagged_attackers: float | None  # the shares whose last verdict is a flag
    flagged_honest: float | None
    disputes: list[dict[str, Any]] = field(repr=False)
    events: dict[str, int]
    rule_figures: dict[str, float]
    rows: dict[str, int]
    inputs: int
    samples_trained: int
    training_seconds: float
    seconds: float
    curve: list[float] = field(repr=False)
    site_verdicts: list[dict[str, Any]] = field(repr=False)
    history: list[dict[str, Standing]] = field(repr=False)
    detector: Detector = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        left_out = ("settings", "history", "detector")
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        return self.settings | own
