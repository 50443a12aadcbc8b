"""Reads `--rename`. Importing this module loads no library."""

from ..errors import require


def renaming(given: str) -> tuple[str, str]:
    ours, _, theirs = (part.strip().lower() for part in given.partition("="))
    require(bool(ours and theirs), "--rename", "OURS=THEIRS", given)
    return ours, theirs
