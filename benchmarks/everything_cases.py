"""The cases of everything.py. Imports nothing heavy, so that the runner's memory is not counted."""

from pathlib import Path

from everything_files import ONCE, ROUNDS, SMALL, Case
from everything_site_cases import SITE_CASES

import botsieve


def _help(command):
    floor = "import typer, rich.console"
    return Case(f"help {command}".strip(), None, floor, f"{command} --help", rows=ONCE)


def _start_up(model):
    command = f"detect {{f[models]}}/{model} {{f.input}}"
    floor = "import numpy, polars, numba"
    return Case(f"start {model}", "crowded", floor, command, needs=("models",), rows=ONCE)


def _detect(name, source="crowded", options="", call=None, *, floor="zeek", needs=(), model="all"):
    command = f"detect {{f[models]}}/{model} {{f.input}} {options}"

    def through_api(f):
        return call(f) if call else botsieve.detect(f["models"] / model, f.input)

    return Case(name, source, floor, command, through_api, ("models", *needs), bounded=True)


def _detect_with(name, option, value, **case):
    def call(f):
        return botsieve.detect(f.model, f.input, **{option: value.format(f=f)})

    return _detect(name, options=f"--{option} {value}", call=call, **case)


def _alerts_as(name):
    def call(f):
        from botsieve.monitoring.outputs.formats import FORMATS

        return botsieve.detect(f.model, f.input, on_alert=FORMATS[name])

    return _detect(f"output {name}", options=f"--format {name}", call=call)


def _report(f):
    from botsieve.reports.detection import write_detection_report

    write_detection_report(botsieve.detect(f.model, f.input), f.out / "report.html")


def _format(source, floor, most=10**9):
    def call(f):
        return botsieve.read_flows(f.input)

    name = f"format {source.replace('_', '-')}"
    return Case(name, source, floor, "inspect {f.input}", call, rows=(SMALL, most), bounded=True)


def _inspect(name, source, floor, options="", *, needs=(), **keywords):
    def call(f):
        return botsieve.inspect(f.input, **{k: v.format(f=f) for k, v in keywords.items()})

    through_api = call if keywords or not options else None  # --windows has no keyword
    command = f"inspect {{f.input}} {options}"
    return Case(name, source, floor, command, through_api, needs, bounded=True)


def _export(suffix):
    out = f"{{f.out}}/flows.{suffix}"
    return _inspect(
        f"output {suffix}", "crowded", f"zeek_to_{suffix}", f"--export {out}", export=out
    )


def _reproduce(paper):
    """Each is a grid of runs and takes minutes, so its ratio only shows a change over time."""
    command = f"reproduce {paper} {{f.input}} --quick --sample 5000 --out {{f.out}}/paper"
    return Case(
        f"reproduce {paper}", "labelled", "xgboost", command, None, (), (1000, 10**9), by_name=True
    )


def _federation(name, arguments, source=None, floor="import cryptography.x509, pydantic, typer"):
    rows = (SMALL, 10**9) if source else ONCE
    command = f"federation {name} {arguments}"
    return Case(f"federation {name}", source, floor, command, needs=("federation",), rows=rows)


def _fleet(name):
    """A site for every 200 rows."""
    floor, command = "import cryptography.x509, pydantic, typer", f"federation {name} {{f.input}}"
    return Case(f"fleet {name}", "fleet", floor, command)


def _onnx(part):
    def call(f):
        return botsieve.export(f.input, f.out / "model.onnx")

    command = "export {f.input} --out {f.out}/model.onnx"
    return Case(f"export {part}", f"models/{part}", "unzip", command, call, ("models",), ONCE)


_STATE = {"needs": ("models", "crowded"), "rows": (1000, 10**9)}  # 100 flows make no incident
_FORMATS = {
    "zeek_tsv": "zeek_tsv", "iot_23": "zeek_tsv", "zeek_csv": "csv", "zeek_json": "ndjson",
    "zeek_nested_json": "ndjson", "eve": "ndjson", "argus": "csv", "nfdump_csv": "csv",
    "nfdump_text": "aligned", "ton_iot": "csv", "cicflowmeter": "csv", "netflow_v2": "csv",
    "nsl_kdd": "headless_csv", "record": "csv", "parquet": "parquet", "wide": "csv",
    "cic_iot2023": "csv", "gz": "zeek", "zst": "zeek",
    "goflow2": "ndjson", "goflow2_version_1": "ndjson", "pmacct_csv": "csv",
    "pmacct_json": "ndjson", "aws_vpc": "spaced",
    "bz2": "unpack_and_parse", "xz": "unpack_and_parse",
}  # fmt: skip
_COMMANDS = sorted(
    path.stem for path in (Path(botsieve.__file__).parent / "cli/commands").glob("[a-z]*.py")
)

