import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import torch
from pages import ODD, Page
from saved_models import FOLDER, MODELS, answers, record_of
from simulated_gpu import simulated_gpu

import recurra
from recurra import nn
from recurra.reports.tasks import lm, seq2seq
from recurra.reports.tasks.classify import word_effects
from recurra.reports.tasks.scores import scores_section
from recurra.tasks.words.scores import confusion

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*non-meta parameter")  # the stand-in GPU is "meta"

SHARED = ["Architecture", "Gradient norm", "memory length", "Spectral radius", "States and gates"]
TINY = {"hidden_size": 4, "epochs": 1, "verbose": False}
TEXTS = [f"{word} {ODD} {number}" for number in range(12) for word in ("好", "坏", "_")]
LABELS = [ODD, '" onclick="x', "$a^$"] * 12


@pytest.fixture
def page(tmp_path):
    def page(model, *data, **options):
        recurra.inspect(model, tmp_path / "page.html", *data, **options)
        written = Page(tmp_path / "page.html")
        assert [heading for heading in SHARED if heading not in written.text] == []
        assert (tmp_path / "page.html").stat().st_size < 1_000_000
        return written.text

    return page


def saved(name):
    path = FOLDER / "format_1" / f"{name}.safetensors"
    return recurra.load(path), record_of(path)["inputs"]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_any_saved_model_has_a_full_page_without_data_and_is_left_as_it_was(page, path):
    model, inputs = recurra.load(path), record_of(path)["inputs"]
    before = answers(model, inputs)
    assert ("the training table" if path.stem.startswith("forecast") else "no data was given") in page(model)
    assert answers(model, inputs) == before


@pytest.mark.parametrize("name", ["forecast_covariates", "forecast_textbook"])
def test_a_backtest_shows_evaluates_error(page, name):
    model, inputs = saved(name)
    table = pd.read_csv(io.StringIO("\n".join(inputs["table"])))
    text = page(model, table)
    assert "Past forecasts of" in text
    assert f"{model.evaluate(table).overall['mae'][0]:#.4g}" in text


def test_a_forecaster_with_one_step_of_history_and_an_unused_network(page):
    table = pd.DataFrame({ODD: np.random.default_rng(0).normal(size=40)})
    model = recurra.Forecaster(target=ODD, horizon=3, lookback=2, cell=nn.IndRNNCell, **TINY).fit(table)
    model._model.choices[0].network_share = 0.0
    text = page(model, table)
    assert f"the forecast of {ODD} does not use it" in text
    assert "may have trained on these rows" in text
    assert "MAE on rows that it may have trained on" in text
    assert "whole step" in text


def test_a_classifier_with_hostile_labels_two_networks_and_word_pairs(page):
    vectors = {"好": [1.0, 0.0], "坏": [0.0, 1.0]}
    model = recurra.TextClassifier(vectors=vectors, track_pairs=["好 坏", "$ _"], **TINY).fit(TEXTS, LABELS)
    with mpl.rc_context({"text.usetex": True}):
        text = page(model, (TEXTS, [*LABELS[:-1], "new"]), examples=["", "好 " * 5_000], source=ODD)
    for expected in (
        "“好” and “坏”",
        "“$” and “_”",
        "$a^$",
        "network2.encoder",
        "counted wrong: new",
        "first 300 tokens",
    ):
        assert expected in text


@pytest.mark.parametrize("labels", [[0, 1, 1], ["a", "b", "c"], [["a"], ["a", "b"], []]], ids=["two", "three", "sets"])
def test_a_words_effect_is_what_predict_proba_gives_without_it(labels):
    model = recurra.TextClassifier(**TINY).fit(TEXTS, labels * 12)
    tokens = ["坏", "script", "3", "坏", "unknown"]
    label, chance, effects = word_effects(model, tokens)
    texts = [" ".join(token for token in tokens if token != word) for word in [None, *effects]]
    chances = model.predict_proba(texts)[:, model.classes_.tolist().index(label)]
    odds = np.log(chances / (1 - chances))
    assert chance == pytest.approx(chances[0]) == model.predict_proba(texts[:1]).max()
    np.testing.assert_allclose(list(effects.values()), odds[0] - odds[1:], atol=1e-4)
    assert np.abs(odds[0] - odds[1:]).max() > 1e-3


