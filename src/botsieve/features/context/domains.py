"""Who stands behind a name. The public suffix list says where one owner's names end."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

# A label of letters and digits that change places often is an account's number, not a word.
_ACCOUNT = re.compile(r"(?=[a-z0-9-]{10})[a-z-]*\d+[a-z]+")


def domains_of(names: pl.Series) -> pl.Series:
    """The registrable domain of each name: `example.co.uk` for `www.example.co.uk`."""
    return _for_each(names, domain_of)


def parties_of(names: pl.Series) -> pl.Series:
    return _for_each(names, party_of)


def domain_of(name: str) -> str:
    """A name that has no such domain, as a bare host name has none, stands for itself."""
    return _suffixes().privatesuffix(name) or name


@lru_cache(maxsize=16_384)
def party_of(name: str) -> str:
    """The name's domain, or the whole name where that domain lets out names to its customers.

    Otherwise anyone could pass for a device's maker by renting from the same cloud.
    """
    domain = domain_of(name)
    is_rented = domain in _hosting_domains() or _ACCOUNT.match(name)
    return name if is_rented else domain


def _for_each(names: pl.Series, change: Callable[[str], str]) -> pl.Series:
    distinct = names.drop_nulls().unique()
    changed = pl.Series([change(name) for name in distinct.to_list()], dtype=pl.String)
    return names.replace_strict(distinct, changed, default=None, return_dtype=pl.String)


@cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@cache
def _hosting_domains() -> frozenset[str]:
    """Those that have public suffixes below them. The list has only some of each one's."""
    from publicsuffixlist import PSLFILE

    rules = Path(PSLFILE).read_text("utf-8").partition("BEGIN PRIVATE DOMAINS")[2].splitlines()
    parents = {rule.strip("*!. ").partition(".")[2] for rule in rules if "//" not in rule}
    return frozenset(domain_of(parent) for parent in parents if "." in parent)
