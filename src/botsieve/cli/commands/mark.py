"""`botsieve mark`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...errors import InputError, listed, printable
from ..printing import AsJson, print_json, print_table

if TYPE_CHECKING:
    from ...site_state.marks import Mark, MarkRecord

_FLOWS_SHOWN = 10
_COLUMNS = ("start", "src_ip", "dst_ip", "dst_port", "protocol", "state", "packets", "ip_bytes")


def command(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The state folder of `detect`.")],
    incidents: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INCIDENT]...", help="Ids from alerts. Without one, list marks and incidents."
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option("--as", metavar="benign|NAME", help="Without it, only show the flows."),
    ] = None,
    share_few: Annotated[
        bool,
        typer.Option("--share-few", help="Let fewer than 20 flows leave this site in a summary."),
    ] = False,
    share_peers: Annotated[
        bool,
        typer.Option("--share-peers", help="Tell the federation of this attack's outside peers."),
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Remove these incidents' marks.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show an incident's flows, and label them as a false alarm or as an attack.

    \f

    The first four characters of an id are enough. A mark stores a sample of up to 256 flows, and
    marking again takes a newer one.

    A mark of benign clears later flows with the same device, service and peer, if they have a like
    shape and rate. A peer goes by its domain where it has one. If the incident had more than four
    peers, any peer passes, and if it had ten or more high ports, any high port does.
    """
    if undo and label is not None:
        raise InputError("--as makes a mark and --undo removes one. Give one of them.")
    if (share_few or share_peers) and label is None:
        given = "--share-few" if share_few else "--share-peers"
        raise InputError(f"{given} belongs to a mark. Give it with --as.")
    if not incidents and (undo or label is not None):
        raise InputError(f"Name an incident. `botsieve mark --state {state}` lists them.")
    from ...monitoring import marking

    if not incidents:
        _list(marking.listing(state), as_json)
        return
    if undo:
        marks = marking.unmark(incidents, state)
    elif label is None:
        marks = marking.find(incidents, state)
    else:
        marks = marking.mark(incidents, label, state, share_few=share_few, share_peers=share_peers)
    if as_json:
        for each in marks:
            flows = json.loads(each.flows.drop("label").write_json())
            print_json(_plain(each.verdict, each.flows.height) | {"flows": flows})
    elif undo:
        print(f"Removed the mark of {', '.join(each.verdict.incident for each in marks)}.")
    else:
        for each in marks:
            _show(each, stored=label is not None)


def _plain(record: "MarkRecord", kept: int) -> dict[str, Any]:
    plain = record.model_dump(mode="json", exclude={"ports", "service"}) | {"kept_flows": kept}
    return plain if record.label else plain | {"label": None, "marked": None}


def _list(marks: "list[tuple[MarkRecord, int]]", as_json: bool) -> None:
    if as_json:
        for each in marks:
            print_json(_plain(*each))
        return
    if not marks:
        print("There is no mark, and no open incident.")
        return
    rows = []
    for record, kept in marks:
        label = record.label + ", peers shared" * record.share_peers
        said = (label, f"{record.marked:%Y-%m-%d %H:%M}") if record.label else (None,) * 2
        peers = listed(record.names or record.peers or [], 3, quoted=False) or None
        rows.append((record.incident, *said, record.name, peers, kept, record.reason))
    print_table(
        ["incident", "marked as", "when (UTC)", "device", "peers", "flows kept", "what"], rows
    )


def _show(mark: "Mark", stored: bool) -> None:
    from ...federation.summaries import SMALLEST_GROUP

    verdict, count = mark.verdict, mark.flows.height
    print(printable(f"{verdict.incident}, {verdict.name}: {verdict.reason}"))
    shown = mark.flows.gather_every(max(1, count // _FLOWS_SHOWN)).head(_FLOWS_SHOWN)
    print_table(
        ["start (UTC)", "from", "to", "port", "protocol", "state", "packets", "bytes"],
        [(at and f"{at:%Y-%m-%d %H:%M:%S}", *rest) for at, *rest in shown.select(_COLUMNS).rows()],
    )
    kept = f"{count:,} of its {verdict.total_flows:,} flows"
    outside = ", ".join(verdict.outside_peers)
    if not stored:
        said = f"marked as {verdict.label}" if verdict.label else "not marked"
        print(printable(f"{shown.height} are shown, and {kept} are kept. It is {said}."))
        if outside and not mark.benign:
            print(f"--share-peers {'shares' if verdict.share_peers else 'would share'} {outside}.")
        return
    print(printable(f"Marked {kept} as {verdict.label}."))
    if verdict.share_peers and outside:
        print(f"This site's gateway will tell the federation of {outside}. --undo withdraws them.")
    elif verdict.share_peers:
        print("It has no public address or trusted domain, so no peer is shared.")
    if mark.benign and verdict.names:
        names = listed(verdict.names, quoted=False)
        print(printable(f"Traffic like this, of this device with {names}, raises no more alarms."))
    elif mark.benign:
        print("Flows like these, of this device, no longer raise an alarm.")
    elif count < SMALLEST_GROUP and not (verdict.share_few or verdict.of_lookups):
        print(
            f"A class stays at this site until it has {SMALLEST_GROUP} flows. To share it with a "
            "federation now, repeat this with --share-few. Other sites may then be able to work "
            "out the sizes, durations and ports of these very flows."
        )
