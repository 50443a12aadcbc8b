import itertools
import re

import polars as pl
import pytest
from flows.records import (
    CLOUD,
    DEVICE,
    NETFLOW,
    both_directions,
    long_connection,
    netflow,
    so_far,
    zeek,
)
from polars.testing import assert_frame_equal

import botsieve
from botsieve import InputWarning, read_flows
from botsieve.flows.conversations import copies, far_apart, pairing, totals
from botsieve.flows.conversations.stage import Conversations
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import Reader, read_traffic
from botsieve.flows.record import Traffic


@pytest.fixture
def read(saved):
    return lambda rows: read_flows(saved(NETFLOW + "".join(rows)))


@pytest.fixture
def records(saved):
    def unjoined(text):
        return Traffic.concat(list(Reader(saved(text), ReadOptions(as_records=True))))

    return unjoined


@pytest.mark.parametrize(("protocol", "state"), [(6, "S1"), (17, "SF")])
def test_every_piece_keeps_the_originator_and_the_state(read, protocol, state):
    flows = read(long_connection(protocol=protocol))
    assert flows.select("src_port", "state", "packets").rows() == [(50977, state, 40)] * 24


def test_a_connection_first_seen_in_its_middle_was_begun_from_the_higher_port(read):
    assert set(read(long_connection()[2:])["src_port"]) == {50977}


def test_a_piece_that_only_the_server_sent_is_still_the_devices(read):
    flows = read([*long_connection(1), netflow(1500, CLOUD, DEVICE, "...A...F")])
    assert flows.select("src_port", "src_packets", "dst_packets", "state").row(1) == (
        50977,
        0,
        20,
        "S3",
    )


def test_a_new_call_on_the_same_ports_owes_nothing_to_the_last(read):
    flows = read([*long_connection(1), netflow(900, CLOUD, DEVICE, "......S.")])
    assert flows.select("src_port", "state").row(1) == (8883, "S0")


def test_directions_in_separate_files_are_paired_and_counted_as_flows(saved):
    paths = [saved(NETFLOW + "".join(rows), str(n)) for n, rows in enumerate(both_directions())]
    assert read_flows(paths).select("state", "dst_packets").rows() == [("SF", 5)] * 30
    assert [file.flows for file in botsieve.inspect(paths).files] == [30, 0]


def test_all_of_one_directions_pieces_may_come_before_the_others(read):
    rows = sorted(long_connection(), key=lambda row: row.split(",")[3])
    assert read(rows).select("src_port", "packets").rows() == [(50977, 40)] * 24


@pytest.mark.parametrize(("step", "skew"), [(0, 0), (1, 0), (1, 0.004)])
def test_a_record_exported_thrice_counts_once(read, step, skew):
    rows = [
        netflow(60 * n + skew * copy, src, dst, "...AP.SF", 12, interface=1 + step * copy)
        for n in range(4)
        for copy in range(3)
        for src, dst in ((DEVICE, CLOUD), (CLOUD, DEVICE))
    ]
    assert read(rows)["src_packets"].to_list() == [12] * 4


def test_equal_packets_are_copies_only_if_seen_at_another_interface(read):
    rows = [netflow(0, DEVICE, CLOUD, packets=1, lasting=0, interface=n) for n in (1, 1, 2, 2)]
    assert read(rows)["src_packets"].to_list() == [2]


def test_a_data_sets_rows_are_neither_copies_nor_packets_to_join(saved):
    assert read_flows(f"{saved(NETFLOW + netflow(0, DEVICE, CLOUD) * 3)}=scan").height == 3
    packets = "".join(zeek(n / 10, label="ddos") for n in range(50))
    assert read_flows(saved(packets)).height == 50


def test_files_of_different_classes_are_not_paired(saved):
    rows = zip(("benign", "scan"), both_directions(), strict=True)
    assert (
        read_flows([f"{saved(NETFLOW + ''.join(r), name)}={name}" for name, r in rows]).height == 60
    )


def test_equal_samples_are_no_copies(read):
    assert read([netflow(0, DEVICE, CLOUD, packets=1000, lasting=0)] * 2)["packets"].sum() == 2000


