from botsieve.monitoring.save_pace import SavePace

DAY = 86_400


def saves_in_a_day(size, flows_a_second=1):
    pace, times = SavePace(0, 0), []
    for now in range(DAY):
        if pace.is_due(now, now * flows_a_second):
            pace.saved(now, now * flows_a_second, size)
            times.append(now)
    return times


def test_a_small_state_is_saved_every_five_seconds():
    assert saves_in_a_day(50_000) == list(range(5, DAY, 5))


def test_a_large_state_is_saved_at_once_at_first_and_then_within_the_days_allowance():
    times = saves_in_a_day(4_000_000)
    assert times[:10] == list(range(5, 55, 5))
    assert 2.0e9 < len(times) * 4_000_000 < 2.3e9


def test_no_state_goes_unsaved_for_over_five_minutes():
    times = saves_in_a_day(500_000_000)
    assert times == list(range(5, DAY, 300))


def test_a_torrent_of_flows_is_saved_before_a_collector_would_run_out_of_room():
    assert saves_in_a_day(500_000_000, flows_a_second=50_000) == list(range(5, DAY, 5))
