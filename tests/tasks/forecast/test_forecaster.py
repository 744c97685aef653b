import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recurra
from recurra import Forecaster, InputError

KNOWN = ["shop", "day", "price", "event"]
LEVELS = ["q0.05", "q0.1", "q0.5", "q0.9"]


def test_a_forecast_is_a_long_table_whose_quantiles_do_not_cross(shops, shop_model):
    forecast = shop_model.predict(future=shops[KNOWN])
    assert list(forecast.columns) == ["series", "time", "target", "forecast", *LEVELS]
    assert forecast["series"].tolist() == [f"shop {index}" for index in range(5) for _ in range(7)]
    assert forecast["time"].tolist() == list(pd.date_range("2024-06-01", periods=7)) * 5
    assert (np.diff(forecast[LEVELS], axis=1) >= 0).all()
    assert forecast["q0.5"].equals(forecast["forecast"])


def test_trailing_rows_with_no_target_are_the_future(shops, shop_model):
    table = shops[shops["day"] < "2024-06-08"]
    table = table.assign(sales=table["sales"].where(table["day"] < "2024-06-01"))
    assert_frame_equal(shop_model.predict(table), shop_model.predict(future=shops[KNOWN]), rtol=1e-5)


def test_missing_known_future_rows_are_named(shop_model):
    with pytest.raises(InputError, match="2024-06-01"):
        shop_model.predict()


def test_a_forecast_does_not_depend_on_the_other_series(shops, shop_model):
    history = shops[shops["day"] < "2024-06-20"]
    new = history[history["shop"] == "shop 1"][-3:].assign(shop="new", region="west")
    future = pd.concat([shops[KNOWN], shops[shops["shop"] == "shop 1"][KNOWN].assign(shop="new")])
    together = shop_model.predict(pd.concat([history, new]), future=future)
    alone = shop_model.predict(new, future=future[future["shop"] == "new"])
    assert_frame_equal(together[:7], alone, rtol=1e-5)
    assert alone["forecast"].between(60, 600).all()


def test_a_saved_model_gives_the_same_results(shops, shop_model, tmp_path):
    shop_model.save(tmp_path / "model")
    loaded = recurra.load(tmp_path / "model")
    assert_frame_equal(loaded.predict(future=shops[KNOWN]), shop_model.predict(future=shops[KNOWN]), check_exact=True)
    assert_frame_equal(loaded.backtest(shops), shop_model.backtest(shops), check_exact=True)
    assert_frame_equal(loaded.holdout_.overall, shop_model.holdout_.overall)
    assert (loaded.verdict_, loaded.settings_) == (shop_model.verdict_, shop_model.settings_)


def test_scores_are_those_of_the_backtest(shops, shop_model):
    rows, evaluation = shop_model.backtest(shops).dropna(), shop_model.evaluate(shops)
    error = rows["actual"] - rows["forecast"]
    earlier = shops[shops["day"] < "2024-06-01"].groupby("shop")["sales"]
    unit = rows["series"].map(earlier.apply(lambda sales: sales.diff(7).abs().mean()))
    excess = rows[["actual"]].to_numpy() - rows[LEVELS].to_numpy()
    levels = np.array([0.05, 0.1, 0.5, 0.9])
    expected = {
        "mae": error.abs().mean(),
        "rmse": np.sqrt((error**2).mean()),
        "smape": (200 * error.abs() / (rows["actual"] + rows["forecast"])).mean(),
        "mase": (error.abs() / unit).mean(),
        "pinball": np.maximum(levels * excess, (levels - 1) * excess).mean(),
        "coverage": rows["actual"].between(rows["q0.05"], rows["q0.9"]).mean(),
        "points": len(rows),
    }
    assert evaluation.overall["model"].tolist() == ["recurra", "last value", "seasonal naive"]
    assert evaluation.overall.loc[0, list(expected)].to_dict() == pytest.approx(expected)
    by_series = evaluation.by_series.query("model == 'recurra'")["mae"]
    by_step = evaluation.by_step.query("model == 'recurra'")["mae"]
    np.testing.assert_allclose(by_series, error.abs().groupby(rows["series"]).mean())
    np.testing.assert_allclose(by_step, error.abs().groupby(rows["time"] - rows["cutoff"]).mean())
    assert json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))["start"].startswith("2024-06-01")


def test_naive_scores_and_the_note_on_training_rows(daily):
    table = daily(np.arange(60.0) - 5)
    evaluation = Forecaster(horizon=2, target="y", epochs=1).fit(table).evaluate(table)
    assert evaluation.overall.set_index("model")["mae"][["last value", "seasonal naive"]].tolist() == [1.5, 7]
    assert "may have trained on these rows" in evaluation.notes[-1]


