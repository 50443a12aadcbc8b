"""`botsieve incidents`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ...errors import printable
from ...monitoring.captions import device_caption, owner_caption, owners_remark
from ..option_groups import option
from ..printing import AsJson, print_json, print_table

_SHOWN = 50


def command(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The state folder of `detect`.")],
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INCIDENT]...", help="Show these, with their peers and alerts."),
    ] = None,
    device: Annotated[
        str | None, option("Filters", "--device", "NAME", "By any name or address that it has had.")
    ] = None,
    peer: Annotated[
        str | None, option("Filters", "--peer", "PEER", "With this address or domain.")
    ] = None,
    behaviour: Annotated[
        str | None, option("Filters", "--behaviour", "NAME", "Such as upload, or new-device.")
    ] = None,
    severity: Annotated[
        str | None, option("Filters", "--severity", "LEVEL", "At least info, low, medium or high.")
    ] = None,
    status: Annotated[
        str | None, option("Filters", "--status", "open|closed", "Both by default.")
    ] = None,
    since: Annotated[
        str | None, option("Filters", "--since", "WHEN", "With flows since this UTC date or time.")
    ] = None,
    until: Annotated[
        str | None, option("Filters", "--until", "WHEN", "With flows up to this UTC date or time.")
    ] = None,
    notices: Annotated[
        bool, option("Filters", "--notices", None, "Notices too, such as of new devices.")
    ] = False,
    silenced: Annotated[
        bool, option("Filters", "--silenced", None, "What the allow-list silences too.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", help="The latest N; 0 for all. 50 in a table, and all in JSON."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the incidents that a site has had, the latest first."""
    from ...monitoring import history
    from ...monitoring.state_folder import read_store

    filters = history.Filters(
        device, peer, behaviour, severity, status, since, until, notices, silenced
    )
    with read_store(state) as store:
        if ids:
            for incident in list(history.with_alerts(store, ids)):
                (print_json if as_json else _show)(incident)
        elif as_json:
            for line in history.search(store, filters, limit):
                print(line)
        else:
            most = _SHOWN if limit is None else limit
            found = [json.loads(each) for each in history.search(store, filters, most)]
            _list(found, history.count(store, filters) if len(found) == most else len(found))


def _list(incidents: list[dict[str, Any]], total: int) -> None:
    if not incidents:
        print("No such incident is stored.")
        return
    print_table(
        ["incident", "status", "severity", "device", "last seen (UTC)", "what"],
        [
            (each["id"], _status(each), each["severity"], _who(each), _when(each), _what(each))
            for each in incidents
        ],
    )
    if total > len(incidents):
        print(f"The latest {len(incidents):,} of {total:,}. Give --limit 0 for all.")


def _show(incident: dict[str, Any]) -> None:
    heading = f"{incident['id']}, {_status(incident)}, {incident['severity']}"
    print(printable(f"{heading}, {_who(incident) or incident['site']}: {_what(incident)}"))
    if peers := incident["peers"]:
        columns = ["address", "name", "port", "flows", "bytes"]
        print_table(
            ["peer", *columns[1:], "network"],
            [[*map(peer.get, columns), _network(peer)] for peer in peers],
        )
    if alerts := incident["alerts"]:
        print_table(
            ["alert", "severity", "last seen (UTC)", "what"],
            [(each["status"], each["severity"], _when(each), _what(each)) for each in alerts],
        )


def _status(incident: dict[str, Any]) -> str:
    return "closed" if incident["status"] == "closed" else "open" if incident["parts"] else "notice"


def _when(alert: dict[str, Any]) -> str | None:
    return alert["last"][:16].replace("T", " ") if alert["timed"] else None


def _what(alert: dict[str, Any]) -> str:
    return f"{alert['title']}: {alert['reason']}{owners_remark(map(_network, alert['peers']))}"


# Alerts that an earlier release stored lack these keys.
def _who(alert: dict[str, Any]) -> str | None:
    name = alert["name"]
    return name and device_caption(name, alert.get("host_name"), alert.get("maker"))


def _network(peer: dict[str, Any]) -> str | None:
    return owner_caption(peer.get("asn"), peer.get("owner"))
