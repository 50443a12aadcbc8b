"""`botsieve train`."""

import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import printable
from ...training.options import RecipeChoice, SplitChoice, VotingChoice
from ..input_options import Background, Features, InputFormat, Label, Labels, Timezone
from ..printing import AsJson, Threads, print_json, print_metrics, print_table, progress_bar
from ..site_options import DeviceList, Dhcp, HomeNet, Nat

if TYPE_CHECKING:
    from ...training.result import Training

_BY_FOLD = ("accuracy", "f1_macro", "detection_rate", "false_positive_rate")
_BY_DEVICE = ("name", "flows", "hours", "services", "baseline")
_DEVICES_SHOWN = 30


def _option(panel: str, metavar: str | None, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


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
        _option("Model", None, "Keep only the steps that validate, or run all as published."),
    ] = "tuned",
    voting: Annotated[
        VotingChoice, _option("Model", None, "Average probabilities, or count votes.")
    ] = "soft",
    false_alarms: Annotated[
        float | None,
        _option("Model", "RATE", "Set the threshold to flag this share of benign flows, as 0.01."),
    ] = None,
    attack_share: Annotated[
        float | None,
        _option("Model", "SHARE", "Resample the training rows to this share of attacks, as 0.3."),
    ] = None,
    evaluations: Annotated[
        int | None, _option("Searches", "N", "The candidates that each search may try.")
    ] = None,
    seconds: Annotated[
        float | None, _option("Searches", "S", "The time that all searches together may take.")
    ] = None,
    selector: Annotated[
        str | None, _option("Searches", "NAME", "The search for features: climb, genetic, ...")
    ] = None,
    tuner: Annotated[
        str | None, _option("Searches", "NAME", "The search for settings: climb, annealing, ...")
    ] = None,
    split: Annotated[
        SplitChoice, _option("Measuring", None, "How test rows are set apart.")
    ] = "random",
    holdout: Annotated[
        float, _option("Measuring", "SHARE", "The rows kept for the test; 0 learns from all.")
    ] = 0.2,
    test: Annotated[
        list[str] | None, _option("Measuring", "FILE", "Test on this file. May be repeated.")
    ] = None,
    folds: Annotated[
        int | None, _option("Measuring", "K", "Cross-validate the whole pipeline.")
    ] = None,
    features: Features = None,
    label: Label = None,
    labels: Labels = None,
    background: Background = "unlabelled",
    timezone: Timezone = None,
    input_format: InputFormat = None,
    home_net: HomeNet = None,
    devices: DeviceList = None,
    nat: Nat = None,
    dhcp: Dhcp = None,
    seed: Annotated[int, typer.Option(help="Fixes the result, unless --seconds is given.")] = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Train this site's own detector. Ctrl-C ends the searches and keeps the best so far."""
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
            features=features,
            label=label,
            labels=labels,
            background=background,
            timezone=timezone,
            format=input_format,
            home_net=home_net,
            devices=devices,
            nat=nat,
            dhcp=dhcp,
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