def test_a_seed_fixes_the_model(daily):
    table = daily(np.sin(np.arange(80.0)) + np.random.default_rng(0).normal(0, 0.1, 80))
    first, second = (Forecaster(horizon=3, target="y", epochs=1).fit(table).predict() for _ in range(2))
    assert_frame_equal(first, second, check_exact=True)


def test_a_validation_table_judges_but_is_not_the_tables_end(daily):
    table = daily(np.sin(np.arange(120.0)))
    model = Forecaster(horizon=3, target="y", epochs=1).fit(table[:100], valid=table[100:])
    assert model.predict()["time"][0] == table["day"][100]
    assert model.holdout_.start.startswith(str(table["day"][110].date()))
    with pytest.raises(InputError, match="no rows after"):
        model.fit(table, valid=table[50:])


def test_other_series_can_be_the_validation_table(shops):
    held = shops["shop"] == "shop 2"
    model = Forecaster(horizon=3, target="sales", time="day", series="shop", epochs=1).fit(shops[~held], shops[held])
    assert set(model.holdout_.by_series["series"]) == {"shop 2"}
    assert "shop 2" not in set(model.predict()["series"])


def test_a_target_that_has_long_been_missing_keeps_its_last_value(daily):
    rng = np.random.default_rng(0)
    table = daily(rng.normal(size=400), z=np.r_[rng.normal(size=200).cumsum(), np.full(200, np.nan)])
    model = Forecaster(horizon=2, target=["y", "z"], lookback=20, epochs=1).fit(table)
    assert_frame_equal(model.predict(), model.predict(table), rtol=1e-5)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (9, {}, "too short"),
        (30, {"horizon": 40}, "at least 42"),
        (30, {"scaling": "log"}, "negative"),
        (30, {"seasons": 12, "lookback": 8}, "longer than"),
        (30, {"quantiles": [0.5, 1.0]}, "quantiles"),
    ],
)
def test_faults_are_named(daily, rows, options, message):
    with pytest.raises(InputError, match=message):
        Forecaster(target="y", **options).fit(daily(np.sin(np.arange(rows))))


@pytest.mark.parametrize(("options", "message"), [({"start": "2024-06-28"}, "No whole"), ({"stride": 0}, "stride")])
def test_a_backtest_needs_a_whole_horizon_and_a_stride(shops, shop_model, options, message):
    with pytest.raises(InputError, match=message):
        shop_model.backtest(shops, **options)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (10, {"horizon": 8}),
        (12, {"horizon": 1, "quantiles": ()}),
        (60, {"horizon": 5, "lookback": 2, "quantiles": 0.5}),
        (60, {"horizon": 5, "seasons": [3, 7, 20], "lookback": 23, "loss": "mse", "calendar": False}),
        (60, {"horizon": 2, "cell": "lstm", "num_layers": 2, "hidden_size": 5, "scaling": "log", "seasons": 1}),
    ],
)
def test_small_tables_and_set_options_give_finite_forecasts(daily, rows, options):
    model = Forecaster(target="y", epochs=1, **options).fit(daily(5 + np.sin(np.arange(rows))))
    forecast = model.predict()
    assert len(forecast) == options["horizon"]
    assert np.isfinite(forecast.select_dtypes(float)).all(axis=None)
    assert forecast["forecast"].between(3, 7).all()
    assert model.settings_.lookback == options.get("lookback", rows)


def test_training_rows_are_never_scored_unannounced(daily, tmp_path):
    table = pd.concat([daily(np.sin(np.arange(60.0)) + store).assign(store=store) for store in (7, 10)])
    cutoff = table["day"].iloc[49]
    model = Forecaster(horizon=2, target="y", series="store", epochs=1).fit(table[table["day"] <= cutoff])
    table.to_csv(tmp_path / "all.csv", index=False)
    assert model.backtest(tmp_path / "all.csv")["cutoff"].min() == cutoff
    assert "may have trained" in model.evaluate(table, start=table["day"].iloc[30]).notes[-1]
    with pytest.warns(UserWarning, match="may have trained"):
        model.backtest(table[table["day"] <= cutoff])


def test_validation_rows_among_the_training_rows_are_refused(daily):
    table = daily(np.sin(np.arange(120.0)))
    held = table.index % 5 == 4
    with pytest.raises(InputError, match="Split by time"):
        Forecaster(target="y").fit(table[~held], valid=table[held])
