"""Trains the cases that the current format's folder lacks, on made-up data, and records their answers."""

import json

import numpy as np
import pandas as pd

import recurra
from recurra.model_file import FORMAT_VERSION
from saved_models import FOLDER, answers

TINY = {"hidden_size": 8, "verbose": False}
THINGS = {"soup": "Suppe", "bread": "Brot", "room": "Zimmer", "garden": "Garten", "café": "Café", "tea": "Tee"}
PRAISE = {"good": "gut", "lovely": "schön", "warm": "warm"}
BLAME = {"bad": "schlecht", "cold": "kalt", "dull": "öde"}
NAMES, TOWNS = ["Ada", "Omar Khan", "Li Na", "José"], ["Oslo", "New York", "Lima"]
REVIEWS = ["The soup was lovely.", "the room is not warm, and the tea was bad!", "Unheard-of words 很好", "", "café"]


def shops(rng):
    """Two targets of three daily series, with every kind of covariate, a gap and missing values."""
    days = pd.date_range("2023-01-02", periods=130)
    frames = []
    for number, (shop, region) in enumerate([("north", "hills"), ("south", "coast"), ("east", "coast")]):
        price, offer = rng.uniform(2, 4, len(days)).round(2), rng.choice(["none", "flyer", "half"], len(days))
        level = 20 * (number + 1) * (1 + 0.4 * (days.day_of_week >= 5)) * (1 + 0.8 * (offer == "half")) * 3 / price
        columns = {"shop": shop, "day": days, "units": rng.poisson(level).astype(float), "price": price}
        columns |= {"margin": rng.normal(level / 10 - 4).round(2), "offer": offer, "region": region}
        columns |= {"area": 50.0 + 20 * number, "rain": rng.gamma(1, 2, len(days)).round(1)}
        frames.append(pd.DataFrame(columns | {"sky": rng.choice(["clear", "grey"], len(days))}))
    table = pd.concat(frames, ignore_index=True).drop([40, 41, 200])
    table.loc[[17, 240], "units"] = np.nan

    def until(last, horizon=4):
        rows = table[table["day"] <= days[last + horizon]].copy()
        rows.loc[rows["day"] > days[last], ["units", "margin", "rain", "sky"]] = np.nan
        return rows

    roles = {"past": ["rain", "sky"], "future": ["price", "offer"], "static": ["region", "area"]}
    model = recurra.Forecaster(
        horizon=4, target=["units", "margin"], series="shop", lookback=28, quantiles=(0.1, 0.5, 0.9), **roles, **TINY
    )
    return model.fit(until(110)), _table(until(125).groupby("shop").tail(34))


def meter(rng):
    """Hours in a time zone, across a change of the clock, on a log scale."""
    hours = pd.date_range("2024-03-15", periods=420, freq="h", tz="Europe/Berlin")
    load = np.exp(3 + np.sin(np.arange(420) * np.pi / 12) + 0.1 * rng.normal(size=420)).round(2)
    table = pd.DataFrame({"time": hours.tz_localize(None), "load": load})
    options = {"timezone": "Europe/Berlin", "scaling": "log", "lookback": 48, "cell": "lstm"}
    model = recurra.Forecaster(horizon=6, target="load", **options, **TINY)
    return model.fit(table[:383]), _table(table[-60:])


def textbook(rng):
    """Month ends, by the textbook recipe."""
    months = pd.date_range("2010-01-31", periods=150, freq="ME")
    table = pd.DataFrame({"month": months, "heat": rng.normal(9 * np.cos(months.month * np.pi / 6)).round(2)})
    model = recurra.Forecaster(horizon=2, target="heat", recipe="textbook", cell="rnn", learning_rate=0.03, **TINY)
    return model.fit(table[:140]), _table(table[-40:])


def count_features(rng):
    texts, moods, _ = _reviews(rng)
    model = recurra.TextClassifier(embedding_size=6, stop_words=["the"], track_pairs=["good bad"], **TINY)
    return model.fit(texts, moods), {"texts": REVIEWS}


def several_labels(rng):
    texts, moods, things = _reviews(rng)
    options = {"unit": "bpe", "vocab_size": 60, "ngrams": 0, "pooling": ("attention", "last", "mean"), "cell": "gru"}
    model = recurra.TextClassifier(embedding_size=6, **options, **TINY)
    return model.fit(texts, [list(pair) for pair in zip(moods, things, strict=True)]), {"texts": REVIEWS}


def spans(rng):
    sentences, tags = [], []
    for _ in range(120):
        parts = [(rng.choice(NAMES), "PER"), (rng.choice(["left", "flew to", "likes"]), ""), (rng.choice(TOWNS), "LOC")]
        parts = parts[:: rng.choice([1, -1])] + [(rng.choice(["today", ".", "again"]), "")]
        sentences.append([word for text, _ in parts for word in text.split()])
        tags.append(
            [f"{'I' if i else 'B'}-{kind}" if kind else "O" for text, kind in parts for i in range(len(text.split()))]
        )
    model = recurra.Tagger(embedding_size=6, char_size=4, **TINY)
    return model.fit(sentences, tags), {"texts": ["Omar Khan flew to New York .", "Lima likes Zoë Na", "", "Osla"]}


def language(unit, **options):
    def case(rng):
        model = recurra.LanguageModel(unit=unit, embedding_size=6, epochs=10, **options, **TINY)
        return model.fit("\n".join(_reviews(rng)[0])), {"texts": REVIEWS}

    return case


def translation(**options):
    def case(rng):
        words = PRAISE | BLAME
        picks = [(rng.choice(list(THINGS)), rng.choice(list(words))) for _ in range(200)]
        sources = [f"The {thing} was {word}." for thing, word in picks]
        targets = [f"{THINGS[thing]} war {words[word]}!" for thing, word in picks]
        model = recurra.Seq2Seq(epochs=30, learning_rate=0.03, **options, **TINY)
        return model.fit(sources, targets), {"texts": REVIEWS}

    return case


def _reviews(rng):
    texts, moods, things = [], [], []
    for _ in range(240):
        thing, word, negated = str(rng.choice(list(THINGS))), rng.choice([*PRAISE, *BLAME]), rng.random() < 0.3
        texts.append(
            f"The {thing} {rng.choice(['is', 'was'])} {'not ' * negated}{word}{rng.choice(['.', '!', ' 很好'])}"
        )
        moods.append("glad" if (word in PRAISE) != negated else "sad")
        things.append(thing)
    return texts, moods, things


def _table(frame):
    return {"table": frame.to_csv(index=False).splitlines()}


CASES = {
    "forecast_covariates": shops,
    "forecast_time_zone": meter,
    "forecast_textbook": textbook,
    "classify_counts": count_features,
    "classify_several_labels": several_labels,
    "tag_spans": spans,
    "lm_words": language("word", num_layers=2),
    "lm_characters": language("char", cell="rnn"),
    "lm_subwords": language("bpe", vocab_size=60, cell="gru"),
    "seq2seq_subwords": translation(unit="bpe", vocab_size=50),
    "seq2seq_no_attention": translation(unit="char", target_unit="word", attention="none", cell="gru"),
}

if __name__ == "__main__":
    folder = FOLDER / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, case in CASES.items():
        if not (path := folder / f"{name}.safetensors").exists():
            model, inputs = case(np.random.default_rng(0))
            record = json.dumps({"inputs": inputs, "answers": answers(model, inputs)}, ensure_ascii=False)
            path.with_suffix(".json").write_text(record + "\n", encoding="utf-8")
            model.save(path)
            print(f"{path.name}: {path.stat().st_size:,} bytes")
