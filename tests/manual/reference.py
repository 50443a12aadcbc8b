"""Writes the reference pages from the code. `make reference` runs it."""

import ast
import inspect
import json
import pkgutil
import re
from collections import defaultdict
from dataclasses import MISSING, fields
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import typer

import botsieve
from botsieve import plugins
from botsieve.attacks.base import Attack
from botsieve.cli.app import app
from botsieve.federation.recipe import RECIPES
from botsieve.federation.rules.base import Rule
from botsieve.flower_app.config import NodeConfig, RunConfig
from botsieve.flows import record
from botsieve.flows.collector.losses import CAUSES
from botsieve.flows.parsing.recognition import formats
from botsieve.monitoring.behaviours import BEHAVIOURS
from botsieve.monitoring.outputs.metrics import CollectorGauges, Gauges
from botsieve.simulation.summary import FIGURES
from botsieve.watching.settings import WatchSettings

DOCS = Path(__file__).resolve().parents[2] / "docs"
MARKER = "<!-- `make reference` writes the rest of this page from the code. -->\n"

# Public besides `botsieve.__all__`.
ELSEWHERE = {
    "Marks": ["monitoring.marking:find", "monitoring.marking:overview"],
    "A federation": [
        *(f"deployment.admin:{n}" for n in ("init", "invite", "revoke", "approve", "withdraw")),
        "deployment.serving:serve",
        "deployment.status:status",
        "deployment.reported_incidents:reported_incidents",
        "deployment.reported_incidents:at_several_sites",
        "deployment.rollback:rollback",
        *(f"gateway.api:{name}" for name in ("join", "joined", "disclose")),
    ],
}
SHARED = {"Input": "input", "Devices": "device"}  # panels of options that stand once
METHODS = {
    "Detector": ["score", "evaluate", "save"],
    "FederatedClassifier": ["fit", "predict", "predict_proba"],
}
# What plug-ins are handed and give back, by heading.
HANDED = {
    "A format": ["flows.formats.base:Format"],
    "An analyser": ["monitoring.analysers.base:Analyser"],
    "A rule": [
        *(f"federation.rules.base:{name}" for name in ("Rule", "Round", "Verdict", "Needs")),
        "federation.recipe:Plan",
        "federation.messages:Summary",
        *(f"federation.evidence:{name}" for name in ("Review", "ClaimedRows", "EncodedRows")),
    ],
    "An attack": [
        *(f"attacks.base:{name}" for name in ("Attack", "View", "Coalition", "CoalitionTraining")),
        "attacks.trigger:Trigger",
        *(f"federation.messages:{n}" for n in ("Schema", "Description", "Appraise", "Appraisal")),
    ],
    "A model": [f"models.learner:{name}" for name in ("Learner", "Batches", "Descent")],
    "Rows": ["flows.record:Traffic", "flows.io.spool:Spool", "features.encoder:Encoder"],
}
# The keys of settings that are not spelt as their option or argument is.
OPTION_OF_KEY = {
    "input": "inputs",
    "folder": "directory",
    "files": "files",
    "format": "--input-format",
}
SUMMARIES = ("summaries", "poisoned")
# A rule or an attack stands under the first of these base classes that it has.
RULE_FAMILIES = {
    "Rules that need an anchor": "federation.rules.anchored:Anchored",
    "Rules that wrap another": "federation.rules.wrapper:Mixer",
    "Rules that expect a number of attackers": "federation.rules.tolerant:Tolerant",
    "Averages": "federation.rules.fedavg:FedAvg",
}
ATTACK_FAMILIES = {
    "Backdoors": "attacks.backdoor:Backdoor",
    "Attacks that know the honest updates": "attacks.omniscient:Omniscient",
    "Schedules": "attacks.schedules:Schedule",
    "Lies about the rows": "attacks.wrapper:Wrapper",
}
# What the functions of the API take as `**options`, and what they return.
OPTIONS = [
    "flows.options:ReadOptions",
    "features.site_options:SiteOptions",
    "training.options:TrainOptions",
]
# Members of these options and results that only botsieve itself is to use.
INTERNAL = {
    "keep", "keep_rest", "block_bytes", "as_records", "by_time", "reads_tables", "several(name)",
    "timeline", "moments",
}  # fmt: skip
RESULTS = [
    "flows.inspection:Inspection",
    "training.result:Training",
    "monitoring.summary:Detection",
    *(f"monitoring.alerts:{name}" for name in ("Alert", "Peer")),
    "onnx_export.api:Export",
    *(f"simulation.result:{name}" for name in ("Run", "Simulation")),
    "simulation.summary:Grid",
    "papers.document:Document",
    *(f"deployment.status:{name}" for name in ("Status", "SiteStatus")),
]


