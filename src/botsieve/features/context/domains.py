"""Who stands behind a name. The public suffix list says where one owner's names end."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ...flows.repeats import once_each

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

HOST_NAME = r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]+"  # a pattern, for Python and Polars alike
_LONGEST = 253
# A label of letters and digits that change places often is an account's number, not a word.
_ACCOUNT = re.compile(r"(?=[a-z0-9-]{10})[a-z-]*\d+[a-z]+")
_DYNAMIC_DNS = re.compile(r"dyn|ddns|dns\.org")  # among the suffixes of one such provider


def domains_of(names: pl.Series) -> pl.Series:
    """The registrable domain of each name: `example.co.uk` for `www.example.co.uk`."""
    return once_each(_domains_of, names)


def _domains_of(names: pl.Series) -> pl.Series:
    # Unless a rule of the list reaches them, the last two labels are the domain.
    ends = names.str.extract(r"([^.]+\.[^.]+)$")
    reached, deeper = _rule_ends(), []
    for end in ends.drop_nulls().unique().to_list():
        if end in reached or end[end.index(".") :] in reached:
            deeper.append(end)
    domains = ends.fill_null(names)
    if deeper:
        at = ends.is_in(deeper).arg_true()
        domains.scatter(at, _for_each(names.gather(at), domain_of))
    return domains


def parties_of(names: pl.Series) -> pl.Series:
    return _for_each(names, party_of)


@lru_cache(maxsize=16_384)
def domain_of(name: str) -> str:
    """A name that has no such domain, as a bare host name has none, stands for itself."""
    # What comes before an empty label must not hide the domain.
    return _suffixes().privatesuffix(name.rpartition("..")[2].lstrip(".")) or name


def is_public(suffix: str) -> bool:
    """Whether the list has it. It has no ending that a site makes up for its own hosts."""
    return _suffixes().is_public(suffix) and bool(_suffixes().publicsuffix(suffix, False))


def is_for_hosting(suffix: str) -> bool:
    """Whether a cloud or CDN makes up its customers' names below it, as dynamic DNS does not."""
    return suffix in _hosting_suffixes() or suffix.partition(".")[2] in _hosting_suffixes()


@cache
def suffix_list() -> str:
    """Its whole text."""
    from publicsuffixlist import PSLFILE

    return Path(PSLFILE).read_text("utf-8")


@lru_cache(maxsize=16_384)
def party_of(name: str) -> str:
    """The name's domain, or the whole name where that domain lets out names to its customers.

    Otherwise anyone could pass for a device's maker by renting from the same cloud.
    """
    domain = domain_of(name)
    is_rented = domain in _hosting_domains() or _ACCOUNT.match(name)
    return name if is_rented else domain


def as_in_dns(name: str) -> str:
    """A name in another script, as traffic spells it."""
    with suppress(UnicodeError):
        return name.encode("idna").decode()
    return name


def is_shared(name: str) -> bool:
    """Whether the names below it have many owners, as below `co.uk` or a hosting service."""
    return _suffixes().privatesuffix(name) is None or name in _hosting_domains()


def covers(domain: str, name: str) -> bool:
    """Whether the name is the domain, or lies below it and has the same owner."""
    if name == domain or not name.endswith(f".{domain}"):
        return name == domain
    return not is_shared(domain) and domain_of(name) == domain_of(domain)


def is_public_domain(name: str) -> bool:
    """Whether it is spelt as a host's name, and could be one owner's on the Internet."""
    top = name.rpartition(".")[2]
    if len(name) > _LONGEST or not re.fullmatch(HOST_NAME, name) or is_shared(name):
        return False
    # Examples and tests must work as real names do.
    known = _suffixes().publicsuffix(top, accept_unknown=False) or top in ("example", "test")
    return bool(known) and top != "arpa" and domain_of(name) != "fritz.box"


def _for_each(names: pl.Series, change: Callable[[str], str]) -> pl.Series:
    def changed(some: pl.Series) -> pl.Series:
        return pl.Series(some.name, [name and change(name) for name in some.to_list()], pl.String)

    return once_each(changed, names)


@cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@cache
def _hosting_domains() -> frozenset[str]:
    """Those that have public suffixes below them. The list has only some of each one's."""
    parents = {rule.strip("*!.").partition(".")[2] for rule in _rules(_private_part())}
    return frozenset(domain_of(parent) for parent in parents if "." in parent)


@cache
def _hosting_suffixes() -> frozenset[str]:
    owners = (_rules(paragraph) for paragraph in _private_part().split("\n\n"))
    hosting = (rules for rules in owners if not any(map(_DYNAMIC_DNS.search, rules)))
    return frozenset(rule.strip("*!.") for rules in hosting for rule in rules)


@cache
def _rule_ends() -> frozenset[str]:
    """The last two labels of each longer rule, in both spellings; `.ck` stands for `*.ck`."""
    ends = {".".join(rule.lstrip("!").split(".")[-2:]) for rule in _rules(suffix_list())}
    ends |= {end.encode("idna").decode() for end in ends if not end.isascii()}
    return frozenset(end.lstrip("*") for end in ends if "." in end)


def _private_part() -> str:
    return suffix_list().partition("BEGIN PRIVATE DOMAINS")[2].partition("\n")[2]


def _rules(text: str) -> list[str]:
    return re.findall(r"(?m)^[^/\s]+", text)
