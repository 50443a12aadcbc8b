"""Which SuperNodes are sites. Registering one under a name stands in for `federation invite`."""

from collections.abc import Iterable
from typing import Any

from ..deployment import log
from ..deployment.admin import MAX_SITES
from ..deployment.documents import Roster, Seat, now, site_name
from ..deployment.folder import CurrentRoster, Folder
from ..errors import InputError


class Seating:
    """The roster ties each name to its first key, so no later node inherits a site's standing."""

    def __init__(self, folder: Folder, roster: CurrentRoster) -> None:
        self._folder, self._roster = folder, roster
        self._complaints: dict[int, str] = {}

    def admit(self, nodes: Iterable[Any]) -> dict[str, int]:
        """Each site's node, among those that `Grid.get_nodes` lists."""
        sites = {}
        for node in sorted(nodes, key=lambda node: (node.name, node.node_id)):
            key = node.public_key.decode("ascii", errors="ignore")
            try:
                if _is_new(self._roster(), node.name, key):
                    self._seat(node.name, key)
                sites[node.name] = node.node_id
            except (InputError, OSError) as error:
                if self._complaints.get(node.node_id) != str(error):
                    log.warning("Leaving out node %d. %s", node.node_id, error)
                self._complaints[node.node_id] = str(error)
        return sites

    def _seat(self, name: str, key: str) -> None:
        with self._folder.changing():
            roster = self._folder.read_roster()
            if _is_new(roster, name, key):
                roster.sites[name] = Seat(key=key, invited=now())
                roster.write(self._folder.roster)


def _is_new(roster: Roster, name: str, key: str) -> bool:
    """Raise InputError if the node may not take part."""
    if (seat := roster.sites.get(name)) and seat.key == key and not seat.revoked:
        return False
    if not (name and key):
        raise InputError("It has no name. Give it one with `flwr supernode register --name`.")
    site_name(name)
    for other, seat in roster.sites.items():
        if seat.key == key:
            whose = f"{other}, which is revoked" if seat.revoked else other
            raise InputError(f"Its key is that of {whose}.")
        if other.casefold() == name.casefold() and not seat.revoked:
            raise InputError(f"{other} has another key. To give it this one, revoke it first.")
    if len(roster.keys) >= MAX_SITES:
        raise InputError(f"A federation takes at most {MAX_SITES:,} sites.")
    return True
