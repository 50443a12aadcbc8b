"""Password guessing: many connections to a login service, each too small to be a session.

A flow does not say whether a login failed, and a job that logs in for a moment is as small. So an
attempt counts if it has the marks of a refusal, or comes faster or less evenly than a job's do.
A session with the same server counts against the attempts, since its client has a password.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...features.context.windows import mixed, stable_keys
from ..behaviours import PASSWORD_GUESSING, Severity
from ..clock import DAY, HOUR
from ..words import span
from .base import Analyser
from .fair_table import (
    TOLD,
    KeepsTables,
    Record,
    as_records,
    compiled,
    enter,
    entry_of,
    find,
    is_due,
    left_after,
    move_on,
)
from .findings import findings_of, verdicts_for

# What, besides being small, marks a connection as an attempt.
_BY_SIZE = 0  # nothing more, since no one has a use for so little of the service
_BY_PACKETS = 1  # too few for SSH to have opened a channel
_BY_LENGTH = 2  # passwords in the clear differ in length, while the answer stays the same
_BY_EITHER = 3  # size or length
_BY_SPEED = 4  # many like it in a minute, since a program's sessions are as small
_BY_OVERLAP = 5  # the service is unknown, but an SSH guesser opens many like it at once


class _Login(NamedTuple):
    title: str
    services: tuple[str, ...]
    ports: tuple[int, ...]
    least: int  # bytes from a client that has tried a password
    sent: int  # the most in a connection that was refused, from the client
    received: int  # and from the server
    sign: int


_LOGINS = (
    _Login("SSH", ("ssh",), (22, 2222), 500, 6000, 6000, _BY_PACKETS),
    _Login("Telnet", ("telnet",), (23, 2323), 8, 600, 2000, _BY_EITHER),
    _Login("FTP", ("ftp",), (21,), 12, 400, 1000, _BY_LENGTH),
    _Login("RDP", ("rdp",), (3389,), 300, 5000, 6000, _BY_SIZE),
    _Login("VNC", ("rfb", "vnc"), (5900, 5901, 5902), 20, 200, 300, _BY_SIZE),
    _Login("SMB", ("smb",), (139, 445), 300, 2000, 1500, _BY_SPEED),
    _Login("mail", ("pop3", "imap"), (110, 143, 587), 20, 400, 1000, _BY_LENGTH),
    _Login("mail", (), (465, 993, 995), 300, 1500, 7000, _BY_SPEED),
    _Login("MySQL", ("mysql",), (3306,), 40, 400, 400, _BY_SIZE),
    _Login("PostgreSQL", ("postgresql",), (5432,), 40, 400, 400, _BY_SIZE),
    _Login("database", ("tds", "redis"), (1433, 1521, 6379, 27017), 15, 1500, 2000, _BY_SPEED),
    _Login("SSH-like", (), (), 1000, 3500, 3500, _BY_OVERLAP),
)
_UNNAMED = len(_LOGINS) - 1
_OF_PORT = {port: n for n, login in enumerate(_LOGINS) for port in login.ports}
_OF_SERVICE = {name: n for n, login in enumerate(_LOGINS) for name in login.services}
_WEB_AND_MQTT = [80, 443, 8080, 8443, 1883, 8883]

_ENOUGH, _LARGE = 20.0, 500.0  # attempts, which fade by the day
_SPRAYED, _OF_SPRAY = 5, 0.2  # hosts that make a spray, and the weight that keeps it one incident
_FAST = 15.0  # attempts at one server in a minute
_DELAY, _LONGEST = 1.5, 150.0  # seconds that a refusal takes, and that a server waits for a login
_CLIENT_PACKETS, _SERVER_PACKETS = 18, 16  # the most in which SSH has not yet opened a channel
_SSH_REFUSAL = 2500  # bytes from the server; after a login it sends its keys and opens a channel
_VISIT, _PER_VISIT = 1.5, 5  # the seconds between one run's connections, and how many a job makes
_JITTER, _QUICKEST_JOB = 0.15, 5.0  # a share of a timer's period, and the shortest period
_AGAINST = -1.5  # what a job's login, or a session, takes from the attempts
# The first guesser from outside opens an incident. The others add up to one more between them.
_OF_WEATHER = 0.002
_FIRST_VISIT = 0.5  # of an attempt, since a job's first round of its hosts looks like a spray
_HEADERS = 52  # bytes of IP and TCP in a packet, where a format gives no payload
_LOW, _MEDIUM, _HIGH = int(Severity.LOW), int(Severity.MEDIUM), int(Severity.HIGH)

_COLUMNS = [
    "position", "device_hash", "start", "time", "end", "src_ip", "dst_ip", "dst_port", "service",
    "inbound", "home", "unseen", "known_peer", "malicious",
    *(f"{end}_{count}" for end in ("src", "dst") for count in ("bytes", "ip_bytes", "packets")),
]  # fmt: skip
_COUNTS = (*TOLD, ("since", np.float64), ("attempts", np.int64), ("score", np.float32))
_CLIENT = entry_of(*_COUNTS, ("hosts", np.int64))
_CONTACT = entry_of(
    *_COUNTS,
    ("latest", np.float64),  # the start of an attempt, and its end
    ("latest_end", np.float64),
    ("visit", np.float64),  # the start of the first in its run
    ("sent", np.int32),  # in the latest attempt
    ("received", np.int32),
    ("largest", np.int32),  # the most received in any
    ("period", np.float32),
    ("minute", np.float32),
    ("visits", np.int32),
    ("in_visit", np.int32),
    ("timed", np.int8),  # above 0 while the runs keep to a timer
)
_SERVER = entry_of(("leader", np.uint64))  # its first guesser since a quiet day


class PasswordGuessing(KeepsTables, Analyser):
    name, behaviour, joins = "password-guessing", PASSWORD_GUESSING, True
    layout = {  # noqa: RUF012
        "clients": (_CLIENT, 1 << 12),
        "contacts": (_CONTACT, 1 << 13),
        "servers": (_SERVER, 1 << 10),
    }

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        logins = _logins_among(flows)
        figures = "weight", "attempts", "hosts", "seconds", "succeeded"
        verdicts = verdicts_for(logins, *figures)
        if logins.height:
            clients, contacts, servers = self.in_use()
            _judge(clients, contacts, servers, _connections(logins), verdicts)
        return findings_of(logins, verdicts, _reason)


def _logins_among(flows: pl.DataFrame) -> pl.DataFrame:
    """The connections that got as far as a password, each with its `login`."""
    likely, columns, kept = _selection()
    at = flows.select(likely).to_series().arg_true()
    return flows[_COLUMNS][at].with_columns(columns).filter(kept)


@cache
def _selection() -> tuple[pl.Expr, list[pl.Expr], pl.Expr]:
    port, service = pl.col("dst_port"), pl.col("service")
    sent, received = (
        pl.coalesce(f"{end}_bytes", pl.col(f"{end}_ip_bytes") - _HEADERS * pl.col(f"{end}_packets"))
        for end in ("src", "dst")
    )
    unnamed = _LOGINS[_UNNAMED]
    like_ssh = (
        (service.fill_null("none") == "none")
        & ~port.is_in(_WEB_AND_MQTT)
        & (pl.col("duration") >= _DELAY)
        & sent.is_between(unnamed.least, unnamed.sent)
    )
    named = port.is_in(list(_OF_PORT)) | service.is_in(list(_OF_SERVICE))
    likely = (pl.col("protocol") == "tcp") & ~pl.col("probe") & (named | like_ssh)
    login = pl.coalesce(
        service.replace_strict(_OF_SERVICE, default=None, return_dtype=pl.Int8),
        port.replace_strict(_OF_PORT, default=_UNNAMED, return_dtype=pl.Int8),
        _UNNAMED,
    )
    columns = [
        login.alias("login"),
        sent.clip(0, 2**30).alias("sent"),
        received.fill_null(0).clip(0, 2**30).alias("received"),
    ]
    # Where the sensor sees both ways, a server that said nothing asked for no password.
    answered = (pl.col("received") > 0) | pl.col("unseen") | pl.col("dst_packets").is_null()
    placed = pl.all_horizontal(pl.col("start", "src_ip", "dst_ip", "dst_port").is_not_null())
    return likely, columns, (pl.col("sent") >= _limit("least")) & answered & placed


def _limit(name: str) -> pl.Expr:
    return pl.lit(pl.Series([getattr(login, name) for login in _LOGINS])).gather(pl.col("login"))


def _connections(logins: pl.DataFrame) -> np.ndarray:
    source, target = (pl.Series(stable_keys(logins[end])) for end in ("src_ip", "dst_ip"))
    networks = [pl.col(end).str.extract(r"^\w*[.:]\w*", 0) for end in ("src_ip", "dst_ip")]
    return as_records(
        logins.select(
            "device_hash",
            "time",
            "end",
            "inbound",
            "sent",
            "received",
            pl.col("src_packets", "dst_packets").fill_null(0),
            client=pl.when("inbound").then(source).otherwise("device_hash"),
            server=target,
            port=pl.col("dst_port").cast(pl.UInt64),
            sign=_limit("sign"),
            small=(pl.col("sent") <= _limit("sent")) & (pl.col("received") <= _limit("received")),
            usual=pl.col("known_peer") & ~pl.col("malicious"),
            # With neither end in the home network, only a neighbour is surely of the site.
            remote=~pl.col("home") & networks[0].ne_missing(networks[1]),
        )
    )


@compiled
def _judge(
    clients: np.ndarray,
    contacts: np.ndarray,
    servers: np.ndarray,
    flows: np.ndarray,
    verdicts: np.ndarray,
) -> None:
    for i in range(len(flows)):
        flow, verdict = flows[i], verdicts[i]
        who, now = flow.device_hash, flow.time
        of_client = mixed(flow.client, flow.port)
        of_contact, is_session = mixed(of_client, flow.server), _is_session(flow)
        if is_session and find(contacts, who, of_contact) < 0:
            continue
        # Guessers from outside share one part of the table, whichever hosts they try.
        owner = np.uint64(1) if flow.inbound else who
        client = clients[enter(clients, owner, of_client, now)[0]]
        contact = contacts[enter(contacts, who, of_contact, now)[0]]
        client.score *= left_after(move_on(client, now), DAY)
        contact.score *= left_after(move_on(contact, now), DAY)
        if is_session and _ends_guessing(contact, flow):
            verdict.severity, verdict.succeeded, verdict.due = _HIGH, True, True
            verdict.weight, verdict.attempts, verdict.hosts = 1, contact.attempts, 1
            verdict.seconds = abs(contact.time - contact.since)
            continue
        score = _AGAINST if is_session else _score_of(contact, flow)
        _count(client, contact, score, now)
        if score > 0 and max(client.score, contact.score) >= _ENOUGH:
            server = servers[enter(servers, who, mixed(flow.server, flow.port), now)[0]]
            _report(client, contact, server, flow, verdict)


@compiled
def _is_session(flow: Record) -> bool:
    # Each further password takes about as many seconds as packets.
    more = min(flow.end - flow.time, 12.0)
    is_chatty = flow.sign in (_BY_PACKETS, _BY_OVERLAP) and not _has_few_packets(flow, more)
    return not flow.small or is_chatty or flow.end - flow.time > _LONGEST


@compiled
def _has_few_packets(flow: Record, more: float) -> bool:
    return flow.src_packets <= _CLIENT_PACKETS + more and flow.dst_packets <= _SERVER_PACKETS + more


@compiled
def _ends_guessing(contact: Record, flow: Record) -> bool:
    """Whether a session follows the attempts, and has much more in it than any of them."""
    is_larger = max(flow.received, flow.sent - contact.sent) >= 1.5 * contact.largest + 1000
    follows = contact.score >= _ENOUGH and flow.time - contact.latest <= HOUR
    return follows and is_larger and flow.sign != _BY_OVERLAP


@compiled
def _score_of(contact: Record, flow: Record) -> float:
    """How much of an attempt a small connection is."""
    is_first, sign = not contact.visits, flow.sign
    alike = abs(flow.received - contact.received) <= 16 + flow.received / 50
    retyped = alike and flow.sent != contact.sent and sign in (_BY_LENGTH, _BY_EITHER)
    overlaps = flow.time < contact.latest_end
    is_job = _add_to_rhythm(contact, flow)
    contact.sent, contact.received = flow.sent, flow.received
    contact.largest = max(contact.largest, flow.received)
    is_fast = contact.minute >= _FAST and not is_job
    delayed = sign == _BY_PACKETS and flow.end - flow.time >= _DELAY
    delayed &= flow.received <= _SSH_REFUSAL and _has_few_packets(flow, 0.0)
    if sign == _BY_OVERLAP:
        return 1.0 if alike and overlaps and not flow.usual and contact.in_visit > 1 else 0.0
    if delayed or (retyped and not is_first):
        return 1.0 if is_fast or not flow.usual else 0.0
    if flow.usual or is_job:
        return _AGAINST
    if is_first:
        return _FIRST_VISIT
    if sign in (_BY_LENGTH, _BY_SPEED):
        return 1.0 if is_fast and alike else _AGAINST
    return 1.0 if is_fast or contact.visits > 2 or contact.in_visit > _PER_VISIT else 0.0


@compiled
def _add_to_rhythm(contact: Record, flow: Record) -> bool:
    """Whether the connection is one of the few that a timer makes each time."""
    passed = flow.time - contact.latest
    contact.minute = contact.minute * left_after(max(passed, 0.0), 60.0) + 1
    if not -HOUR < passed < _VISIT:
        gap = flow.time - contact.visit
        if gap >= _QUICKEST_JOB and abs(gap - contact.period) <= _JITTER * contact.period:
            contact.timed = min(contact.timed + 1, 4)
            contact.period += (gap - contact.period) / 4
        else:
            contact.timed = max(contact.timed - 1, 0)
            contact.period = contact.period if contact.timed else gap
        contact.visit, contact.visits, contact.in_visit = flow.time, contact.visits + 1, 0
    if not -HOUR < passed < 0:
        contact.latest = flow.time
    contact.latest_end, contact.in_visit = flow.end, contact.in_visit + 1
    return contact.timed > 0 and contact.in_visit <= _PER_VISIT


@compiled
def _count(client: Record, contact: Record, score: float, now: float) -> None:
    """A contact takes from its client's score no more than it has added."""
    if score > 0:
        if client.score < 0.1:
            client.since, client.attempts, client.hosts = now, 0, 0
        if contact.score < 0.1:
            contact.since, contact.attempts = now, 0
        client.hosts += contact.since >= client.since and not contact.attempts
        client.attempts, contact.attempts = client.attempts + 1, contact.attempts + 1
    score = max(score, -contact.score)
    client.score, contact.score = max(client.score + score, 0.0), contact.score + score
    client.worth, contact.worth = min(client.score * HOUR, DAY), min(contact.score * HOUR, DAY)


