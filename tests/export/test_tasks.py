"""An exported model answers as the model does, whatever options made it."""

import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import saved_models
import torch
from onnx.checker import check_model
from saved_models import MODELS, record_of
from torch.utils._pytree import tree_leaves

import recurra
from recurra import Forecaster, InputError, LanguageModel, OnnxModel, Seq2Seq, Tagger, TextClassifier, nn

WORDS = ["good", "fine", "bad", "poor", "film", "plot", "很好", "不好吃", "the", "was"]
TEXTS = [" ".join(np.random.default_rng(seed).choice(WORDS, 1 + seed % 9)) for seed in range(60)]
NEW = ["", "good " * 300, "unseen words only", "  ", "the plot was poor, 不好吃!", "fine"]
SMALL = {"epochs": 1, "hidden_size": 6}


def full(options):
    return pytest.param(options, marks=pytest.mark.full)


def twin(model, tmp_path):
    model.export_onnx(tmp_path / "model.onnx")
    return OnnxModel(tmp_path / "model.onnx", threads=1)


def assert_close(found, expected):
    wanted = [pytest.approx(x, rel=1e-4, abs=1e-5) if isinstance(x, float) else x for x in tree_leaves(expected)]
    assert tree_leaves(found) == wanted


@pytest.mark.parametrize("path", [path for path in MODELS if path.parent.name == "format_1"], ids=lambda p: p.stem)
def test_a_kept_model_gives_its_answers_once_exported(path, exported):
    check_model(exported(path.stem), full_check=True)
    model, inputs = recurra.load(path), record_of(path)["inputs"]
    ask = saved_models._ASKERS[type(model).__name__]
    assert_close(ask(pickle.loads(pickle.dumps(OnnxModel(exported(path.stem)))), inputs), ask(model, inputs))


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format_*/*.onnx")), ids=lambda path: path.stem)
def test_an_earlier_export_still_gives_its_models_answers(path):
    """These files never change."""
    model, record = OnnxModel(path), record_of(saved_models.FOLDER / "format_1" / path.name)
    found = saved_models._ASKERS[type(model).__name__.removeprefix("Onnx")](model, record["inputs"])
    assert_close(found, record["answers"])


@pytest.fixture(scope="module")
def table():
    rng, frames = np.random.default_rng(0), []
    for shop, length in enumerate((150, 120, 9)):
        days, price = pd.date_range(end="2024-06-30", periods=length), rng.uniform(8, 12, length)
        level = 40 * (1 + shop) * (1 + 0.4 * (days.day_of_week >= 5)) * 10 / price
        columns = {
            "sales": np.where(rng.random(length) < 0.05, np.nan, rng.poisson(level)),
            "meter": 1e9 + rng.normal(size=length).cumsum(),
            "rain": (rng.random(length) < 0.3).astype(int),
            "cost": level * rng.uniform(0.9, 1.1, length),
            "visits": np.where(rng.random(length) < 0.1, np.nan, rng.normal(size=length)),
            "event": rng.choice(["sale", "none"], length),
            "sky": rng.choice(["sun", "cloud"], length),
        }
        fixed = {"shop": f"s{shop}", "size": 10.0**shop, "region": "ns"[shop % 2]}
        frames.append(pd.DataFrame({"day": days, "price": price, **columns, **fixed}))
    return pd.concat(frames, ignore_index=True)


COVARIATES = {"past": ["visits", "sky"], "future": ["price", "event"], "static": ["size", "region"]}


@pytest.mark.parametrize(
    "options",
    [
        {"target": ["sales", "meter", "rain", "cost"], "quantiles": [0.05, 0.1, 0.5, 0.9], **COVARIATES},
        {"target": ["cost", "meter"], "recipe": "textbook", "quantiles": 0.5, "cell": nn.SLSTMCell, **COVARIATES},
        full({"target": "cost", "loss": "mse", "quantiles": [], "calendar": False, "seasons": 1, "cell": "rnn"}),
        full({"target": "sales", "seasons": [7, 28], "lookback": 30, "num_layers": 2, "cell": "lstm"}),
    ],
)
def test_forecasters(options, table, tmp_path):
    early = table["day"] < "2024-06-27"
    model = Forecaster(horizon=4, time="day", series="shop", **SMALL, **options).fit(table[early])
    for choice in model._model.choices[:1]:  # whatever so short a fit chose, the network must count
        choice.naive_season, choice.network_share = None, 0.75
    onnx = twin(model, tmp_path)
    future = table.loc[~early, ["shop", "day", "price", "event"]] if model.future else None
    later = table[early].replace({"shop": {"s2": "new"}, "region": {"n": "west"}})
    later.loc[later["shop"].eq("s1") & (later["day"] > "2024-03-10"), options["target"]] = np.nan
    later_future = None if future is None else future.replace({"shop": {"s2": "new"}})
    for ask in (
        lambda m: m.predict(future=future),
        lambda m: m.predict(later, later_future),
        lambda m: m.backtest(table, start="2024-02-01", stride=3),
    ):
        found, expected = ask(onnx), ask(model)
        offset = np.where(found["target"] == "meter", 1e9, 0)  # a relative tolerance would hide every change
        for frame in (found, expected):
            numbers = list(frame.filter(regex="forecast|^q"))
            frame[numbers] = frame[numbers].sub(offset, axis=0)
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-4)
    if model.future:
        with pytest.raises(InputError, match="Known-future values"):
            onnx.predict()


def test_a_forecasters_graph_takes_and_gives_the_tables_own_units(tmp_path):
    values = 5e4 * np.exp(np.arange(200) / 90) * (1 + 0.3 * np.sin(np.arange(200) * np.pi / 4))
    model = Forecaster(horizon=3, target="y", time="row", scaling="log", **SMALL).fit(pd.DataFrame({"y": values}))
    model.export_onnx(tmp_path / "model.onnx")
    inputs = {"target": np.array([0]), "history": values[None, -model.settings_.lookback :], "last": values[-1:]}
    forecast, quantiles = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    expected = model.predict()[["forecast", "q0.1", "q0.9"]]
    np.testing.assert_allclose(np.column_stack([forecast[0], quantiles[0]]), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"pooling": ["mean", "max", "last", "attention", "sum"], "unit": "jieba", "cell": "gru", "num_layers": 2},
        {"ngrams": 0, "unit": "bpe", "vocab_size": 40, "cell": nn.PeepholeLSTMCell},
        full({"unit": "char", "cell": "rnn", "max_length": 20, "stop_words": ["a"], "class_weight": "balanced"}),
    ],
)
def test_classifiers(options, tmp_path):
    labels = [text.count("good") % 3 for text in TEXTS]
    model = TextClassifier(**SMALL, **options).fit(TEXTS, labels)
    onnx = twin(model, tmp_path)
    np.testing.assert_array_equal(onnx.classes_, model.classes_, strict=True)
    for texts in (NEW, [""], []):
        np.testing.assert_allclose(onnx.predict_proba(texts), model.predict_proba(texts), atol=1e-5, strict=True)
        np.testing.assert_array_equal(onnx.predict(texts), model.predict(texts), strict=True)
    assert onnx.evaluate(TEXTS, labels) == model.evaluate(TEXTS, labels)


@pytest.mark.parametrize("options", [{"char_size": 0, "cell": "gru"}, full({"cell": nn.LeakyRNNCell, "num_layers": 2})])
def test_taggers(options, tmp_path):
    sentences = [text.split() for text in TEXTS]
    model = Tagger(**SMALL, **options).fit(sentences, [[word[0] for word in words] for words in sentences])
    onnx = twin(model, tmp_path)
    for new in ([*map(str.split, NEW), [""]], [[]], []):
        assert onnx.predict(new) == model.predict(new)


@pytest.mark.parametrize("options", [{"cell": nn.SLSTMCell, "num_layers": 2}, full({"cell": "gru", "unit": "char"})])
def test_language_models(options, tmp_path):
    model = LanguageModel(**SMALL, **options).fit("\n".join(TEXTS))
    onnx = twin(model, tmp_path)
    onnx.network_.window_tokens = 128  # so that the state passes from run to run
    for ask in (
        lambda m: [m.score(NEW).tolist(), m.score([]).tolist(), m.perplexity("\n".join(TEXTS + NEW))],
        lambda m: [sorted(m.next_tokens(prompt).items()) for prompt in NEW],
        lambda m: m.generate("the", 20, seed=1, top_k=5),
    ):
        assert_close(ask(onnx), ask(model))


def test_a_network_that_is_wide_enough_for_onednn_exports_too(tmp_path):
    model = LanguageModel(**SMALL, embedding_size=64).fit(" ".join(f"w{number}" for number in range(1_500)))
    assert_close(twin(model, tmp_path).score(["w1 w2"]).tolist(), model.score(["w1 w2"]).tolist())


@pytest.mark.parametrize("options", [{"cell": torch.nn.LSTMCell}, full({"cell": "gru", "hidden_size": 7})])
def test_sequence_models(options, tmp_path):
    model = Seq2Seq(**SMALL | options).fit(TEXTS, [text[:9].upper() for text in TEXTS])
    onnx = twin(model, tmp_path)
    assert_close(onnx.n_best(NEW, 3), model.n_best(NEW, 3))
    assert onnx.predict(NEW, beam_size=1) == model.predict(NEW, beam_size=1)
    assert onnx.predict([]) == []
