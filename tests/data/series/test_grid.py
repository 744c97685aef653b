import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from recurra import InputError
from recurra.data.options import SeriesOptions
from recurra.data.series import Panel, read_panel, with_future

NAN = np.nan
SHOPS = pd.DataFrame(
    [
        ("b", "2024-01-02", 5, 0.5, 1.0, "sun", "big"),
        ("b", "2024-01-03", 6, 0.6, 2.0, "rain", "big"),
        ("b", "2024-01-04", None, 0.7, 3.0, "sun", "big"),
        ("a", "2024-01-01", 1, 0.1, 4.0, "sun", "small"),
        ("a", "2024-01-02", None, 0.2, 5.0, "sun", "small"),
        ("a", "2024-01-04", 4, 0.4, 6.0, "rain", "small"),
    ],
    columns=["shop", "date", "sales", "visits", "price", "sky", "size"],
)
OPTIONS = SeriesOptions(target="sales", series="shop", past="visits", future=["price", "sky"], static="size")


def one_series(days, values, **options):
    frame = pd.DataFrame({"date": [f"2024-01-{day:02}" for day in days], "y": values})
    return read_panel(frame, SeriesOptions(target="y", **options), 1)


def assert_same(panel, other):
    (state, arrays), (other_state, other_arrays) = panel.to_state(), other.to_state()
    assert (panel.layout.calendar, state["names"]) == (other.layout.calendar, other_state["names"])
    assert panel.layout.categories == other.layout.categories
    for name, array in arrays.items():
        assert_array_equal(array, other_arrays[name], name)


def test_series_lie_end_to_end_each_followed_by_its_future():
    before = SHOPS.copy()
    panel = read_panel(SHOPS, OPTIONS, 1)
    assert (list(panel.names), panel.offsets.tolist(), panel.lengths.tolist()) == (["a", "b"], [0, 5, 8], [4, 2])
    assert list(panel.times(np.arange(8)).day) == [1, 2, 3, 4, 5, 2, 3, 4]
    assert_array_equal(panel.target[:, 0], [1, NAN, NAN, 4, NAN, 5, 6, NAN])
    assert_array_equal(panel.past.numbers[:, 0], np.float32([0.1, 0.2, NAN, 0.4, NAN, 0.5, 0.6, NAN]))
    assert_array_equal(panel.future.numbers[:, 0], [4, 5, NAN, 6, NAN, 1, 2, 3])
    assert panel.layout.categories == {"sky": ["rain", "sun"], "size": ["big", "small"]}
    assert panel.future.codes[:, 0].tolist() == [2, 2, 0, 1, 0, 2, 1, 2]
    assert panel.static.codes.tolist() == [[2], [1]]
    assert panel.rows_at("2024-01-03").tolist() == [2, 6]
    assert "no row for 1 of its 6 steps" in " ".join(panel.notes)
    assert "Masked 1 empty value of sales." in panel.notes
    pd.testing.assert_frame_equal(SHOPS, before)


def test_row_order_and_file_format_change_nothing(tmp_path):
    panel = read_panel(SHOPS, OPTIONS, 1)
    assert_same(panel, read_panel(SHOPS.sample(frac=1, random_state=0), OPTIONS, 1))
    (tmp_path / "t.csv").write_text(SHOPS[::-1].to_csv(index=False) + "Total,,16,,,,\n,(6 rows)\n")
    assert_same(panel, read_panel(tmp_path / "t.csv", OPTIONS, 1))


def test_a_tail_survives_the_model_file():
    tail = read_panel(SHOPS, OPTIONS, 1).tail(3)
    assert list(tail.times(np.arange(7)).day) == [2, 3, 4, 5, 2, 3, 4]
    assert_array_equal(tail.target[:, 0], [NAN, NAN, 4, NAN, 5, 6, NAN])
    state, arrays = tail.to_state()
    assert_same(tail, Panel.from_state(json.loads(json.dumps(state)), arrays))


def test_absent_future_rows_are_named_and_can_be_supplied():
    panel = read_panel(SHOPS, OPTIONS, 1)
    with pytest.raises(InputError, match="price, sky are missing for 1 row of the horizon: 2024-01-05 of a"):
        panel.require_future()
    ahead = pd.DataFrame({"shop": ["a", "z"], "date": "2024-01-05", "price": [9, 8], "sky": "snow"})
    for table in (ahead, ahead[:1].drop(columns="shop")):
        filled = with_future(panel, table, OPTIONS)
        filled.require_future()
        assert filled.future.numbers[[4, 7], 0].tolist() == [9, 3]
        assert filled.future.codes[[4, 7], 0].tolist() == [0, 2]
    assert np.isnan(panel.future.numbers[4, 0])


