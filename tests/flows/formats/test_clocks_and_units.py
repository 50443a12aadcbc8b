"""Times that are zero, repeated or ambiguous, and measures whose unit a file does not state."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from flows import writers
from flows.writers import invent

from botsieve import read_flows
from botsieve.errors import InputError, InputWarning
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_traffic

LOCAL_TIMES = [
    writers.nfdump_csv, writers.nfdump_text, writers.argus, writers.pmacct_csv,
    writers.cicflowmeter,
]  # fmt: skip
ZEROS = ["1970-01-01 00:00:00.000", "1969-12-31 21:00:00.000", "0000-00-00 00:00:00.000"]
PRAGUE = "Europe/Prague"
SYN = {
    "protocol": "tcp", "state": "S0", "src_packets": 1, "dst_packets": 0, "packets": 1,
    "src_ip_bytes": 40, "dst_ip_bytes": 0, "ip_bytes": 40, "duration": 1,
}  # fmt: skip


def starting(times):
    flows = invent(len(times), ipv6=False)
    return [flow | SYN | {"start": time} for flow, time in zip(flows, times, strict=True)]


@pytest.mark.parametrize("zone", [None, PRAGUE])
@pytest.mark.parametrize("write", [write for write in LOCAL_TIMES if write is not writers.argus])
def test_a_time_of_zero_is_missing(saved, write, zone):
    times = [datetime(year, 1, 15, 13) for year in (2025, 2026, 2025)]
    text = write(starting(times))
    for zero in ZEROS + ["0"] * (write is not writers.nfdump_text):
        zeroed = re.sub(r"(2025.01.15|15/01/2025) [\d:.]+( PM)?", zero, text)
        with pytest.warns(InputWarning, match="times of zero|no time"):
            starts = read_flows(saved(zeroed), timezone=zone)["start"]
        assert starts.dt.year().to_list() == [None, 2026, None]


def test_a_flow_without_times_has_no_duration(saved):
    text = writers.nfdump_csv([starting([datetime(1970, 1, 1)])[0] | {"duration": 0}])
    with pytest.warns(InputWarning, match="times of zero"):
        assert read_flows(saved(text))["duration"].to_list() == [None]


def test_a_clock_that_was_never_set_still_gives_times(saved):
    times = [datetime(1970, 1, 1, 1, 0, second, tzinfo=UTC) for second in (0, 7)]
    assert read_flows(saved(writers.nfdump_csv(starting(times[1:]))))["start"].item() == times[1]
    assert read_flows(saved(writers.argus(starting(times))))["start"].to_list() == times


@pytest.mark.parametrize("block", [300, 10**6])
@pytest.mark.parametrize("write", LOCAL_TIMES)
def test_the_hour_that_comes_twice_is_placed_by_the_order_of_the_rows(saved, write, block):
    # The flow of minute 58 lasts across the change, and is written after one that began later.
    minutes = [-20, 5, 25, 40, 55, 62, 58, 70, 90, 115, 125]
    times = [datetime(2026, 10, 25, tzinfo=UTC) + timedelta(minutes=each) for each in minutes]
    text = write(starting([time.astimezone(ZoneInfo(PRAGUE)) for time in times]))
    with pytest.warns(InputWarning, match="repeats when the clocks go back"):
        flows = read_traffic(saved(text), ReadOptions(timezone=PRAGUE, block_bytes=block)).flows
    assert flows["start"].to_list() == times


def test_one_long_flow_does_not_move_those_after_it(saved):
    times = [datetime(2026, 10, 25, 0, minute, tzinfo=UTC) for minute in (50, 5, 51, 52)]
    text = writers.argus(starting([time.astimezone(ZoneInfo(PRAGUE)) for time in times]))
    with pytest.warns(InputWarning, match="some may be an hour out"):
        assert read_flows(saved(text), timezone=PRAGUE)["start"].to_list()[2:] == times[2:]


@pytest.mark.parametrize("hours", [(8, 12, 13, 16), (15, 15)])
def test_a_twelve_hour_clock_without_am_or_pm_is_named(saved, hours):
    text = writers.cicflowmeter(starting([datetime(2026, 1, 14, hour) for hour in hours]))
    assert tuple(read_flows(saved(text))["start"].dt.hour()) == hours
    with pytest.warns(InputWarning, match="'Timestamp'.*no AM or PM"):
        read_flows(saved(re.sub(" [AP]M", "", text)), timezone=PRAGUE)


def test_one_later_hour_shows_a_24_hour_clock(saved):
    text = writers.cicflowmeter(starting([datetime(2026, 1, 14, hour) for hour in (3, 23)]))
    text = text.replace(" 11:", " 23:").replace(" AM", "").replace(" PM", "")
    assert read_flows(saved(text))["start"].dt.hour().to_list() == [3, 23]


@pytest.mark.parametrize("grouped", ["1.022", "1.000", "1.022.000"])
@pytest.mark.parametrize("write", [writers.cicflowmeter, writers.netflow_v2])
def test_a_whole_duration_with_a_thousands_point_is_named(saved, write, grouped):
    lines = [line.split(",") for line in write(invent(60)).splitlines()]
    column = next(at for at, name in enumerate(lines[0]) if "duration" in name.lower())
    lines[55][column] = grouped
    path = saved("".join(";".join(line) + "\n" for line in lines))
    with pytest.warns(InputWarning, match=f"line 56.*{lines[0][column]}.*{grouped}"):
        assert len(read_traffic(path, ReadOptions(block_bytes=3000))) == 59


@pytest.mark.parametrize(("address", "size"), [("10.0.0.1", 40), ("2001:db8::1", 60)])
def test_eve_from_a_link_without_frames(saved, address, size):
    def event(interface, counted):
        row = json.loads(writers.eve([invent(1)[0] | SYN | {"src_ip": address}]).splitlines()[1])
        row["flow"]["bytes_toserver"] = counted
        return row | {"in_iface": interface}

    events = [event("tun0", 500), event("tun0", size), event("eth0", size + 14), event("eth0", 514)]
    flows = read_flows(saved(writers.json_lines(events)))
    assert flows["src_ip_bytes"].to_list() == [500, size, size, 500]
    assert flows.select(pl.col("dst_ip_bytes").sum()).item() == 0


def test_a_protocol_number_with_an_exponent_is_no_name(saved):
    text = writers.cicflowmeter(starting([datetime(2026, 1, 14, 13)] * 9))
    with pytest.warns(InputWarning, match="'Protocol'.*6e"):
        assert read_flows(saved(text.replace(",6,", ",6e+00,", 1))).height == 8


def with_durations(written, decimals):
    """A CICFlowMeter file in which every duration is `written`, beside a column of `decimals`."""
    text = re.sub(r"\.0\b(?!\.)", "", writers.cicflowmeter(invent(30)))
    header, *rows = (line.split(",") for line in text.splitlines())
    column = next(at for at, name in enumerate(header) if "duration" in name.lower())
    rows = [[*row[:column], written(n), *row[column + 1 :], decimals] for n, row in enumerate(rows)]
    return "".join(";".join(line) + "\n" for line in [[*header, "Fwd IAT Mean"], *rows])


@pytest.mark.parametrize("features", ["flow", "columns"])
def test_a_column_of_nothing_but_thousands_is_named(saved, features):
    path = saved(with_durations(lambda n: f"{n + 2}.000", "1033,25"))
    with pytest.raises(InputError, match=r"Flow Duration.*2\.000"):
        read_flows(path, features=features)


def test_whole_numbers_with_three_decimals_are_read_where_the_point_is_plainly_decimal(saved):
    path = saved(with_durations(lambda n: f"{n * 500}.000", "1033.25"))
    assert read_flows(path)["duration"].to_list() == pytest.approx([n / 2000 for n in range(30)])
