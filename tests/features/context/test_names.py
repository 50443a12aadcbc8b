"""Which name a flow gets, against a plain search through all that was said."""

import random
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from botsieve.features.context.devices import Devices
from botsieve.features.context.domains import party_of
from botsieve.features.context.names import Names
from botsieve.features.context.observer import Observer
from botsieve.flows.names.record import NAMES, NO_NAMES
from botsieve.flows.record import RECORD


def at(seconds):
    return datetime.fromtimestamp(1_767_225_600 + seconds, UTC)


def lookups(rows):
    rows = [(at(time), "dns", client, name, [address]) for time, client, name, address in rows]
    schema = {name: NAMES[name] for name in ("start", "kind", "src_ip", "name", "answers")}
    return pl.concat([NO_NAMES, pl.DataFrame(rows, schema, orient="row")], how="diagonal")


def named(names, rows):
    rows = [(at(time), client, address, 443, "tcp") for time, client, address in rows]
    schema = {n: RECORD[n] for n in ("start", "src_ip", "dst_ip", "dst_port", "protocol")}
    flows = pl.DataFrame(rows, schema, orient="row")
    flows = pl.concat([pl.DataFrame(schema=RECORD), flows], how="diagonal")
    return names.of(flows, Observer(Devices()).observe(flows))["peer_name"].to_list()


@pytest.mark.parametrize("seed", range(5))
def test_a_flow_has_its_devices_latest_name_for_the_address_or_else_anyones(seed):
    rng = random.Random(seed)

    def ends():
        return f"10.0.0.{rng.randrange(4)}", f"198.51.100.{rng.randrange(60)}"

    said = [(10 * n, c, f"n{n}.example.com", a) for n in range(200) for c, a in [ends()]]
    flows = [(10 * rng.randrange(200) + 5, *ends()) for _ in range(500)]
    names = Names()
    names.add(lookups(said[:100]))
    names = Names.from_stored(names.to_stored())
    names.add(lookups(said[100:]))
    expected = []
    for time, client, address in flows:
        anyones = [row for row in said if row[0] <= time and row[3] == address]
        fitting = [row for row in anyones if row[1] == client] or anyones
        expected.append(fitting[-1][2] if fitting else None)
    assert named(names, flows) == expected


def test_one_devices_flood_of_names_displaces_no_others_and_takes_bounded_room():
    names, count = Names(), 150_000
    names.add(
        lookups([(0, "10.0.0.2", f"n{n}.example.com", f"198.51.100.{n}") for n in range(200)])
    )
    numbers = pl.int_range(count, eager=True).alias("n").to_frame()
    flood = lookups([(1, "10.0.0.3", "", "")]).join(numbers, how="cross")
    address = pl.format("100.{}.{}.{}", *(pl.col("n") // 256**k % 256 for k in (2, 1, 0)))
    names.add(
        flood.with_columns(
            name=pl.format("{}.example.net", "n"), answers=pl.concat_list(address)
        ).drop("n")
    )
    assert None not in named(names, [(9, "10.0.0.2", f"198.51.100.{n}") for n in range(200)])
    assert np.sum([array.nbytes for array in names.to_stored().arrays.values()]) < 6e6


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("a.example.co.uk", "b.example.co.uk", True),
        ("example.co.uk", "other.co.uk", False),
        ("use1-api.example.com", "fw2.example.com", True),
        ("a.github.io", "b.github.io", False),
        ("a.iot.us-west-2.amazonaws.com", "b.iot.us-west-2.amazonaws.com", False),
    ],
)
def test_names_are_one_party_unless_their_domain_is_let_out(one, other, same):
    assert (party_of(one) == party_of(other)) == same
