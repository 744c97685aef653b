"""A model fine-tuned on a small new set, beside the same model unchanged and one trained on that set alone.

usage: python benchmarks/fine_tuning.py DATA [CASE...] [--validation] [--models FOLDER]
Defaults were chosen with --validation, which scores other rows than the published figures.
"""

import argparse
import copy
import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import recurra


@dataclass
class Case:
    model: Callable
    earlier: tuple  # the arguments of the first fit
    new: tuple
    score: Callable
    metric: str
    seconds: float | None = None  # for the first fit


def columns(rows):
    return tuple(map(list, zip(*rows, strict=True)))


def divided(rows, new, part):
    """A small set, and one of two halves of the rest."""
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    return columns(rows[:new]), columns(rows[new:][part::2][:1000])


def forecasting(earlier, table, rows, part, **options):
    """`rows` of each series of the table are the new set, and the next 480 are scored."""
    start = table["time"].min() + rows + 480 * part
    table = table[table["time"].between(start - rows, start + 479)]

    def error(model):
        frame = model.backtest(table, start=start, stride=5)
        return (frame["forecast"] - frame["actual"]).abs().mean()

    options |= {"horizon": 24, "target": "y", "time": "time"}
    return Case(lambda: recurra.Forecaster(**options), (earlier,), (table[table["time"] < start],), error, "MAE")


def transformer(data, part):
    """A year of one load, then a month of another."""
    table = pd.read_csv(data / "etth1/ETTh1.csv").rename_axis("time").reset_index()
    earlier, later = table[:8640].assign(y=table["HUFL"]), table[10_000:].assign(y=table["LUFL"])
    return forecasting(earlier[["time", "y"]], later[["time", "y"]], 720, part)


def temperature(data, part):
    """A year of a transformer's oil temperature, then a month of Beijing's air temperature."""
    oil = pd.read_csv(data / "etth1/ETTh1.csv")["OT"][:8640]
    air = pd.read_csv(data / "beijing_pm25/PRSA_data_2010.1.1-2014.12.31.csv")["TEMP"][10_000:]
    return forecasting(*(values.rename("y").rename_axis("time").reset_index() for values in (oil, air)), 720, part)


def m4(data, part):
    """150 series, then ten days of eight others."""
    wide = pd.read_csv(data / "m4_hourly/Hourly-train.csv", index_col=0).rename_axis("series")
    wide = wide.div(wide.mean(axis=1), axis=0).set_axis(range(wide.shape[1]), axis=1)
    earlier, later = (
        rows.stack().dropna().rename_axis(["series", "time"]).reset_index(name="y")
        for rows in (wide[:150], wide[150 + part :: 33])
    )
    return forecasting(earlier, later, 240, 0, series="series")


def trec(data, part):
    """3,000 questions of five classes, then 300 of all six."""
    lines = (data / "trec/TREC.train").read_text("latin-1").splitlines()
    rows = [(line.partition(" ")[2], line.partition(":")[0]) for line in lines]
    new, test = divided(rows[3500:], 300, part)
    earlier = columns([row for row in rows[:3500] if row[1] != "LOC"][:3000])
    return Case(recurra.TextClassifier, earlier, new, lambda model: 100 * model.score(*test), "accuracy")


def imdb(data, part):
    """4,000 other reviews, then 500 that speak of horror."""
    with (data / "imdb/train.jsonl").open(encoding="utf-8") as lines:
        rows = [(row["text"], row["label"]) for row in map(json.loads, lines)]
    new, test = divided([row for row in rows if "horror" in row[0].lower()], 500, part)
    earlier = divided([row for row in rows if "horror" not in row[0].lower()], 4000, 0)[0]
    return Case(recurra.TextClassifier, earlier, new, lambda model: 100 * model.score(*test), "accuracy")


def ewt(data, part):
    """4,000 sentences of blogs and e-mail, then 300 of reviews, which end the file."""
    rows = list(zip(*recurra.read_tagged(data / "ud_ewt/en_ewt-ud-train.conllu"), strict=True))
    new, test = divided(rows[-2300:], 300, part)
    return Case(recurra.Tagger, columns(rows[:4000]), new, lambda model: 100 * model.score(*test), "accuracy")


def shakespeare(data, part):
    """Shakespeare's characters, then 500 captions of photographs."""
    lines = (data / "multi30k/train.en").read_text(encoding="utf-8").splitlines()
    earlier, test = data / "tinyshakespeare/input.txt", "\n".join(lines[500:2500][part::2])
    return Case(
        lambda: recurra.LanguageModel(unit="char"),
        (earlier,),
        ("\n".join(lines[:500]),),
        lambda model: model.evaluate(test)["bits"],
        "bits a character",
        seconds=30,
    )


def multi30k(data, part):
    """German to English captions with no dog in them, then 300 with one."""
    sides = ((data / f"multi30k/train.{side}").read_text(encoding="utf-8").splitlines() for side in ("de", "en"))
    rows, has_dog = list(zip(*sides, strict=True)), re.compile("hund|dog", re.I).search
    new, test = divided([row for row in rows if has_dog(row[0])][:1300], 300, part)
    earlier = columns([row for row in rows if not has_dog(" ".join(row))])
    return Case(recurra.Seq2Seq, earlier, new, lambda model: model.evaluate(*test)["bleu"], "BLEU", seconds=60)


CASES = {case.__name__: case for case in (transformer, temperature, m4, trec, imdb, ewt, shakespeare, multi30k)}


def parts_of(name, validation):
    """One stretch of a series says little, so the forecasts take six. The even parts are for validation."""
    return range(int(not validation), 12 if name in ("transformer", "temperature", "m4") else 2, 2)


def first_model(case, path):
    if not path.exists():
        case.model().set_params(time_limit=case.seconds).fit(*case.earlier).save(path)
    return recurra.load(path).set_params(time_limit=None, warm_start=True)


def timed_score(model, case):
    started = perf_counter()
    model.fit(*case.new)
    seconds = perf_counter() - started
    return case.score(model), seconds


def mean_result(results):
    return "{:.4g} in {:.1f} s".format(*np.mean(results, axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--models", type=Path, help="keep the first models here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases:
            cases = [CASES[name](arguments.data, part) for part in parts_of(name, arguments.validation)]
            model = first_model(cases[0], Path(arguments.models or scratch, f"{name}.model"))
            unchanged = np.mean([case.score(model) for case in cases])
            fresh = mean_result([timed_score(case.model(), case) for case in cases])
            tuned = mean_result([timed_score(copy.copy(model), case) for case in cases])
            print(f"{name}, {cases[0].metric}: unchanged {unchanged:.4g}, from scratch {fresh}, fine-tuned {tuned}")
