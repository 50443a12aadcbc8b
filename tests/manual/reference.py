"""Writes the reference pages from the code. `make reference` runs it."""

import ast
import inspect
import pkgutil
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import click
import typer

import botsieve
from botsieve.cli.app import app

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
    "A rule": [
        *(f"federation.rules.base:{name}" for name in ("Round", "Verdict", "Needs")),
        "federation.recipe:Plan",
        "federation.messages:Summary",
        *(f"federation.evidence:{name}" for name in ("Review", "ClaimedRows", "EncodedRows")),
    ],
    "An attack": [
        *(f"attacks.base:{name}" for name in ("View", "Coalition", "CoalitionTraining")),
        "attacks.trigger:Trigger",
        *(f"federation.messages:{n}" for n in ("Schema", "Description", "Appraise", "Appraisal")),
    ],
    "A model": [f"models.learner:{name}" for name in ("Learner", "Batches", "Descent")],
    "Rows": ["flows.record:Traffic", "flows.io.spool:Spool", "features.encoder:Encoder"],
}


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
        [(f"[`{name}`](#{name.replace(' ', '-')})", _prose(c.help)) for name, c in every.items()],
    )
    for name, command in every.items():
        needed = [_spelled(p) for p in command.params if p.required or _is_argument(p)]
        yield f"## {name}"
        yield f"`{' '.join(['botsieve', name, *needed])}`"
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
            member = pkgutil.resolve_name(f"botsieve.{place}")
            yield from _function(f"botsieve.{place.replace(':', '.')}", member)


def plugin_reference():
    for title, places in HANDED.items():
        yield f"## {title}"
        for place in places:
            kind = pkgutil.resolve_name(f"botsieve.{place}")
            yield f"### {kind.__name__}"
            described = ast.get_docstring(ast.parse(inspect.getsource(kind)).body[0]) or ""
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


PAGES = {"commands.md": command_reference, "api.md": api_reference, "plugins.md": plugin_reference}


def written(page):
    introduction, _ = (DOCS / page).read_text().split(MARKER)
    return introduction + MARKER + "".join(f"\n{part}\n" for part in PAGES[page]())


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(written(page))
