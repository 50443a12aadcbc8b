"""A site that is watched with no word from its operator. All traffic is generated."""

import threading

import pytest
from monitoring import named_traffic
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every, serious
from monitoring.traffic import CAMERA, DAY, PLUG, T0, learnt, line, sweep, write_in_order

import botsieve
from botsieve.monitoring.api import detect
from botsieve.monitoring.hunting import NoModel
from botsieve.monitoring.self_learning import schedule

HOUR, SENSOR = 3600, "192.168.1.40"


def usual(first, days):
    calls = Calls().add(every(1200, T0 + first * DAY, days * DAY), CLOUD, lookup=MAKER)
    return calls.add(
        every(1800, T0 + first * DAY, days * DAY), "203.0.113.9", source=PLUG, port=1883
    )


@pytest.fixture
def watch(tmp_path):
    runs = iter(range(100))

    def run(calls, model=None):
        """Every incident so far, once these calls have been read by a run of their own."""
        stop, left = threading.Event(), len(calls.lines)

        def count(batch):
            nonlocal left
            if (left := left - len(batch.traffic)) <= 0:
                stop.set()

        logs, state = calls.save(tmp_path / f"logs{next(runs)}"), tmp_path / "state"
        detect(model or NoModel(), logs, learn=True, state=state, stop=stop, on_batch=count)
        return {
            (each.address, each.behaviour, each.severity.word)
            for each in botsieve.incidents(state)
            if each.is_incident
        }

    return run


def test_a_bot_on_day_three_is_caught_across_restarts(watch):
    assert not watch(usual(0, 0.5)) and not watch(usual(0.5, 1.5))
    found = watch(usual(2, 1).add(every(HOUR, T0 + 2 * DAY), STRANGER))
    assert found == {(CAMERA, "new-peer", "medium")}


@pytest.mark.slow
def test_an_infection_from_the_start_is_caught_at_once_and_never_learnt(watch):
    def infected(first, days):
        calls = usual(first, days).add(
            every(HOUR, T0 + first * DAY, days * DAY), STRANGER, port=6667
        )
        calls.lines += sweep(T0 + first * DAY + 60, PLUG, 100)
        return calls

    assert {(CAMERA, "botnet-service", "medium"), (PLUG, "host-scan", "high")} == watch(
        infected(0, 0.5)
    )
    watch(infected(0.5, 2))
    watch(usual(2.5, 2))
    assert (CAMERA, "new-service", "medium") in watch(infected(4.5, 0.5))


@pytest.mark.slow
def test_a_newcomer_is_learnt_and_not_held_to_others_habits(watch):
    calls = usual(0, 5).add(
        every(900, T0 + 2 * DAY, 3 * DAY), "203.0.113.80", source=SENSOR, port=5683
    )
    assert not watch(calls)
    later = usual(5, 1).add(every(900, T0 + 5 * DAY), "203.0.113.80", source=SENSOR, port=5683)
    later.add(every(HOUR, T0 + 5 * DAY), STRANGER, source=SENSOR, port=5683)
    assert watch(later) == {(SENSOR, "new-peer", "medium")}


@pytest.mark.slow
@pytest.mark.parametrize("infected", [False, True])
def test_a_harmless_change_is_learnt_unless_the_device_raised_an_alarm(watch, tmp_path, infected):
    def with_change(first, days):
        times = every(1200, T0 + first * DAY, days * DAY)
        return usual(first, days).add(times, CLOUD, port=8443, lookup=MAKER)

    watch(usual(0, 2))
    calls = with_change(2, 8)
    if infected:
        calls.add(every(HOUR, T0 + 2 * DAY, 8 * DAY), STRANGER)
    assert (CAMERA, "new-service", "low") in watch(calls)
    watch(usual(10, 2))
    watch(with_change(12, 1))
    changes = botsieve.incidents(tmp_path / "state", behaviour="new-service")
    assert len(changes) == 1 + infected


@pytest.mark.slow
def test_a_trained_baseline_judges_its_own_devices_from_the_first_minute(watch, tmp_path):
    model = learnt(Calls().add(every(1200, T0 - DAY), CLOUD).save(tmp_path / "clean"))
    calls = usual(0, 3).add(every(300, T0, HOUR), STRANGER, port=4444)
    calls.add(every(HOUR, T0 + 2 * DAY), STRANGER, source=PLUG, port=1883)
    assert watch(calls, model) == {(CAMERA, "new-service", "medium"), (PLUG, "new-peer", "medium")}


@pytest.mark.slow
def test_a_lookup_that_is_read_ahead_of_its_flows_is_no_part_of_the_first_day(watch):
    calls = usual(0, 3).add(every(600, T0 + 2.1 * DAY, 0.8 * DAY), STRANGER, lookup=EVIL)
    assert watch(calls) == {(CAMERA, "new-peer", "medium")}


@pytest.mark.slow
def test_a_far_off_date_does_not_stall_learning(watch, tmp_path, monkeypatch):
    calls = usual(0, 3).add(every(600, T0 + 2.1 * DAY, 0.8 * DAY), STRANGER)
    calls.lines.sort()
    calls.lines.insert(9, line(4_102_444_800, CAMERA, CLOUD, 443))
    monkeypatch.setattr(
        named_traffic,
        "write",
        lambda path, lines: path.parent.mkdir() or write_in_order(path, lines),
    )
    assert watch(calls) == {(CAMERA, "new-peer", "medium")}


@pytest.mark.slow
def test_a_server_that_was_left_out_is_not_known_by_its_lookups(watch, tmp_path):
    watch(usual(0, 2).add(every(600, T0, 2 * DAY), STRANGER, port=6667, lookup=EVIL))
    botsieve.mark([a.id for a in botsieve.incidents(tmp_path / "state")], "bot", tmp_path / "state")
    assert "evil.example.net" in botsieve.block(tmp_path / "state").text("list")


@pytest.mark.slow
def test_what_detect_has_counted_is_learnt_and_not_counted_again(tmp_path):
    logs, state = usual(0, 2).save(tmp_path / "logs"), tmp_path / "state"
    first = detect(NoModel(), logs, state=state)
    later = usual(2, 1).add(every(HOUR, T0 + 2 * DAY), STRANGER)
    later.save(logs / "later")
    stop, left = threading.Event(), first.flows + len(later.lines)

    def count(batch):
        nonlocal left
        if (left := left - len(batch.traffic)) <= 0:
            stop.set()

    both = detect(NoModel(), logs, learn=True, state=state, stop=stop, on_batch=count)
    assert both.flows == first.flows + len(later.lines)
    assert [(a.address, a.behaviour) for a in serious(both)] == [(CAMERA, "new-peer")]


@pytest.mark.slow
def test_devices_that_have_left_make_room_for_newcomers(watch, monkeypatch):
    monkeypatch.setattr(schedule, "MAX_PROFILES", 2)
    monkeypatch.setattr(schedule, "_GONE_DAYS", 3)
    calls = usual(0, 2).add(every(1200, T0 + 2 * DAY, 8 * DAY), CLOUD, lookup=MAKER)
    calls.add(every(900, T0 + 2 * DAY, 8 * DAY), "203.0.113.80", source=SENSOR, port=5683)
    calls.add(every(HOUR, T0 + 9 * DAY), STRANGER, source=SENSOR, port=5683)
    assert (SENSOR, "new-peer", "medium") in watch(calls)
