"""Applies an allow-list to incidents that exist already, as when a rule has just been added.

Their flows are gone, so each is judged by the sample flows and the peers that it names.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from ...features.context.devices import Devices
from ...features.context.services import INBOUND
from ..incidents.incident import Incident
from .allow_list import AllowList


def allowed_to(incidents: Sequence[Incident], allow: AllowList, devices: Devices) -> list[int]:
    """For each, the behaviours that are allowed to all of the flows that it names, as bits."""
    rows = pl.DataFrame(
        [(n, *row) for n, incident in enumerate(incidents) for row in _named_flows(incident)],
        _NAMED_FLOWS,
        orient="row",
    )
    allowed = rows.select("incident", allowed=pl.Series(allow.allowed(rows, devices)))
    return (
        allowed.group_by("incident", maintain_order=True)
        .agg(pl.col("allowed").bitwise_and())["allowed"]
        .to_list()
    )


_NAMED_FLOWS = pl.Schema(
    {"incident": pl.Int64(), "dst_port": pl.Int32()}
    | dict.fromkeys(("protocol", "src_ip", "dst_ip", "trusted_name"), pl.String())
    | dict.fromkeys(("device", "address", "hardware"), pl.String())
)


def _named_flows(incident: Incident) -> Iterator[tuple[Any, ...]]:
    facts = incident.facts
    own, lead = (facts.device, facts.address, facts.hardware), facts.samples[0]
    names: dict[str | None, str | None] = {p.address: p.trusted_name for p in facts.peers}
    for flow in facts.samples:
        name = names.get(flow.dst_ip)
        yield flow.dst_port, flow.protocol, flow.src_ip, flow.dst_ip, name, *own
    for peer in facts.peers:
        ends = (
            (peer.address, lead.dst_ip) if facts.service >= INBOUND else (lead.src_ip, peer.address)
        )
        yield peer.port, lead.protocol, *ends, peer.trusted_name, *own
