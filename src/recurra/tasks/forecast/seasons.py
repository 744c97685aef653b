"""Finding seasons: the lags at which a series differs from itself less than at the lags around them."""

from collections.abc import Sequence

import numpy as np

from recurra.tasks.forecast.spans import Span, ratio

LONGEST_SEASON = 2016  # a week of five-minute steps
_SAMPLE_SERIES, _SAMPLE_ROWS = 200, 20_000
_CALENDAR_DIP, _FOUND_DIP, _MULTIPLE_DIP = 0.03, 0.2, 0.1  # the calendar's seasons need less evidence
_ADDED_DIP = 0.015


def variograms(values: np.ndarray, span: Span) -> np.ndarray:
    """Mean squared change by lag, without the linear trend, for a sample of series. Shape (series, lags)."""
    long_enough = np.flatnonzero(span.lengths >= span.lengths.mean() / 2)
    chosen = long_enough[:: -(-len(long_enough) // _SAMPLE_SERIES)]
    length = int(min(span.lengths.max(), _SAMPLE_ROWS))
    rows = span.stop[chosen, None] + np.arange(-length, 0)
    sample = np.where(rows >= span.start[chosen, None], values[rows.clip(0)], np.nan)
    seen = ~np.isnan(sample)

    def centred(a: np.ndarray) -> np.ndarray:
        return np.where(seen, a - ratio(np.where(seen, a, 0).sum(1), seen.sum(1))[:, None], 0)

    y, t = centred(sample), centred(np.arange(length))
    spread = np.abs(y).sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    y = y - np.nan_to_num(ratio((y * t).sum(1), (t * t).sum(1)))[:, None] * t
    y = np.nan_to_num(ratio(y, spread))
    ranked = np.sort(np.abs(y), axis=1)
    limit = 1.5 * ranked[np.arange(len(y)), -1 - seen.sum(1) // 100, None]
    y = y.clip(-limit, limit)  # a few outliers must not hide a season
    mask, plain, squares = (np.fft.rfft(a, 2 * length) for a in (seen, y, y * y))
    pairs = np.fft.irfft(np.abs(mask) ** 2)[:, :length].round()
    total = np.fft.irfft(2 * (squares * mask.conj()).real - 2 * np.abs(plain) ** 2)[:, :length]
    return ratio(total.clip(0).round(9), np.where(pairs >= 3, pairs, 0))


def find_seasons(variogram: np.ndarray, from_calendar: Sequence[int]) -> tuple[int, ...]:
    """At most two seasons, shortest first."""
    dips = _dips(variogram)
    candidates = [season for season in from_calendar if season <= LONGEST_SEASON]
    # A year of days repeats best on the same weekday.
    if len(candidates) > 1 and candidates[0] < len(dips) and dips[candidates[0]] > _CALENDAR_DIP:
        candidates = [season - season % candidates[0] for season in candidates]
    pairs = np.cumsum(np.isfinite(variogram).sum(0)[::-1])[::-1]  # by lag
    needed = (2.5 / np.sqrt(pairs.clip(1))).clip(_CALENDAR_DIP, 0.3)
    seasons = [season for season in candidates if season < len(dips) and dips[season] > needed[season]]
    found = _strongest(dips, int(np.isfinite(variogram).sum()))
    if found and dips[found] > max((dips[season] + _FOUND_DIP for season in seasons), default=0):
        seasons = [*(season for season in seasons[:1] if found % season == 0), found]
    if len(seasons) == 1:
        return (*seasons, *_multiple(variogram, seasons[0]))
    return tuple(season for season in seasons[:2] if season == seasons[0] or _adds(variogram, seasons[0], season))


def best_naive_season(values: np.ndarray, span: Span, seasons: Sequence[int], horizon: int) -> int:
    """The season whose repetition forecasts `horizon` steps best; a season of 1 repeats the last value."""
    series, rows = span.after(max(seasons)).rows(stride=max(int(span.lengths.sum()) // 50_000, 1) | 1)
    ahead = np.random.default_rng(0).integers(1, horizon + 1, len(rows))
    sources = np.stack([rows - season * -(-ahead // season) for season in seasons])
    errors = np.abs(values[rows] - values[sources.clip(0)])
    usable = np.isfinite(errors).all(0) & (sources >= span.start[series]).all(0)
    by_series = np.stack([np.bincount(series[usable], error[usable]) for error in errors])
    return seasons[int(np.nansum(ratio(by_series, by_series.sum(0)), axis=1).argmin())]


def _dips(variogram: np.ndarray) -> np.ndarray:
    """By lag k, how far the variogram lies below its mean over k/2 to 3k/2: 1 for a pure season, 0 for none."""
    lags = np.arange(variogram.shape[1])
    low, high = (lags - lags // 2 - 1).clip(0), (lags + lags // 2).clip(max=lags[-1])
    total, count = np.nancumsum(variogram, 1), np.cumsum(np.isfinite(variogram), 1)
    around = ratio(total[:, high] - total[:, low], count[:, high] - count[:, low])
    return _mean_over_series(1 - ratio(variogram, around))


def _strongest(dips: np.ndarray, rows: int) -> int | None:
    """The shortest lag that dips nearly as far as any; chance alone makes dips at lags with few repeats."""
    lags = np.arange(2, min(len(dips) // 3, LONGEST_SEASON + 1))
    chance = 3.5 / np.sqrt(max(rows, 1)) + 0.8 * np.sqrt(lags / max(rows, 1))
    lags = lags[(dips[lags] > np.maximum(_FOUND_DIP, chance)) & (dips[lags] >= dips[lags - 1])]
    lags = lags[dips[lags] >= dips[lags + 1]]
    if not len(lags):
        return None
    first = lags[dips[lags] >= 0.75 * dips[lags].max()][0]
    # A smooth season's dip is broad, and its repeats pin the length down.
    nearby = np.arange(first - first // 10, max(int(1.4 * first), first + 1))
    repeats = np.arange(1, min((len(dips) - 1) // nearby[-1], 4) + 1)
    return int(nearby[dips[nearby[:, None] * repeats].sum(1).argmax()])


def _adds(variogram: np.ndarray, short: int, long: int) -> bool:
    """A multiple of a season dips with it, so the long one must also dip below the multiples beside it."""
    beside = variogram[:, [long - short, min(long + short, variogram.shape[1] - 1)]].mean(1)
    chance = 2 / np.sqrt(np.isfinite(variogram).sum())
    return bool(_mean_over_series(1 - ratio(variogram[:, long], beside)) > max(_ADDED_DIP, chance))


def _multiple(variogram: np.ndarray, season: int) -> list[int]:
    """A longer season made of whole short ones, as a week is of days."""
    cycles = variogram[:, : min(variogram.shape[1] // 2, LONGEST_SEASON + season + 1, 14 * season) : season]
    if cycles.shape[1] < 4:
        return []
    dips = _mean_over_series(1 - ratio(2 * cycles[:, 2:-1], cycles[:, 1:-2] + cycles[:, 3:]))
    if dips.max() < max(_MULTIPLE_DIP, 4 / np.sqrt(np.isfinite(variogram).sum())):
        return []
    return [season * (2 + int(np.argmax(dips >= 0.75 * dips.max())))]


def _mean_over_series(scores: np.ndarray) -> np.ndarray:
    return np.nan_to_num(ratio(np.nansum(scores.clip(-1), 0), np.isfinite(scores).sum(0)))
