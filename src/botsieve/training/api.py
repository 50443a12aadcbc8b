"""`botsieve.train`: one site's own detector, and how it does on rows that it never saw."""

import time
import warnings
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..detector.detector import Detector
from ..detector.ensemble import SiteEnsemble
from ..detector.evaluation import Tally, check_class_count
from ..errors import InputError, InputWarning, require
from ..features.statistics import fields_of
from ..files import check_writable
from ..flows.options import ReadOptions
from ..flows.reading import Sources, read_traffic
from ..flows.record import BENIGN, Traffic
from ..flows.splits import split_rows
from ..models.trees_inputs import names_of
from ..search.optimisers import optimiser_of
from ..seeds import stream
from ..threads import core_count
from .options import TrainOptions
from .plan import Effort, Progress
from .site import fit_site

MAX_FOLDS = 20
_FEW_ROWS = 10


@dataclass(frozen=True)
class Training:
    """`metrics` come from rows that neither the fitting nor the searches saw."""

    detector: Detector
    metrics: dict[str, Any] | None
    rows: int  # labelled rows read, the test rows among them
    seconds: float
    test_rows: int = 0
    split: str | None = None  # "test" where the test rows came from their own files
    folds: list[dict[str, Any]] = field(default_factory=list)  # each fold's own metrics
    features: list[str] = field(default_factory=list)  # those kept
    dropped: list[str] = field(default_factory=list)
    combined: list[str] = field(default_factory=list)
    steps: dict[str, bool] = field(default_factory=dict)  # each one tried, and whether it was kept
    settings: dict[str, Any] = field(default_factory=dict)  # of TreeEnsemble, where not its own
    threshold: float | None = None
    interrupted: bool = False

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "detector"}


def train(
    sources: Sources,
    *,
    out: str | Path | None = None,
    test: "Sources | None" = None,
    folds: int | None = None,
    holdout: float = 0.2,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Training:
    """Train a site ensemble on labelled files or frames, and save it to `out` if that is given.

    The model is measured on a `holdout` share of the rows, which it does not learn from. With
    `test` it learns from all rows and is measured on those sources. With `folds`, the whole
    pipeline is run and measured once a fold, and then once more on all rows for the model.
    `options` are the fields of TrainOptions and of ReadOptions.
    """
    began = time.perf_counter()
    of_reading = options.keys() & {option.name for option in fields(ReadOptions)}
    reading = ReadOptions(**{name: options.pop(name) for name in of_reading})
    effort = Effort(TrainOptions(**options), core_count(threads), progress)
    _check_settings(test, folds, holdout, effort.options)
    if out is not None:
        for inputs in (sources, test, reading.labels):
            check_writable(out, inputs=inputs)

    result = _train_ensemble(sources, test, folds, holdout, reading, effort)
    if effort.interrupted:
        _warn("Interrupted: the model uses the best that the searches had found.")
    if out is not None:
        result.detector.save(out)
    return replace(result, seconds=time.perf_counter() - began)


def _check_settings(
    test: "Sources | None", folds: int | None, holdout: float, options: TrainOptions
) -> None:
    require(folds is None or 2 <= folds <= MAX_FOLDS, "folds", f"from 2 to {MAX_FOLDS}", folds)
    require(0 <= holdout < 1, "holdout", "a share, from 0 to below 1", holdout)
    if folds is not None and test is not None:
        raise InputError("--folds and --test are two ways to measure a model. Give one of them.")
    for choice in filter(None, (options.selector, options.tuner)):
        optimiser_of(choice)


def _train_ensemble(
    sources: Sources,
    test: "Sources | None",
    folds: int | None,
    holdout: float,
    reading: ReadOptions,
    effort: Effort,
) -> Training:
    effort.report("reading")
    traffic = learnt = _labelled(sources, reading, "training")
    _check_classes(traffic, effort.options)
    split, rng = effort.options.split, stream(effort.options.seed, "split")
    tally, by_fold, tested = Tally(), [], None
    if test is not None:
        features = "flow" if traffic.columns is None else "columns"
        tested = _labelled(test, replace(reading, features=features), "test")
        fields_of(traffic).values(tested)  # refuses other columns now, and not after the training
    elif folds is not None:
        effort.fits = folds + 1
        for part in split_rows(traffic, split, [1] * folds, rng):
            others = np.setdiff1d(np.arange(len(traffic)), part, assume_unique=True)
            effort.stage = f"fold {len(by_fold) + 1} of {folds}: "
            ensemble, _ = fit_site(traffic.take(others), effort)
            by_fold.append(_measure(ensemble, traffic.take(part), tally))
    elif holdout:
        learnt, tested = map(traffic.take, split_rows(traffic, split, (1 - holdout, holdout), rng))

    effort.stage = ""
    ensemble, plan = fit_site(learnt, effort)
    if tested is not None:
        _measure(ensemble, tested, tally)
    measured = len(traffic) if folds else len(tested or ())
    kept = ensemble.fields.names
    return Training(
        detector=Detector([ensemble]),
        metrics=tally.metrics() if measured else None,
        rows=len(traffic) + (measured if test is not None else 0),
        seconds=0.0,
        test_rows=measured,
        split="test" if test is not None else split if measured else None,
        folds=by_fold,
        features=kept,
        dropped=[name for name in fields_of(learnt).names if name not in kept],
        combined=names_of(kept, ensemble.combinations),
        steps=plan.steps,
        settings=plan.settings,
        threshold=ensemble.threshold,
        interrupted=effort.interrupted,
    )


def _labelled(sources: Sources, reading: ReadOptions, purpose: str) -> Traffic:
    read = read_traffic(sources, reading)
    traffic = read.labelled()
    if not len(traffic):
        raise InputError(
            f"None of the {len(read):,} {purpose} rows has a label. Name the column with --label, "
            "or give FILE=LABEL. To learn from clean traffic without labels, use --baseline."
        )
    if len(traffic) < len(read):
        _warn(
            f"{len(read) - len(traffic):,} of {len(read):,} {purpose} rows have no label and are "
            "left out. --background benign counts background and unknown rows as benign."
        )
    return traffic


def _check_classes(traffic: Traffic, options: TrainOptions) -> None:
    sizes = dict(traffic.flows["label"].value_counts().sort("label").iter_rows())
    check_class_count(len(sizes))
    if len(sizes) == 1:
        raise InputError(
            f"Every row is labelled {min(sizes)!r}, and a classifier needs two classes. "
            "Add rows of another, or learn clean traffic with --baseline."
        )
    if BENIGN not in sizes:
        if options.attack_share is not None:
            raise InputError("--attack-share needs benign rows, and no row is labelled benign.")
        _warn("No row is labelled benign, so the model will call every flow an attack.")
    if rare := [f"{name[:40]} ({size})" for name, size in sizes.items() if size < _FEW_ROWS]:
        more = f" and {len(rare) - 8} more" if len(rare) > 8 else ""
        _warn(f"Too few rows to learn or measure these classes well: {', '.join(rare[:8])}{more}.")


def _measure(ensemble: SiteEnsemble, traffic: Traffic, overall: Tally) -> dict[str, Any]:
    """The metrics on these rows, which are also added to `overall`."""
    called, own = Detector([ensemble]).judge(traffic)["label"], Tally()
    for tally in (own, overall):
        tally.add(traffic.flows["label"], called)
    return own.metrics()


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