CASES = [
    *map(_help, ["", *_COMMANDS]),
    *map(_start_up, ("network", "ensemble", "baseline", "all")),
    *(_detect(f"detect {site}", site) for site in ("usual", "crowded", "spoofed")),
    *(_detect(f"detect {part}", model=part) for part in ("network", "ensemble", "baseline")),
    _detect("detect small files", "small_files", floor="each_file"),
    _detect_with("detect state", "state", "{f.out}/state"),
    _detect_with("detect allow", "allow", "{f[allow_list]}", needs=("allow_list",)),
    Case(
        "detect follow",
        "crowded",
        "zeek",
        "detect {f.model} - --follow",
        None,
        ("models",),
        bounded=True,
    ),
    *map(_alerts_as, ("eve", "ocsf", "ecs", "syslog", "text")),
    _detect(
        "output json", options="--json", call=lambda f: botsieve.detect(f.model, f.input).to_json()
    ),
    _detect("output report", options="--report {f.out}/report.html", call=_report),
    *(
        _detect_with(f"output scores {s}", "scores", f"{{f.out}}/scores.{s}")
        for s in ("csv", "parquet")
    ),
    *map(_export, ("csv", "parquet")),
    *(_format(source, floor) for source, floor in _FORMATS.items()),
    _format("small_files", "each_file", most=2_000_000),
    _format("capture", "nfstream", most=2_000_000),
    _format("nfcapd", "nfdump", most=2_000_000),
    _inspect("inspect crowded", "labelled", "zeek"),
    _inspect("inspect spoofed", "spoofed", "zeek"),
    _inspect(
        "inspect windows", "crowded", "zeek_to_parquet", "--windows --export {f.out}/flows.parquet"
    ),
    _inspect(
        "inspect label rules",
        "spoofed",
        "zeek",
        "--labels {f[label_rules]}",
        needs=("label_rules",),
        labels="{f[label_rules]}",
    ),
    Case(
        "evaluate",
        "labelled",
        "zeek",
        "evaluate {f.model} {f.input}",
        lambda f: botsieve.load(f.model).evaluate(f.input),
        ("models",),
    ),
    Case(
        "train baseline",
        "clean",
        "zeek",
        "train --baseline {f.input} --out {f.out}/model",
        lambda f: botsieve.train(baseline=f.input, out=f.out / "model"),
    ),
    Case(
        "train baseline spoofed",
        "addresses",
        "zeek",
        "train --baseline {f.input} --out {f.out}/model",
        lambda f: botsieve.train(baseline=f.input, out=f.out / "model"),
        bounded=True,
    ),
    Case(
        "train ensemble",
        "labelled",
        "xgboost",
        "train {f.input} --out {f.out}/model",
        lambda f: botsieve.train(f.input, out=f.out / "model"),
    ),
    Case(
        "simulate",
        "labelled",
        "local_training",
        f"simulate {{f.input}} --clients {{f.clients}} --rounds {ROUNDS}",
        lambda f: botsieve.simulate(f.input, clients=f.clients, rounds=ROUNDS),
    ),
    Case("mark list", "state", "history", "mark --state {f.input}", needs=_STATE["needs"]),
    Case(
        "mark",
        "state",
        "history",
        "mark {f.incident} --as scan --state {f.input}",
        lambda f: botsieve.mark(f.incident, "scan", f.input),
        **_STATE,
    ),
    Case(
        "baseline update",
        "state",
        "unzip",
        "baseline update {f.model} --state {f.input}",
        lambda f: botsieve.update_baseline(f.model, f.input),
        _STATE["needs"],
    ),
    Case(
        "demo",
        None,
        "import numpy, polars, numba, sklearn.ensemble, matplotlib.figure",
        "demo --out {f.out}/demo",
        rows=ONCE,
    ),
    *map(_reproduce, ("fedsecure", "ga-ensemble")),
    _federation("init", "{f.out}/federation --host 127.0.0.1"),
    _federation("status", "{f[federation]} --report {f.out}/status.html"),
    _federation("join", "{f[federation]}/site.invite {f.input} --show", "labelled", "zeek"),
    _fleet("status"),
    _fleet("incidents"),
    *map(_onnx, ("network", "ensemble")),
    Case(
        "flower",
        None,
        "import cryptography.x509, pydantic, typer",
        "flower {f.out}/app --folder {f[federation]}",
        None,
        ("federation",),
        ONCE,
    ),
    *SITE_CASES,
]
BY_NAME = {case.name: case for case in CASES}
