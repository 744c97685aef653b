import numpy as np
import pytest

from recurra.tasks.forecast.seasons import find_seasons, variograms
from recurra.tasks.forecast.spans import Span

STEPS = np.arange(1500)


def seasons_of(values, from_calendar=()):
    return find_seasons(variograms(values, Span(np.array([0]), np.array([len(values)]))), from_calendar)


@pytest.mark.parametrize("period", [2, 5, 17, 60])
def test_a_season_is_found_under_trend_noise_gaps_and_an_outlier(period):
    rng = np.random.default_rng(period)
    values = 2 * np.cos(2 * np.pi * STEPS / period) + 0.01 * STEPS + rng.normal(0, 0.5, len(STEPS))
    values[rng.random(len(STEPS)) < 0.1], values[700] = np.nan, 200
    assert seasons_of(values) == (period,)


def test_a_week_is_found_over_days():
    values = np.sin(2 * np.pi * STEPS / 24) * np.where(STEPS // 24 % 7 < 5, 1, 0.4)
    assert seasons_of(values + np.random.default_rng(0).normal(0, 0.1, len(STEPS))) == (24, 168)


@pytest.mark.parametrize("seed", range(5))
def test_noise_and_random_walks_have_none(seed):
    noise = np.random.default_rng(seed).normal(size=len(STEPS))
    assert seasons_of(noise) == seasons_of(noise.cumsum()) == ()


def test_a_year_of_days_keeps_to_the_weekday():
    weekly = (STEPS % 7 > 4) + np.random.default_rng(0).normal(0, 0.1, len(STEPS))
    assert seasons_of(weekly, (7, 365)) == (7,)
    assert seasons_of(weekly + (STEPS % 365 > 350), (7, 365)) == (7, 364)
