"""Flows together with the names that go with them."""

import polars as pl
from monitoring.traffic import write

import botsieve
from botsieve.flows.names.record import LOOKUP, NAMES, PROXIED, TLS
from botsieve.flows.record import Traffic

RESOLVER, PROXY = "192.168.1.1", "192.168.1.3"


def lookup(time, client, name, *answers):
    return _name(time, LOOKUP, client, RESOLVER, 53, name) | {
        "query_type": 1,
        "response_code": 0 if answers else 3,
        "answers": list(answers),
    }


def hello(time, client, server, name):
    """It belongs to the flow that `line` writes for the same time."""
    return _name(time, TLS, client, server, 443, name)


def proxied(time, client, name):
    return _name(time, PROXIED, client, PROXY, 3128, name)


def named(folder, lines, names):
    flows = botsieve.read_flows(write(folder / "named.log", lines))
    return Traffic(flows, names=pl.DataFrame(list(names), NAMES).sort("start"))


def _name(time, kind, client, server, port, name):
    return dict.fromkeys(NAMES) | {
        "start": int(time * 1e6),
        "kind": kind,
        "src_ip": client,
        "src_port": 40000 + int(time) % 20000,
        "dst_ip": server,
        "dst_port": port,
        "name": name,
    }
