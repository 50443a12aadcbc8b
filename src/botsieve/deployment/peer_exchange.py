"""Gathers the peers that sites have chosen to share, and hands them to every gateway."""

import time
from collections.abc import Mapping

from ..errors import InputError
from ..federation.messages import Offer, SharePeers
from ..federation.replies import ask
from ..site_state.shared_peers import SharedPeers, fit_to_share
from ..storage.files import replacing
from ..transport import wire
from . import log
from .cohort import RemoteCohort
from .folder import Folder

PAUSE_SECONDS = 10.0  # between two offers of one site, and before another try at one that failed


class PeerExchange:
    """An offer stands, also while its site is away, until it is changed or the site revoked."""

    def __init__(self, cohort: RemoteCohort, folder: Folder) -> None:
        self._cohort, self._folder = cohort, folder
        try:
            shared = SharedPeers.read(folder.peers)
        except InputError as error:
            log.warning("%s The sites will offer their peers again.", error)
            shared = SharedPeers()
        self._offers = dict(shared.sources)  # these two are by source
        self._tokens: dict[str, str] = {}
        self._published = self._saved = shared.to_bytes()
        self._next_offer: dict[str, float] = {}
        self._next_try: dict[str, float] = {}
        self._next_turn = 0.0

    def turn(self, keys: Mapping[str, str]) -> None:
        """`keys` are those of the admitted sites."""
        if (began := time.monotonic()) < self._next_turn:
            return
        sources = {site: _source(key) for site, key in keys.items()}
        offers = {each: self._offers[each] for each in sources.values() if each in self._offers}
        offers |= self._gather(sources)
        if offers != self._offers:
            self._offers, self._published = offers, SharedPeers.of(offers).to_bytes()
        self._save()
        self._hand_out()
        # As long again is left for training, however often sites change their offers.
        self._next_turn = 2 * time.monotonic() - began

    def _gather(self, sources: Mapping[str, str]) -> dict[str, list[str]]:
        now, offers, changed = time.monotonic(), dict[str, list[str]](), {}
        for site, seen in self._cohort.reachable().items():
            if site not in sources:
                continue
            if not seen.offer and self._offers.get(sources[site]):
                offers[sources[site]], self._tokens[sources[site]] = [], ""
            elif seen.offer != self._tokens.get(sources[site], ""):
                changed[site] = seen.offer
        asked = [site for site in changed if now >= self._next_offer.get(site, 0)]
        self._next_offer |= dict.fromkeys(asked, now + PAUSE_SECONDS)
        for site, reply in ask(self._cohort, dict.fromkeys(asked, SharePeers())).replies.items():
            assert isinstance(reply, Offer)
            offers[sources[site]] = fit = fit_to_share(reply.peers)
            self._tokens[sources[site]] = changed[site]
            log.info("%s shares %d peers, of %d offered.", site, len(fit), len(reply.peers))
        return offers

    def _hand_out(self) -> None:
        now, current = time.monotonic(), wire.fingerprint(self._published)
        sound = {current, *[""] * (not any(self._offers.values()))}
        lacking = {
            site: seen
            for site, seen in self._cohort.reachable().items()
            if seen.peers not in sound
            if now >= self._next_try.get(f"{site} {current}", 0)
        }
        self._next_try = {key: at for key, at in self._next_try.items() if at > now}
        self._next_try |= {f"{site} {current}": now + PAUSE_SECONDS for site in lacking}
        for site in ask(self._cohort, dict.fromkeys(lacking, SharePeers(self._published))).replies:
            lacking[site].peers = current

    def _save(self) -> None:
        if self._saved is not self._published:
            self._saved = self._published
            try:
                with self._folder.changing(), replacing(self._folder.peers, secret=True) as file:
                    file.write(self._published)
            except OSError as error:
                log.warning("%s After a restart, sites will offer their peers again.", error)


def _source(key: str) -> str:
    """An anonymous id for a site's shared peers. No other site knows the key that it hashes."""
    return wire.fingerprint(f"shared peers {key}".encode())[:16]