@compiled
def _report(client: Record, contact: Record, server: Record, flow: Record, verdict: Record) -> None:
    counts_alone = contact.score >= _ENOUGH
    is_spray = client.hosts >= _SPRAYED
    if flow.inbound or (flow.remote and not is_spray):
        verdict.severity = _LOW
    else:
        verdict.severity = _HIGH if client.score >= _LARGE else _MEDIUM
    if move_on(server, flow.time) > DAY or not server.leader:
        server.leader = flow.client
    if flow.inbound and flow.client != server.leader:
        verdict.weight = _OF_WEATHER
    else:
        verdict.weight = 1.0 if counts_alone or not is_spray else _OF_SPRAY
    verdict.attempts, verdict.hosts = max(client.attempts, contact.attempts), max(client.hosts, 1)
    verdict.seconds = abs(client.time - client.since)
    verdict.due = is_due(client, client.attempts, verdict.severity)
    # Such a contact may be an incident of its own, which needs a reason too.
    verdict.due |= counts_alone and is_due(contact, contact.attempts, verdict.severity)


def _reason(found: dict[str, Any]) -> str:
    attempts, others = int(found["attempts"]), int(found["hosts"]) - 1
    where = f"{found['dst_ip']}" + f" and {others:,} more" * (others > 0)
    said = (
        f"{found['src_ip']} made {attempts:,} {_LOGINS[found['login']].title} connections to "
        f"{where} in {span(found['seconds'])}, each too small for more than a refused login"
    )
    if found["succeeded"]:
        size = found["sent"] + found["received"]
        return f"{said}, and then one of {size:,} bytes, so a login seems to have succeeded"
    return said
