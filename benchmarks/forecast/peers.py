"""LightGBM on lags and the naive forecasts, written apart from Recurra's own scoring."""

import lightgbm
import numpy as np
import pandas as pd
import torch

TRAINING_PAIRS = 300_000


class Lags:
    """Every target of every series end to end, with a gap of missing rows before each."""

    def __init__(self, case):
        self.case = case
        self.gap = 4 * max(case.seasons) + 2 * case.horizon
        groups = case.table.groupby("series", sort=True) if "series" in case.table else [("", case.table)]
        lanes = [
            rows.assign(value=rows[target], lane=lane).reset_index(drop=True).reindex(range(-self.gap, len(rows)))
            for lane, (rows, target) in enumerate((rows, target) for _, rows in groups for target in case.targets)
        ]
        self.rows = pd.concat(lanes, ignore_index=True)
        self.lane = self.rows["lane"].to_numpy()
        self.actual = self.rows["value"].to_numpy(float)
        self.trains = (self.rows["time"] < case.start).to_numpy()
        tested = (self.rows["time"] >= case.start).to_numpy()
        origins = np.arange(case.unscored, len(tested) - case.horizon)
        self.origins = origins[
            tested[origins + 1 - case.unscored] & tested[origins + 1] & tested[origins + case.horizon]
        ]
        self.steps = np.arange(1, case.horizon + 1)

    def naive(self, season):
        """Where a value is missing, the one a season before it stands in."""
        filled = pd.Series(self.actual).groupby(np.arange(len(self.actual)) % season).ffill().to_numpy()
        return filled[self.origins[:, None] + self.steps - season * -(-self.steps // season)]

    def scores(self, forecast):
        actual = self.actual[self.origins[:, None] + self.steps]
        error = np.abs(forecast - actual)
        changes = pd.Series(self.actual).diff(self.case.seasons[0]).abs()[self.trains]
        unit = changes.groupby(self.lane[self.trains]).mean()[self.lane[self.origins]].to_numpy()[:, None]
        smape = 200 * error / (np.abs(forecast) + np.abs(actual)).clip(1e-12)
        return {"mae": error, "mse": error**2, "smape": smape, "mase": error / unit}

    def fit_lightgbm(self):
        """One model for all steps, with the step as a feature, of the change from the seasonal naive forecast."""
        case, rng = self.case, np.random.default_rng(0)
        y = pd.Series(np.log(self.actual) if case.log else self.actual)
        self.y, self.filled, short = y.to_numpy(), y.ffill().to_numpy(), case.seasons[0]
        lags = sorted({1, 2, 3, 4, 6, 12, short - 1, short, 2 * short, *case.seasons})
        columns = [y.rolling(rows, min_periods=1).mean() - y for rows in (short, 7 * short)]
        columns += [y.diff(short).rolling(rows, min_periods=1).mean() for rows in (short, 4 * short)]
        for column in (y, *(self.rows[name] for name in case.past)):
            columns += [column, *(column.diff(lag) for lag in lags)]
        self.at_origin = np.column_stack(columns).astype(np.float32)
        time = self.rows["time"]
        dated = time.dtype.kind == "M"
        parts = [time.dt.hour, time.dt.day_of_week, time.dt.month] if dated else [time % s for s in case.seasons]
        self.calendar = np.column_stack(parts).astype(np.float32)

        labels = np.flatnonzero(self.trains & ~np.isnan(self.y))
        pairs = len(labels) * case.horizon
        labels, steps = np.divmod(rng.choice(pairs, min(pairs, TRAINING_PAIRS), replace=False), case.horizon)
        labels, steps = np.flatnonzero(self.trains & ~np.isnan(self.y))[labels], steps + 1
        features, base = self._features(labels - steps, steps)
        usable = self.trains[labels - np.maximum(steps, short * -(-steps // short))] & ~np.isnan(base)
        options = {
            "objective": "l2" if case.metric == "mse" else "l1",
            "learning_rate": 0.05,
            "num_leaves": 127 if "series" in case.table else 31,
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        self.booster = lightgbm.train(options, lightgbm.Dataset(features[usable], (self.y[labels] - base)[usable]), 500)

    def predict_lightgbm(self):
        features, base = self._features(self.origins.repeat(len(self.steps)), np.tile(self.steps, len(self.origins)))
        forecast = (self.booster.predict(features) + base).reshape(len(self.origins), -1)
        return np.exp(forecast) if self.case.log else forecast

    def _features(self, origins, steps):
        def same_phase(season, back=0):
            return origins + steps - season * (-(-steps // season) + back)

        base = self.filled[same_phase(self.case.seasons[0]) if self.case.horizon > 1 else origins]
        earlier = [self.y[same_phase(season, back)] - base for season in self.case.seasons for back in range(4)]
        columns = [self.at_origin[origins], self.calendar[origins + steps], steps, self.filled[origins] - base]
        return np.column_stack([*columns, *earlier]).astype(np.float32), base
