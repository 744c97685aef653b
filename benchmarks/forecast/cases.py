"""The public tables, as long frames with the columns series, time and the values, and where each test begins."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass
class Case:
    table: pd.DataFrame  # on a regular grid
    start: object  # rows before this time train; every whole horizon from it on is scored
    horizon: int
    targets: list[str]
    seasons: tuple[int, ...]  # for the peers and MASE only: Recurra finds its own
    past: list[str] = field(default_factory=list)
    log: bool = False  # whether LightGBM is given the log of the target
    metric: str = "mae"
    unscored: int = 0  # rows after `start` that are neither trained on nor scored


def beijing(data: Path, horizon: int) -> Case:
    table = pd.read_csv(data / "beijing_pm25/PRSA_data_2010.1.1-2014.12.31.csv")
    table = table[["TEMP", "DEWP", "PRES"]].assign(time=pd.to_datetime(table[["year", "month", "day", "hour"]]))
    # The textbook's first test window takes 72 rows, which leaves 8,693 to score.
    return Case(table, table["time"][35_059], horizon, ["TEMP"], (24,), past=["DEWP", "PRES"], unscored=72)


def m4_hourly(data: Path) -> Case:
    train, test = (pd.read_csv(data / f"m4_hourly/Hourly-{part}.csv", index_col=0) for part in ("train", "test"))
    frames = []
    for name, row in train.iterrows():
        values = np.r_[row.dropna(), test.loc[name]]
        frames.append(pd.DataFrame({"series": name, "time": np.arange(len(values)) - row.count(), "y": values}))
    return Case(pd.concat(frames, ignore_index=True), 0, 48, ["y"], (24, 168), log=True, metric="mase")


def etth1(data: Path) -> Case:
    table = pd.read_csv(data / "etth1/ETTh1.csv", parse_dates=["date"])[:14_400].rename(columns={"date": "time"})
    targets = list(table.columns[1:])
    first_year = table[targets][:8640]
    table[targets] = (table[targets] - first_year.mean()) / first_year.std(ddof=0)
    return Case(table, table["time"][11_520], 96, targets, (24, 168), metric="mse")


def metro(data: Path) -> Case:
    rows = pd.read_csv(data / "metro_traffic/Metro_Interstate_Traffic_Volume.csv", parse_dates=["date_time"])
    table = rows.groupby("date_time")["traffic_volume"].mean().asfreq("h").rename_axis("time").reset_index()
    return Case(table, table["time"][int(0.8 * len(table))], 24, ["traffic_volume"], (24, 168))


def airline(data: Path) -> Case:
    table = pd.read_csv(data / "airline_passengers/airline-passengers.csv", parse_dates=["Month"])
    table = table.rename(columns={"Month": "time"})
    return Case(table, table["time"][120], 12, ["Passengers"], (12,), log=True)


def stock(data: Path) -> Case:
    close = pd.read_csv(data / "stock_daily/orcl-1995-2014.csv", parse_dates=["Date"], index_col="Date")["Close"]
    table = close.asfreq("B").rename_axis("time").reset_index()
    return Case(table, table["time"][int(0.8 * len(table))], 5, ["Close"], (5,), log=True)


CASES = {
    "beijing-1": partial(beijing, horizon=1),
    "beijing-24": partial(beijing, horizon=24),
    "beijing-72": partial(beijing, horizon=72),
    "metro": metro,
    "airline": airline,
    "stock": stock,
    "etth1": etth1,
    "m4": m4_hourly,
}
