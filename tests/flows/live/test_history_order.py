"""What is already in a followed folder is read in order of time."""

import gzip
import os

import pytest
from flows.names import named
from monitoring.traffic import DAY, T0, beacon, line, write_in_order

from botsieve.flows.live import rotation
from botsieve.flows.live.discovery import feeds_of
from botsieve.flows.live.opening_time import opening_time
from botsieve.flows.options import ReadOptions

LAYOUTS = [
    ["2026-01-01/conn.log", "2026-01-02/conn.00:00:00-01:00:00.log.gz", "current/conn.log"],
    ["conn.log", "conn.01:00:00-02:00:00.log", "conn.00:00:00-01:00:00.log"],
    ["c/conn.log", "b/conn.log", "a/conn.log"],
    ["conn.log.3.gz", "conn.log.2.gz", "conn.log.1"],
]


def put(path, text):
    path.parent.mkdir(exist_ok=True)
    data = text if isinstance(text, bytes) else text.encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def following(folder, **options):
    (feed,) = feeds_of(folder, {}, ReadOptions(**options), lambda: 0)
    return feed


def starts(feed):
    batches = [traffic.flows["start"].to_physical() // 10**6 for traffic, _ in feed.poll()]
    feed.close()
    return [start for batch in batches for start in batch]


def copied_backwards(paths):
    for number, path in enumerate(paths):
        os.utime(path, (T0 - number, T0 - number))


@pytest.mark.parametrize("names", LAYOUTS)
@pytest.mark.parametrize("spelt", [named.as_tsv, named.as_json])
def test_logs_are_read_in_order_of_time_whatever_their_names_and_dates(tmp_path, names, spelt):
    times = [[day * DAY + n for n in range(5)] for day in range(3)]
    for name, some in zip(names, times, strict=True):
        put(tmp_path / name, spelt(map(named.conn, some)))
    copied_backwards(tmp_path / name for name in names)
    assert starts(following(tmp_path)) == [T0 + time for some in times for time in some]


def test_a_live_log_that_opens_with_an_old_connection_is_still_the_last(tmp_path):
    paths = [
        write_in_order(tmp_path / "conn.log.1", beacon(T0 + DAY, count=1)),
        write_in_order(
            tmp_path / "conn.log", [line(T0, "10.0.0.1", "10.0.0.2", 22, lasting=86300)]
        ),
    ]
    copied_backwards(paths)
    assert starts(following(tmp_path)) == [T0 + DAY, T0]


def test_after_a_restart_the_live_log_is_last_though_the_clock_was_set_back(tmp_path):
    put(live := tmp_path / "conn.log", named.as_json([named.conn(DAY)]))
    family = rotation.LogFamily(tmp_path, None, "conn.log")
    assert len(list(family.read())) == 1
    family.close()
    put(rotated := tmp_path / "conn.log.1", live.read_text() + named.as_json([named.conn(DAY + 1)]))
    put(live, named.as_json([named.conn(0)]))
    family = rotation.LogFamily(tmp_path, family.places, "conn.log")
    assert [path for _, path, _ in family.read()] == [rotated, live]
    family.close()


def test_names_do_not_run_days_ahead_of_a_backlog_that_bears_the_live_name(tmp_path):
    for day in range(6):
        put(tmp_path / f"{day}/conn.log", named.as_json([named.conn(day * DAY + 1)]))
        put(tmp_path / f"{day}/dns.log", named.as_json([named.dns(day * DAY, "a.example")]))
    copied_backwards(sorted(tmp_path.glob("*/*")))
    feed, flows, names = following(tmp_path, names=True), 0, 0
    for _ in range(3):  # a look is broken off whenever there is enough to judge
        for traffic, _ in feed.poll():
            names += 0 if traffic.names is None else traffic.names.height
            if len(traffic):
                flows += len(traffic)
                break
        assert flows <= names <= flows + 1
    feed.close()


def test_an_archive_of_live_names_is_not_held_open_and_any_of_them_may_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(rotation, "_MOST_HELD", 2)
    logs = [tmp_path / f"{day}/conn.log" for day in range(5)]
    for day, log in enumerate(logs):
        put(log, named.as_json([named.conn(day * DAY)]))
        os.utime(log, (T0 + day, T0 + day))
    family = rotation.LogFamily(tmp_path, None, "conn.log")
    assert [path for _, path, _ in family.read()] == logs
    assert family.live_folders() == [log.parent for log in logs[-2:]]
    with open(logs[0], "a") as file:
        file.write("more\n")
    assert [text for *_, text in family.read()] == [b"more\n"]
    family.close()


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (b'{"timestamp":"2026-01-01T01:00:05.000000+0100","event_type":"flow"}\n', T0 + 5),
        (
            b'{"_write_ts":"2030-01-01T00:00:00Z","ts":"2026-01-01T00:00:00Z","duration":7}\n',
            T0 + 7,
        ),
        (b'{"ts":1767225600000}\n', T0),
        (b"#fields\t_path\tts\tduration\nconn\t1767225600.0\t-\n", T0),
        (b'{"ts":1}\n{"ts":1767225600}\n{"ts":9999999999}\n{"ts":2', T0),
        (b'{"ts":"\xff"}\n{"ts":NaN}\n{"ts":1e999}\n', None),
        (b"#fields\tts\n", None),
        (b"start,bytes\n1767225600,3\n", None),
    ],
)
def test_a_logs_time_is_told_from_its_first_rows(head, expected):
    assert opening_time(head) == expected
