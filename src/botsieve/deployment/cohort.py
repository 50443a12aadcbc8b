"""The sites of a real federation, as the round loop sees them."""

import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ..errors import InputError
from ..federation.codec import members_of
from ..federation.messages import Failure, Reply, Request, Train, Update
from ..transport import wire
from ..transport.https.hub import Hub
from ..transport.https.listener import Listener
from ..transport.presence import Presence
from . import certificates, log
from .documents import FederationSettings, Roster
from .folder import Folder

RENEWAL_CHECK_SECONDS = 3600.0
_AT_ONCE = 100  # so that a deadline need not cover the transfers of a thousand sites
_LONGEST_REST = 30  # times as long as the site kept the others waiting
_FORGIVEN_PER_REPLY = 0.1


class RemoteCohort(ABC):
    """Tracks which sites can be asked, and rests those that keep failing. Subclasses send bytes."""

    def __init__(self) -> None:
        self.changed = threading.Event()  # set when a gateway comes, goes or has news
        self.enrolled: Mapping[str, str] = {}  # each site that may train, and its rows' token
        self._misses: dict[str, float] = defaultdict(float)
        self._rests: dict[str, float] = defaultdict(float)

    @abstractmethod
    def presences(self) -> dict[str, Presence]: ...

    @abstractmethod
    def refresh(self) -> None:
        """Called between rounds, and about once a second while there are none."""

    @abstractmethod
    def exchange(self, payloads: Mapping[str, tuple[bytes, int]]) -> dict[str, bytes | Failure]:
        """Hand each site its payload, and collect replies of at most the size given with it."""

    @abstractmethod
    def close(self) -> None: ...

    def reachable(self) -> dict[str, Presence]:
        """Online, and not resting after misses."""
        now, known = time.monotonic(), sorted(self.presences().items())
        return {name: seen for name, seen in known if seen.online and self._rests[name] <= now}

    def sites(self) -> Sequence[str]:
        return [name for name, seen in self.reachable().items() if self._as_summarised(name, seen)]

    def _as_summarised(self, site: str, seen: Presence | None) -> bool:
        """Whether the site still has the rows that it summarised. Others have not been reviewed."""
        return seen is not None and seen.rows == self.enrolled.get(site)

    def ask(self, requests: Mapping[str, Request]) -> Mapping[str, Reply | Failure]:
        names, replies = sorted(requests), {}
        for start in range(0, len(names), _AT_ONCE):
            began = time.monotonic()
            payloads = _encoded({name: requests[name] for name in names[start : start + _AT_ONCE]})
            received = self.exchange(payloads)
            waited = time.monotonic() - began
            for name, data in received.items():
                limit = payloads[name][1]
                reply = data if isinstance(data, Failure) else wire.reply_in(data, limit)
                replies[name] = reply
                self._keep_score(name, reply, waited)
        presences = self.presences()
        for name, reply in replies.items():
            if isinstance(reply, Update) and not self._as_summarised(name, presences.get(name)):
                replies[name] = Failure("its rows changed during the round")
        return replies

    def _keep_score(self, site: str, reply: Reply | Failure, waited: float) -> None:
        """A site that keeps missing sits out for ever longer, or it would set everyone's pace."""
        if not isinstance(reply, Failure):
            self._misses[site] = max(0, self._misses[site] - _FORGIVEN_PER_REPLY)
            return
        misses = self._misses[site] = min(self._misses[site] + 1, 5)
        rest = max(waited, 1) * min(2**misses, _LONGEST_REST) if misses > 1 else 0
        self._rests[site] = time.monotonic() + rest
        log.warning("%s: %s%s", site, reply.reason, f"; it sits out {rest:.0f} s" if rest else "")


class HttpsCohort(RemoteCohort):
    def __init__(self, folder: Folder, roster: Callable[[], Roster], deadline: float) -> None:
        super().__init__()
        settings = FederationSettings.read(folder.settings)
        self._folder, self._host, self._deadline = folder, settings.host, deadline
        self._next_renewal = 0.0
        with folder.changing():
            certificates.renew(folder, settings.host)
        self._hub = Hub(roster, self.changed.set)
        self.listener = Listener(
            self._hub, settings.listen, settings.port, folder.certificate, deadline
        )
        log.info("Listening on port %d of %s.", settings.port, settings.listen or "every address")

    def presences(self) -> dict[str, Presence]:
        return self._hub.presences()

    def refresh(self) -> None:
        if time.monotonic() >= self._next_renewal:
            self._next_renewal = time.monotonic() + RENEWAL_CHECK_SECONDS
            try:
                with self._folder.changing():
                    renewed = certificates.renew(self._folder, self._host)
                if renewed:
                    self.listener.reload_certificate()
                    log.info("Renewed the certificate.")
            except (OSError, InputError) as error:
                log.error("Cannot renew the certificate: %s", error)

    def exchange(self, payloads: Mapping[str, tuple[bytes, int]]) -> dict[str, bytes | Failure]:
        return self.listener.call(self._hub.exchange(payloads, self._deadline))

    def close(self) -> None:
        self.listener.call(self._hub.release())
        self.listener.close()


def _encoded(requests: Mapping[str, Request]) -> dict[str, tuple[bytes, int]]:
    """Most sites get the same request, and packing one takes as long as a site's training."""
    packed: dict[tuple[int, ...], tuple[bytes, int]] = {}
    payloads = {}
    for site, request in requests.items():
        parts = members_of(request)
        if isinstance(request, Train):
            parts |= members_of(parts.pop("plan"))
        key = tuple(map(id, parts.values()))
        if key not in packed:
            packed[key] = wire.encode(request), wire.reply_limit(request)
        payloads[site] = packed[key]
    return payloads
