"""What every page says of commands, names and other pages is true of the code."""

import configparser
import re
import shlex
from itertools import takewhile

import click
import pytest
from manual import reference
from manual.pages import MANUAL, PAGES, ROOT, blocks, page_id, prose

COMMANDS = reference.commands()
every_page = pytest.mark.parametrize("page", PAGES, ids=page_id)


def command_named_by(words):
    name = next((name for name in COMMANDS if words[: name.count(" ") + 1] == name.split()), None)
    return (COMMANDS[name], words[name.count(" ") + 1 :]) if name else (None, words)


def options_of(*commands):
    return {name for c in commands for p in c.params for name in (*p.opts, *p.secondary_opts)}


def parse(words):
    """Check a command line as the command would, without running it or its callbacks."""
    command, arguments = command_named_by(words)
    if words not in (["--help"], ["--version"]):
        assert command, words
        context = click.Context(command)
        given, unexpected, _ = command.make_parser(context).parse_args(arguments)
        assert not unexpected
        for parameter in command.params:
            value = given.get(parameter.name)
            if isinstance(value, str | list | tuple) and value:
                parameter.type_cast_value(context, value)
            else:
                assert not parameter.required, f"{parameter.name} is missing from {words}"


def calls_in(words):
    """The arguments of each `botsieve` that a line of shell runs."""
    for place, word in enumerate(words):
        begins = place == 0 or words[place - 1] in ("&&", "|", ";")
        if (begins and word == "botsieve") or re.fullmatch(r"\S+/bin/botsieve", word):
            yield list(takewhile(lambda each: each[:1] not in set("|&;<>)"), words[place + 1 :]))


@every_page
def test_each_command_line_parses(page):
    for block in blocks(page):
        if block.language == "python":
            compile(block.code, page.name, "exec")
        for words in block.lines() if block.language == "sh" else ():
            for call in calls_in(words):
                parse(call)


@pytest.mark.parametrize(
    "line",
    [
        "simulat flows.csv",
        "simulate",
        "simulate flows.csv --round 3",
        "simulate flows.csv --rounds many",
        "detect site.botsieve conn.log --format xml",
        "federation status fed other",
    ],
)
def test_a_wrong_line_would_be_caught(line):
    (call,) = calls_in(f"cd examples && botsieve {line} | head".split())
    with pytest.raises((AssertionError, click.UsageError)):
        parse(call)


@pytest.mark.parametrize("unit", sorted(ROOT.glob("docs/systemd/*.service")), ids=page_id)
def test_each_service_starts_a_line_that_parses(unit):
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(unit)
    (call,) = calls_in(shlex.split(settings["Service"]["ExecStart"]))
    parse(call)


@every_page
def test_each_option_in_the_text_exists(page):
    if page.name == "CHANGELOG.md":
        return  # It may name options that are gone.
    scripts = "".join(file.read_text() for file in ROOT.glob("[bf]*/*.py"))  # benchmarks, fuzz
    anywhere = options_of(*COMMANDS.values()) | set(re.findall(r'"(--[\w-]+)', scripts))
    for span in re.findall(r"`([^`]+)`", prose(page)):
        words = span.removeprefix("botsieve ").split()
        command, _ = command_named_by(words)
        if command or span.startswith("--"):
            known = (options_of(command) if command else anywhere) | {"--help", "--version"}
            assert set(re.findall(r"--[a-z][\w-]*", span)) <= known, span


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@every_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(([^)#]+)", prose(ROOT / "README.md")))
    assert {str(page.relative_to(ROOT)) for page in PAGES} - linked == {"README.md"}


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_reference_is_that_of_the_code(page):
    assert (reference.DOCS / page).read_text() == reference.written(page), "run `make reference`"


def test_the_hand_written_manual_is_under_22_000_words():
    """Words are counted as by `wc -w`. Of a reference page, only the introduction counts."""
    texts = (
        page.read_text().split(reference.MARKER)[0]
        if page.name in reference.PAGES
        else page.read_text()
        for page in MANUAL
    )
    assert sum(len(text.split()) for text in texts) < 22_000


def test_the_manual_links_each_table_of_results():
    text = "".join(map(prose, MANUAL))
    assert {table.name for table in ROOT.glob("docs/results/*")} == set(
        re.findall(r"\(results/([\w.-]+)\)", text)
    )


def test_the_pages_that_the_code_names_exist():
    files = [
        file
        for pattern in ("src/**/*.py", "benchmarks/*.py", "examples/*.*", "fuzz/*.*")
        for file in ROOT.glob(pattern)
    ]
    named = {
        m for file in files for m in re.findall(r"\b(docs/[\w-]+\.md)#?([\w-]*)", file.read_text())
    }
    assert named
    for page, anchor in named:
        assert anchor in ["", *anchors(ROOT / page)], page
