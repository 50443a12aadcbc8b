"""Each reply is sound but for one thing, and is refused for that thing."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from deployment.rig import generated

from botsieve.features.fields import FLOW_FIELDS, Field, Fields
from botsieve.features.flow_encoding import flow_encoder
from botsieve.features.statistics import MAX_CATEGORIES, describe
from botsieve.federation.messages import (
    Appraisal,
    Appraise,
    Describe,
    Description,
    Publish,
    Receipt,
    Schema,
    Summarise,
)
from botsieve.federation.screening import Refused, screen
from botsieve.federation.site import Site
from botsieve.flows.reading import read_traffic

SCHEMA = Schema(flow_encoder(), ("benign", "scan"), (8,))


def refused_only_when_changed(request, sound, changed, reason):
    screen(request, sound)
    with pytest.raises(Refused, match=reason):
        screen(request, changed)


def fields(*members):
    return lambda _: Fields(False, members)


@pytest.mark.parametrize(
    ("encoding", "name", "change", "reason"),
    [
        ("bins", "fields", lambda _: FLOW_FIELDS, "flows need no statistics"),
        ("standard", "fields", lambda _: Fields(True, FLOW_FIELDS.fields[:2]), "not ours"),
        ("bins", "fields", fields(Field("a"), Field("a")), "columns are not"),
        ("bins", "fields", fields(Field("a"), Field("\ud800")), "columns are not"),
        ("bins", "fields", fields(Field("a"), Field("b", ("\ud800",))), "categories are not"),
        ("bins", "category_counts", lambda c: c[:, : MAX_CATEGORIES - 1], "shape of category"),
        ("bins", "category_counts", lambda c: -c, "count is negative"),
        ("bins", "category_counts", lambda c: c + np.nan, "category counts is not finite"),
        ("bins", "quantiles", lambda _: None, "quantiles are missing"),
        ("bins", "quantiles", lambda q: q + np.inf, "quantiles is not finite"),
        ("standard", "moments", lambda m: m + np.nan, "moments is not finite"),
        ("standard", "moments", lambda _: None, "type of moments"),
    ],
)
def test_a_tables_statistics(encoding, name, change, reason):
    table = {"load": np.arange(100) % 10 * 1.5, "mode": ["on", "off"] * 50, "label": "benign"}
    statistics = describe(read_traffic(pl.DataFrame(table)), encoding)
    changed = replace(statistics, **{name: change(getattr(statistics, name))})
    replies = (Description(100, ("benign",), each) for each in (statistics, changed))
    refused_only_when_changed(Describe(encoding), *replies, reason)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        *(({"rows": rows}, "row count") for rows in (0, -1, True, 10**13)),
        ({"statistics": {}}, "wrong type"),
    ],
)
def test_a_description(changes, reason):
    sound = Description(100, ("benign",), None)
    refused_only_when_changed(Describe("bins"), sound, replace(sound, **changes), reason)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("labels", list, "no labels"),
        ("counts", lambda counts: counts[1:], "shape of counts"),
        ("counts", lambda counts: counts + 10**13, "counts is not finite, or beyond"),
    ],
)
def test_a_summary(name, change, reason):
    sound = Site("a", generated(0)).answer(request := Summarise(SCHEMA, 0, 8))
    changed = replace(sound, **{name: change(getattr(sound, name))})
    refused_only_when_changed(request, sound, changed, reason)


@pytest.mark.parametrize("name", ["errors", "vetoes"])
@pytest.mark.parametrize("shares", [[0.0, -0.1], [0.0, 1.1], [0.0, np.nan], [0.0], [0.0] * 3])
def test_an_appraisal(name, shares):
    """One NaN in a sum of regrets would choose the model that is published."""
    request = Appraise(SCHEMA, 0, np.zeros((2, SCHEMA.network.size), np.float32), None, (0.1, 0.2))
    sound = Appraisal(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    refused_only_when_changed(request, sound, replace(sound, **{name: np.array(shares)}), name)


def test_a_receipt():
    refused_only_when_changed(Publish(3, b"model"), Receipt(3), Receipt(2), "another round")
