"""The order in which inputs are given changes neither what is found nor the order of scores."""

import gzip
import struct

import polars as pl
import pytest
from flows.writers import pcap
from monitoring.traffic import DAY, T1, beacon, learnt, usual, write

import botsieve
from botsieve.flows.io.folders import in_time_order
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import Reader

BY_TIME = ReadOptions(by_time=True)


def capture(day):
    return pcap([(day * DAY, f"10.0.0.1:{40000 + day}", "10.0.0.2:80", "S", b"")])


def days_read(sources, options=BY_TIME):
    return [port - 40000 for batch in Reader(sources, options) for port in batch.flows["src_port"]]


@pytest.fixture
def days(tmp_path):
    """Four folders of different sizes, through which a bot calls every two hours."""
    starts = (T1 + day * DAY for day in range(4))
    return [
        write(
            tmp_path / f"day{n}" / "conn.log",
            usual(start, minutes=1440 - 10 * n),
            beacon(start, count=12, port=443, every=7200),
        ).parent
        for n, start in enumerate(starts)
    ]


def test_every_kind_of_input_takes_its_place(tmp_path):
    def flows(day):
        (path := tmp_path / f"{day}.pcap").write_bytes(capture(day))
        return botsieve.read_flows(path)

    flows(0).write_parquet(parquet := tmp_path / "z.parquet")
    (packed := tmp_path / "y.pcap.gz").write_bytes(gzip.compress(capture(1)))
    flows(2).write_csv(text := tmp_path / "x.csv")
    (nano := tmp_path / "w.pcap").write_bytes(struct.pack("<I", 0xA1B23C4D) + capture(4)[4:])
    given = [nano, flows(3), text, packed, parquet]
    assert days_read(given) == [0, 1, 2, 3, 4]
    assert days_read(given, ReadOptions()) == [4, 3, 2, 1, 0]


def as_pcapng(data):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    seconds, _, size, _ = struct.unpack_from("<IIII", data, 24)
    time = divmod(seconds * 10**6, 2**32)
    return (
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        + block(1, struct.pack("<HHI", 1, 0, 65535))
        + block(6, struct.pack("<IIIII", 0, *time, size, size) + data[40:])
    )


@pytest.mark.parametrize("written", [bytes, as_pcapng])
def test_a_folders_captures_are_read_by_time_and_not_by_name(tmp_path, written):
    for day, name in enumerate(["mon", "tue", "wed", "thu", "fri"]):
        (tmp_path / name).write_bytes(written(capture(day)))
    assert days_read(tmp_path, ReadOptions()) == [0, 1, 2, 3, 4]


def test_a_damaged_input_is_still_named_when_its_turn_comes(tmp_path):
    (good := tmp_path / "good.pcap").write_bytes(capture(0))
    (bad := tmp_path / "bad.parquet").write_bytes(b"PAR1\0\0\0")
    with pytest.raises(botsieve.InputError, match=r"bad\.parquet"):
        days_read([good, bad])


@pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")
def test_a_capture_that_is_cut_anywhere_has_a_time_or_none(tmp_path):
    (whole := tmp_path / "whole").write_bytes(capture(1))
    for data in capture(0), as_pcapng(capture(0)):
        for size in range(4, len(data) + 1):
            (cut := tmp_path / "cut").write_bytes(data[:size])
            order = in_time_order([whole, cut], BY_TIME)
            assert set(order) == {whole, cut}
        assert order == [cut, whole]


def found(detection):
    return [(a.id, a.behaviour, a.severity, a.flows, a.first, a.last) for a in detection.incidents]


@pytest.mark.slow
def test_the_newest_day_first_gives_the_same_incidents(model, days):
    expected = found(botsieve.detect(model, days))
    assert [flows > 40 for _, _, _, flows, *_ in expected] == [True]
    assert found(botsieve.detect(model, days[::-1])) == expected
    assert found(botsieve.hunt(days[::-1])) == found(botsieve.hunt(days))


@pytest.mark.slow
def test_the_newest_day_first_gives_the_same_baseline(days):
    one, other = (learnt(given).baseline.peers.to_arrays() for given in (days, days[::-1]))
    assert {name: array.tolist() for name, array in one.items()} == {
        name: array.tolist() for name, array in other.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("exported", [False, True])
def test_scores_stay_in_the_order_given(model, tmp_path, exported):
    logs = [
        write(tmp_path / f"{n}.log", usual(T1 + n * DAY, minutes=60), beacon(T1 + n * DAY, count=n))
        for n in (3, 1, 2)
    ]
    if exported:  # all three then name the same file
        for log in logs:
            botsieve.read_flows(log).with_columns(file=pl.lit("one")).write_parquet(log)
    botsieve.detect(model, logs, scores=tmp_path / "scores.csv")
    is_bots = botsieve.read_flows(logs)["dst_port"] == 6667
    assert pl.read_csv(tmp_path / "scores.csv")["malicious"].to_list() == is_bots.to_list()


def test_followed_logs_begin_with_the_oldest(days, tmp_path):
    awaited = tmp_path / "not yet"
    given = [days[2], awaited, days[1] / "conn.log", days[0]]
    assert in_time_order(given, BY_TIME) == [days[0], awaited, days[1] / "conn.log", days[2]]
