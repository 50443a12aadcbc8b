import gzip
import json
import os
import shutil
import subprocess
import time
import warnings

import pytest
from flows.live.exports import need, until
from flows.writers import pcap
from monitoring.traffic import HEADER, T1, beacon, write

from botsieve.errors import InputError
from botsieve.flows.live import log_files, rotation
from botsieve.flows.live.discovery import feeds_of
from botsieve.flows.options import ReadOptions


def following(path, saved=None, lag=lambda: 0):
    (feed,) = feeds_of(path, json.loads(json.dumps(saved or {})), ReadOptions(), lag)
    return feed


def polled(feed):
    return sum(len(traffic) for traffic, _ in feed.poll())


def wait_for(feed, count):
    counts = []
    until(lambda: counts.append(polled(feed)) or sum(counts) >= count)
    assert sum(counts) + polled(feed) == count


def stopped(feed):
    saved = feed.places()
    feed.close()
    return saved


def append(log, lines):
    with open(log, "a") as file:
        file.writelines(lines)


def test_a_folder_of_nfcapds_files_is_followed_from_its_place(tmp_path):
    need("nfpcapd", "nfdump")
    capture, day = tmp_path / "capture", tmp_path / "flows/2026/01/01"
    capture.write_bytes(
        pcap([(n, f"10.0.0.1:{4000 + n}", "10.0.0.2:80", "S", b"") for n in (1, 2)])
    )
    day.mkdir(parents=True)
    feed = following(tmp_path / "flows")  # before there is anything to tell its kind by
    subprocess.run(["nfpcapd", "-r", capture, "-w", day], capture_output=True, check=True)
    (first,) = day.glob("nfcapd.[0-9]*")
    shutil.copy(first, day / "nfcapd.current.7")
    wait_for(feed, 2)
    saved = stopped(feed)
    shutil.copy2(first, day / "nfcapd.200101010000")  # older by its name and its date
    wait_for(following(tmp_path / "flows", saved), 2)
    with pytest.raises(InputError, match="Follow its folder"):
        following(first)
    with pytest.raises(InputError, match="without --follow"):
        following(capture)
    first.unlink()
    with pytest.warns(match="flows were missed"):
        following(tmp_path / "flows", saved)


def test_a_folder_of_streaming_json_is_followed_and_no_flow_is_read_twice(tmp_path):
    ends = {"id.orig_h": "10.0.0.1", "id.orig_p": 4000, "id.resp_h": "10.0.0.2", "id.resp_p": 80}
    row = {"_path": "conn", "uid": "C", **ends, "proto": "tcp", "conn_state": "S0"}
    row |= {"orig_pkts": 1, "orig_ip_bytes": 40, "resp_pkts": 0, "resp_ip_bytes": 0}
    rows = [json.dumps({"ts": T1 + n, **row}) + "\n" for n in range(5)]
    append(log := tmp_path / "json_streaming_conn.log", rows[:2])
    wait_for(feed := following(tmp_path), 2)
    append(log, rows[2:3])
    log.rename(tmp_path / "json_streaming_conn.1.log")
    append(log, rows[3:])
    wait_for(feed, 3)
    feed.close()
    write(tmp_path / "conn.log", beacon(T1, count=5))
    wait_for(feed := following(tmp_path), 5)
    feed.close()


def test_a_folder_of_other_traffic_is_refused(tmp_path):
    write(tmp_path / "monday.tsv", beacon(T1))
    with pytest.raises(InputError, match=r"Cannot follow 'monday\.tsv'"):
        following(tmp_path)


def test_a_capture_beside_followed_logs_is_not_passed_over_in_silence(tmp_path):
    write(tmp_path / "conn.log", beacon(T1))
    (tmp_path / "monday.pcap").write_bytes(pcap([(1, "10.0.0.1:4000", "10.0.0.2:80", "S", b"")]))
    with pytest.warns(match=r"passed over 'monday\.pcap'"):
        following(tmp_path).close()


