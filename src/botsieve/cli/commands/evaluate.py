import time
from pathlib import Path
from typing import Annotated

import typer

from ..input_options import Background, Features, Files, InputFormat, Label, Labels, Timezone
from ..printing import AsJson, Threads, print_json, print_metrics
from ..site_options import DeviceList, Dhcp, HomeNet, Nat


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", show_default=False)],
    files: Files,
    others: Annotated[
        list[Path] | None, typer.Option("--with", metavar="MODEL", help="Add this file's parts.")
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
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on labelled files."""
    from ...detector.detector import load

    started = time.perf_counter()
    metrics = load(model, *others or ()).evaluate(
        files,
        features=features,
        label=label,
        labels=labels,
        background=background,
        timezone=timezone,
        format=input_format,
        home_net=home_net or (),
        devices=devices,
        nat=nat or (),
        dhcp=dhcp or (),
    )
    rows = sum(map(sum, metrics["confusion_matrix"]))
    if as_json:
        print_json({"metrics": metrics, "rows": rows, "seconds": time.perf_counter() - started})
    else:
        print(f"{rows:,} labelled rows")
        print_metrics(metrics, confusion=True)
