"""Names in Zeek's logs and in EVE."""

import gzip
import json

import polars as pl
import pytest
from flows import writers
from flows.names.named import (
    CLIENT,
    NAMING,
    RESOLVER,
    SERVER,
    as_json,
    as_tsv,
    conn,
    dhcp,
    dns,
    event,
    http,
    names_in,
    read_names,
    ssl,
)

from botsieve import InputError, read_flows
from botsieve.errors import InputWarning
from botsieve.flows.inspection import inspect
from botsieve.flows.names.record import NAMES
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import Reader, read_traffic
from botsieve.flows.record import Traffic

LOGS = {
    "dhcp": [dhcp(0, "Hall-Camera")],
    "dns": [dns(1, "API.Example.org.", ["alias.example.net", SERVER, "2001:0DB8::0:1"])],
    "ssl": [ssl(2, None), ssl(2, "api.example.org")],
    "http": [http(3, "Example.org:8080"), http(4, "x", "CONNECT", "far.example:443")],
    "conn": [conn(2, 10)],
}
EXPECTED = [
    ("dhcp", CLIENT, None, "Hall-Camera", None),
    ("dns", CLIENT, RESOLVER, "api.example.org", [SERVER, "2001:db8::1"]),
    ("tls", CLIENT, SERVER, "api.example.org", None),
    ("http", CLIENT, SERVER, "example.org", None),
    ("proxy", CLIENT, SERVER, "far.example", None),
]


def told(names):
    assert names.schema == NAMES
    return names.sort("start").select("kind", "src_ip", "dst_ip", "name", "answers").rows()


@pytest.mark.parametrize(
    ("pattern", "write"),
    [
        ("{}.log", as_tsv),
        ("json_streaming_{}.log", as_json),
        ("{}.log.labeled", lambda rows: as_tsv([row | {"label": "Benign"} for row in rows])),
        ("{}.00:00:00-01:00:00.log.gz", lambda rows: gzip.compress(as_tsv(rows).encode())),
    ],
)
def test_a_folder_or_a_conn_log_brings_its_names_once(saved, tmp_path, pattern, write):
    paths = [saved(write(rows), pattern.format(log)) for log, rows in LOGS.items()]
    for sources in tmp_path, paths[-1], [*paths, paths[1]]:
        traffic = read_traffic(sources, NAMING)
        assert (len(traffic), told(traffic.names)) == (1, EXPECTED)
    assert read_traffic(tmp_path).names is None
    assert sorted(Reader(tmp_path, NAMING).paths) == sorted(map(str, paths))


def test_a_conn_log_brings_only_the_logs_that_were_rotated_with_it(saved):
    path = saved(as_tsv([conn(1)]), "conn.00:10:00-01:00:00.log")
    saved(as_tsv([dns(0, "with.example")]), "dns.00:09:58-01:00:00.log")
    saved(as_tsv([dns(4000, "later.example")]), "dns.01:00:00-02:00:00.log")
    assert read_names(path)["name"].to_list() == ["with.example"]


def test_other_forms_of_a_log_are_not_read_beside_it(saved, tmp_path):
    for name in "ssl.log", "ssl.log.labeled", "open_ssl.log":
        saved(as_tsv(LOGS["ssl"]), name)
    saved(as_json(LOGS["ssl"]), "json_streaming_ssl.log")
    saved(gzip.compress(as_tsv(LOGS["ssl"]).encode()), "ssl.log.gz")
    with pytest.warns(InputWarning, match="packed or unpacked copy"):
        assert read_names(tmp_path).height == 1


@pytest.mark.parametrize("prefix", ["", "Jan  1 00:00:02 firewall zeek[41]: "])
@pytest.mark.parametrize("block", [300, 10**6])
def test_one_stream_of_all_the_logs_whatever_comes_first(saved, prefix, block):
    rows = [
        {"host": "shipper"} | row | ({} if prefix else {"_path": log})
        for log, rows in LOGS.items()
        for row in rows * (201 if log == "dhcp" and block > 300 else 1)
    ]
    path = saved("".join(prefix + as_json([row]) for row in rows))
    traffic = read_traffic(path, ReadOptions(names=True, block_bytes=block))
    assert told(traffic.names)[-5:] == EXPECTED
    assert traffic.flows.select("dst_ip", "dst_port", "packets").rows() == [(SERVER, 443, 5)]