def test_a_large_confusion_matrix_is_folded_and_loses_no_count():
    pairs = [(number % 300, number * 7 % 40) for number in range(1_000)]
    scores = {"labels": {}, "unseen_labels": {}, "accuracy": 0, "macro_f1": 0, "confusion": confusion(pairs)}
    matrix = scores_section(scores, "", None, "").blocks[1]
    assert len(matrix.rows) == len(matrix.columns) == 25
    assert sum(int(cell.text or 0) for _, row in matrix.rows for cell in row) == 1_000
    assert matrix.rows[1][1][7].text == str(pairs.count((1, 7)))


def test_a_tagger_with_a_cell_of_ones_own(page):
    sentences = [text.split() for text in TEXTS]
    tags = [[label, "O", "O", "O"] for label in LABELS]
    model = recurra.Tagger(cell=nn.PeepholeLSTMCell, char_size=2, num_layers=2, **TINY).fit(sentences, tags)
    text = page(model, ([[], *sentences], [[], *tags]), examples=["好 x"])
    assert f"{model.score(sentences, tags):.1%}" in text
    assert "Confusion matrix" in text
    assert "state1" in text


def test_a_language_models_surprises_add_up_to_its_score(page):
    model, inputs = saved("lm_subwords")
    sentence = inputs["texts"][0]
    bits = lm.surprises(model, model._read(sentence, None, []))[0]
    assert -bits.sum() * np.log(2) == pytest.approx(model.score([sentence])[0], rel=1e-5)
    assert f"{model.perplexity(ODD):,.0f}" in page(model, ODD)
    assert "1 window of 1 subword" in page(model, "\n")
    assert "trained on flatters it" in page(model, sentence)


def test_alignments_are_the_weights_behind_the_predicted_output(page):
    model, inputs = saved("seq2seq_subwords")
    source = inputs["texts"][0]
    decoded = seq2seq.decode(model, [model._encoder.source.split([source])[0]])
    assert model._encoder.target.decode(decoded.outputs[0]) == model.predict([source])[0]
    weights = seq2seq.alignments(model, decoded)
    assert weights.shape[1:] == (len(decoded.outputs[0]) - 1, len(decoded.sources[0]))
    np.testing.assert_allclose(weights.sum(2), 1, rtol=1e-5)
    assert "chrF" in page(model, ([source, "", ODD, "a " * 20_000], [ODD] * 4))


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["forecast_covariates", "classify_counts", "tag_spans", "lm_words", "seq2seq_subwords"]
)
def test_a_model_on_a_gpu_has_a_page(page, name):
    with simulated_gpu():
        assert "Gradient flow" in page(saved(name)[0])


def test_a_bare_layer_has_a_page(tmp_path):
    recurra.inspect(torch.nn.GRU(3, 4), tmp_path / "p.html", torch.randn(2, 3), examples=["销", "<b>"])
    assert "销<b>" in Page(tmp_path / "p.html").text


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("classify_counts", {"data": ["a", "b", "c"]}, "data must be a pair"),
        ("classify_counts", {"data": ([], [])}, "no texts"),
        ("classify_counts", {"examples": [3]}, "not a string"),
        ("forecast_textbook", {"examples": ["a"]}, "text models"),
        ("lm_words", {"data": ""}, "empty"),
        ("seq2seq_subwords", {"data": ([], [])}, "no pairs"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, name, arguments, message):
    with pytest.raises(recurra.InputError, match=message):
        recurra.inspect(saved(name)[0], tmp_path / "p.html", **arguments)
    assert not list(tmp_path.iterdir())