def commands(command=None, path=()):
    """Each command that does something, by the words that name it."""
    command = command or typer.main.get_command(app)
    if not isinstance(command, click.Group):
        return {" ".join(path): command}
    context = click.Context(command)
    members = (
        (name, command.get_command(context, name)) for name in command.list_commands(context)
    )
    return {k: v for name, each in members for k, v in commands(each, (*path, name)).items()}


def command_reference():
    every = dict(sorted(commands().items()))
    panels = {name: _panels(command) for name, command in every.items()}
    shared = {
        title: max((each.get(title, []) for each in panels.values()), key=len) for title in SHARED
    }
    yield _table(
        ["Command", "What it does"],
        [(f"[`{name}`](#{_anchor(name)})", _paragraphs(c.help)[0]) for name, c in every.items()],
    )
    for name, command in every.items():
        needed = [_spelled(p) for p in command.params if p.required or _is_argument(p)]
        yield f"## {name}"
        yield f"`{' '.join(['botsieve', name, *needed])}`"
        yield from _paragraphs(command.help)[1:]
        own = [rows for title, rows in panels[name].items() if rows != shared.get(title)]
        if rows := [row for rows in own for row in rows]:
            yield _table(["Argument or option", "Default", "Meaning"], rows)
        if common := [title for title, rows in shared.items() if panels[name].get(title) == rows]:
            links = (f"the [{SHARED[title]} options](#{SHARED[title]}-options)" for title in common)
            yield f"It also takes {' and '.join(links)}."
    for title, rows in shared.items():
        yield f"## {SHARED[title].capitalize()} options"
        yield _table(["Option", "Default", "Meaning"], rows)


def _panels(command):
    panels = defaultdict(list)
    for parameter in command.params:
        if not parameter.hidden and (parameter.help or not _is_argument(parameter)):
            panels[parameter.rich_help_panel].append(_row(parameter))
    return panels


def _row(parameter):
    meaning = _prose(parameter.help or "")
    if parameter.multiple and "repeated" not in meaning:
        meaning += " May be repeated."
    default = parameter.default
    shown = "" if default is None or default is False else f"`{default}`"
    return f"`{_spelled(parameter)}`", "required" if parameter.required else shown, meaning


def _is_argument(parameter):
    return isinstance(parameter, click.Argument)


def _spelled(parameter):
    value = parameter.metavar or "|".join(getattr(parameter.type, "choices", ()))
    value = value or ("N" if "integer" in parameter.type.name else parameter.name.upper())
    if _is_argument(parameter):
        return value
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"


def api_reference():
    public = {name: getattr(botsieve, name) for name in sorted(botsieve.__all__)}
    yield "## Functions"
    for name, member in public.items():
        if inspect.isfunction(member):
            yield from _function(name, member)
    yield "## Classes"
    for name, member in public.items():
        if inspect.isclass(member):
            yield f"### {name}"
            yield _prose(member.__doc__)
        if member is botsieve.FederatedClassifier:
            yield f"`{name}{_parameters(member)}`"
        for method in METHODS.get(name, ()):
            yield from _method(method, getattr(member, method))
    for title, places in ELSEWHERE.items():
        yield f"## {title}"
        for place in places:
            member = _resolved(place)
            yield from _function(f"botsieve.{place.replace(':', '.')}", member)
    for title, places in {"Options": OPTIONS, "Results": RESULTS}.items():
        yield f"## {title}"
        for kind in map(_resolved, places):
            yield f"### {kind.__name__}"
            yield _prose(f"In `{kind.__module__}`. {_own_docstring(kind)}")
            rows = [
                (name, of, said and _sentence(said))
                for name, of, said in members(kind)
                if name.strip("`") not in INTERNAL
            ]
            yield _table(["Member", "Type", "Meaning"], rows)


