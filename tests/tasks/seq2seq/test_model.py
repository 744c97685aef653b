import random
from itertools import product

import pytest
import torch
from sklearn.base import clone

import recurra
from recurra import InputError, Seq2Seq

rng = random.Random(0)
CODES = list(dict.fromkeys("".join(rng.choices("abcdefgh", k=rng.randint(3, 6))) for _ in range(1_200)))
SHOUTED = [code[::-1].upper() for code in CODES]
TINY = {"hidden_size": 8, "num_layers": 1, "epochs": 1}


@pytest.fixture(scope="module")
def model():
    return Seq2Seq(hidden_size=32, num_layers=1, epochs=12, learning_rate=0.02).fit(CODES[100:], SHOUTED[100:])


def test_learns_a_string_job(model):
    assert model.evaluate(CODES[:100], SHOUTED[:100])["exact_match"] >= 0.9
    assert model.evaluate(CODES[:100], SHOUTED[:100], beam_size=1)["exact_match"] >= 0.9
    assert model.held_out_["exact_match"] >= 0.9


def test_one_output_for_each_source_whatever_its_company(model):
    sources = ["abc", "", "☃☃", "hgfedcba" * 5, " ", "abc"]
    outputs = model.predict(sources)
    assert outputs == [model.predict([source])[0] for source in sources]
    assert (outputs[0], outputs[1], outputs[4], model.predict([])) == ("CBA", "", "", [])
    assert model.count_long(sources) == 1


def test_n_best(model):
    (outputs,) = model.n_best(["abc"], 7, length_penalty=0)
    scores = [output.score for output in outputs]
    assert (outputs[0].text, len({output.text for output in outputs})) == ("CBA", 7)
    assert scores == sorted(scores, reverse=True)
    assert torch.tensor(scores).exp().sum() <= 1


def test_save_and_clone(model, tmp_path):
    model.save(tmp_path / "m")
    assert recurra.load(tmp_path / "m").n_best(CODES[:9]) == model.n_best(CODES[:9])
    assert clone(model).get_params() == model.get_params()


def test_prose_is_cut_into_subwords_and_comes_back_as_it_is_written():
    nouns, verbs = {"Hund": "dog", "Bär": "bear", "Wal": "whale"}, {"sieht": "sees", "mag": "likes"}
    triples = list(product(nouns, verbs, nouns)) * 10
    sources = [f"Der {a} {verb} den {b}, oder?" for a, verb, b in triples]
    targets = [f'The {nouns[a]} {verbs[verb]} the "{nouns[b]}", doesn\'t it?' for a, verb, b in triples]
    model = Seq2Seq(hidden_size=32, num_layers=1, epochs=15, learning_rate=0.02, dropout=0).fit(sources, targets)
    assert "from subwords to subwords" in model.notes_[0]
    assert model.predict(sources[:18]) == targets[:18]


def test_the_plain_context_vector_model_learns():
    codes = ["".join(letters) for letters in product("abcd", repeat=2)]
    model = Seq2Seq(attention="none", hidden_size=32, num_layers=1, epochs=10, learning_rate=0.02)
    assert model.fit(codes * 10, [code[::-1] for code in codes] * 10).predict(codes) == [code[::-1] for code in codes]


def test_a_seed_fixes_the_model():
    fits = [Seq2Seq(**TINY, dropout=0.2, seed=seed).fit(CODES[:40], SHOUTED[:40]) for seed in (0, 0, 1)]
    assert fits[0].n_best(["abc"]) == fits[1].n_best(["abc"]) != fits[2].n_best(["abc"])


def test_no_source_is_both_trained_on_and_held_out():
    model = Seq2Seq()
    (training, _), (held, _) = model._split((CODES + [code.upper() for code in CODES], SHOUTED * 2), None)
    assert held
    assert not {text.lower() for text in training} & {text.lower() for text in held}


def test_blank_and_long_pairs_are_left_out_and_counted():
    model = Seq2Seq(**TINY, max_length=3).fit(["abc", "", "b", "abcd"], ["x", "y", " ", "z"])
    assert [note.split(":")[0] for note in model.notes_[:2]] == [
        "Left out 2 of the training pairs",
        "Left out 1 of the pairs",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Seq2Seq().fit(["a", "b"], ["a"]), "2 sources but 1 targets"),
        (lambda _: Seq2Seq().fit([], []), "no training pairs"),
        (lambda _: Seq2Seq().fit(["a"], [None]), "not a string"),
        (lambda _: Seq2Seq().fit(["a"], ["b"], valid=["a"]), "valid must be a pair"),
        (lambda _: Seq2Seq(max_length=1).fit(["ab"], ["b"]), "Raise max_length"),
        (lambda _: Seq2Seq(attention="all").fit(["a"], ["b"]), "one of dot, none"),
        (lambda _: Seq2Seq().predict(["a"]), "not fitted"),
        (lambda model: model.predict("abc"), "list of strings"),
        (lambda model: model.predict(["a"], beam_size=0), "beam_size must be at least 1"),
        (lambda model: model.n_best(["a"], 0), "from 1 to 256"),
        (lambda model: model.predict(["a" * 10_001]), "the limit is 10,000"),
        (lambda model: model.evaluate([], []), "no pairs"),
    ],
)
def test_bad_input(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_word_vectors_are_the_embeddings(model):
    (row,) = model._encoder.source.vocabulary.ids(["a"])
    assert model.word_vectors()["a"].tolist() == model._network.embedding[row].tolist()
