"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    code: str
    runs: bool  # false under a line `<!-- not run: REASON -->`

    def lines(self):
        """The words of each line of shell, with its operators as words of their own."""
        for line in self.code.replace("\\\n", "").splitlines():
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            if words := list(lexer):
                yield words


def blocks(page):
    found = _BLOCK.findall(page.read_text())
    return [Block(language, code, not marked) for marked, language, code in found]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def page_id(page):
    return page.name
