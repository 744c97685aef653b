import json

import numpy as np
import pandas as pd
import pytest

from recurra import InputError
from recurra.data.options import SeriesOptions
from recurra.data.series import Layout, read_panel


def grid(times, horizon=3, layout=None, **options):
    frame = pd.DataFrame({**(times if isinstance(times, dict) else {"when": times})})
    frame["y"] = np.arange(len(frame), dtype=float)
    return read_panel(frame, SeriesOptions(target="y", **options), horizon, layout=layout)


def all_times(panel):
    return list(panel.times(np.arange(panel.offsets[-1])))


FREQUENCIES = ["100ms", "s", "15min", "h", "6h", "D", "2D", "B", "W-WED", "2W", "28D", "30D", "bh"]
FREQUENCIES += ["MS", "ME", "BMS", "BME", "SMS", "SME", "2MS", "QS", "QE", "QS-FEB", "YS", "YE-JUN"]


@pytest.mark.parametrize("frequency", FREQUENCIES)
@pytest.mark.parametrize("holes", [[], [3, 4, 17]])
def test_calendars_are_inferred_continued_and_saved(frequency, holes):
    times = pd.date_range("2001-01-05", periods=110, freq=frequency)
    panel = grid(times[:100].delete(holes), horizon=10)
    assert all_times(panel) == list(times)
    assert np.flatnonzero(np.isnan(panel.target[:100, 0])).tolist() == holes
    layout = Layout.from_state(json.loads(json.dumps(panel.layout.to_state())))
    assert layout == panel.layout
    assert all_times(grid(times[104:105], layout=layout)) == list(times[104:108])
    assert panel.rows_at(times[50]) == 50
    assert panel.rows_at(times[50] + pd.Timedelta("1ms")) == 51


@pytest.mark.parametrize(
    ("frequency", "seasons"),
    [("h", (24, 168, 8766)), ("D", (7, 365)), ("B", (5, 261)), ("W", (52,)), ("MS", (12,)), ("QE", (4,)), ("YS", ())],
)
def test_seasons(frequency, seasons):
    assert grid(pd.date_range("2001", periods=60, freq=frequency)).layout.calendar.seasons == seasons


def test_the_thirtieth_survives_february():
    times = [pd.Timestamp("2023-01-30") + pd.DateOffset(months=n) for n in range(15)]
    assert all_times(grid(times[:12])) == times


DAYS = pd.date_range("2024-01-01", periods=43)
HOURS = pd.date_range("2024-01-01", periods=43, freq="h")
MONTHS = pd.date_range("1958-01-01", periods=203, freq="MS")
DAY_FORMATS = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%Y/%m/%d",
    "%d %b %Y",
    "%d-%b-%y",
    "%A, %B %d, %Y",
    "%Y%m%d",
    "%Y年%m月%d日",
]
HOUR_FORMATS = [
    "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M:%S %p",
    "%Y-%m-%dT%H:%M:%S.000",
    "%Y/%m/%d %H",
    "%d %b %Y %H:%M",
    "%Y%m%d%H",
]


@pytest.mark.parametrize(
    ("times", "form"),
    [(DAYS, form) for form in DAY_FORMATS]
    + [(HOURS, form) for form in HOUR_FORMATS]
    + [(MONTHS, form) for form in ["%Y-%m", "%b-%y", "%B %Y", "%YM%m", "%m/%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y%m"]],
)
def test_dates_as_people_write_them(times, form):
    assert all_times(grid(times[:-3].strftime(form), time="when")) == list(times)


def test_other_spellings_of_time():
    quarters = pd.period_range("2020Q1", periods=11, freq="Q")
    for written in (quarters[:8], quarters[:8].astype(str), quarters[:8].strftime("Q%q %Y")):
        assert all_times(grid(written)) == list(quarters.to_timestamp())
    weeks = pd.date_range("2020-12-07", periods=11, freq="7D")
    assert all_times(grid(weeks[:8].strftime("%G-W%V"))) == list(weeks)
    assert all_times(grid({"date": 45292 + np.arange(40)})) == list(DAYS)
    assert all_times(grid({"timestamp": 1704067200 + 3600 * np.arange(40)})) == list(HOURS)
    assert all_times(grid(DAYS[:40].date)) == list(DAYS)


def test_time_split_over_columns():
    hours, months = HOURS[:40], MONTHS[:200]
    for columns in (
        {"No": range(40), "Hour": hours.hour, "year": hours.year, "month": hours.month, "day": hours.day},
        {"Date": hours.strftime("%d/%m/%Y"), "Time": hours.strftime("%H.%M.%S")},
        {"day": hours.normalize(), "hr": hours.hour},
        {"date": hours.normalize(), "time": hours.hour * 100},
        {"when": hours.strftime("%Y-%m-%d %H:%M EST"), "hour": hours.hour, "tags": [["a", "b"]] * 40},
    ):
        assert all_times(grid(columns)) == list(HOURS)
    assert all_times(grid({"Year": months.year, "Month": months.strftime("%B")})) == list(MONTHS)


def test_numbered_time():
    assert all_times(grid({"t": [10, 20, 40]})) == [10, 20, 30, 40, 50, 60, 70]
    assert all_times(grid({"Year": ["1999", "2000"]})) == [1999, 2000, 2001, 2002, 2003]
    assert all_times(grid({"time": [0.1, 0.2, 0.3]})) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
    assert all_times(grid({"other": [7, 3]})) == [0, 1, 2, 3, 4]
    assert all_times(grid(DAYS[:2], time="row")) == [0, 1, 2, 3, 4]


