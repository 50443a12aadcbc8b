import gzip
import os
import threading
import warnings
from dataclasses import replace

import pandas as pd
import polars as pl
import pytest
from flows import writers
from flows.writers import invent
from polars.testing import assert_frame_equal

from botsieve import InputError, read_flows
from botsieve.errors import InputWarning
from botsieve.features.context.site_files import read_device_list
from botsieve.flows.io.small_logs import read_together
from botsieve.flows.options import ReadOptions
from botsieve.flows.parsing.side_tables import read_side_table
from botsieve.flows.reading import Reader, read_traffic

DHCP = "#separator \\x09\n#fields\tts\tuids\tmac\tassigned_addr\n1.5\tC1\t02:00:00:00:00:01\t-\n"


def test_a_folder_of_zeek_logs_gives_its_conn_logs_in_time_order(saved, tmp_path):
    invented = invent(9)
    saved(writers.zeek_tsv(invented[6:]), "conn.log")
    saved(writers.zeek_json(invented[3:6]), "conn.log.1")
    saved(gzip.compress(writers.zeek_tsv(invented[:3]).encode()), "old/conn.log.2.gz")
    saved(writers.zeek_tsv(invented[:1]), "conn_long.log")
    saved(DHCP, "dhcp.log")
    saved("", "stderr.log")
    assert read_flows(tmp_path)["start"].to_list() == [flow["start"] for flow in invented]
    saved("name,owner\ncam,me\n", "devices.csv")
    with pytest.warns(InputWarning, match="passed over 'devices.csv'"):
        assert read_flows(tmp_path).height == 9


def test_a_folder_never_passes_over_a_damaged_log_in_silence(saved, tmp_path):
    saved(writers.zeek_tsv(invent(3)), "conn.log")
    saved(b"\x1f\x8b\x08\0\0\0\0\0\0\x03" + b"\xff" * 99, "conn.1.log.gz")
    with pytest.raises(InputError, match=r"conn.1.log.gz: it is damaged"):
        read_flows(tmp_path)


def test_globs_and_missing_files(saved, tmp_path):
    for number in (10, 2):
        saved(f"x,label\n{number},a\n", f"part{number}.csv")
    assert read_flows(f"{tmp_path}/part*.csv=b").rows() == [(2, "b"), (10, "b")]
    with pytest.raises(InputError, match="no such file"):
        Reader([tmp_path / "part2.csv", tmp_path / "absent"])


@pytest.mark.parametrize("write", [writers.zeek_tsv, writers.eve, writers.nfdump_csv])
def test_a_pipe_yields_rows_while_it_is_still_open(write):
    outlet, inlet = os.pipe()
    os.write(inlet, write(invent(3)).encode() + b"half a li")
    watchdog = threading.Timer(20, os.close, [inlet])
    watchdog.start()
    batches = iter(Reader(f"/dev/fd/{outlet}"))
    assert len(next(batches)) == 3 and watchdog.is_alive()
    watchdog.cancel()
    os.close(inlet)
    with pytest.warns(InputWarning, match="skipped 1"):
        assert not list(batches)
    os.close(outlet)


def test_tables_of_two_spellings_are_one_table(saved):
    one = saved("Rate,Mode,Size,label\n1,6,1,a\n2,7,1,a\n", "one")
    other = saved(" mode, rate,label\nidle,3,b\n", "other")
    with pytest.warns(InputWarning, match="Left out 'Size'"):
        assert read_flows([one, other]).rows() == [(1, "6", "a"), (2, "7", "a"), (3, "idle", "b")]
    with pytest.raises(InputError, match="its own columns, and other input as flows"):
        read_flows([one, saved(writers.zeek_tsv(invent(2)))])
    with pytest.raises(InputError, match="no flow's counts"):
        read_flows(one, features="flow")


def test_own_columns_do_not_depend_on_the_batches(saved):
    rows = [
        f"{n},{n / 7},{'-' if n < 300 else 'on'},{n % 3 if n > 200 else ''},a" for n in range(500)
    ]
    path = saved("\n".join(["count,rate,switch,late,label", *rows, ""]))
    whole, cut = (read_traffic(path, ReadOptions(block_bytes=size)) for size in (10**6, 700))
    assert_frame_equal(whole.columns, cut.columns)
    assert whole.columns.row(499) == (499, 499 / 7, "on", 1)