@pytest.mark.parametrize(
    "named", ["spool/zeek/logger-1/conn.log", "spool/zeek/logger-1", "spool/zeek", ""]
)
def test_zeek_under_systemd_rotates_while_botsieve_is_stopped(tmp_path, named):
    var, lines = tmp_path / "var", beacon(T1, count=150)
    (day := var / "logs/zeek/2026-01-02").mkdir(parents=True)
    (var / "spool/zeek").mkdir(parents=True)
    log = write(var / "spool/zeek/logger-1/conn.log", lines[:50])
    wait_for(feed := following(var / named), 50)
    saved = stopped(feed)
    append(log, lines[50:80])
    (day / "conn.00:00:00-01:00:00.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    queued = "conn__2026-01-02-01-00-00__2026-01-02-02-00-00__.log"
    write(var / "spool/zeek/log-queue" / queued, lines[80:110])
    write(log, lines[110:])
    with warnings.catch_warnings(action="error"):
        wait_for(feed := following(var / named, saved), 100)
    feed.close()


def test_a_log_that_left_while_botsieve_was_stopped_is_reported_once(tmp_path):
    log = write(tmp_path / "conn.log", beacon(T1))
    wait_for(feed := following(log), 8)
    saved = stopped(feed)
    write(log, beacon(T1 + 9000))
    with pytest.warns(match="was missed"):
        wait_for(feed := following(log, saved), 8)
    with warnings.catch_warnings(action="error"):
        wait_for(feed := following(log, stopped(feed)), 0)
    feed.close()


def test_lines_that_wait_out_a_lag_survive_rotation_and_restart(tmp_path):
    lag, lines = [0], beacon(T1, count=90)
    log = write(tmp_path / "conn.log", lines[:40])
    wait_for(feed := following(log, lag=lambda: lag[0]), 40)
    lag[0] = 3600
    append(log, lines[40:50])
    assert polled(feed) == 0
    append(log, lines[50:60])
    (tmp_path / "conn.log.1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.write_text(HEADER + "".join(lines[60:]))
    assert polled(feed) == 0
    wait_for(restarted := following(log, feed.places()), 50)
    restarted.close()
    lag[0] = 0
    wait_for(feed, 50)
    feed.close()


def test_an_archive_that_an_older_release_never_saw_is_not_news(tmp_path):
    write(tmp_path / "current/conn.log", beacon(T1))
    wait_for(feed := following(tmp_path / "current"), 8)
    saved = stopped(feed)
    for (place,) in saved.values():
        del place["live"]
    os.utime(write(tmp_path / "2026-01-01/conn.00:00:00-01:00:00.log", beacon(T1 - 9000)), (1, 1))
    append(tmp_path / "current/conn.log", beacon(T1 + 9000, count=3))
    wait_for(feed := following(tmp_path / "current", saved), 3)
    feed.close()


def test_a_log_that_is_rotated_during_a_look_is_read_without_having_to_grow(tmp_path, monkeypatch):
    log = write(tmp_path / "conn.log", beacon(T1))
    wait_for(feed := following(log), 8)
    look = log_files.LogFiles.look

    def rotate_first(files):
        monkeypatch.undo()
        log.rename(tmp_path / "conn.log.1")
        write(log, beacon(T1 + 9000, count=3))
        return look(files)

    monkeypatch.setattr(log_files.LogFiles, "look", rotate_first)
    assert polled(feed) + polled(feed) == 3
    feed.close()


def test_an_old_archive_is_left_alone_between_sweeps_and_nothing_in_it_is_missed(
    tmp_path, monkeypatch
):
    write(tmp_path / "current/conn.log", beacon(T1))
    old = [write(tmp_path / f"2025-01-0{n}/conn.1.log", beacon(T1 - n * 9000)) for n in (1, 2, 3)]
    for path in *old, *(log.parent for log in old):
        os.utime(path, (T1, T1))
    wait_for(feed := following(tmp_path), 32)
    append(old[0], beacon(T1 + 9000, count=3))
    write(old[1].with_name("conn.2.log"), beacon(T1 + 19000, count=90))
    assert polled(feed) == 0
    monkeypatch.setattr(log_files, "_SWEEP_EVERY", 0)
    wait_for(feed, 93)
    wait_for(feed := following(tmp_path, stopped(feed)), 0)
    feed.close()


def test_a_log_that_has_gone_is_forgotten_though_another_has_two_names(tmp_path, monkeypatch):
    write(tmp_path / "spool/conn.log", beacon(T1))
    (tmp_path / "current").symlink_to("spool")
    old = write(tmp_path / "2025-01-01/conn.1.log", beacon(T1 - 9000, count=90))
    wait_for(feed := following(tmp_path), 98)
    old.unlink()
    monkeypatch.setattr(rotation, "_REMEMBER", 0.05)
    time.sleep(0.1)
    assert polled(feed) == 0
    assert [len(places) for places in stopped(feed).values()] == [1]
