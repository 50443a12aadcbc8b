"""Invented names, written as each sensor writes them."""

import json
import socket
import ssl as openssl
import struct
from datetime import UTC, datetime

import polars as pl
from flows import writers

from botsieve.flows.names.record import NO_NAMES
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import Reader

T0 = 1_767_225_600
CLIENT, RESOLVER, SERVER = "10.0.0.5", "10.0.0.1", "198.51.100.7"
NAMING = ReadOptions(names=True)


def _ends(seconds, port, server=SERVER):
    ends = {"id.orig_h": CLIENT, "id.orig_p": 40000, "id.resp_h": server, "id.resp_p": port}
    return {"ts": T0 + float(seconds), "uid": "C1"} | ends


def conn(seconds, duration=1.0, **other):
    counts = {"orig_pkts": 3, "orig_ip_bytes": 300, "resp_pkts": 2, "resp_ip_bytes": 200}
    kind = {"proto": "tcp", "duration": duration, "conn_state": "SF"}
    return _ends(seconds, 443) | kind | counts | other


def dns(seconds, query, answers=(SERVER,), **other):
    lookup = {"proto": "udp", "query": query, "qtype": 1, "rcode": 0, "answers": list(answers)}
    return _ends(seconds, 53, RESOLVER) | lookup | other


def ssl(seconds, name):
    return _ends(seconds, 443) | {"server_name": name, "resumed": False, "established": True}


def http(seconds, host, method="GET", uri="/"):
    return _ends(seconds, 80) | {"trans_depth": 1, "method": method, "host": host, "uri": uri}


def dhcp(seconds, name):
    lease = {"mac": "02:00:00:00:00:05", "host_name": name, "assigned_addr": CLIENT}
    return {"ts": T0 + float(seconds), "uids": ["C1"], "msg_types": ["REQUEST", "ACK"]} | lease


def as_json(rows):
    return writers.json_lines({k: v for k, v in row.items() if v is not None} for row in rows)


def as_tsv(rows):
    def spelt(value):
        return (
            ",".join(value) or "-" if isinstance(value, list) else "-" if value is None else value
        )

    cells = [{key: spelt(value) for key, value in row.items()} for row in rows]
    return "#separator \\x09\n#unset_field\t-\n#fields\t" + writers.table(cells, "\t")


def event(seconds, kind, body, *, port=53, turned=False):
    ends = [(CLIENT, 40000), (RESOLVER, port)][:: -1 if turned else 1]
    time = f"{datetime.fromtimestamp(T0 + seconds, UTC):%Y-%m-%dT%H:%M:%S.%f%z}"
    row = {"timestamp": time, "flow_id": 7, "event_type": kind, "proto": "UDP", kind: body}
    for side, (address, number) in zip(("src", "dest"), ends, strict=True):
        row |= {f"{side}_ip": address, f"{side}_port": number}
    return json.dumps(row) + "\n"


def dns_packet(name, *, number=1, kind=1, code=None, records=()):
    """A question; or with a `code`, an answer whose records are each a type and its data."""
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    flags = 0x100 if code is None else 0x8180 | code
    message = struct.pack("!6H", number, flags, 1, len(records), 0, 0)
    message += labels + struct.pack("!BHH", 0, kind, 1)
    for record, data in records:
        message += struct.pack("!HHHIH", 0xC00C, record, 1, 60, len(data)) + data
    return message


def hello(name):
    """A real one, from OpenSSL."""
    incoming, outgoing = openssl.MemoryBIO(), openssl.MemoryBIO()
    client = openssl.SSLContext(openssl.PROTOCOL_TLS_CLIENT)
    try:
        client.wrap_bio(incoming, outgoing, server_hostname=name).do_handshake()
    except openssl.SSLWantReadError:
        return outgoing.read()


def dhcp_packet(name):
    fixed = b"\1\1\6\0" + bytes(24) + b"\2\0\0\0\0\5".ljust(208, b"\0") + b"\x63\x82\x53\x63"
    asked = b"\x35\1\3\x32\4" + socket.inet_aton(CLIENT)
    return fixed + asked + bytes([12, len(name)]) + name + b"\xff"


def names_in(batches):
    return pl.concat([NO_NAMES, *(batch.names for batch in batches if batch.names is not None)])


def read_names(sources, options=NAMING):
    return names_in(Reader(sources, options))