def rule_reference():
    yield from _methods("federation.rules", Rule, RULE_FAMILIES, "The sieve and other rules")
    yield "## Recipes"
    settings = [vars(recipe) | vars(recipe.plan) for recipe in RECIPES.values()]
    yield _table(
        ["Option", *(f"`{name}`" for name in RECIPES)],
        [
            (f"`{name}`", *(f"`{each[name]}`" for each in settings))
            for name in settings[0]
            if name not in ("plan", "longest", "correction", "frozen")  # which only a rule sets
        ],
    )
    yield "## Figures of a grid"
    yield ", ".join(f"`{name}`" for name in FIGURES)


def attack_reference():
    yield from _methods("attacks", Attack, ATTACK_FAMILIES, "Attacks on rows and updates")


def _methods(package, base, families, others):
    known = plugins.discover(f"botsieve.{package}", base)
    bases = {title: _resolved(place) for title, place in families.items()}
    grouped = {title: {} for title in (others, *families)}
    for name, kind in known.items():
        title = next((title for title in bases if issubclass(kind, bases[title])), others)
        grouped[title][name] = kind
    for title, kinds in grouped.items():
        yield f"## {title}"
        if title in bases and bases[title] not in kinds.values():
            yield from _paragraphs(_own_docstring(bases[title]))
        for name, kind in kinds.items():
            yield f"### {name}"
            yield from _paragraphs(_own_docstring(kind) or inspect.getmodule(kind).__doc__)
            if options := list(_options(kind)):
                yield _table(["Option", "Default", "Notes"], options)


def _options(kind):
    said = {name: text for each in kind.__mro__[-2::-1] for name, _, text in members(each) if text}
    for option in fields(kind):
        # Every attack has `summaries`, so the page's introduction explains it.
        if option.default is not MISSING and (option.name, option.default) != SUMMARIES:
            notes = [_sentence(said[key])] if (key := f"`{option.name}`") in said else []
            if get_origin(option.type) is Literal:
                notes.append(f"One of {', '.join(f'`{c}`' for c in get_args(option.type))}.")
            yield key, f"`{option.default}`", " ".join(notes)


def format_reference():
    known = formats()
    yield "## Formats"
    for name, kind in sorted(known.items()):
        yield f"### {name}"
        yield _paragraphs(inspect.getmodule(kind).__doc__)[0]
        if columns := dict.fromkeys(n for cell in kind.cells.values() for n in cell.names):
            yield f"It knows the columns {', '.join(f'`{column}`' for column in columns)}."
    yield "## The flow record"
    yield _prose(record.__doc__)
    comments = dict(re.findall(r'^ +"(\w+)": pl\..*# (.*)', inspect.getsource(record), re.M))
    yield _table(
        ["Field", "Type", "Models see it", "Notes"],
        [
            (
                f"`{name}`",
                f"`{kind.base_type()}`",
                "yes" if name in record.MEASURES else "no",
                _sentence(comments[name]) if name in comments else "",
            )
            for name, kind in record.RECORD.items()
        ],
    )
    yield f"`STATES` are Zeek's: {', '.join(f'`{state}`' for state in record.STATES)}."


def alert_reference():
    yield "## Behaviours"
    yield _table(
        ["Behaviour", "Signature id", "Title", "Usual severity", "ATT&CK", "What to do"],
        [
            (
                f"`{name}`",
                str(kind.signature_id),
                kind.title,
                kind.severity.word,
                kind.technique or "",
                kind.advice and _sentence(kind.advice),
            )
            for name, kind in BEHAVIOURS.items()
        ],
    )
    yield "## Metrics"
    sample = CollectorGauges(0, {"malformed": 0}, {"192.0.2.1": 0}, {"192.0.2.1": False})
    firsts = ((family, family.samples[0]) for family in Gauges(collector=sample).collect())
    yield _table(
        ["Metric", "Label", "Meaning"],
        [(f"`{one.name}`", " ".join(one.labels), family.documentation) for family, one in firsts],
    )
    yield "## Causes of dropped NetFlow"
    yield _table(
        ["Cause", "Raises `flows-lost`", "What happened"],
        [
            (f"`{name}`", "yes" if cause.is_loss else "no", _sentence(f"{unit}s {explanation}"))
            for name, cause in CAUSES.items()
            for unit, explanation, _ in [cause]
        ],
    )


