"""Time and peak memory to read, fit and forecast a CSV file of daily series, each in a fresh process.

usage: python benchmarks/forecast/scale.py [SERIES ...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

ROWS = 1000
JOB = """
import sys, time
began = time.perf_counter()
from recurra import Forecaster
model = Forecaster(horizon=28, target="sales", time="day", series="item").fit(sys.argv[1])
model.predict()
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{time.perf_counter() - began:.1f} s, peak {peak / 1024:.0f} MB. {model.verdict_}")
"""


def write_table(path, series):
    rng, days = np.random.default_rng(0), np.arange(ROWS)
    level = rng.normal(3, 1, (series, 1)) + rng.normal(0, 0.01, (series, ROWS)).cumsum(1)
    sales = rng.poisson(np.exp(level + rng.normal(0, 0.3, (series, 7))[:, days % 7]))
    dates = pd.date_range("2020-01-01", periods=ROWS).to_numpy("datetime64[D]")
    columns = {"item": np.arange(series).repeat(ROWS), "day": np.tile(dates, series), "sales": sales.ravel()}
    pyarrow.csv.write_csv(pyarrow.table(columns), path)


if __name__ == "__main__":
    for series in map(int, sys.argv[1:] or (100, 1000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "sales.csv"
            write_table(path, series)
            print(f"{series:,} series of {ROWS:,} rows: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", JOB, path], check=True)
