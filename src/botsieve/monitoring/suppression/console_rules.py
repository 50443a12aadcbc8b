"""Joins what was decided in the console to the user's own allow-list."""

from dataclasses import replace

from ...errors import InputError, warn
from ...site_state.edits import Edits
from .allow_list import AllowList, checked_rule


def with_edits(allow: AllowList, edits: Edits) -> AllowList:
    """The user's rules may then also name a device as the console does."""
    rules = []
    for timed in edits.in_force():
        entry = {**timed.conditions, "expires": timed.expires.isoformat()}
        where = f"The console's rule for incident {timed.incident}"
        try:
            rules.append(checked_rule(entry, where, allow.behaviours))
        except InputError as error:  # as for the behaviour of an analyser that has been removed
            warn(f"{error} It is left out.")
    return replace(allow, rules=(*allow.rules, *rules), names=edits.names)
