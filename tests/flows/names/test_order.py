"""Each name comes once, with the flows of its time."""

import random
from contextlib import ExitStack
from dataclasses import replace

import polars as pl
import pytest
from flows.names.named import NAMING, T0, as_json, as_tsv, conn, dns, event, names_in, ssl

from botsieve import read_flows
from botsieve.detector.batching import merged
from botsieve.errors import InputWarning
from botsieve.flows.conversations.stage import Conversations
from botsieve.flows.live import rotation, zeek_logs
from botsieve.flows.names import merging
from botsieve.flows.reading import Reader
from botsieve.monitoring.counted import Counted
from botsieve.monitoring.feeds import Files, Joiner
from botsieve.monitoring.following import follow

HOUR, YEAR = 3600, 365 * 86400
RECORDS = replace(NAMING, as_records=True)


def record(saved, folder, start, hours=3):
    """Hourly logs, in which a row may be logged after later ones."""
    rng, names = random.Random(start), []
    for hour in range(hours):
        times = range(start + hour * HOUR, start + (hour + 1) * HOUR, 60)
        late = sorted(times, key=lambda time: time + rng.uniform(0, 300))
        saved(as_tsv([conn(time) for time in times]), f"{folder}/conn.{hour}.log")
        for log, row in ("dns", dns), ("ssl", ssl):
            rows = [row(time, f"{log}{time}.{folder}") for time in late]
            names += [f"{log}{time}.{folder}" for time in late]
            saved(as_json(rows), f"{folder}/{log}.{hour}.log")
    return names


def seconds(frame):
    return frame["start"].dt.epoch("s") - T0


@pytest.mark.parametrize("starts", [(0, 0), (0, -5 * YEAR), (0, HOUR)])
def test_names_come_with_their_own_recordings_flows(saved, tmp_path, starts):
    expected = [name for n, start in enumerate(starts) for name in record(saved, f"r{n}", start)]
    for sources in tmp_path, [tmp_path / "r0", tmp_path / "r1"]:
        batches, reached = list(Reader(sources, NAMING)), {}
        for batch in batches:
            folder = batch.flows["file"][0].split("/")[-2]
            before, reached[folder] = reached.get(folder, -9 * YEAR), seconds(batch.flows).max()
            assert batch.names["name"].str.ends_with(folder).all()
            assert seconds(batch.names).is_between(before + 1, reached[folder] + 6).all()
        assert sorted(names_in(batches)["name"]) == sorted(expected)


def test_files_of_one_folder_go_together_by_how_their_names_begin(saved, tmp_path):
    for name, start in ("a", YEAR), ("b", 0):
        read_flows(saved(as_tsv([conn(start)]), ".in")).write_parquet(tmp_path / f"{name}.parquet")
        saved(as_json([dns(start, f"{name}.example")]), f"{name}.lookups.jsonl")
    told = [(len(batch), *batch.names["name"]) for batch in Reader(tmp_path, NAMING)]
    assert told == [(1, "b.example"), (1, "a.example")]


def test_little_is_read_ahead_and_what_is_left_comes_in_small_batches(saved, monkeypatch):
    monkeypatch.setattr(merging, "MOST_IN_BATCH", 100)
    monkeypatch.setattr(merging, "MOST_HELD", 200)
    saved(as_tsv([dns(time, f"{time}.example") for time in range(1500)]), "dns.log")
    reader = Reader(saved(as_tsv([conn(50)]), "conn.log"), replace(NAMING, block_bytes=10_000))
    first, *rest = ((batch, reader.name_logs[0].names) for batch in reader)
    assert (len(first[0]), first[0].names.height) == (1, 57) and first[1] < 500
    assert max(batch.names.height for batch, _ in rest) == 100
    assert seconds(names_in(batch for batch, _ in rest)).to_list() == list(range(57, 1500))


def test_more_logs_at_once_than_may_be_open_lose_nothing(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "MOST_OPEN", 1)
    for log in range(3):
        saved(as_tsv([dns(t * 900, f"{t}.{log}") for t in range(4)]), f"dns.{log}.log")
    names = names_in(Reader(tmp_path, replace(NAMING, block_bytes=1)))
    assert sorted(names["name"]) == [f"{t}.{log}" for t in range(4) for log in range(3)]


def test_names_do_not_wait_with_records_that_are_held_for_joining(saved):
    saved(as_tsv([dns(0, "a.example")]), "dns.log")
    row = "2026-01-01 00:00:01,1,6,10.0.0.5,40000,198.51.100.7,443,3,300,1\n"
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
    batches = list(Reader(saved(header + row, "flows.csv").parent, NAMING))
    assert [(len(b), names_in([b]).height) for b in batches] == [(0, 1), (1, 0)]
    assert [(len(b), b.names.height) for b in merged(batches)] == [(1, 1)]


def arrived(feeds):
    """In order: each name, and each flow's time, with whether it is new."""
    joiner, told = Joiner(Conversations(), live=False), []
    for feed in feeds:
        for traffic, is_new in joiner.join(feed.poll(lambda: False)):
            told += [(name, is_new) for name in names_in([traffic])["name"]]
            told += [(time, is_new) for time in seconds(traffic.flows)]
    return told