def test_the_barest_dns_log_under_any_name_may_be_the_only_input(saved):
    path = saved(as_json([{"ts": 5.5, "id.orig_h": CLIENT, "query": "a.example"}]), "lookups.txt")
    (batch,) = Reader(path, NAMING)
    assert (len(batch), told(batch.names)) == (0, [("dns", CLIENT, None, "a.example", [])])
    assert batch.names["response_code"].to_list() == [None]
    with pytest.raises(InputError, match="one of Zeek's other logs"):
        read_flows(path)


def test_a_column_that_json_leaves_out_at_first_is_read_later(saved):
    assert read_names(saved(as_json([ssl(0, None)] * 300 + [ssl(1, "a.example")]))).height == 1


def test_lookups_on_the_local_link_are_left_out(saved):
    rows = [dns(0, "printer.local", **{"id.resp_p": port}) for port in (5353, 5355, 137)]
    rows.append(dns(0, "from-the-same-port.example", **{"id.orig_p": 5353}))
    assert read_names(saved(as_tsv(rows)))["name"].to_list() == ["from-the-same-port.example"]


def test_hosts_are_spelt_as_in_flows_and_a_proxy_goes_by_the_target(saved):
    hosts = ["[2001:0db8::0001]:80", "2001:db8:0::1", f"{SERVER}:81", "a.example.:80", "(empty)"]
    rows = [http(0, host) for host in hosts]
    rows += [http(0, "decoy.example", uri="HTTP://me:pw@Real.example:81/a@b?c")]
    rows += [http(0, "a.example", uri="/?to=http://b.example/")]
    assert read_names(saved(as_tsv(rows))).select("kind", "name").rows() == [
        *[("http", "2001:db8::1")] * 2,
        ("http", SERVER),
        ("http", "a.example"),
        ("proxy", "real.example"),
        ("http", "a.example"),
    ]


def test_hostile_names_stay_text_and_keep_their_domain(saved):
    hostile = ['=cmd|"x"', "<b>\x1b[2j\n", "null", "nan", "1e5", "a:1", "x" * 900 + ".evil.example"]
    rows = [dns(0, name, ["TXT 12 198.51.100.9", "999.1.1.1"]) for name in [*hostile, ".", ""]]
    names = read_names(saved(as_json(rows)))
    assert names["name"].to_list() == [name[-255:] for name in hostile]
    assert names["answers"].list.len().sum() == 0


def test_damaged_rows_and_logs_of_names_are_reported_and_stop_nothing(saved, tmp_path):
    saved(as_tsv([conn(5)]), "conn.log")
    damaged = [dns(0, "b.example", ts="soon"), dns(0, "c.example", ts=None)] * 30
    saved(as_tsv([dns(0, "a.example"), *damaged]) + "cut\n", "dns.log")
    saved(b"\x1f\x8b\x08\0\0\0\0\0\0\x03" + b"\xff" * 99, "ssl.log.gz")
    saved("", "http.log")
    with pytest.warns(InputWarning) as warned:
        found = inspect(tmp_path)
    assert (found.flows, found.names, found.skipped) == (1, {"dns": 1}, 61)
    messages = " ".join(str(each.message) for each in warned)
    assert "skipped 61 of 62 rows" in messages and "ssl.log.gz: it is damaged" in messages


def test_damaged_names_among_flows_never_refuse_the_flows(saved):
    rows = [conn(1) | {"_path": "conn"}, *[dns(0, "a.example", ts="soon", _path="dns")] * 50]
    with pytest.warns(InputWarning, match="skipped 50 of 51"):
        assert len(read_traffic(saved(as_json(rows)), NAMING)) == 1


def test_traffic_that_is_given_keeps_its_names(saved):
    names, flows = read_names(saved(as_tsv(LOGS["dns"]))), read_flows(saved(as_tsv([conn(5)])))
    for given in flows, flows.clear():
        assert read_names(Traffic(given, names=names)).equals(names)
    assert read_traffic(Traffic(flows, names=names)).names is None


