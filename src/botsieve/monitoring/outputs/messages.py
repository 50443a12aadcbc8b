"""Words alerts for a person: one in full, or many in a digest.

Chat and mail services find markup, mentions and links even in what is sent as plain text, each by
rules of its own. So text from an alert keeps only the characters that mean nothing to any of them.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from ...features.context.inventory import PRIVATE
from ..alerts import Alert, worst_first
from ..behaviours import Severity
from ..words import counted

MOST_LINES = 100  # of a digest
_PEERS_SHOWN, _LONGEST_NAME, _LONGEST_REASON = 3, 253, 1200
_PLAIN = frozenset(" ,;%()'+=-")
# In turn: a decimal or an address; a sign that is harmless just there; a dot in a name; the rest.
_PIECE = re.compile(
    r"(?<![^ (])(?:\d+\.\d+|(?P<ipv4>(?:\d+\.){3}\d+)|(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4})"
    r"(?![^ ),;])"
    r"|(?<=[^\W_])[_/](?=[^\W_])|[.:&](?= |\Z)|(?P<dot>\.(?=[^\W_]))|(?P<other>.)",
    re.DOTALL,
)


class Notification(NamedTuple):
    title: str
    body: str
    severity: Severity


def inert(text: str, longest: int = _LONGEST_NAME) -> str:
    """`evil.example` becomes `evil[.]example`, and `<` becomes `%3C`, as in a URL."""
    return _PIECE.sub(_inert_piece, text if len(text) <= longest else f"{text[:longest]} (cut)")


def message_of(alert: Alert, *, has_risen: bool = False) -> Notification:
    rating = f"{'now ' * has_risen}{alert.severity.word}"
    about = f" on {_called(alert)}" if alert.name else ""
    facts = {
        "Device": _device(alert),
        "Peer": _peers(alert, _PEERS_SHOWN),
        "Reason": inert(alert.reason, _LONGEST_REASON),
        "Last seen": f"{alert.last:%Y-%m-%d %H:%M} UTC" if alert.timed else "",
        "Site": inert(alert.site),
        "Incident": inert(alert.id) if alert.is_incident else "",
    }
    body = "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
    return Notification(
        f"botsieve, {rating}: {inert(alert.title, 100)}{about}", body, alert.severity
    )


def digest_of(alerts: list[Alert], unlisted: Counter[Severity], room: int) -> Notification:
    """It counts them all, with the `unlisted`, and lists as many as fit in `room` characters."""
    counts = unlisted + Counter(alert.severity for alert in alerts)
    figures = ", ".join(f"{n:,} {each.word}" for each, n in sorted(counts.items(), reverse=True))
    lines = [f"Site {inert(alerts[0].site)}: {figures}."]
    for alert in in_turn(alerts)[:MOST_LINES]:
        facts = inert(alert.title, 100), _device(alert), _peers(alert, 1), inert(alert.id)
        line = f"{alert.severity.word.capitalize()}: {'; '.join(filter(None, facts))}"
        if sum(map(len, lines)) + len(lines) + len(line) + 80 > room:  # the last line needs 80
            break
        lines.append(line)
    if rest := counts.total() - (len(lines) - 1):
        lines.append(f"And {rest:,} more. The console and 'botsieve incidents' list them all.")
    return Notification(
        f"botsieve: {counted(counts.total(), 'alert')}", "\n".join(lines), max(counts)
    )


def in_turn(alerts: Iterable[Alert]) -> list[Alert]:
    """The first of each behaviour, and then the first of each device, come before any repeat, so
    that a storm cannot push another threat off a digest. Otherwise the worst come first."""
    seen: Counter[object] = Counter()

    def turn(alert: Alert) -> tuple[bool, int]:
        kinds = alert.behaviour, (alert.behaviour, alert.device_key)
        seen.update(kinds)
        return seen[kinds[0]] > 1, seen[kinds[1]]

    return sorted(worst_first(list(alerts)), key=turn)


def _called(alert: Alert) -> str:
    """A host name is only the device's claim, so its address goes with it."""
    if alert.host_name and alert.address and alert.name in (alert.hardware, alert.address):
        return f"{inert(alert.host_name, 60)} ({inert(alert.address)})"
    return inert(alert.name or "", 60)


def _device(alert: Alert) -> str:
    address = f" at {inert(alert.address)}" if alert.address and alert.address != alert.name else ""
    return inert(alert.caption or "") + address


def _peers(alert: Alert, most: int) -> str:
    peers = []
    for peer in alert.peers:
        known = ", ".join(map(inert, filter(None, (peer.name and peer.address, peer.network))))
        peers.append(inert(peer.name or peer.address) + f" ({known})" * bool(known))
    distinct = list(dict.fromkeys(peers))
    return ", ".join(distinct[:most]) + " and others" * (len(distinct) > most)


def _inert_piece(piece: re.Match[str]) -> str:
    text = piece[0]
    if piece["dot"] or (piece["ipv4"] and not _is_private(text)):
        return text.replace(".", "[.]")
    if not piece["other"] or text in _PLAIN or unicodedata.category(text)[0] in "LMN":
        return text
    return "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))


def _is_private(text: str) -> bool:
    """Such an address is the site's own, and people search their messages for it."""
    try:
        return any(ip_address(text) in ip_network(network) for network in PRIVATE)
    except ValueError:
        return False
