"""`botsieve block`."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...errors import InputError, listed, printable
from ...storage.files import check_writable, replacing
from ..printing import AsJson

if TYPE_CHECKING:
    from ...monitoring.blocking.entries import BlockList


def command(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The site's state folder.")],
    list_format: Annotated[
        Literal["nftables", "rpz", "dnsmasq", "list"] | None,
        typer.Option("--format", help="By default a list, with a peer on each line."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it here, whole or not at all.")
    ] = None,
    days: Annotated[
        float, typer.Option(help="Until expiry, from the mark or else a later flow.")
    ] = 7,
    include: Annotated[
        list[str] | None,
        typer.Option(metavar="PEER", help="List one that is held back. May be repeated."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PEER", help="Never list this address or domain. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the peers of incidents that are marked as attacks, for a firewall or a resolver.

    \f

    A domain is the name that the device looked up, with all names below it. It is the whole
    registered domain for a tunnel, for generated domains, and where three of its names were used.

    These peers are held back, each with its reason: the site's own hosts; resolvers; peers of
    traffic that this state folder knows as clean; victims of scans, floods and password guessing;
    sources of floods, which may be forged; TLS or HTTP names that no DNS answer confirmed; public
    suffixes and hosting domains; and malformed names, which `--include` cannot list either.
    """
    if as_json and list_format:
        raise InputError("--json and --format both choose what is printed. Give one of them.")
    from ...monitoring.blocking.api import block
    from ...site_state.marks import MARKS
    from ...site_state.store import STORE

    if out is not None:
        check_writable(out, inputs=[state / STORE, state / MARKS])
    chosen = list_format or "list"
    found = block(state, days=days, include=include or (), exclude=exclude or ())
    text = json.dumps(found.to_json()) + "\n" if as_json else found.text(chosen)
    if out is None:
        sys.stdout.write(text)
    else:
        with replacing(out) as file:
            file.write(text.encode())
    for remark in () if as_json else _remarks(found, chosen, state):
        print(printable(remark), file=sys.stderr)


def _remarks(found: "BlockList", chosen: str, state: Path) -> list[str]:
    from ...monitoring.words import counted

    held = defaultdict(list)
    for each in found.held_back:
        held[each.incident, each.reason, each.can_be_included].append(each.peer[:253])
    reasons = {
        f"Held back {listed(peers, quoted=False)} of incident {incident}: {reason}.": can
        for (incident, reason, can), peers in held.items()
    }
    remarks = [remark for remark, can in reasons.items() if can]
    remarks += ["--include PEER lists one all the same, and --json names them all."] * bool(remarks)
    remarks += [remark for remark, can in reasons.items() if not can]
    if found.expired:
        remarks.append(f"Expired: {listed(found.expired, quoted=False)}. A new mark renews one.")
    if not (found.blocked or remarks):
        return [
            "No incident with a peer is marked as an attack. To confirm one: "
            f"botsieve mark INCIDENT --as NAME --state {state}"
        ]
    count = len(found.held_by(chosen))
    remarks.append(f"Listed {counted(count, 'peer')}.")
    if rest := len(found.blocked) - count:
        needs = (
            "a resolver: --format rpz" if chosen == "nftables" else "a firewall: --format nftables"
        )
        remarks.append(f"Blocking the other {rest:,} takes {needs}.")
    return remarks