def test_dates_that_spacing_cannot_settle_get_a_question():
    written = MONTHS[:12].strftime("%d/%m/%Y")
    with pytest.raises(InputError, match="'01/02/1958' could be 01 February 1958 or 02 January 1958.*--date-order"):
        grid(written)
    panel = grid(written, date_order="dmy")
    assert all_times(panel) == list(MONTHS[:15])
    assert all_times(grid(written[1:2], layout=panel.layout)) == list(MONTHS[1:5])


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize("rows", [48, 100])
def test_a_change_of_the_clocks_keeps_the_grid_regular(start, rows):
    times = pd.date_range(start, periods=rows + 10, freq="h", tz="Europe/Berlin")
    seen = times[:rows]
    for written, options in [
        (seen, {}),
        (seen.astype(str), {}),
        (seen.tz_localize(None), {"timezone": "Europe/Berlin"}),
    ]:
        panel = grid(written, horizon=10, **options)
        assert all_times(panel) == list(times)
        assert panel.target[:rows, 0].tolist() == list(range(rows))
        assert list(panel.times(np.arange(rows)).hour) == list(seen.hour)
    newest_first = grid(seen.tz_localize(None)[::-1], timezone="Europe/Berlin")
    assert newest_first.target[:rows, 0].tolist() == list(range(rows))[::-1]


def test_without_a_zone_the_repeated_hour_is_averaged_and_the_skipped_one_masked():
    autumn, spring = (
        pd.date_range(day, periods=6, freq="h", tz="Europe/Berlin") for day in ("2024-10-27", "2024-03-31")
    )
    panel = grid(autumn.tz_localize(None))
    assert panel.target[:5, 0].tolist() == [0, 1, 2.5, 4, 5]
    assert any("clocks go back" in note for note in panel.notes)
    np.testing.assert_array_equal(grid(spring.tz_localize(None)).target[:4, 0], [0, 1, np.nan, 2])


def test_arrow_timestamps_keep_their_zone():
    times = HOURS.tz_localize("Asia/Tokyo")
    assert all_times(grid(pd.Series(times[:40]).convert_dtypes(dtype_backend="pyarrow"))) == list(times)


def test_one_special_saturday_does_not_open_the_weekends():
    times = pd.bdate_range("2020", periods=703)
    panel = grid(times[:700].union([pd.Timestamp("2021-01-09")]))
    assert all_times(panel) == list(times)
    assert "Left out 1 row outside the calendar" in " ".join(panel.notes)


def test_a_table_of_another_frequency_is_refused():
    with pytest.raises(InputError, match="run hourly, but this table has a row only every 24"):
        grid(DAYS, layout=grid(HOURS).layout)
    with pytest.raises(InputError, match="both fall on"):
        grid(HOURS, layout=grid(DAYS).layout)


def test_a_large_table_of_trading_days_keeps_its_calendar():
    days = pd.bdate_range("2024-01-05", periods=100)
    panel = grid({"id": np.repeat(np.arange(2_100), 100), "date": np.tile(days, 2_100)}, series="id")
    assert panel.layout.calendar.describe() == "daily on weekdays"


def test_days_follow_the_wall_clock():
    times = pd.date_range("2024-03-01", periods=43, tz="America/New_York")
    assert all_times(grid(times[:40])) == list(times)


def test_a_wandering_logger_is_put_on_its_grid():
    times = pd.date_range("2024-01-01", periods=203, freq="10min")
    panel = grid(times[:200] + pd.to_timedelta(np.random.default_rng(0).integers(-20, 20, 200), "s"))
    assert all_times(panel) == list(times)
    assert any("Moved the times" in note for note in panel.notes)


def test_events_need_a_frequency_and_are_then_binned():
    events = DAYS[0] + pd.to_timedelta(np.random.default_rng(0).uniform(0, 59, 300), "D")
    with pytest.raises(InputError, match="not evenly spaced.*--frequency"):
        grid(events)
    for frequency, label in [("D", "2024-01-01"), ("W", "2024-01-01"), ("MS", "2024-01-01"), ("ME", "2024-01-31")]:
        panel = grid(events, frequency=frequency, duplicates="sum")
        assert all_times(panel)[0] == pd.Timestamp(label)
        whole = events < ("2024-02-26" if frequency == "W" else "2024-03-01")  # the last week has only three days
        assert np.nansum(panel.target) == np.arange(300)[whole].sum()
    assert panel.target[0, 0] == np.arange(300)[events.month == 1].sum()


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        ("2204-02-10", {}, "Row 41 has the time 2204-02-10, far from all others"),
        ("2024-02-31", {}, "Row 41 has '2024-02-31'"),
        ("10 Febuary 2024x", {}, "Row 41 has '10 Febuary"),
        ("Dezember 2024", {}, "Row 41 has 'Dezember"),
        ("10/02/2024", {}, "Row 41 .* format of the other rows"),
        ("2024-02-10", {"frequency": "ms"}, "needs 3,456,000,001 rows"),
        ("2024-02-10", {"frequency": "often"}, "frequency must be like"),
        ("2024-02-10", {"timezone": "Mars/Olympus"}, "no time zone"),
    ],
)
def test_faulty_times_are_named(last, options, message):
    with pytest.raises(InputError, match=message):
        grid([*DAYS[:40].astype(str), last], **options)


def test_an_impossible_offset_or_year_is_refused():
    with pytest.raises(InputError, match="Row 3"):
        grid(["2024-01-01T00:00+01:00", "2024-01-02T00:00+01:00", "2024-01-03T00:00+99:99"])
    with pytest.raises(InputError, match="between the years"):
        grid(["9999-12-29", "9999-12-30", "9999-12-31"], timezone="Europe/Berlin")
