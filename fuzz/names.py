"""Zeek's dns, ssl, http and dhcp logs and EVE's events, alone, mixed, and behind syslog."""

import harness
import polars as pl

with harness.instrumented():
    from flows import writers
    from flows.names.named import NAMING, SERVER, as_json, as_tsv, conn, dhcp, dns, event, http, ssl

    from botsieve.errors import InputError
    from botsieve.features.context.domains import domain_of, domains_of, parties_of
    from botsieve.flows.addresses import canonical
    from botsieve.flows.names.record import NAMES
    from botsieve.flows.reading import read_traffic

LOGS = {
    "dhcp": [dhcp(0, "Hall-Camera"), dhcp(1, "plug")],
    "dns": [dns(n, "API.Example.co.uk.", ["alias.example", SERVER, "2001:db8::1"]) for n in (0, 1)],
    "ssl": [ssl(2, "api.example.org"), ssl(2, "[2001:db8::1]:443")],
    "http": [http(3, "Example.org:8080", uri="http://a.example/"), http(4, "x", "CONNECT", "b:1")],
}
FLOWS = [conn(2, 10), conn(3)]
QUESTION = {"rrname": "a.example", "rrtype": "A"}
ANSWER = {"type": "answer", "id": 1, "rcode": "NOERROR"}
RECORDS = [QUESTION | {"rdata": SERVER}]
LEASE = {"type": "reply", "dhcp_type": "ack", "client_mac": "02:00:00:00:00:05", "hostname": "cam"}
EVE = [
    event(0, "dns", {"type": "query", "id": 1} | QUESTION),
    event(1, "dns", ANSWER | RECORDS[0], turned=True),
    event(1, "dns", ANSWER | QUESTION | {"version": 2, "grouped": {"A": [SERVER]}}),
    event(1, "dns", ANSWER | {"version": 3, "queries": [QUESTION], "answers": RECORDS}),
    event(2, "tls", {"sni": "a.example"}, port=443),
    event(2, "quic", {"sni": "a.example"}, port=443),
    event(3, "http", {"hostname": "a.example", "url": "/", "http_method": "GET"}, port=80),
    event(4, "dhcp", LEASE | {"assigned_ip": "10.0.0.5"}, port=67),
]
STREAMS = [
    "".join(EVE) + writers.eve(writers.invent(2)),
    as_json(row | {"_path": log} for log, rows in (LOGS | {"conn": FLOWS}).items() for row in rows),
]


def beside_flows(choose, folder):
    """Whatever a side log holds, it costs no flow."""
    (folder / "conn.log").write_text(as_tsv(FLOWS))
    log, write = choose.pick(list(LOGS)), choose.pick([as_tsv, as_json])
    rows = harness.edited_values(LOGS[log], choose) if write is as_json else LOGS[log]
    (folder / f"{log}.log").write_bytes(harness.edited(write(rows), choose))
    try:
        traffic = read_traffic(folder / "conn.log", NAMING)
    except InputError as error:
        raise AssertionError(error) from error
    assert len(traffic) == len(FLOWS)
    return traffic.names


def in_one_stream(choose, folder):
    text = harness.through_syslog(harness.edited_json(choose.pick(STREAMS), choose), choose)
    (path := folder / "stream").write_bytes(harness.edited(text, choose))
    return read_traffic(path, NAMING).names


def read(choose, folder):
    names = choose.pick([beside_flows, in_one_stream])(choose, folder)
    if names is None:
        return
    assert names.schema == NAMES
    for row in names.head(20).iter_rows(named=True):
        assert row["start"] and row["kind"] and 0 < len(row["name"]) <= 255, row
        for address in filter(None, [row["src_ip"], row["dst_ip"], *(row["answers"] or ())]):
            assert canonical(address) == address, row
    asked = names.filter(pl.col("kind") != "dhcp")["name"].head(20)
    plain = asked.filter(~asked.str.contains(r"^\.|\.\.|\.$"))
    assert domains_of(plain).to_list() == list(map(domain_of, plain)), plain.to_list()
    assert not parties_of(asked).has_nulls() and not domains_of(asked).has_nulls()


if __name__ == "__main__":
    harness.run(read)
