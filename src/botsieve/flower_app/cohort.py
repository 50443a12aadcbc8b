"""The sites of a federation, reached through a SuperLink."""

import math
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from ..deployment import log
from ..deployment.cohort import RemoteCohort
from ..deployment.folder import CurrentRoster, Folder
from ..errors import InputError
from ..federation.messages import Failure
from ..transport.https.protocol import News
from ..transport.presence import Presence
from . import mail
from .envelope import FromSite, ToSite
from .seating import Seating

# A SuperNode says nothing unasked, and starts a process for each message. So a site is asked for
# its news only after this long without a reply, or when it has failed a request.
NEWS_SECONDS = 60.0
RETRY_SECONDS = 15.0  # if it then fails to give any


@dataclass(frozen=True)
class _Call:
    token: str
    limit: int  # of the reply's payload, in bytes
    awaited: mail.Awaited


@dataclass
class _Site:
    node: int
    presence: Presence
    news_due: float = 0.0  # on the monotonic clock
    news_call: _Call | None = None
    complaint: str = ""


class FlowerCohort(RemoteCohort):
    def __init__(self, grid: Grid, folder: Folder, roster: CurrentRoster, deadline: float) -> None:
        super().__init__()
        self._grid, self._roster, self._deadline = grid, roster, deadline
        self._seating = Seating(folder, roster)
        self._sites: dict[str, _Site] = {}

    def presences(self) -> dict[str, Presence]:
        return {name: site.presence for name, site in self._sites.items()}

    def refresh(self) -> None:
        """Training waits for nobody's news, but the sites that are there first begin together."""
        first = not self._sites
        nodes = self._seating.admit(self._grid.get_nodes())
        for name, site in self._sites.items():
            if nodes.get(name) != site.node:
                site.presence.lease, site.news_call, site.news_due = -math.inf, None, 0.0
        for name, node in nodes.items():
            self._sites.setdefault(name, _Site(node, Presence())).node = node
        free = [name for name in nodes if not self._sites[name].news_call]
        due = [name for name in free if time.monotonic() >= self._sites[name].news_due]
        calls = self._call(dict.fromkeys(due, (b"", 0)))
        for name, call in calls.items():
            self._sites[name].news_call = call
        if first:
            mail.wait(self._grid, (call.awaited for call in calls.values()))
        for name in nodes:
            self._collect_news(name)

    def exchange(self, payloads: Mapping[str, tuple[bytes, int]]) -> dict[str, bytes | Failure]:
        calls = self._call(payloads)
        mail.wait(self._grid, (call.awaited for call in calls.values()))
        admitted = self._roster().keys
        return {
            name: self._take(self._sites[name], call)
            if name in admitted
            else Failure("it was revoked")
            for name, call in calls.items()
        }

    def close(self) -> None:
        """The grid is Flower's to close."""

    def _call(self, payloads: Mapping[str, tuple[bytes, int]]) -> dict[str, _Call]:
        tokens = {name: secrets.token_hex() for name in payloads}
        messages = [
            Message(
                ToSite(token=tokens[name], payload=payload, site=name).content(),
                dst_node_id=self._sites[name].node,
                message_type=MessageType.QUERY,
            )
            for name, (payload, _) in payloads.items()
        ]
        sent = zip(payloads, mail.send(self._grid, messages, self._deadline), strict=True)
        return {name: _Call(tokens[name], payloads[name][1], awaited) for name, awaited in sent}

    def _collect_news(self, name: str) -> None:
        site = self._sites[name]
        if call := site.news_call:
            call.awaited.look(self._grid)
        if call and call.awaited.outcome is not None:
            complaint = ""
            if isinstance(outcome := self._take(site, call), Failure):
                complaint, site.news_due = outcome.reason, time.monotonic() + RETRY_SECONDS
            if complaint not in ("", site.complaint):
                log.warning("%s: %s", name, complaint)
            site.complaint = complaint

    def _take(self, site: _Site, call: _Call) -> bytes | Failure:
        """Every reply brings news, and makes needless any that was asked for before it."""
        reply, presence, site.news_call = _opened(call), site.presence, None
        if isinstance(reply, Failure):
            presence.lease, site.news_due = -math.inf, 0.0
            return reply
        vars(presence).update(reply.model_dump(include=set(News.model_fields)))
        presence.last_seen, presence.lease = time.time(), math.inf
        site.news_due = time.monotonic() + NEWS_SECONDS
        return reply.payload


def _opened(call: _Call) -> FromSite | Failure:
    outcome = call.awaited.outcome
    assert outcome is not None
    if isinstance(outcome, Failure):
        return outcome
    try:
        reply = FromSite.of(outcome.content)
    except InputError as error:
        return Failure(f"its reply was refused: {error}")
    if reply.token != call.token:
        return Failure("its reply was refused: it answers another request")
    if (size := len(reply.payload)) > call.limit:
        excess = f"it has {size:,} bytes, and the limit is {call.limit:,}"
        return Failure(f"its reply was refused: {excess}")
    return Failure(mail.excerpt(reply.fault)) if reply.fault else reply
