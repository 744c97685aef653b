import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from sklearn.model_selection import cross_val_score

import recurra
from recurra import InputError, TextClassifier

CUES = {"food": ["soup", "bread"], "sport": ["goal", "match"], "tech": ["chip", "cable"]}
SMALL = {"hidden_size": 8, "epochs": 2}


def corpus(count, seed=0, classes=tuple(CUES)):
    """Sorted by label; each text hides one telling word."""
    rng = np.random.default_rng(seed)
    labels = sorted(rng.choice(classes, count).tolist())
    words = [
        [rng.choice(CUES[label]), *(f"w{n}" for n in rng.integers(40, size=rng.integers(1, 8)))] for label in labels
    ]
    return [" ".join(rng.permutation(row)) for row in words], labels


@pytest.fixture(scope="module")
def model():
    return TextClassifier().fit(*corpus(300))


def test_defaults_learn(model):
    assert model.classes_.tolist() == list(CUES)
    assert model.score(*corpus(100, seed=1)) == 1
    assert model.held_out_["texts"] >= 25


@pytest.mark.parametrize("pooling", ["mean", "max", "last", "attention"])
def test_the_plain_network_learns_with_each_pooling(pooling):
    model = TextClassifier(ngrams=0, pooling=pooling, hidden_size=16, epochs=8).fit(*corpus(300))
    assert model.score(*corpus(100, seed=1)) > 0.95


def test_it_learns_an_order_that_no_ngram_shows():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1400)

    def filler():
        return " ".join(f"w{n}" for n in rng.integers(20, size=rng.integers(3, 6)))

    texts = [f"{filler()} {'ab'[n]} {filler()} {'ba'[n]} {filler()}" for n in labels]
    assert TextClassifier().fit(texts[:1200], labels[:1200]).score(texts[1200:], labels[1200:]) > 0.95


def test_a_text_gets_the_same_answer_alone_or_in_any_batch(model):
    texts = ["", "soup w1", "never seen 字", " \n", "goal " * 6000, *corpus(20, seed=2)[0]]
    together = model.predict_proba(texts)
    assert together.sum(axis=1) == pytest.approx(1)
    assert np.vstack([model.predict_proba([text]) for text in texts]) == pytest.approx(together, abs=1e-5)
    assert model.predict_proba([]).shape == (0, 3)


def test_probabilities_are_calibrated_on_noisy_labels():
    texts, labels = corpus(3000, classes=["food", "tech"])
    flipped = np.random.default_rng(1).random(3000) < 0.25
    model = TextClassifier(**SMALL).fit(texts, (np.array(labels) == "tech") ^ flipped)
    confidence = model.predict_proba(corpus(500, 1, ["food", "tech"])[0]).max(axis=1)
    assert confidence.mean() == pytest.approx(0.75, abs=0.05)
    assert model.predict(["chip w1 w2"]).tolist() == [True]


@pytest.mark.parametrize("weight", ["balanced", {"rare": 9}])
def test_class_weights_move_a_doubtful_text_to_the_rare_class(weight):
    texts = [f"{'maybe' if n % 10 < 4 else 'plain'} w{n}" for n in range(1000)]
    labels = (["rare"] + ["usual"] * 9) * 100
    assert TextClassifier(**SMALL).fit(texts, labels).predict(["maybe new"]) == ["usual"]
    assert TextClassifier(**SMALL, class_weight=weight).fit(texts, labels).predict(["maybe new"]) == ["rare"]


def test_several_labels_as_lists_or_as_a_matrix():
    marks = np.random.default_rng(0).integers(2, size=(300, 3))
    texts = [f"w{n} " + " ".join(np.array(["soup", "goal", "chip"])[row > 0]) for n, row in enumerate(marks)]
    as_lists = TextClassifier(**SMALL).fit(texts, [np.array(list(CUES))[row > 0].tolist() for row in marks])
    assert as_lists.predict(["w1 soup chip", "w2"]) == [["food", "tech"], []]
    assert as_lists.evaluate(["w1 soup chip"], [["food"]])["precision"] == 0.5
    assert TextClassifier(**SMALL).fit(texts, marks).predict(["w1 soup chip"]).tolist() == [[1, 0, 1]]


def test_scores_match_scikit_learns_and_count_a_new_label_wrong(model):
    texts, labels = corpus(60, seed=3)
    labels[::7] = ["news"] * 9
    scores, predicted = model.evaluate(texts, labels), model.predict(texts)
    assert scores["accuracy"] == 51 / 60
    assert scores["unseen_labels"] == {"news": 9}
    assert scores["confusion"]["matrix"] == confusion_matrix(labels, predicted).tolist()
    ours = [list(own.values()) for own in scores["labels"].values()]
    assert (
        pytest.approx(np.array(precision_recall_fscore_support(labels, predicted, zero_division=0))) == np.array(ours).T
    )


def test_inside_cross_val_score():
    texts, labels = map(pd.Series, corpus(200, classes=["food", "tech"]))
    for scoring in (None, "roc_auc"):
        assert cross_val_score(TextClassifier(**SMALL), texts, labels, cv=2, scoring=scoring).min() > 0.9


