"""The container's files name commands and files that exist."""

import json
import re

import yaml
from manual.pages import ROOT
from manual.test_pages import parse

RECIPE = (ROOT / "Containerfile").read_text()


def test_each_command_parses():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    default = json.loads(re.search(r"(?m)^CMD (.*)", RECIPE)[1])
    for command in default, *(service["command"] for service in services.values()):
        parse(command)


def test_the_builder_is_given_just_what_is_copied():
    copied = " ".join(re.findall(r"(?m)^COPY (?!--)(.*) \S+$", RECIPE)).split()
    assert copied == re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    assert all((ROOT / name).exists() for name in copied)
