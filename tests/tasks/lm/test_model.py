import math

import numpy as np
import pandas as pd
import pytest
import torch

import recurra
from recurra import InputError, LanguageModel
from recurra.tasks.lm import scoring

SMALL = {"hidden_size": 32, "embedding_size": 16, "learning_rate": 0.03, "dropout": 0.0, "truncation": 16}
PAIRS = [f"The {who} ate {what}, then slept." for who, what in [("cat", "fish"), ("dog", "meat"), ("hen", "corn")]]


def story(lines, seed=0):
    return "".join(f"{line}\n" for line in np.random.default_rng(seed).choice(PAIRS, lines))


@pytest.fixture(scope="module")
def model():
    return LanguageModel(epochs=24, **SMALL).fit(story(300))


def test_it_learns_all_that_can_be_learnt(model):
    assert model.perplexity(story(50, seed=1)) == pytest.approx(3 ** (1 / 9), rel=0.03)  # one choice in nine tokens
    assert model.held_out_["perplexity"] < 1.2
    assert model.generate("The dog", 7, temperature=0) == PAIRS[1] + "\n"
    assert model.generate("The dog ", 1, top_k=1) == "The dog ate"


def test_the_sampled_softmax_learns_the_same_probabilities():
    chances = np.array([40, 20, 16, 8, 8, 4, 2, 2]) / 100
    rng = np.random.default_rng(0)
    text = " ".join(f"{cue} w{rng.choice(8, p=chances[:: -1 if cue == 'b' else 1])}" for cue in "ab" * 4_000)
    sampled = LanguageModel(epochs=6, softmax_size=4, **SMALL).fit(text)
    for cue, expected in ("a", chances), ("b", chances[::-1]):
        found = sampled.next_tokens("a w0 b w7 a" if cue == "a" else "a w0 b")
        np.testing.assert_allclose([found[f"w{n}"] for n in range(8)], expected, atol=0.05)


def test_scores_are_the_chain_rule_over_the_whole_vocabulary(model):
    words, total = ["The", "hen", "ate", "zebra", "\n"], 0.0
    for place, word in enumerate(words):
        chances = model.next_tokens(" ".join(words[:place]))
        assert chances.keys() == set(model.tokens_)
        assert sum(chances.values()) == pytest.approx(1)
        total += math.log(chances.get(word, chances["<unk>"]))
    assert model.score(["The hen ate zebra"])[0] == pytest.approx(total, rel=1e-4)
    scores = model.evaluate("The hen ate zebra")
    assert (scores["tokens"], scores["unknown_tokens"]) == (5, 1)
    assert scores["perplexity"] == pytest.approx(math.exp(-total / 5), rel=1e-4)


def test_a_sentence_scores_the_same_in_any_batch(model):
    sentences = ["", PAIRS[0], "null NA", "a\rb\u2028c", story(600), "fish ate The"]
    alone = [model.score([sentence])[0] for sentence in sentences]
    np.testing.assert_allclose(model.score(sentences), alone, rtol=1e-4)
    assert len(model.score([])) == 0


def test_parallel_streams_score_every_token_once(model, monkeypatch):
    text = story(200, seed=2) + "zebra fish"
    whole = model.perplexity(text)
    monkeypatch.setattr(scoring, "_LEAST_STREAM", 250)
    monkeypatch.setattr(model.network_, "window_tokens", 700)
    assert model.perplexity(text) == pytest.approx(whole, rel=1e-4)


def test_a_seed_fixes_the_text_and_the_model(model):
    first, again, other = (model.generate("The", 99, seed=seed, temperature=3) for seed in (1, 1, 2))
    assert first == again != other
    assert "<unk>" not in model.generate(max_tokens=300, temperature=100, seed=0)
    options = SMALL | {"epochs": 1, "dropout": 0.2, "weight_dropout": 0.2, "softmax_size": 5}
    assert len({LanguageModel(**options).fit(story(40)).perplexity(PAIRS[0]) for _ in range(2)}) == 1


@pytest.mark.parametrize("options", [{"unit": "char"}, {"unit": "bpe", "vocab_size": 30}, {"cell": torch.nn.GRUCell}])
def test_units_and_cells_generate_plain_text_and_survive_saving(tmp_path, options):
    trained = LanguageModel(epochs=10, num_layers=2 if "cell" in options else 1, **SMALL, **options).fit(story(200))
    trained.save(tmp_path / "m")
    loaded = recurra.load(tmp_path / "m", cell=options.get("cell"))
    assert loaded.generate("The hen", 30, temperature=0).startswith(PAIRS[2] + "\nThe ")
    assert loaded.perplexity(PAIRS[0]) == trained.perplexity(PAIRS[0])


def test_held_out_words_stay_out_of_the_vocabulary():
    fitted = LanguageModel(epochs=1, **SMALL).fit(story(100) + "zebra\n" + story(100) + "finale")
    assert "zebra" not in fitted.tokens_
    assert "finale" in fitted.tokens_
    assert fitted.held_out_["unknown_tokens"] == 1


def test_one_word_is_enough_to_train_on():
    assert LanguageModel(time_limit=0.2, **SMALL).fit("hello").generate(max_tokens=2, top_k=1) == "hello\n"


def test_bad_input(model):
    for call, message in [
        (lambda: LanguageModel().fit(" \n"), "no text"),
        (lambda: LanguageModel().fit([["a", "b"]]), "only str or only Path"),
        (lambda: LanguageModel(min_count=9).fit("a b"), "min_count"),
        (lambda: LanguageModel().generate(), "not fitted"),
        (lambda: model.perplexity(""), "empty"),
        (lambda: model.score("one sentence"), "list of strings"),
        (lambda: model.generate(top_p=1.5), "at most 1"),
        (lambda: model.generate(temperature=-1), "at least 0"),
        (lambda: model.generate(topk=3), "top_k"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_word_vectors_are_the_embeddings(model):
    assert model.word_vectors()["cat"].tolist() == model.network_.embedding[model.tokens_.index("cat")].tolist()


def test_a_frames_column_is_the_text(model):
    frame = pd.DataFrame({"text": PAIRS})
    assert model.perplexity(frame) == model.perplexity(PAIRS)
