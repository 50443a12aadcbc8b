"""What a simulated run reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ..detector.detector import Detector
from ..errors import InputError
from ..federation.messages import Schema, Summary
from ..federation.site_fit.catalogue import Catalogue


@dataclass(frozen=True)
class Run:
    """The figures of a run, as plain data. They are the published model's, on the test rows."""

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
    aggregation_seconds: float  # the rule's processor time in the median round
    seconds: float
    curve: list[float] = field(repr=False)
    site_verdicts: list[dict[str, Any]] = field(repr=False)
    site_weights: list[dict[str, float]] = field(repr=False)  # of those asked in each round
    site_metrics: dict[str, Any] | None = field(default=None, kw_only=True, repr=False)
    sample: dict[str, Any] | None = field(default=None, kw_only=True, repr=False)  # None: all rows
    on_disk: bool = field(default=False, kw_only=True)  # whether the rows were too many for memory
    auc: float | None = field(default=None, kw_only=True)  # of attack against benign
    held_out_caught: float | None = field(default=None, kw_only=True)  # flagged under any name
    identity: dict[str, Any] = field(kw_only=True, repr=False)  # the factors of its Identity
    chosen: bool = field(default=True, kw_only=True)  # false where a sweep preferred another run

    def of_sites(self, which: str, figure: str) -> float | None:
        """The `mean` or `worst` of a figure of the sites' own models, if any site has one."""
        if not self.site_metrics or not any(s["own_model"] for s in self.site_metrics["sites"]):
            return None
        return self.site_metrics[which][figure]

    def figures(self) -> dict[str, Any]:
        return {member.name: getattr(self, member.name) for member in fields(Run)}

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        left_out = ("settings", "site_weights")
        return self.settings | {k: v for k, v in self.figures().items() if k not in left_out}


@dataclass(frozen=True)
class Simulation(Run):
    """A run, with what it published and what the sites told the coordinator."""

    detector: Detector = field(repr=False)
    schema: Schema | None = field(default=None, kw_only=True, repr=False)  # that the summaries use
    summaries: Mapping[str, Summary] = field(default_factory=dict, kw_only=True, repr=False)
    catalogue: Catalogue | None = field(default=None, kw_only=True, repr=False)

    def trained_module(self) -> Any:
        """The PyTorch module that was the run's learner, with the published weights."""
        part: Any = self.detector.parts[0]
        if not hasattr(getattr(part, "network", None), "module_with"):
            raise InputError("This run's learner was not a PyTorch module.")
        return part.network.module_with(part.weights)