QUESTION = {"rrname": "a.example", "rrtype": "A"}
RECORDS = [
    {"rrname": "a.example", "rrtype": "CNAME", "rdata": "b.example"},
    {"rrname": "b.example", "rrtype": "A", "rdata": SERVER},
]
ANSWER = {"type": "answer", "id": 1, "rcode": "NOERROR"}
ASKED = event(0, "dns", {"type": "query", "id": 1} | QUESTION)
GROUPED = event(0, "dns", ANSWER | QUESTION | {"version": 2, "grouped": {"A": [SERVER]}})
THIRD = {"version": 3, "id": 1, "queries": [QUESTION]}
EXCHANGES = {
    "1": ASKED + "".join(event(1, "dns", ANSWER | each, turned=True) for each in RECORDS),
    "2": ASKED + event(1, "dns", ANSWER | QUESTION | {"version": 2, "answers": RECORDS}),
    "2, grouped and captured twice": ASKED * 2 + GROUPED * 2,
    "2, answers only": GROUPED,
    "3": event(0, "dns", THIRD | {"type": "request"})
    + event(1, "dns", ANSWER | THIRD | {"type": "response", "answers": RECORDS}, turned=True),
}


@pytest.mark.parametrize("version", EXCHANGES)
def test_a_question_and_its_answer_in_eve_are_one_lookup(saved, version):
    unanswered = event(2, "dns", {"type": "query", "id": 2, "rrname": "c.example", "rrtype": "TXT"})
    path = saved(EXCHANGES[version] + unanswered + writers.eve(writers.invent(1)))
    names = read_names(path).drop("kind", "src_port", "src_mac")
    assert names.with_columns(pl.col("start").dt.second()).rows() == [
        (0, CLIENT, RESOLVER, 53, "a.example", 1, 0, [SERVER]),
        (2, CLIENT, RESOLVER, 53, "c.example", 16, None, []),
    ]


def test_an_answer_in_a_later_block_than_its_question(saved):
    path = saved(EXCHANGES["2"] + writers.eve(writers.invent(1)))
    names = read_names(path, ReadOptions(names=True, block_bytes=1))
    assert names["answers"].to_list() == [[SERVER]]


def test_eves_other_names_and_a_log_of_them_alone(saved, tmp_path):
    lease = {"dhcp_type": "ack", "hostname": "Cam", "assigned_ip": "10.0.0.9"}
    events = [
        event(0, "dhcp", lease | {"client_mac": "02:00:00:00:00:09"}, turned=True),
        event(1, "tls", {"sni": "a.example"}),
        event(2, "quic", {"sni": "b.example"}),
        event(3, "http", {"hostname": "c.example", "url": "/", "http_method": "GET"}),
        event(4, "http", {"url": "d.example:443", "http_method": "CONNECT"}),
    ]
    alert = json.loads(events[1]) | {"event_type": "alert"}
    saved("".join(events) + as_json([alert]), "eve-names.json")
    saved(writers.eve(writers.invent(1)), "eve-flows.json")
    (batch,) = Reader(tmp_path, NAMING)
    assert names_in([batch]).select("kind", "src_ip", "src_mac", "name").rows() == [
        ("dhcp", "10.0.0.9", "02:00:00:00:00:09", "Cam"),
        ("tls", CLIENT, None, "a.example"),
        ("tls", CLIENT, None, "b.example"),
        ("http", CLIENT, None, "c.example"),
        ("proxy", CLIENT, None, "d.example"),
    ]


def test_input_with_neither_flows_nor_names_is_still_refused(saved):
    with pytest.raises(InputError, match="no flow events"):
        read_names(saved(event(0, "stats", {"uptime": 8})))
    with pytest.warns(InputWarning, match="no flow events"):
        assert read_names(saved(ASKED)).height == 1
    with pytest.raises(InputError, match="is not in a format"):
        read_names(saved("what a web server wrote\n", "http.log"))


def test_a_log_of_names_that_is_wanted_as_a_table_is_one(saved):
    path = saved(as_tsv([row | {"label": "benign"} for row in LOGS["http"]]), "http.log.labeled")
    traffic = read_traffic(path, ReadOptions(features="columns", names=True))
    assert (traffic.columns["method"].to_list(), traffic.names) == (["GET", "CONNECT"], None)


def test_real_logs_give_as_many_names_as_their_rows_hold(shared):
    folder = shared / "data/ctu-normal/ubuntu-2023-02-20"

    def column(log, name):
        lines = (
            gzip.decompress((folder / f"{log}.log.labeled.gz").read_bytes()).decode().split("\n")
        )
        fields = next(line for line in lines if line.startswith("#fields")).split("\t")[1:]
        rows = [dict(zip(fields, e.split("\t"), strict=False)) for e in lines if e[:1].isdigit()]
        return [row[name].lower() for row in rows if row["id.resp_p"] not in ("137", "5353")]

    expected = column("dns", "query") + column("ssl", "server_name")
    assert sorted(read_names(folder)["name"]) == sorted(name for name in expected if name != "-")