def test_a_state_folder_counts_the_names_of_a_grown_log_once(saved, tmp_path):
    files = {}

    def read(count):
        saved(as_tsv([conn(time) for time in range(count)]), "conn.log")
        saved(as_tsv([dns(-time, f"n{time}") for time in range(count)]), "dns.log")
        return arrived([Files(Reader(tmp_path, RECORDS), Counted(files))])

    assert read(1) == [("n0", True), (0, True)]
    with pytest.warns(InputWarning, match="already counted 1 flows"):
        assert read(2) == [("n0", False), (0, False), ("n1", True), (1, True)]


@pytest.fixture
def following(monkeypatch):
    """Starts to follow, again with the same state each time, and gives what looks at the logs."""
    monkeypatch.setattr(zeek_logs, "_LOOK_EVERY", 0)
    monkeypatch.setattr(rotation, "_COPYING", 0)
    places = {"files": {}}
    with ExitStack() as stack:

        def start(*paths, options=RECORDS):
            stack.close()
            counted, names = Counted(places["files"]), list(map(str, paths))
            feeds = follow(names, [], places, counted, options, stack, lag=lambda: 0)

            def look():
                told = arrived(feeds)
                places.update(item for feed in feeds for item in feed.places().items())
                return told

            return look

        start.places = places
        yield start


def append(path, text):
    with path.open("a") as log:
        log.write(text)


@pytest.mark.parametrize("named", [[""], ["conn.log"], ["conn.log", "dns.log"]])
def test_followed_names_come_first_and_once_through_rotation_and_restarts(
    saved, tmp_path, following, named
):
    flows, lookups = saved(as_json([conn(1)]), "conn.log"), saved(as_tsv([dns(0, "a")]), "dns.log")
    look = following(*(tmp_path / name for name in named))
    assert look() == [("a", True), (1, True)]
    append(flows, as_json([conn(3)]))
    hellos = saved(as_json([ssl(3, "b")]), "ssl.log")  # a log that Zeek has only now made
    assert look() == [("b", True), (3, True)]
    append(hellos, as_json([ssl(4, "c")]))
    assert look() == [("c", True)]
    append(lookups, as_tsv([dns(5, "d")]).splitlines(keepends=True)[-1])
    lookups.rename(tmp_path / "dns.00:00:00-01:00:00.log")
    saved(as_tsv([dns(6, "e")]), "dns.log")
    assert following(*(tmp_path / name for name in named))() == [("d", True), ("e", True)]
    with pytest.warns(InputWarning, match="already counted"):
        again = arrived([Files(Reader(tmp_path, RECORDS), Counted(following.places["files"]))])
    assert len(again) == 7 and not any(is_new for _, is_new in again)


def test_a_backlog_of_names_keeps_step_with_its_flows(saved, tmp_path, following):
    expected = record(saved, "logs", 0, hours=4)
    told = [what for what, _ in following(tmp_path / "logs")()]
    assert sorted(what for what in told if isinstance(what, str)) == sorted(expected)
    for time in range(0, 4 * HOUR, 60):
        assert told.index(f"ssl{time}.logs") < told.index(time)
    assert told.index(0) < told.index(f"dns{2 * HOUR}.logs")


def test_the_past_of_logs_that_an_earlier_run_did_not_follow_is_no_news(saved, following):
    folder = saved(as_json([conn(1)]), "conn.log").parent
    saved(as_json([dns(0, "old")]), "dns.00:00:00-01:00:00.log")
    assert following(folder, options=replace(RECORDS, names=False))() == [(1, True)]
    saved(as_json([dns(2, "new")]), "dns.01:00:00-02:00:00.log")
    assert following(folder)() == [("new", True)]


def test_a_followed_log_of_names_that_is_damaged_stops_nothing(saved, following):
    saved('{"not": "a lookup"}\n', "dns.log")
    with pytest.warns(InputWarning, match="dns.log"):
        assert following(saved(as_json([conn(1)]), "conn.log"))() == [(1, True)]


def test_a_followed_question_waits_for_its_answer_or_for_later_events(saved, following):
    question = {"type": "query", "id": 1, "rrname": "a", "rrtype": "A"}
    look = following(log := saved(event(0, "dns", question), "eve.json"))
    assert look() == []
    append(log, event(1, "dns", question | {"type": "answer", "version": 2}))
    append(log, event(2, "dns", question | {"rrname": "unanswered"}))
    assert look() == [("a", True)]
    append(log, event(20, "stats", {"uptime": 20}))
    assert look() == [("unanswered", True)]


def test_a_connection_that_is_still_open_is_seen_and_counted_once(saved, tmp_path, following):
    def so_far(hours, **other):
        return conn(0, hours * HOUR, orig_ip_bytes=hours * 1000, **other)

    saved(as_tsv([conn(5)]), "conn.log")
    saved(as_tsv([conn(5), so_far(1), so_far(2)]), "open_conn.log")
    flows = read_flows(tmp_path).sort("start")
    assert flows["src_ip_bytes"].to_list() == [1000, 300, 1000]
    assert read_flows(f"{tmp_path}=benign").height == 1
    saved(as_tsv([so_far(1), so_far(2)]), "open_conn.log")
    assert following(tmp_path)() == [(5, True), (0, True), (HOUR, True)]


def test_a_real_session_that_only_the_log_of_open_connections_has(shared):
    flows = read_flows(shared / "data/rita/missing_host/2024-04-19")
    session = flows.filter(pl.col("file").cast(pl.String).str.contains("open_conn"))
    assert session.select("src_port", "dst_port").unique().rows() == [(56394, 22)]
    assert session.height == 24 and session["duration"].sum() == pytest.approx(27 * HOUR, abs=5)