def test_words_that_come_late_lose_no_rows(saved):
    path = saved("code,label\n" + "404,a\n" * 300 + "timeout,b\n" * 300)
    with warnings.catch_warnings(action="ignore"):
        codes = read_traffic(path, ReadOptions(block_bytes=500)).columns["code"]
    assert codes.to_list() == ["404"] * 300 + ["timeout"] * 300


def test_addresses_and_dates_are_no_features_whatever_they_are_called():
    frame = pd.DataFrame(
        {
            "a": ["10.0.0.1", "10.0.0.2"],
            "b": pd.to_datetime(["2026-01-01", "2026-01-02"], utc=True),
            "mixed": ["x", 3],
            "flag": [True, False],
            "count": pd.array([1, None], dtype="Int64"),
            "^odd$": pd.Categorical(["p", "q"]),
        }
    )
    assert read_flows(frame).rows() == [("x", "T", 1, "p", None), ("3", "F", None, "q", None)]


def test_kept_columns_are_carried_and_are_no_features():
    frame = pl.DataFrame({"Site": [1, 2], "x": [5, 6], "label": ["a", "b"]})
    traffic = read_traffic(frame, ReadOptions(keep=("site",)))
    assert traffic.columns.columns == ["x"] and traffic.kept["site"].to_list() == ["1", "2"]


def test_columns_and_flows_come_together(saved):
    path = saved(writers.ton_iot(invent(5)))
    both = read_traffic(path, ReadOptions(features="columns"))
    assert_frame_equal(both.flows, read_flows(path))
    assert_frame_equal(read_flows(both.table(), features="columns"), both.table())


def test_a_header_alone_is_no_flows(saved):
    header = writers.zeek_tsv(invent(1)).partition("tunnel_parents\n")
    assert read_flows(saved(header[0] + header[1])).shape == (0, 24)
    with pytest.raises(InputError, match="no rows"):
        read_flows(saved("x,y,label\n"))


def test_side_tables(saved):
    assert read_side_table(saved(DHCP)).rows() == [("1.5", "C1", "02:00:00:00:00:01", None)]
    path = saved('Devices\n\nname;note\ncam;"a;\nb"\nplug;c\nhub;d\nodd;e;f\n')
    with pytest.warns(InputWarning, match="line 8, expected 2 fields"):
        assert read_side_table(path).rows() == [("cam", "a; b"), ("plug", "c"), ("hub", "d")]


def test_a_pasted_device_list_keeps_its_kinds(saved):
    path = saved("```csv\nname,ip,kind\nhub,10.0.0.2,NAT.\n```\n")
    assert read_device_list(path) == {"names": {"10.0.0.2": "hub"}, "nats": ("10.0.0.2",)}


def test_small_logs_read_together_are_as_each_alone(saved, recwarn):
    invented = invent(40)
    texts = [writers.zeek_tsv(invented[at : at + 4]).encode() for at in range(0, 40, 4)]
    texts[1] = gzip.compress(texts[1])
    texts[2] = texts[2].replace(b"#path", b"#open\t2026-01-15-12-00-00\n#path")
    texts[3:5] = [writers.iot_23(invented[at : at + 4]).encode() for at in (12, 16)]
    texts[6] = texts[6].replace(b"\t32793\t", b"\tno port\t")
    texts[7] = writers.zeek_json(invented[28:32]).encode()
    paths = [str(saved(text, f"conn.{number}.log")) for number, text in enumerate(texts)]
    together = [log is not None for log in read_together(paths, ReadOptions())]
    assert together == [True] * 5 + [False] * 3 + [True] * 2

    reader, alone = Reader(paths), [Reader(path) for path in paths]
    for batch, each in zip(reader, alone, strict=True):
        [expected] = list(each)
        assert_frame_equal(batch.flows, expected.flows)
        assert reader.files[-1].name == each.files[0].name
    reports = [replace(report, noted=set()) for report in reader.files]
    assert reports == [replace(each.files[0], noted=set()) for each in alone]
    assert reader.skipped == 1
