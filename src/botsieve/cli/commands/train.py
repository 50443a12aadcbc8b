"""`botsieve train`."""

import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import printable
from ...training.options import SAMPLE, RecipeChoice, SplitChoice, VotingChoice
from ..input_options import Reading, SiteDevices
from ..option_groups import option, with_groups
from ..printing import AsJson, Threads, print_json, print_metrics, print_table, progress_bar

if TYPE_CHECKING:
    from ...training.result import Training

_BY_FOLD = ("accuracy", "f1_macro", "detection_rate", "false_positive_rate")
_BY_DEVICE = ("name", "flows", "hours", "services", "baseline")
_DEVICES_SHOWN = 30


@with_groups
def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Labelled files, folders, globs or -. FILE=LABEL labels a whole file.",
            show_default=False,
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Learn clean traffic, with no labels. May be repeated."),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Learn from this state folder's marks too.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the model to this file.")
    ] = None,
    recipe: Annotated[
        RecipeChoice,
        option(
            "Model", "--recipe", None, "Keep only the steps that validate, or run all as published."
        ),
    ] = "tuned",
    voting: Annotated[
        VotingChoice, option("Model", "--voting", None, "Average probabilities, or count votes.")
    ] = "soft",
    false_alarms: Annotated[
        float | None,
        option(
            "Model",
            "--false-alarms",
            "RATE",
            "Set the threshold to flag this share of benign flows, as 0.01.",
        ),
    ] = None,
    attack_share: Annotated[
        float | None,
        option(
            "Model",
            "--attack-share",
            "SHARE",
            "Resample the training rows to this share of attacks, as 0.3.",
        ),
    ] = None,
    sample: Annotated[
        int,
        option(
            "Model", "--sample", "ROWS", "Use a sample of this size if there are more; 0 uses all."
        ),
    ] = SAMPLE,
    evaluations: Annotated[
        int | None,
        option("Searches", "--evaluations", "N", "The candidates that each search may try."),
    ] = None,
    seconds: Annotated[
        float | None,
        option("Searches", "--seconds", "S", "The time that all searches together may take."),
    ] = None,
    selector: Annotated[
        str | None,
        option("Searches", "--selector", "NAME", "The search for features: climb, genetic, ..."),
    ] = None,
    tuner: Annotated[
        str | None,
        option("Searches", "--tuner", "NAME", "The search for settings: climb, annealing, ..."),
    ] = None,
    split: Annotated[
        SplitChoice, option("Measuring", "--split", None, "How test rows are set apart.")
    ] = "random",
    holdout: Annotated[
        float,
        option("Measuring", "--holdout", "SHARE", "The rows kept for the test; 0 learns from all."),
    ] = 0.2,
    test: Annotated[
        list[str] | None,
        option("Measuring", "--test", "FILE", "Test on this file. May be repeated."),
    ] = None,
    folds: Annotated[
        int | None, option("Measuring", "--folds", "K", "Cross-validate the whole pipeline.")
    ] = None,
    *,
    reading: Reading,
    devices: SiteDevices,
    seed: Annotated[int, typer.Option(help="Fixes the result, unless --seconds is given.")] = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Train this site's own detector. Ctrl-C ends the searches and keeps the best so far.

    \f

    The saved model never learns from the `--holdout` rows. With `--folds`, the whole pipeline runs
    in each fold and then on all rows for the saved model, and the metrics pool the folds.
    `--false-alarms` sets a quarter of the training rows aside to choose the threshold; without it,
    the likeliest class wins. One class, or no column that varies, is refused. Under 100 rows the
    default recipe skips its searches.
    """
    if not files:
        from ...detector.footprint import keep_detection_small

        keep_detection_small(threads, None)
    from ...training.api import train

    with progress_bar() as progress:
        result = train(
            files or None,
            baseline=baseline or None,
            state=state,
            out=out,
            test=test or None,
            folds=folds,
            holdout=holdout,
            threads=threads,
            progress=progress,
            recipe=recipe,
            voting=voting,
            split=split,
            attack_share=attack_share,
            false_alarms=false_alarms,
            evaluations=evaluations,
            seconds=seconds,
            selector=selector,
            tuner=tuner,
            seed=seed,
            sample=sample,
            **vars(reading),
            **vars(devices),
        )
    if as_json:
        print_json(result.summary())
        return
    _print_measures(result)
    if result.features:
        _print_choices(result)
    if result.baseline is not None:
        learnt = result.baseline
        print(f"Baseline: {learnt.flows:,} clean flows of {len(learnt.devices):,} devices.")
        shown = learnt.devices[:_DEVICES_SHOWN]
        print_table(_BY_DEVICE, [[str(device[name]) for name in _BY_DEVICE] for device in shown])
    saved = "Not saved: give --out MODEL." if out is None else f"Saved to {out}."
    print(printable(f"Took {result.seconds:.1f} s. {saved}"))


def _print_measures(result: "Training") -> None:
    if sample := result.sample:
        weighted = result.metrics is not None and result.split != "test"
        print(
            f"Sampled {sample['rows']:,} of {sample['of']:,} labelled rows."
            + " The figures below are scaled up to all of them." * weighted
        )
    if result.metrics is not None:
        how = f"{len(result.folds)} folds, " if result.folds else ""
        how += "test files" if result.split == "test" else f"{result.split} split"
        print(f"On {result.test_rows:,} of {result.rows:,} rows, unseen in training ({how}):")
        print_metrics(result.metrics, confusion=True)
    if result.folds:
        rows = [[fold[name] for name in _BY_FOLD] for fold in result.folds]
        given = [[v for v in column if v is not None] for column in zip(*rows, strict=True)]
        means = [statistics.fmean(values) if values else None for values in given]
        spreads = [statistics.stdev(values) if len(values) > 1 else None for values in given]
        names = [*range(1, len(rows) + 1), "mean", "deviation"]
        print_table(
            ["fold", *(name.replace("_", " ") for name in _BY_FOLD)],
            [(name, *row) for name, row in zip(names, [*rows, means, spreads], strict=True)],
        )


def _print_choices(result: "Training") -> None:
    total = len(result.features) + len(result.dropped)
    more = len(result.combined) > 4
    lists = {
        f"Features kept ({len(result.features)} of {total})": result.features,
        f"Combined features ({len(result.combined)})": result.combined[:4] + ["..."] * more,
        "Steps kept": [step for step, kept in result.steps.items() if kept],
        "Steps that did not help": [step for step, kept in result.steps.items() if not kept],
        "Threshold": [] if result.threshold is None else [f"{result.threshold:.4f}"],
    }
    for title, entries in lists.items():
        if entries:
            print(printable(f"{title}: {', '.join(entries)}"))
