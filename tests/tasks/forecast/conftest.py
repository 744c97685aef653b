import numpy as np
import pandas as pd
import pytest

from recurra import Forecaster

SHOP_OPTIONS = {
    "horizon": 7,
    "target": "sales",
    "time": "day",
    "series": "shop",
    "past": ["visits", "weather"],
    "future": ["price", "event"],
    "static": ["size", "region"],
}


@pytest.fixture(scope="session")
def shops():
    """Five shops of different lengths with a weekly season, a price and a sale that matter, and a few gaps."""
    rng, frames = np.random.default_rng(0), []
    for index, length in enumerate((260, 260, 230, 200, 180)):
        days = pd.date_range(end="2024-06-30", periods=length)
        price, sale = rng.uniform(8, 12, length), rng.random(length) < 0.1
        mean = 80 * (1 + index) * (1 + 0.3 * (days.day_of_week >= 5)) * (price / 10) ** -1.5 * (1 + 0.6 * sale)
        sales = np.where(rng.random(length) < 0.02, np.nan, rng.poisson(mean))
        sales[-20:] = rng.poisson(mean[-20:])
        columns = {
            "shop": f"shop {index}",
            "day": days,
            "sales": sales,
            "price": price,
            "event": np.where(sale, "sale", "ordinary"),
            "visits": rng.normal(size=length),
            "weather": rng.choice(["sun", "rain"], length),
            "size": 100.0 * (1 + index),
            "region": "north" if index % 2 else "south",
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="session")
def shop_options():
    return SHOP_OPTIONS


@pytest.fixture(scope="session")
def shop_model(shops):
    return Forecaster(**SHOP_OPTIONS, quantiles=[0.05, 0.1, 0.5, 0.9]).fit(shops[shops["day"] < "2024-06-01"])


@pytest.fixture
def daily():
    def table(values, **columns):
        return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(values)), "y": values, **columns})

    return table
