import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.svm import LinearSVC

from recurra.data.text.holdout import number_copies
from recurra.data.text.ngrams import NgramIndex
from recurra.data.text.splitting import split_texts
from recurra.tasks.classify import linear
from recurra.tasks.classify.blend import fit_blend
from recurra.tasks.classify.evidence import Evidence, contributions, count_ngrams


def counted(texts, labels):
    tokens = split_texts(texts, "word")
    index, ngrams = NgramIndex.fit(tokens, [(0,)], 1000, 1)
    copies = number_copies(tokens)
    own = contributions(np.eye(max(labels) + 1, dtype=np.float32)[labels], copies)
    counts = count_ngrams(ngrams, len(index), np.unique(copies, return_index=True)[1], own)
    return Evidence(counts, min_texts=1, smoothing=4.0), ngrams, own


def test_neither_a_text_nor_its_copies_give_its_label_away():
    evidence, ngrams, own = counted(["unique words", "unique words", "unique words", "other"], [1, 1, 0, 0])
    assert not evidence.features(ngrams, np.arange(4), own).any()
    assert evidence.features(ngrams, np.arange(4))[0, 0, 1] > 0


def test_features_are_smoothed_log_ratios_of_the_other_texts():
    evidence, ngrams, own = counted(["good a good", "good b", "good c", "bad d"], [1, 1, 1, 0])
    usual = np.array([2 + 1, 6 + 1]) / (8 + 1)
    features = evidence.features(ngrams, np.array([0]), own[:1])[0]
    assert features[0] == pytest.approx([*np.log(([0, 2] + 4 * usual) / (2 + 4) / usual), np.log(3) / 4], abs=1e-6)
    assert not features[1:].any()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_model_converges_to_scikit_learns(classes, monkeypatch):
    monkeypatch.setattr(linear, "_PASSES", 100)
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=80)
    evidence, ngrams, own = counted([" ".join(map(str, rng.integers(20, size=6) + 3 * n)) for n in labels], labels)
    rows, targets = np.arange(80), np.ascontiguousarray(own[:, 1:2] if classes == 2 else own[:, :-1])
    model = linear.LinearModel.fit(ngrams, rows, targets, np.ones((80, 1), np.float32), evidence, seed=0)
    numbers = ngrams.values[:, 0]
    vectors = csr_matrix((model.scales[numbers], numbers, ngrams.offsets)).toarray()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = LinearSVC(tol=1e-8).fit(vectors, labels).decision_function(vectors)
    assert model.margins(ngrams, rows).squeeze() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_blend_finds_the_true_temperature_and_drops_noise(outputs):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, outputs))
    if outputs == 1:
        targets = (logits + rng.logistic(size=logits.shape) > 0).astype(float)
    else:
        targets = np.eye(outputs)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    votes = np.stack([4 * logits, rng.normal(size=logits.shape)], axis=2)
    factors = fit_blend(votes, targets, np.ones((4000, 1)), np.array([1.0, 1.0]), exclusive=outputs > 1)
    assert factors[0] == pytest.approx(0.25, abs=0.02)
    assert factors[1] == pytest.approx(0, abs=0.1)
