"""From the URLs of `--notify` to sinks, and a test of each."""

import socket
import time
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from ...errors import InputError, require_choice
from ..alerts import Alert, moment, stable_id
from ..behaviours import Behaviour, Severity
from .notifier import Notifier
from .sinks import Sink, cause_of
from .syslog_tcp import SyslogTcp

_TEST = Behaviour("test", 1000100, "Test of notifications", "Misc activity", Severity.INFO)


class Tested(NamedTuple):
    receiver: str  # its service, and nothing secret
    problem: str | None  # None if it took the message


def sinks_of(urls: str | Sequence[str], least: str | Severity = "medium") -> list[Sink]:
    """Apprise's services hear of incidents from the severity `least`. Syslog gets every alert."""
    severities = {each.word: each for each in Severity}
    word = least.word if isinstance(least, Severity) else least
    require_choice("--notify-severity", word, severities)
    given, sinks = [urls] if isinstance(urls, str) else list(urls), dict[str, Sink]()
    for number, url in enumerate(map(str.strip, given), 1):
        sink: Sink
        if url.lower().startswith("syslog+"):
            sink = SyslogTcp(url)
        else:
            from .apprise_service import AppriseService  # which is slow to load, and large

            which = f"notification URL {number}" if len(given) > 1 else "the notification URL"
            sink = Notifier(AppriseService(url, which), severities[word])
        sinks.setdefault(sink.name, sink)
    return list(sinks.values())


def send_test(urls: str | Sequence[str], *, site: str | None = None) -> list[Tested]:
    """Send a test message to each URL, as `notify` of `detect` takes them."""
    if not (sinks := sinks_of(urls, Severity.INFO)):
        raise InputError("There is no URL to test. Give one, such as ntfy://HOST/TOPIC.")
    now = time.time()
    alert = Alert(
        id=stable_id(_TEST.name, now),
        site=site or socket.gethostname(),
        kind=_TEST,
        severity=_TEST.severity,
        reason="someone asked for a test; alerts will arrive in the same way",
        first=moment(now),
        last=moment(now),
    )
    return [Tested(sink.label, _problem(sink, alert)) for sink in sinks]


def _problem(sink: Sink, alert: Alert) -> str | None:
    with closing(sink):
        try:
            sink.send(alert)
            sink.flush(ending=True)
            return None if sink.confirm(ending=True) else "it did not confirm the message"
        except OSError as error:
            return cause_of(error)
