"""Time from a long CSV file to series on a regular grid, beside the same job in pandas. The best of three.

python benchmarks/tables.py [SERIES ...]
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from recurra.data.options import SeriesOptions
from recurra.data.series import read_panel

DAYS = 1_000


def write_table(path, series):
    """Daily series with one row in a hundred absent."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(rng.random(series * DAYS) > 0.01)
    columns = {
        "id": pa.array([f"s{number}" for number in range(series)]).take(rows // DAYS),
        "date": np.datetime64("2020-01-01") + (rows % DAYS).astype("timedelta64[D]"),
        "y": rng.normal(100, 10, len(rows)).round(3),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def recurra(path):
    return np.nansum(read_panel(path, SeriesOptions(target="y", series="id"), horizon=14).target)


def pandas_resample(path):
    frame = pd.read_csv(path, parse_dates=["date"], index_col="date")
    return frame.groupby("id")["y"].resample("D").first().sum()


def pandas_pivot(path):
    """Quicker, but it holds only for series that share their dates."""
    frame = pd.read_csv(path, engine="pyarrow", parse_dates=["date"])
    return np.nansum(frame.pivot(index="date", columns="id", values="y").asfreq("D").to_numpy())


def measure(job, path):
    started = perf_counter()
    total = job(path)
    return perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, total


def in_new_process(job, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


if __name__ == "__main__":
    for series in map(int, sys.argv[1:] or [100, 1_000, 10_000]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            in_new_process(write_table, path, series)
            jobs = (recurra, pandas_resample, pandas_pivot)
            turns = [[in_new_process(measure, job, path) for job in jobs] for _ in range(3)]
            results = {job.__name__: min(runs) for job, *runs in zip(jobs, *turns, strict=True)}
        for name, (seconds, gigabytes, total) in results.items():
            assert np.isclose(total, results["recurra"][2])
            print(f"{series:>6,} series  {name:16} {seconds:6.2f} s  {gigabytes:5.2f} GB")
