"""Tables whose best forecast is known."""

import numpy as np
import pandas as pd
import pytest

from recurra import Forecaster


def scores(model, table):
    return model.evaluate(table).overall.set_index("model")


def test_known_future_covariates_are_used(shops, shop_model):
    assert shop_model.evaluate(shops).gain("sales")[0] > 0.6


def test_a_past_covariate_that_leads_the_target_is_used(daily):
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    table = daily(np.roll(x, 2) + rng.normal(0, 0.1, 900), x=x)
    model = Forecaster(horizon=2, target="y", past="x").fit(table[:800])
    assert scores(model, table)["mae"]["recurra"] < 0.3  # 0.8 without the covariate


def test_the_band_covers_its_share(daily):
    days = np.arange(2500)
    table = daily(np.sin(2 * np.pi * days / 7) + np.random.default_rng(0).normal(0, 0.3, 2500))
    result = scores(Forecaster(horizon=3, target="y").fit(table[:1500]), table).loc["recurra"]
    assert 0.74 < result["coverage"] < 0.86
    assert result["rmse"] < 0.34


def test_a_random_walk_gets_its_last_value(daily):
    table = daily(np.random.default_rng(0).normal(size=600).cumsum())
    model = Forecaster(horizon=5, target="y").fit(table)
    forecast = model.predict()
    assert (forecast["forecast"] == table["y"].iloc[-1]).all()
    assert forecast["q0.9"].iloc[-1] > forecast["q0.9"].iloc[0] > table["y"].iloc[-1]
    assert "did not beat" in model.verdict_


def test_three_years_of_months_continue_their_trend_and_season():
    months = np.arange(42)
    values = (100 + 3 * months) * (1 + 0.2 * np.sin(np.pi * months / 6)) + np.random.default_rng(0).normal(0, 2, 42)
    table = pd.DataFrame({"month": pd.date_range("2020-01-01", periods=42, freq="MS"), "y": values})
    model = Forecaster(horizon=6, target="y").fit(table[:36])
    assert model.evaluate(table).gain("y")[0] > 0.6


@pytest.mark.parametrize("constant", [0.0, 7.0, -1e9 + 0.5])
def test_a_constant_is_forecast_as_itself(daily, constant):
    model = Forecaster(horizon=3, target="y", past="x", epochs=1).fit(daily(np.full(50, constant), x=1.0))
    forecast = model.predict()
    assert (forecast["forecast"] == constant).all()
    np.testing.assert_allclose(forecast[["q0.1", "q0.9"]], constant, rtol=1e-6, atol=1e-6)


def test_sparse_counts_get_their_mean_and_nothing_negative(daily):
    table = daily(np.random.default_rng(0).poisson(0.3, 900))
    rows = Forecaster(horizon=4, target="y").fit(table[:700]).backtest(table)
    assert rows["forecast"].mean() == pytest.approx(0.3, abs=0.08)
    assert (rows[["forecast", "q0.1", "q0.9"]] >= 0).all(axis=None)
    assert rows["actual"].between(rows["q0.1"], rows["q0.9"]).mean() > 0.8


def test_yes_or_no_is_forecast_as_a_probability(daily):
    rng = np.random.default_rng(0)
    cloudy = rng.random(1200) < 0.4
    table = daily(np.where(rng.random(1200) < np.where(cloudy, 0.8, 0.1), "yes", "no"), cloudy=cloudy.astype(int))
    rows = Forecaster(target="y", future="cloudy").fit(table[:1000]).backtest(table)
    assert rows["forecast"].between(0, 1).all()
    np.testing.assert_allclose(rows["forecast"].groupby(cloudy[1000:]).mean(), [0.1, 0.8], atol=0.08)


def test_random_yes_or_no_is_never_called_certain(daily):
    table = daily((np.random.default_rng(0).random(300) < 0.3).astype(int))
    rows = Forecaster(horizon=3, target="y", epochs=1).fit(table[:250]).backtest(table)
    assert rows["forecast"].between(0.05, 0.6).all()


def test_series_of_very_different_sizes_are_forecast_alike():
    steps, rng = np.arange(200), np.random.default_rng(0)
    frames = [
        pd.DataFrame(
            {"id": name, "t": steps, "y": offset + size * (np.sin(np.pi * steps / 5) + rng.normal(0, 0.1, 200))}
        )
        for name, offset, size in [("a", 0, 1e-4), ("b", 0, 1e6), ("c", 1e9, 1)]
    ]
    table = pd.concat(frames)
    model = Forecaster(horizon=5, target="y", time="t", series="id").fit(table[table["t"] < 160])
    assert (model.evaluate(table).by_series.query("model == 'recurra'")["mase"] < 1).all()


def test_the_textbook_recipe_learns(daily):
    table = daily(10 + np.sin(np.arange(500) / 2))
    options = {"lookback": 10, "hidden_size": 16, "num_layers": 1, "learning_rate": 0.02, "epochs": 8}
    model = Forecaster(horizon=2, target="y", recipe="textbook", **options).fit(table[:400])
    assert scores(model, table)["rmse"]["recurra"] < 0.15