def setting_reference():
    every = commands()
    for title, settings, command, prefix in (
        ("The settings file of watch", WatchSettings, "watch", ""),
        ("A Flower run", RunConfig, "federation serve", ""),
        ("A Flower node", NodeConfig, "federation join", NodeConfig.prefix),
    ):
        yield f"## {title}"
        yield f"Most keys are options of [`botsieve {command}`](commands.md#{_anchor(command)})."
        helps = {name: p.help for p in every[command].params for name in p.opts}
        rows = []
        for name, field in settings.model_fields.items():
            option = OPTION_OF_KEY.get(name, f"--{name.replace('_', '-')}")
            default = (
                "" if field.default in (None, (), "") else json.dumps(field.default, default=str)
            )
            shown = "required" if field.is_required() else default and f"`{default}`"
            rows.append((f"`{prefix}{field.alias or name}`", shown, _prose(helps[option])))
        yield _table(["Key", "Default", "Meaning"], rows)


def plugin_reference():
    for title, places in HANDED.items():
        yield f"## {title}"
        for place in places:
            kind = _resolved(place)
            yield f"### {kind.__name__}"
            described = _own_docstring(kind)
            yield _prose(f"In `{kind.__module__}`. {described}")
            # A member that the code explains nowhere is internal.
            rows = [
                (name, of, "See above." if name in described and not said else _sentence(said))
                for name, of, said in members(kind)
                if said or name in described
            ]
            yield _table(["Member", "Type", "Meaning"], rows)


def members(kind):
    """A class's public fields, each with its comment, and then its properties and methods."""
    source = inspect.getsource(kind)
    lines = source.splitlines()
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            beside = lines[node.end_lineno - 1][node.end_col_offset :].partition("#")[2]
            above = lines[node.lineno - 2].strip()
            comment = _prose(beside or above.removeprefix("#") * above.startswith("#"))
            yield f"`{node.target.id}`", f"`{_unqualified(ast.unparse(node.annotation))}`", comment
    for name, member in vars(kind).items():
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        # Static and class methods make an instance, which a plug-in is handed ready.
        if inspect.isfunction(function) and (name == "__call__" or not name.startswith("_")):
            spelled = name if is_property else name + _parameters(function)
            returned = _type(inspect.signature(function).return_annotation)
            yield f"`{spelled}`", f"`{returned}`", _prose(function.__doc__ or "")


def _resolved(place):
    return pkgutil.resolve_name(f"botsieve.{place}")


def _own_docstring(kind):
    """Neither an inherited one, nor the signature that a dataclass makes up."""
    return ast.get_docstring(ast.parse(inspect.getsource(kind)).body[0]) or ""


def _anchor(command):
    return command.replace(" ", "-")


def _paragraphs(text):
    """Each on one line, or on a line for each item if it is a list."""
    found = filter(str.strip, re.split(r"\n\s*\n", inspect.cleandoc(text)))
    return ["\n".join(map(_prose, re.split(r"\n(?=- )", each))) for each in found]


def _function(name, function):
    yield f"### {name}"
    yield from _method(name.rpartition(".")[2], function)


def _method(name, function):
    returned = _type(inspect.signature(function).return_annotation)
    yield f"`{name}{_parameters(function)}`" + f" returns `{returned}`." * (returned != "None")
    if function.__doc__:
        yield _prose(function.__doc__)


def _parameters(function):
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def _type(annotation):
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub("[\"']", "", _unqualified(text))


def _unqualified(text):
    return re.sub(r"(\w+\.)+", "", text)


def _prose(text):
    return " ".join(text.split())


def _sentence(text):
    opening = text[0] if text.startswith("float32") else text[0].upper()
    return f"{opening}{text[1:].removesuffix('.')}."


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


PAGES = {
    "commands.md": command_reference,
    "api.md": api_reference,
    "plugins.md": plugin_reference,
    "rules.md": rule_reference,
    "attacks.md": attack_reference,
    "formats.md": format_reference,
    "alerts.md": alert_reference,
    "settings.md": setting_reference,
}


def written(page):
    introduction, _ = (DOCS / page).read_text().split(MARKER)
    return introduction + MARKER + "".join(f"\n{part}\n" for part in PAGES[page]())


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(written(page))
