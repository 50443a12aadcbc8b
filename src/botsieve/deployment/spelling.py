"""One name for a class that sites spell in several ways."""

from collections.abc import Iterable

_MOST_PUNCTUATION = 16  # or a site could pad a name, and have every other site's take that size


def respell(names: Iterable[str], agreed: Iterable[str]) -> dict[str, str]:
    """Each name's agreed spelling: the first that differs only in case, spaces or punctuation."""
    names = list(names)
    first: dict[str, str] = {}
    for name in (*agreed, *names):
        first.setdefault(_letters(name), name)
    return {name: first[_letters(name)] for name in names}


def _letters(name: str) -> str:
    folded = name.casefold()
    letters = "".join(filter(str.isalnum, folded))
    return letters if letters and len(folded) - len(letters) <= _MOST_PUNCTUATION else name