def test_a_flood_from_one_port_is_neither_one_flow_nor_copies(read):
    syns = read(netflow(n / 15, DEVICE, CLOUD, "......S.", 1, 0) for n in range(900))
    assert syns.height == 900
    alike = read(netflow(n // 7, DEVICE, CLOUD, "...AP.SF", 11, 0.1) for n in range(700))
    assert alike["src_packets"].sum() == 7700


def test_the_samples_of_a_transfer_are_joined(read):
    flows = read(netflow(n, DEVICE, CLOUD, packets=1000, lasting=0) for n in range(120))
    assert flows["src_packets"].to_list() == [60_000, 60_000]


def test_keep_alives_keep_their_originator(read):
    ends = [(DEVICE, CLOUD), (CLOUD, DEVICE)]
    flows = read(
        netflow(120 * n + lag / 5, *ends[(n + lag) % 2], "........", protocol=17)
        for n in range(10)
        for lag in (0, 1)
    )
    assert flows["dst_port"].to_list() == [8883] * 10


@pytest.mark.parametrize("header", [
    "PEER_SRC_IP,SRC_IP,DST_IP,SRC_PORT,DST_PORT,PROTOCOL,TIMESTAMP_START,TIMESTAMP_END,PACKETS,BYTES",
    "SamplerAddress,SrcAddr,DstAddr,SrcPort,DstPort,Proto,TimeFlowStart,TimeFlowEnd,Packets,Bytes",
])  # fmt: skip
def test_other_collectors_know_copies_by_their_exporter_too(saved, header):
    rows = [
        f"10.0.0.{n},10.0.0.9,203.0.113.9,40000,53,udp,1767312000.00{n},1767312002,3,300\n"
        for n in (1, 2)
    ]
    assert read_flows(saved(f"{header}\n{''.join(rows)}"))["ip_bytes"].to_list() == [300]


def test_a_log_keeps_its_own_repeats(saved):
    assert read_flows(saved(so_far(1, "SF") * 2 + zeek(state="S0") * 20)).height == 22


def test_a_row_for_each_packet_is_one_flow(saved, read):
    times = [n / 10 for n in range(500)]
    for flows in (
        read_flows(saved("".join(map(zeek, times)))),
        read(netflow(time, DEVICE, CLOUD, packets=1, lasting=0) for time in times),
    ):
        assert flows.select("src_packets", "duration").rows() == [(500, 49.9)]


def test_a_few_stray_packets_stay_as_they_are(saved):
    assert read_flows(saved("".join(map(zeek, range(5))))).height == 5


def events(*rows):
    heading = "Date first seen          Event  XEvent Proto  Src IP Addr:Port  Dst IP Addr:Port"
    lines = (
        f"2026-01-01 00:00:00.120 {e} Ignore TCP {DEVICE} -> {CLOUD} {n} {2 * n}\n" for e, n in rows
    )
    return heading + "   In Byte Out Byte\n" + "".join(lines)


@pytest.mark.parametrize(
    ("rows", "sent"),
    [
        ([("CREATE", 0), ("UPDATE", 1800), ("DELETE", 1800)], [1800]),
        ([("CREATE", 0), ("UPDATE", 500), ("UPDATE", 1200), ("DELETE", 1800)], [500, 700, 600]),
        ([("UPDATE", 300), ("UPDATE", 600), ("DELETE", 900)], [300, 300, 300]),
        ([("UPDATE", 900), ("UPDATE", 400), ("DELETE", 400)], [900, 400]),
        ([("CREATE", 0), ("DELETE", 0)], [None]),
        ([("DENIED", 0)], [None]),
    ],
)
def test_a_firewalls_events_count_their_bytes_once(saved, rows, sent):
    assert read_flows(saved(events(*rows)))["src_ip_bytes"].to_list() == sent


def test_a_firewall_that_counts_bytes_means_it_when_it_counts_none(saved):
    text = events(("DELETE", 0)) + events(("DELETE", 7)).split("\n")[1].replace("TCP", "UDP")
    assert read_flows(saved(text + "\n"))["src_ip_bytes"].to_list() == [0, 7]


@pytest.mark.parametrize("restart", [False, True])
def test_a_firewall_whose_counts_fall_gives_only_what_is_new(records, restart):
    sizes, stage, flows = [900, 700, 500, 300, 300, 800, 950], Conversations(), []
    rows = [*(("UPDATE", size) for size in sizes), ("DELETE", 950)]
    for part in rows[:4], rows[4:]:
        flows += stage.add(records(events(*part)))
        stage = Conversations.from_stored(stage.to_stored()) if restart else stage
    assert Traffic.concat([*flows, *stage.release()]).flows["src_ip_bytes"].to_list() == sizes


def test_a_firewall_that_only_announces_connections_is_named(saved):
    with pytest.warns(InputWarning, match="update and teardown"):
        assert read_flows(saved(events(("CREATE", 0)))).is_empty()


BOTH_WAYS = "ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt\n"


def exchange(duration=0, size=48):
    return f"2026-01-01 00:00:00,{duration},10.0.0.1,10.0.0.2,4000,123,UDP,0,0,{size},0,{size}\n"


def test_bytes_without_packets_are_an_answer_and_the_packets_unknown(saved):
    flows = read_flows(saved(BOTH_WAYS + exchange(size=0) + exchange() * 2))
    assert flows.select("state", "packets", "ip_bytes").rows() == [("SF", None, 96)]


@pytest.mark.parametrize("header", [
    "ts,sa,da,sp,dp,pr,ipkt,ibyt",
    "TimeFlowStart,SrcAddr,DstAddr,SrcPort,DstPort,Proto,Packets,Bytes",
    "TIMESTAMP_START,SRC_IP,DST_IP,SRC_PORT,DST_PORT,PROTOCOL,PACKETS,BYTES",
])  # fmt: skip
def test_a_count_that_was_not_exported_is_missing_and_zeros_are_no_addresses(saved, header):
    rows = [("10.0.0.1,10.0.0.2", "3,0"), ("10.0.0.1,10.0.0.3", "0,0"), ("0.0.0.0,0.0.0.0", "1,82")]
    text = "".join(f"2026-01-01 00:00:00,{ends},4000,53,17,{counts}\n" for ends, counts in rows)
    with pytest.warns(InputWarning, match="from 0.0.0.0 to 0.0.0.0 are left out"):
        flows = read_flows(saved(f"{header}\n{text}"))
    assert flows.select("packets", "ip_bytes", "state").rows() == [(3, None, "S0"), (None,) * 3]


def test_addresses_that_nfdump_garbled_are_mended_or_named(saved):
    pairs = "::10.0.0.4,::203.0.113.1", "::,::", "::,ff02::2"
    rows = [exchange().replace("10.0.0.1,10.0.0.2", pair) for pair in pairs]
    with pytest.warns(InputWarning, match="template for each"):
        flows = read_flows(saved(BOTH_WAYS + "".join(rows)))
    assert flows.select("src_ip", "dst_ip").rows() == [
        ("10.0.0.4", "203.0.113.1"),
        ("::", "ff02::2"),
    ]


def test_flows_without_counts_are_judged_by_their_services(saved):
    def log(port, name):
        rows = (netflow(900 * n, DEVICE, f"203.0.113.20:{port}", "........", 0) for n in range(96))
        return saved(NETFLOW + "".join(rows), name)

    model = botsieve.train(baseline=log(8883, "clean")).detector
    assert [botsieve.detect(model, log(port, "a")).flagged for port in (8883, 6667)] == [0, 96]


@pytest.mark.parametrize("duration", ["18446742306483951.616", "213503961880d 14:25:51.616"])
def test_a_duration_that_has_wrapped_round_is_none(saved, duration):
    assert read_flows(saved(BOTH_WAYS + exchange(duration)))["duration"].to_list() == [None]


@pytest.mark.parametrize("log", ["conn_long", "open_conn"])
@pytest.mark.parametrize("block", [100, 10**6])
def test_interim_records_in_a_mixed_stream_add_up_to_the_last(saved, log, block):
    rows = [*(so_far(hours, _path=log) for hours in (1, 2, 2, 3)), so_far(4, "SF", _path="conn")]
    flows = read_traffic(saved("".join(rows)), ReadOptions(block_bytes=block)).flows
    assert flows.select(pl.col("start").dt.hour(), "duration", "src_ip_bytes", "state").rows() == [
        (hour, 3600, 50_000_000, "S1" if hour < 3 else "SF") for hour in range(4)
    ]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("last", [2, 4])
def test_interim_records_in_a_log_of_their_own_in_either_order(saved, order, last):
    paths = [saved(so_far(1) + so_far(2), "open_conn.log"), saved(so_far(last, "SF"), "conn.log")]
    assert read_flows(paths[::order])["src_ip_bytes"].sum() == last * 50_000_000
    assert read_flows(paths[0].parent)["src_ip_bytes"].sum() == last * 50_000_000


def test_asked_for_as_columns_the_rows_are_flows_too(saved):
    path = saved(NETFLOW + "".join(long_connection(2)))
    traffic = read_traffic(path, ReadOptions(features="columns", keep=("input",)))
    assert traffic.columns.select("state", "packets").rows() == [("S1", 40)] * 2
    assert traffic.kept["input"].to_list() == ["1", "1"]


def test_live_records_wait_a_little_for_their_answers_and_no_longer(records):
    (questions, answers), now, stage = both_directions(2), 0, Conversations()
    stage.go_live(lambda: now)

    def states(text=""):
        batches = [*(stage.add(records(text)) if text else ()), *stage.due()]
        return [state for batch in batches for state in batch.flows["state"]]

    assert states(NETFLOW + "".join(questions)) == []
    now = 3
    assert states(NETFLOW + answers[0]) == ["SF"]
    now = 5
    assert states() == ["SH"]


def test_live_packets_are_joined_and_reported_while_they_go_on(records):
    now, stage, sizes = 0, Conversations(), []
    stage.go_live(lambda: now)
    for now in range(45):
        batches = [*(stage.add(records(zeek(now))) if now < 40 else ()), *stage.due()]
        sizes += [(now, batch.flows["packets"].sum(), len(batch)) for batch in batches]
    assert sizes == [(30, 31, 1), (44, 9, 9)]


def test_a_stage_that_is_saved_and_loaded_after_every_record_gives_the_same(records):
    rows = [row for row in long_connection(3) for _ in range(2)]
    batches = [records(NETFLOW + row) for row in rows]
    batches += [records(so_far(hours, _path="conn_long")) for hours in (1, 2)]

    def flows(reloaded):
        stage, out = Conversations(), []
        for batch in batches:
            out += stage.add(batch)
            stage = Conversations.from_stored(stage.to_stored()) if reloaded else stage
        return Traffic.concat([*out, *stage.release()]).flows

    assert_frame_equal(flows(reloaded=True), flows(reloaded=False))
    assert flows(reloaded=True)["src_packets"].sum() == 3 * 20 + 80_000


def test_a_scan_fills_no_memory_and_pushes_out_no_established_connection(records, monkeypatch):
    for module in (copies, pairing, totals):
        monkeypatch.setattr(module, "MOST_REMEMBERED", 20)
    scan = [netflow(1, DEVICE, f"10.0.0.1:{port}", "......S.", 1) for port in range(500)]
    interim = "".join(zeek(n, 700, _path="conn_long") for n in range(500))
    stage = Conversations()
    for text in (NETFLOW + "".join(long_connection(1)), NETFLOW + "".join(scan), interim):
        list(itertools.chain(stage.add(records(text)), stage.release()))
    saved = stage.to_stored().arrays.values()
    assert [pl.read_parquet(table.tobytes()).height for table in saved] == [20, 20, 21]
    batches = [*stage.add(records(NETFLOW + netflow(900, CLOUD, DEVICE))), *stage.release()]
    assert batches[0].flows["src_port"].to_list() == [50977]


@pytest.mark.parametrize("split", ["direction", "exporter", "time"])
def test_records_too_far_apart_to_join_are_warned_of_once(saved, monkeypatch, recwarn, split):
    monkeypatch.setattr(copies, "MOST_REMEMBERED", 100)
    monkeypatch.setattr(far_apart, "_SAMPLE", 40)
    questions, answers = both_directions(300)
    rows = [row for pair in zip(questions, answers, strict=True) for row in pair]
    files = {
        "direction": (questions, answers),
        "exporter": (rows, [row.replace(",1\n", ",2\n") for row in rows]),
        "time": (rows[:301], rows[301:]),
    }[split]
    paths = [saved(NETFLOW + "".join(part), name) for name, part in zip("ab", files, strict=True)]
    stage = Conversations(horizon=50)
    for batch in Reader(paths, ReadOptions(as_records=True, block_bytes=8000)):
        list(stage.add(batch))
    said = [str(each.message) for each in recwarn]
    assert len(said) == (split != "time")
    assert all(
        re.search("over 50 records apart in .*/a, .*/b, .*not joined", each) for each in said
    )


def test_a_wrapped_duration_in_nfdumps_text_is_none(saved):
    heading = "Date first seen  Duration Proto  Src IP Addr:Port  Dst IP Addr:Port  Packets  Bytes"
    wrapped = "-2147483648d -2147483648:-2147483648:18446742604600520.000"
    row = f"2026-01-01 00:00:00.120 {wrapped} TCP {DEVICE} -> {CLOUD} 0 81"
    assert read_flows(saved(f"{heading}\n{row}\n"))["duration"].to_list() == [None]


def test_the_nfcapd_files_of_several_exporters_are_read_in_turn(tmp_path):
    paths = [tmp_path / router / f"nfcapd.2026010100{at}" for at in ("00", "05") for router in "ab"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"\x0c\xa5" + bytes(path))
    assert Reader(tmp_path).paths == list(map(str, paths))
