"""Recurra with default options beside LightGBM and the naive forecasts, on the same origins.

usage: python benchmarks/forecast/accuracy.py DATA_FOLDER [CASE ...]
"""

import argparse
import resource
from pathlib import Path
from time import perf_counter

import numpy as np
from cases import CASES
from peers import Lags

from recurra import Forecaster


def report(name, scores, note=""):
    figures = "  ".join(f"{metric} {np.nanmean(values):.4f}" for metric, values in scores.items())
    print(f"  {name:<18} {figures}  {note}", flush=True)


def run(case, seed, with_lightgbm):
    table = case.table
    model = Forecaster(
        horizon=case.horizon,
        target=case.targets,
        time="time",
        series="series" if "series" in table else None,
        past=case.past,
        seed=seed,
    )
    began = perf_counter()
    model.fit(table[table["time"] < case.start])
    seconds, megabytes = perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    result = model.backtest(table, start=table["time"][table["time"] >= case.start].iloc[case.unscored])
    if len(case.targets) > 1:  # into the peers' order: target, then origin
        result = result.sort_values("target", key=lambda names: names.map(case.targets.index), kind="stable")
    lags = Lags(case)
    actual = lags.actual[lags.origins[:, None] + lags.steps]
    np.testing.assert_allclose(result["actual"], actual.ravel())
    known = result.dropna(subset="actual")
    covered = known["actual"].between(known["q0.1"], known["q0.9"]).mean()
    note = f"fit {seconds:.1f} s, peak {megabytes:.0f} MB, band covers {covered:.1%} of {len(known):,}"
    report("recurra", lags.scores(result["forecast"].to_numpy().reshape(actual.shape)), note)
    if with_lightgbm:
        began = perf_counter()
        lags.fit_lightgbm()
        seconds = perf_counter() - began
        report("lightgbm", lags.scores(lags.predict_lightgbm()), f"fit {seconds:.1f} s")
    for season in (1, *case.seasons):
        report("last value" if season == 1 else f"seasonal naive {season}", lags.scores(lags.naive(season)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-lightgbm", action="store_true")
    arguments = parser.parse_args()
    Forecaster(horizon=2, target="y", epochs=1).fit(CASES["airline"](arguments.data).table.set_axis(["t", "y"], axis=1))
    for name in arguments.cases or CASES:  # the fit above has loaded or compiled the kernels
        print(name, flush=True)
        run(CASES[name](arguments.data), arguments.seed, not arguments.no_lightgbm)
