import numpy as np
import pandas as pd
import pytest

from recurra.data.options import SeriesOptions
from recurra.data.series import read_panel


def totals(times, frequency, duplicates="sum", **columns):
    frame = pd.DataFrame({"time": times, "amount": 1.0, **columns})
    options = SeriesOptions(target="amount", frequency=frequency, duplicates=duplicates, future=list(columns))
    panel = read_panel(frame, options, 1)
    return panel.target[:-1, 0].tolist(), panel


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize(("skipped", "extra"), [(0, 0), (0, 2), (0, 23), (9, 0), (1, 12)])
def test_a_day_that_the_log_covers_in_part_is_no_total(skipped, extra, zone):
    found, panel = totals(pd.date_range("2024-01-01", periods=240 + extra, freq="h", tz=zone)[skipped:], "D")
    assert found == [24] * (9 if skipped else 10)
    assert str(panel.times([len(found)])[0]).startswith("2024-01-11")
    assert sum("part-way" in note for note in panel.notes) == bool(skipped) + bool(extra)


@pytest.mark.parametrize("frequency", ["MS", "ME"])
@pytest.mark.parametrize(("end", "months"), [("2024-03-05", 14), ("2024-02-29", 14), ("2024-02-28", 13)])
def test_a_month_is_whole_on_its_last_day_however_short(frequency, end, months):
    found, _ = totals(pd.date_range("2023-01-01", end), frequency)
    assert found == pd.date_range("2023-01-01", periods=months, freq="MS").days_in_month.tolist()


def test_closed_hours_and_weekends_do_not_make_a_bin_partial():
    hours = pd.date_range("2024-01-01", "2024-03-01 23:00", freq="h")
    open_hours = hours[(hours.hour >= 9) & (hours.hour < 17) & (hours.day_of_week < 5)]
    assert totals(open_hours, "B")[0] == [8] * 45
    assert totals(open_hours, "W")[0] == [40] * 9
    assert totals(open_hours[:-8], "W")[0] == [40] * 8


def test_a_whole_day_of_random_events_is_seldom_taken_for_a_part():
    logs = (np.random.default_rng(seed).uniform(0, 60, 2_000) for seed in range(40))
    days = [len(totals(pd.Timestamp("2024-01-01") + pd.to_timedelta(log, "D"), "D")[0]) for log in logs]
    assert days.count(60) >= 36


def test_a_partial_bin_keeps_its_known_future_values_and_its_last_reading():
    hours = pd.date_range("2024-01-01", periods=242, freq="h")
    assert totals(hours, "D", price=2.0)[1].future_known.all()
    assert len(totals(hours, "D", "last")[0]) == 11
