"""`botsieve.block`: the peers of the incidents that the operator has confirmed."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ...errors import listed, require, warn
from ...features.context.domains import as_in_dns
from ...flows.addresses import canonical
from ...site_state.marks import MarkRecord, read_marks
from ...site_state.store import Store
from ..alerts import moment
from ..incidents.incident import Incident
from ..state_folder import read_store
from .candidates import GONE, BlockCandidate, candidates_of
from .entries import EXCLUDED, MALFORMED, Blocked, BlockList, HeldBack, kind_of
from .safeguards import objections_of_site

MOST_DAYS = 365


def block(
    state: str | Path,
    *,
    days: float = 7,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
) -> BlockList:
    """List the peers of the incidents that are marked as attacks. It changes nothing.

    Each expires `days` after its mark or its incident's last flow, whichever is later. Peers that
    may be innocent are in `held_back`, each with the reason, unless `include` names them. Those
    that `exclude` names are always held back.
    """
    require(0 < days <= MOST_DAYS, "--days", f"above 0 and at most {MOST_DAYS}", days)
    included, excluded = _spelt(include, "--include"), _spelt(exclude, "--exclude")
    now, marks = datetime.now(UTC), read_marks(state)
    offers: list[tuple[datetime, str, BlockCandidate]] = []
    expired = []
    with read_store(state) as store:
        for verdict in (mark.verdict for mark in marks if not mark.benign):
            last, candidates = _offer(verdict, store)
            # A sensor's wrong date must not list a peer for years.
            since = max(verdict.marked, moment(last) if last <= now.timestamp() else verdict.marked)
            if (expires := since + timedelta(days=days)) > now:
                offers += ((expires, verdict.incident, each) for each in candidates)
            else:
                expired.append(verdict.incident)
        peers = {each.peer for *_, each in offers if kind_of(each.peer)}
        of_site = objections_of_site(peers, Path(state), store, marks) if peers else {}
    firm = {each.peer: each.objection for *_, each in offers if each.is_innocent} | of_site
    if strangers := included - peers:
        warn(f"--include changes nothing for {listed(sorted(strangers))}: no such peer is held.")
    blocked, held = dict[str, Blocked](), dict[str, HeldBack]()
    for expires, incident, (peer, objection) in sorted(offers, key=lambda offer: offer[:2]):
        if peer not in peers:
            objection = MALFORMED
        elif any(_overlap(peer, each) for each in excluded):
            objection = EXCLUDED
        else:
            objection = None if peer in included else firm.get(peer, objection)
        if objection is None:
            blocked[peer] = Blocked(peer, expires, incident)
        else:
            held[peer] = HeldBack(peer, incident, objection)
    return BlockList(
        now,
        sorted(blocked.values(), key=lambda each: (each.kind, each.peer)),
        [each for peer, each in held.items() if peer not in blocked],
        expired,
    )


def _offer(verdict: MarkRecord, store: Store) -> tuple[float, Iterable[BlockCandidate]]:
    """The incident as it now stands, since a domain moves to new addresses after the mark too."""
    if rows := store.details("id = ?", verdict.incident):
        incident = Incident.from_row(*rows[0][1:])
        return incident.facts.totals.last, candidates_of(incident)
    return verdict.last, (BlockCandidate(p, GONE) for p in (*(verdict.peers or []), *verdict.names))


def _overlap(one: str, other: str) -> bool:
    return one == other or one.endswith(f".{other}") or other.endswith(f".{one}")


def _spelt(given: str | Sequence[str], option: str) -> set[str]:
    def each_of() -> Iterator[str]:
        for text in [given] if isinstance(given, str) else given:
            peer = canonical(text) or as_in_dns(text.strip().lower().rstrip("."))
            require(kind_of(peer) is not None, option, "one address or domain", text[:80])
            yield peer

    return set(each_of())