def test_a_layout_reads_new_series_and_categories():
    layout = read_panel(SHOPS, OPTIONS, 1).layout
    new = SHOPS[:1].assign(shop="c", size="huge").rename(columns=str.upper)
    panel = read_panel(new, OPTIONS, 1, layout=layout)
    assert (list(panel.names), panel.static.codes.tolist(), panel.future.codes[0, 0]) == (["c"], [[0]], 2)
    with pytest.raises(InputError, match="no column 'visits' for the model's past"):
        read_panel(SHOPS.drop(columns="visits"), OPTIONS, 1, layout=layout)


def test_series_names_keep_their_type_and_join_when_several():
    frame = pd.DataFrame({"store": [10, 10, 9, 9], "item": "x", "t": [1, 2, 1, 2], "y": 1})
    assert list(read_panel(frame, SeriesOptions(target="y", series="store"), 1).names) == [9, 10]
    assert list(read_panel(frame, SeriesOptions(target="y", series=["store", "item"]), 1).names) == ["10/x", "9/x"]


def test_each_series_keeps_its_own_weekday():
    times = pd.date_range("2024-01-01", periods=5, freq="W-MON").append(
        pd.date_range("2024-01-01", periods=5, freq="W-FRI")
    )
    frame = pd.DataFrame({"id": list("aaaaabbbbb"), "date": times, "y": 1}).drop(index=[4, 9])
    assert list(read_panel(frame, SeriesOptions(target="y", series="id"), 1).times(np.arange(10))) == list(times)


@pytest.mark.parametrize(("rule", "merged"), [("first", 2), ("last", 4), ("mean", 3), ("sum", 6)])
def test_duplicates_are_settled_as_asked(rule, merged):
    assert one_series([2, 1, 2, 3], [2, 1, 4, 5], duplicates=rule).target[:3, 0].tolist() == [1, merged, 5]


def test_identical_duplicates_merge_and_conflicts_are_named():
    assert one_series([1, 2, 2, 2], [1, 2, None, 2]).target[:2, 0].tolist() == [1, 2]
    with pytest.raises(
        InputError, match=r"Rows 2 and 3 both fall on 2024-01-02, but y is 2 in one and 4.*\n--duplicates"
    ):
        one_series([1, 2, 2], [1, 2, 4])
    frame = pd.DataFrame({"t": [*range(9)] * 2, "shop": ["a"] * 9 + ["b"] * 9, "y": range(18)})
    with pytest.raises(InputError, match="add --series 'shop'"):
        read_panel(frame, SeriesOptions(target="y"), 1)


def test_a_sentinel_is_pointed_out_then_masked_and_is_not_the_future():
    values = [*range(1, 13), -200, -200, -200]
    assert "pass --missing -200" in " ".join(one_series(range(1, 16), values).notes)
    panel = one_series(range(1, 16), values, missing="-200")
    assert (panel.lengths[0], np.nanmin(panel.target)) == (15, 1)
    assert "Masked 3 values of y" in " ".join(panel.notes)


def test_labels_that_look_alike_are_pointed_out():
    panel = read_panel(SHOPS.assign(sky=["sun", "SUN", "sun", "sun", "sun", "rain"]), OPTIONS, 1)
    assert "look alike, such as 'SUN' and 'sun'" in " ".join(panel.notes)


def test_numbers_can_be_categories():
    options = SeriesOptions(target="sales", series="shop", past="price", categorical="price")
    assert read_panel(SHOPS, options, 1).layout.categories == {"price": ["1", "2", "4", "6"]}


def test_absent_rows_can_be_zeros():
    assert_array_equal(one_series([1, 2, 4, 5], [1, None, 4, 5], gaps="zero").target[:, 0], [1, NAN, 0, 4, 5, NAN])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "sale"}, "Did you mean 'sales'"),
        ({"target": None}, "Name the column to forecast"),
        ({"target": "sky"}, "'sun', which is not a number"),
        ({"future": "sales"}, "--target and --future"),
        ({"static": "price"}, "'price' changes within series a"),
        ({"time": "sky"}, "not a date or a number"),
    ],
)
def test_wrong_roles_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        read_panel(SHOPS, SeriesOptions(**{"target": "sales", "series": "shop", **options}), 1)


def test_a_grid_past_the_limit_is_refused():
    with pytest.raises(InputError, match="the limit is"):
        read_panel(SHOPS, OPTIONS, 10**12)


def test_a_code_is_one_category_whether_or_not_it_is_written_as_a_float():
    options = SeriesOptions(target="y", past="code", categorical="code")
    table = pd.DataFrame({"t": range(4), "y": 1.0, "code": ["1", "2", "1.5", "1"]})
    fitted = read_panel(table, options, 1)
    later = read_panel(table.assign(code=["1.0", "2,0", "1.5", "1"]), options, 1, layout=fitted.layout)
    assert later.past.codes[:4, 0].tolist() == [1, 3, 2, 1]
