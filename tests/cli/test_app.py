import errno
import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recurra
from recurra.cli import run

DAYS = pd.date_range("2024-01-01", periods=207)
TABLE = pd.DataFrame({"day": DAYS, "=units": 10.0 + DAYS.day_of_week + np.sin(np.arange(207.0)), "price": DAYS.day % 3})
FIT = ["--target", "=units", "--horizon", "7", "--epochs", "1", "--hidden-size", "8"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[:200].to_csv("sales.csv", index=False)


@pytest.fixture
def recurra_says(capsys):
    def call(*arguments, status=0):
        code = run(list(arguments))
        out, err = capsys.readouterr()
        assert code == status, err
        return out, err

    return call


@pytest.mark.parametrize("command", [[], ["forecast"], ["train", "forecast"], ["predict"], ["evaluate"]])
def test_help_loads_neither_torch_nor_pandas(command):
    line = [sys.executable, "-X", "importtime", "-m", "recurra", *command, "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "Usage" in result.stdout
    assert not {"torch", "pandas", "numpy"} & {line.split()[-1] for line in result.stderr.splitlines()}


def test_forecast_writes_csv_a_summary_a_report_and_a_model(recurra_says, tmp_path):
    out, err = recurra_says(
        "forecast", "sales.csv", *FIT, "--quantiles", "0.2,0.8", "--report", "r.html", "--save", "m"
    )
    result = pd.read_csv(io.StringIO(out), parse_dates=["time"])
    assert list(result.columns) == ["time", "target", "forecast", "q0.2", "q0.8"]
    assert list(result["time"]) == list(DAYS[200:])
    assert set(result["target"]) == {"'=units"}
    assert all(words in err for words in ("last value", "seasonal naive", "running daily", "Not used: price"))
    assert "<svg" in (tmp_path / "r.html").read_text(encoding="utf-8")
    np.testing.assert_allclose(result["forecast"], recurra.load("m").predict()["forecast"], rtol=1e-7)
    assert recurra_says("predict", "m")[0] == out


def test_train_predict_and_evaluate(recurra_says):
    assert recurra_says("train", "forecast", "sales.csv", "-o", "m", *FIT, "--future", "price")[0] == ""
    assert "2024-07-19" in recurra_says("predict", "m", status=2)[1]
    TABLE[200:].drop(columns="=units").to_csv("ahead.csv", sep=":", index=False)
    recurra_says("predict", "m", "--future-table", "ahead.csv", "--separator", ":", "-o", "out.csv")
    TABLE.to_csv("all.csv", index=False)
    scores = json.loads(recurra_says("evaluate", "m", "all.csv", "--json")[0])
    error = np.abs(pd.read_csv("out.csv")["forecast"] - TABLE["=units"][200:].to_numpy()).mean()
    assert next(row["mae"] for row in scores["overall"] if row["model"] == "recurra") == pytest.approx(error, rel=1e-4)
    assert "MAE" in recurra_says("evaluate", "m", "all.csv", "--start", "2024-06-01")[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forecast sale.csv", "Did you mean 'sales.csv'"),
        ("forecast sales.csv --target prize", "Did you mean 'price'"),
        ("forecast sales.csv --horizon 0", "horizon must be at least 1"),
        ("forecast sales.csv --horizon soon", "--horizon must be a whole number"),
        ("forecast sales.csv --horizn 3", "--horizon"),
        ("forecast sales.csv --target price --report absent/r.html", "no folder"),
        ("forecast sales.csv --target price -o sales.csv", "would overwrite"),
        ("forecast sales.csv --target price -o x --save x", "would overwrite"),
        ("forecast sales.csv --target =units --future price", "missing for 1 row"),
        ("train forecast sales.csv", "-o"),
        ("predict sales.csv", "not a Recurra model"),
    ],
)
def test_bad_input_exits_2_with_a_short_message_before_training(recurra_says, monkeypatch, arguments, message):
    monkeypatch.delattr("recurra.tasks.fitting.train")
    out, err = recurra_says(*arguments.split(), status=2)
    assert message in err
    assert (out, len(err.splitlines()) <= 2) == ("", True)


def test_a_full_disk_is_reported_and_spares_the_earlier_file(recurra_says, monkeypatch, tmp_path):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "m").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in recurra_says("train", "forecast", "sales.csv", "-o", "m", *FIT, status=1)[1]
    assert (tmp_path / "m").read_text() == "earlier"
