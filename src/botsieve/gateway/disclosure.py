"""What would leave a site, made by the code that would send it. Nothing here opens a socket."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..deployment.spelling import respell
from ..features.anonymity import FEWEST_SHARING
from ..features.encoder import Code, Encoder
from ..features.statistics import Statistics
from ..federation.coordinator import HIDDEN
from ..federation.messages import Describe, Description, Schema, Summarise, Summary
from ..federation.summaries import MAX_CENTRES_PER_CLASS, SMALLEST_GROUP
from ..models.network.perceptron import single_threaded_blas
from ..site_state.own_model import FEDERATION
from ..transport import wire
from .answering import LAST_SUMMARISE, Gateway

IN_WORDS = (
    f"Each group is the mean of at least {SMALLEST_GROUP} flows. Rare values are first rounded or "
    f"replaced, until {FEWEST_SHARING} flows share each. Flows marked with --share-few are the "
    "exception, and can be recovered.\n"
    "Groups of benign flows stay with the coordinator. Groups of attacks go on to every site in "
    "the catalogue, with their class but without this site's name or their number of rows.\n"
    "If asked, it also says what share of its rows each of a few shared networks gets wrong.\n"
    "Its rows give away no address or domain. The peers of marks made with --share-peers go on to "
    "every site, without this site's name.\n"
    "Incidents leave it only with --report-incidents, as counts, and go to the coordinator alone. "
    "--report-devices adds the names or addresses of their devices, and --report-peers their "
    "public peers.\n"
    "This site receives that catalogue and the shared network. Its own model never leaves it."
)


def disclose(gateway: Gateway) -> Iterator[dict[str, Any]]:
    """The grouping follows the last request for a summary that the state folder holds.

    Before the first, it is the finest that a gateway ever gives.
    """
    alone, last = gateway.schema_alone(HIDDEN), gateway.state / FEDERATION / LAST_SUMMARISE
    request = Summarise(alone, 0, MAX_CENTRES_PER_CLASS)
    if last.exists():
        request = wire.decode(last.read_bytes(), {"Summarise": Summarise}, wire.MAX_REQUEST_BYTES)
        request = _with_classes(request, alone.classes)
    rows_token, model, catalogue, own_model, offer, peers, incidents = gateway.headers()
    yield {
        "sends": "presence",
        "to": gateway.invitation.address,
        "rows_token": rows_token,
        "model": model,
        "catalogue": catalogue,
        "own_model": own_model,
        "offer": offer,
        "peers": peers,
        "incidents": incidents,
        "receives": [
            "the shared network",
            "the catalogue of every site's groups of attacks",
            "the peers that sites have shared",
        ],
    }
    if offered := gateway.offered():
        yield {"sends": "peers", "peers": list(offered)}
    if report := gateway.incidents():
        yield {"sends": "incidents", **json.loads(report)}
    with single_threaded_blas():
        description, summary = gateway.answer(Describe("bins")), gateway.answer(request)
    assert isinstance(description, Description)
    yield {"sends": "description", "rows": description.rows, "classes": list(description.classes)}
    if description.statistics:
        yield from _columns(description.statistics)
    if isinstance(summary, Summary):
        yield from _groups(summary, request.schema)
        size = request.schema.network.size
        yield {"sends": "update", "rows": description.rows, "weight_changes": size}
    else:
        yield {"sends": "failure", **vars(summary)}


def _with_classes(request: Summarise, held: tuple[str, ...]) -> Summarise:
    """The coordinator will append any class that the site has gained since."""
    schema = request.schema
    new = sorted(set(respell(held, schema.classes).values()) - set(schema.classes))
    return replace(request, schema=replace(schema, classes=(*schema.classes, *new)))


def _columns(statistics: Statistics) -> Iterator[dict[str, Any]]:
    assert statistics.quantiles is not None
    columns = statistics.fields.fields, statistics.category_counts, statistics.quantiles
    for field, counts, quantiles in zip(*columns, strict=True):
        yield {
            "sends": "column",
            "name": field.name,
            "categories": dict(zip(field.categories or (), map(int, counts), strict=False)),
            "quantiles": quantiles[~np.isnan(quantiles)].tolist(),
        }


def _groups(summary: Summary, schema: Schema) -> Iterator[dict[str, Any]]:
    names = input_names(schema.encoder)
    for centre, label, count in zip(summary.centres, summary.labels, summary.counts, strict=True):
        # The shortest decimal that reads back as the very float32 that is sent.
        means = {names[at]: float(str(centre[at])) for at in np.flatnonzero(centre)}
        yield {
            "sends": "group",
            "class": schema.classes[label],
            "rows": int(count),
            "in_catalogue": bool(label),
            "means": means,
        }


def input_names(encoder: Encoder) -> list[str]:
    names = []
    for position, code, origin, span in encoder.inputs:
        field = encoder.fields.fields[position]
        if field.categories is not None:
            known = dict(enumerate(field.categories))
            what = f"= {known[int(origin)]}" if int(origin) in known else "is another"
        else:
            what = {
                Code.RAMP: f"from {origin:.9g} to {origin + span:.9g}",
                Code.EQUALS: f"= {origin:.9g}",
                Code.MISSING: "is missing",
            }.get(code, "scaled")
        names.append(f"{field.name} {what}")
    return names
