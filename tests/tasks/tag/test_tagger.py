from itertools import pairwise

import numpy as np
import pytest

import recurra
from recurra import InputError, Tagger

SMALL = {"hidden_size": 16, "char_size": 8, "embedding_size": 8}


def corpus(count, seed=0):
    """Names are new each time, so only their capitals give them away, and only the word before tells their type."""
    rng = np.random.default_rng(seed)
    sentences, tags = [], []
    for _ in range(count):
        words = ["".join(rng.choice(list("abcdef"), 4)) for _ in range(6)]
        before, size, kind = rng.integers(3), rng.integers(1, 3), rng.choice(["PER", "LOC"])
        name = [word.title() for word in words[3 : 3 + size]]
        sentences.append([*words[:before], "with" if kind == "PER" else "in", *name, words[5]])
        tags.append(["O"] * (before + 1) + [f"B-{kind}"] + [f"I-{kind}"] * (size - 1) + ["O"])
    return sentences, tags


@pytest.fixture(scope="module")
def model():
    return Tagger(**SMALL, epochs=8).fit(*corpus(400))


def test_it_tags_new_words_by_spelling_and_context(model):
    assert model.evaluate(*corpus(100, seed=1))["span_f1"] > 0.95
    assert model.held_out_["sentences"] == 12


def test_a_sentence_gets_the_same_tags_alone_or_in_any_batch(model):
    sentences = [[], ["#"], ["", "字", "x" * 10_000], *corpus(20, seed=2)[0], []]
    together = model.predict(sentences)
    assert list(map(len, together)) == list(map(len, sentences))
    assert [model.predict([sentence])[0] for sentence in sentences] == together
    assert model.predict([]) == []


def test_a_file_without_sentence_breaks_is_noted():
    assert "2,002 words" in Tagger(**SMALL, epochs=1).fit([["a", "b"] * 1001], [["X", "Y"] * 1001]).notes_[0]


def test_even_an_untrained_model_opens_no_span_with_an_inside_tag():
    model = Tagger(**SMALL, epochs=1, learning_rate=1e-9).fit(*corpus(30))
    model._network.output.bias.data[model.tags_.index("I-LOC")] = 10
    moves = {move for tags in model.predict(corpus(30, seed=1)[0]) for move in pairwise(["O", *tags])}
    assert {before for before, after in moves if after == "I-LOC"} == {"B-LOC", "I-LOC"}


@pytest.mark.parametrize("options", [{}, {"char_size": 0, "cell": "gru", "num_layers": 2, "vectors": {"In": [1] * 8}}])
def test_a_seed_and_a_saved_file_give_the_same_model(tmp_path, options):
    first, second = (Tagger(**SMALL | options, epochs=1).fit(*corpus(40), valid=corpus(5, seed=1)) for _ in range(2))
    first.save(tmp_path / "m")
    for other in (second, recurra.load(tmp_path / "m")):
        assert other.predict(corpus(30, seed=2)[0]) == first.predict(corpus(30, seed=2)[0])
        assert other.similarity("in", "with") == first.similarity("in", "with")


@pytest.mark.parametrize(
    ("sentences", "tags", "message"),
    [
        (["a b"], [["X", "Y"]], "lists of strings"),
        ([["a", "b"]], [["X"]], "index 0 has 2 words but 1 tags"),
        ([["a"], ["b"]], [["X"]], "2 sentences but 1 lists"),
        ([["a", "b"]], [["X", 1]], "holds 1"),
        ([["a"]], [["X"]], "at least two"),
        ([[]], [[]], "no tagged words"),
    ],
)
def test_faults_are_named(sentences, tags, message):
    with pytest.raises(InputError, match=message):
        Tagger().fit(sentences, tags)
