"""`botsieve.train`: one site's own detector, from labelled flows, clean traffic or both."""

import time
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..detector.detector import Detector
from ..errors import InputError, require
from ..features.site_options import SiteOptions, split_options
from ..features.statistics import fields_of
from ..flows.io.spool import Spool
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import BENIGN, Traffic
from ..flows.sampling import Sample, read_sample
from ..site_state.marks import labelled, read_marks
from ..storage.files import check_writable
from ..threads import core_count
from .options import Progress, TrainOptions
from .result import Training

MAX_FOLDS = 20


def train(
    sources: "Sources | None" = None,
    *,
    baseline: "Sources | None" = None,
    state: str | Path | None = None,
    out: str | Path | None = None,
    test: "Sources | None" = None,
    folds: int | None = None,
    holdout: float = 0.2,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Training:
    """Learn a site ensemble from labelled `sources`, a site baseline from the clean traffic in
    `baseline`, or both, and save the model to `out` if that is given.

    The ensemble is measured on a `holdout` share of the rows, which it does not learn from. With
    `folds`, its whole pipeline is run and measured once a fold, and then run on all rows for the
    model. With `test`, it learns from all rows, and the whole model is measured on those sources.
    The flows that are marked in the `state` folder count among the labelled ones.
    Past `sample` labelled rows, a sample stands for them, and the result says so.
    `options` are the fields of TrainOptions, ReadOptions and SiteOptions.
    """
    began = time.perf_counter()
    own = options.keys() & {option.name for option in fields(TrainOptions)}
    training = TrainOptions(**{name: options.pop(name) for name in own})
    reading, site = split_options(options)
    marked = None
    if state is not None:
        marked, reading = (
            _marked(state, sources is None, reading),
            replace(reading, features="flow"),
        )
        sources, marked = (marked, None) if sources is None else (sources, marked)
    _check_settings(sources is not None, baseline is not None, training, folds, holdout)
    if folds is not None and test is not None:
        raise InputError("--folds and --test are two ways to measure a model. Give one of them.")
    _check_files([sources, baseline, test], out, reading, site)

    # Whatever may refuse its input comes before the searches, which take the time.
    learnt = None
    if baseline is not None:
        from ..monitoring.learning import learn_baseline  # trees alone need no analyser

        learnt = learn_baseline(baseline, reading, site, progress)
    sample = None
    if sources is not None:
        sample = read_sample(sources, reading, progress, most=training.sample, seed=training.seed)
        sample = sample if marked is None else sample.plus(marked)
    tested = None if test is None else _test_rows(test, sample, reading)
    if sample is not None:
        from .measuring import train_ensemble  # a baseline alone needs no tree library
        from .plan import Effort

        effort = Effort(training, core_count(threads), progress)
        result = train_ensemble(sample, folds, holdout if tested is None else 0, effort)
    if learnt is not None:
        alone = Training(Detector([learnt.baseline]))
        result = alone if sample is None else _with_parts(result, alone.detector)
        result = replace(result, baseline=learnt, rows=result.rows + learnt.flows)
    if out is not None:
        result.detector.save(out)
    if tested is not None:
        result = _tested(result, tested, site)
    return replace(result, seconds=time.perf_counter() - began)


def _marked(state: str | Path, alone: bool, reading: ReadOptions) -> Traffic:
    if not len(marked := labelled(read_marks(state))):
        raise InputError(f"{state} holds no mark. Make one with `botsieve mark`.")
    if reading.features == "columns":
        raise InputError("Marks are flows, so they cannot be used with --features columns.")
    if alone and BENIGN not in marked.flows["label"]:
        raise InputError("No mark is benign. Give some clean traffic too, as FILE=benign.")
    return marked


def _check_settings(
    labelled: bool, clean: bool, options: TrainOptions, folds: int | None, holdout: float
) -> None:
    require(folds is None or 2 <= folds <= MAX_FOLDS, "folds", f"from 2 to {MAX_FOLDS}", folds)
    require(0 <= holdout < 1, "holdout", "a share, from 0 to below 1", holdout)
    if not (labelled or clean):
        raise InputError("Give labelled files to learn from, or clean traffic with --baseline.")
    of_ensemble = {
        "--folds": folds,
        "--false-alarms": options.false_alarms,
        "--attack-share": options.attack_share,
    }
    for name, value in of_ensemble.items():
        if value is not None and not labelled:
            raise InputError(f"{name} needs labelled files: it does not apply to a baseline.")


def _check_files(
    inputs: "list[Sources | None]", out: str | Path | None, reading: ReadOptions, site: SiteOptions
) -> None:
    paths = [path for each in inputs if each is not None for path in Reader(each, reading).paths]
    if paths.count("-") > 1:
        raise InputError("Standard input (-) can be read only once.")
    if out is not None:
        read = [inputs, reading.labels, site.devices, site.several("dhcp")]
        check_writable(out, inputs=read, is_model=True)


def _test_rows(test: "Sources", sample: Sample | None, reading: ReadOptions) -> Spool:
    own_columns = sample is not None and sample.traffic.columns is not None
    tested = Spool.of(Reader(test, replace(reading, features="columns" if own_columns else "flow")))
    if not tested.column("label").count():
        raise InputError(
            "No test row has a label. Name the column with --label, or give FILE=LABEL."
        )
    if sample is not None:
        fields_of(sample.traffic).values(next(tested.batches()))  # refuses a lack of columns
    return tested


def _with_parts(result: Training, other: Detector) -> Training:
    return replace(result, detector=Detector([*result.detector.parts, *other.parts]))


def _tested(result: Training, tested: Spool, site: SiteOptions) -> Training:
    metrics, count = result.detector.evaluate(tested, **vars(site)), tested.column("label").count()
    return replace(result, metrics=metrics, rows=result.rows + count, test_rows=count, split="test")
