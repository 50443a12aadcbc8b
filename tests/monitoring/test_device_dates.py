"""The times in the store's tables of devices. All traffic is generated."""

import pytest
from monitoring.traffic import CAMERA, DAY, PLUG, T0, line, usual, write, write_in_order

from botsieve.monitoring.api import detect
from botsieve.monitoring.hunting import NoModel
from botsieve.monitoring.state_folder import read_store

YEAR_2100 = 4_102_444_800


def stored(state, sql):
    with read_store(state) as store:
        return store.query(sql)


@pytest.mark.parametrize(
    ("when", "count"), [(YEAR_2100, 1), (YEAR_2100, 5), (YEAR_2100, 40), (T0 + 90 * DAY, 1), (9, 1)]
)
def test_a_far_off_date_is_no_devices_first_or_last(tmp_path, when, count):
    lines = usual(T0, minutes=600)
    lines[20:20] = [line(when + 600 * n, CAMERA, "203.0.113.5", 443) for n in range(count)]
    detect(NoModel(), write_in_order(tmp_path / "conn.log", lines), state=tmp_path / "state")
    for table in "devices", "device_peers":
        ((first, last),) = stored(tmp_path / "state", f"SELECT min(first), max(last) FROM {table}")
        assert (first, last) == pytest.approx((T0, T0 + 35_400), abs=2)


@pytest.mark.parametrize(("days", "hours", "peers"), [(10, 2, 1), (20, 0, 1), (401, 0, 0)])
def test_a_device_that_has_left_loses_its_hours_and_later_its_peers(tmp_path, days, hours, peers):
    state, later = tmp_path / "state", usual(T0, minutes=120, plug="192.168.1.31")
    detect(NoModel(), write(tmp_path / "a.log", usual(T0 - days * DAY, minutes=120)), state=state)
    detect(NoModel(), write(tmp_path / "b.log", later), state=state)
    of_plug = f"WHERE device = (SELECT number FROM devices WHERE address = '{PLUG}')"
    assert stored(state, f"SELECT count(*) FROM device_hours {of_plug}") == [(hours,)]
    assert stored(state, f"SELECT count(*) FROM device_peers {of_plug}") == [(peers,)]
