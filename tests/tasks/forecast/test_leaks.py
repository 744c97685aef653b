"""Later rows never change an earlier forecast, and held-out rows never change the model that they score."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from recurra import Forecaster
from recurra.tasks.forecast.spans import Origins

CUTOFF = pd.Timestamp("2024-06-10")


def spoil(table, after):
    """The table with other targets and past covariates after a time, and other known-future values a horizon on."""
    spoilt, later = table.copy(), table["day"] > after
    spoilt.loc[later, "sales"] = 1e6
    spoilt.loc[later, ["visits", "weather"]] = [-50.0, "hail"]
    spoilt.loc[table["day"] > after + pd.Timedelta(days=7), ["price", "event"]] = [1.0, "sale"]
    return spoilt


@pytest.mark.parametrize("recipe", ["auto", "textbook"])
def test_later_rows_do_not_change_an_earlier_forecast(shops, shop_options, shop_model, recipe):
    model = (
        shop_model
        if recipe == "auto"
        else Forecaster(**shop_options, recipe=recipe, epochs=1, hidden_size=8).fit(shops)
    )
    clean, spoilt = (
        model.backtest(t, start="2024-06-01").drop(columns="actual") for t in (shops, spoil(shops, CUTOFF))
    )
    early = clean["cutoff"] <= CUTOFF
    assert early.any()
    assert_frame_equal(clean[early], spoilt[early], check_exact=True)
    assert (clean["forecast"] != spoilt["forecast"])[~early].all()


def test_a_backtest_equals_a_forecast_from_the_table_cut_short(shops, shop_model):
    backtest = shop_model.backtest(shops, start=CUTOFF + pd.Timedelta(days=1), stride=100)
    forecast = shop_model.predict(shops[shops["day"] <= CUTOFF], future=shops[["shop", "day", "price", "event"]])
    assert (backtest["cutoff"] == CUTOFF).all()
    assert_frame_equal(backtest.drop(columns=["cutoff", "actual"]), forecast, rtol=1e-5)


def test_no_origin_of_a_training_window_sees_past_itself(shops, shop_model):
    model, settings = shop_model._model, shop_model.settings_
    origins = Origins(series=np.array([0]), row=np.array([200]), target=np.array([0]))
    second = shops["day"][200 + settings.patch]
    outputs = []
    for table in (shops, spoil(shops, second)):
        source = model.source(shop_model._read(table))
        with torch.no_grad():
            outputs.append(model.network(source.windows(origins, count=4, stop=np.array([260]))))
    for clean, spoilt in zip(outputs[0][1:], outputs[1][1:], strict=True):
        assert torch.equal(clean[:, :2], spoilt[:, :2])
    assert not torch.equal(outputs[0].linear[:, 2:], outputs[1].linear[:, 2:])


def test_a_linked_target_does_not_leak_either(daily):
    rng = np.random.default_rng(0)
    table = daily(np.sin(np.arange(200.0)) + rng.normal(0, 0.1, 200), z=np.cos(np.arange(200.0)))
    model = Forecaster(horizon=2, target=["y", "z"], epochs=1).fit(table[:150])
    changed = table.assign(z=table["z"].where(table.index <= 170, 9.0))
    before, after = (model.backtest(t).drop(columns="actual") for t in (table, changed))
    early = before["cutoff"] <= table["day"][170]
    assert_frame_equal(before[early], after[early], check_exact=True)


def test_the_newest_rows_reach_the_final_model_but_not_the_scored_one(daily):
    rng, days = np.random.default_rng(0), np.arange(300)
    table = daily(np.sin(2 * np.pi * days / 7) + rng.normal(0, 0.2, 300))
    changed = table.assign(y=table["y"].where(days < 270, -3 * table["y"]))
    first, second = (Forecaster(horizon=5, target="y", epochs=2).fit(t) for t in (table, changed))
    assert first.holdout_.start.startswith(str(table["day"][270].date()))
    assert first.settings_ == second.settings_
    scored = [model.holdout_forecasts_[:5].drop(columns="actual") for model in (first, second)]
    assert_frame_equal(*scored, check_exact=True)
    assert not np.allclose(first.predict(table)["forecast"], second.predict(table)["forecast"])
