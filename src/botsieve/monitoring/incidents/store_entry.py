"""An incident or a notice as a row of the site's store."""

import json

from ...features.context.domains import domain_of
from ...site_state.store import Entry
from ..alerts import Alert
from .incident import FACTS, Incident


def entry_of(alert: Alert, incident: Incident | None = None, *, silenced: bool = False) -> Entry:
    entry = Entry(
        id=alert.id,
        notice=incident is None,
        open=alert.status != "closed",
        silenced=silenced,
        severity=int(alert.severity),
        behaviour=alert.behaviour,
        device=alert.device_key,
        name=alert.name,
        address=alert.address,
        hardware=alert.hardware,
        service=None,
        first=alert.first.timestamp(),
        last=alert.last.timestamp(),
        strength=alert.strength,
        alert=json.dumps(alert.to_json()),
    )
    if incident is None:
        return entry
    facts = incident.facts
    names = {name for peer in facts.peers for name in (peer.name, peer.trusted_name) if name}
    return entry._replace(
        service=facts.service,
        facts=FACTS.dump_json(facts).decode(),
        targets=incident.targets.astype("<u4").tobytes(),
        ports=incident.ports.astype("<u2").tobytes(),
        peers=[*(peer.address for peer in facts.peers), *sorted({*names, *map(domain_of, names)})],
    )