def test_valid_is_never_learnt_from():
    valid = (["zebra zebra"] * 20 + ["x"], ["tech"] * 20 + ["news"])
    model = TextClassifier(**SMALL).fit(*corpus(100), valid=valid)
    assert model.held_out_["texts"] == 20
    assert "['news']" in model.notes_[0]
    assert model.predict_proba(["zebra"]) == pytest.approx(model.predict_proba(["okapi"]))


@pytest.mark.parametrize(
    "options", [{}, {"unit": "bpe", "cell": "gru", "num_layers": 2}, {"unit": "char", "ngrams": 0}]
)
def test_a_seed_a_saved_file_and_a_pickle_all_give_the_same_model(tmp_path, options):
    texts, labels = corpus(120)
    first, second = (TextClassifier(**SMALL, **options).fit(texts, labels) for _ in range(2))
    first.save(tmp_path / "m")
    for other in (second, recurra.load(tmp_path / "m"), pickle.loads(pickle.dumps(first))):
        assert np.array_equal(other.predict_proba(texts), first.predict_proba(texts))


def test_a_cell_of_ones_own(tmp_path):
    model = TextClassifier(**SMALL, cell=torch.nn.GRUCell).fit(*corpus(120))
    model.save(tmp_path / "m")
    assert recurra.load(tmp_path / "m", cell=torch.nn.GRUCell).score(*corpus(50, seed=1)) > 0.9


def test_labels_that_look_like_slips_are_noted():
    assert "[['Pos.', 'pos']]" in TextClassifier(**SMALL).fit(list("abc"), ["pos", "Pos.", "neg"]).notes_[0]


def test_four_chinese_texts_are_enough_to_fit():
    model = TextClassifier().fit(["很好吃", "好吃又快", "太难吃", "难吃又慢"], [1, 1, 0, 0])
    assert model.predict(["真好吃", "真难吃"]).tolist() == [1, 0]
    assert model.score(["真好吃"], ["1"]) == 1


@pytest.mark.parametrize("freeze", [False, True])
def test_pretrained_vectors(tmp_path, freeze):
    (tmp_path / "v.txt").write_text("soup 1 0\nBread 1 0.5\nchip -1 0\nunused 0 1\n")
    options = {"vectors": tmp_path / "v.txt", "freeze_vectors": freeze, "track_pairs": [("soup", "chip"), "soup bread"]}
    TextClassifier(**SMALL, **options).fit(*corpus(120)).save(tmp_path / "m")
    (tmp_path / "v.txt").unlink()
    model = recurra.load(tmp_path / "m")
    assert model.vector_coverage_["words"] == 3 / 46
    assert (model.word_vectors()["bread"].tolist() == [1, 0.5]) == freeze
    assert model.pair_history_["soup", "chip"][0] == -1
    assert len(model.pair_history_["soup", "bread"]) == 3
    assert model.nearest("soup", 1)[0][1] >= model.similarity("soup", "bread") > 0.5


@pytest.mark.parametrize(
    ("options", "texts", "labels", "message"),
    [
        ({}, "one text", ["a"], "list of strings"),
        ({}, ["a", None], "ab", "index 1 is None"),
        ({}, ["a", "b"], ["x"], "2 texts but 1 labels"),
        ({}, ["a", "b"], ["x", "x"], "at least two classes"),
        ({}, [], [], "at least two classes"),
        ({}, ["a", "b"], [1, float("nan")], "index 1 is nan"),
        ({}, ["a", "b"], [1, "x"], "mix text and numbers"),
        ({}, ["", " "], [0, 1], "all empty"),
        ({}, ["a"] * 5001, range(5001), "the limit is 5,000"),
        ({"class_weight": {"z": 2}}, ["a", "b"], ["x", "y"], "'z', which is not a class"),
        ({"vectors": {"z": [1, 2]}}, ["a", "b"], [0, 1], "none of the training words"),
        ({"vectors": {"a": [1, 2]}, "embedding_size": 3}, ["a", "b"], [0, 1], "have 2 numbers each"),
        ({"track_pairs": ["a z"]}, ["a", "b"], [0, 1], "Cannot track 'z'"),
    ],
)
def test_faults_are_named(options, texts, labels, message):
    with pytest.raises(InputError, match=message):
        TextClassifier(**options).fit(texts, labels)


def test_a_frame_of_labels_is_matched_by_its_names(tmp_path):
    texts, labels = corpus(200)
    frame = pd.get_dummies(labels, dtype=int)[["tech", "food", "sport"]]
    TextClassifier(**SMALL).fit(texts, frame).save(tmp_path / "model")
    model, reordered = recurra.load(tmp_path / "model"), frame[["food", "sport", "tech"]]
    assert model.classes_.tolist() == ["tech", "food", "sport"]
    assert model.score(texts, frame) == model.score(texts, reordered) == model.score(texts, frame.to_numpy()) > 0.95
    model.set_params(warm_start=True).fit(texts, reordered, valid=(texts, frame.to_numpy()))
    assert (model.predict(texts) == frame.to_numpy()).mean() > 0.95
    with pytest.raises(InputError, match="has 2 columns"):
        model.score(texts, frame.to_numpy()[:, :2])
