import numpy as np
import pytest
import torch

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import Vocabulary
from recurra.tasks.seq2seq.encoding import PairEncoder, Pairs, is_prose
from recurra.tasks.seq2seq.options import Seq2SeqOptions
from recurra.tasks.seq2seq.recipe import choose_recipe, usual_speed


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)

    def choose(count, **options):
        rows = Ragged.from_lengths(np.zeros(15 * count, np.int8), [15] * count)
        side = TextPipeline("word", vocabulary=Vocabulary(map(str, range(4_000))))
        return choose_recipe(
            Pairs(rows, rows), PairEncoder(side, side), Seq2SeqOptions(**options), usual_speed(torch.device("cpu"))
        )

    return choose


def test_the_width_follows_the_scarcer_of_data_and_time(recipe):
    assert [recipe(30_000, time_limit=limit).shape.hidden_size for limit in (10, 60, 1_200)] == [64, 128, 256]
    assert [recipe(count, time_limit=10**4).shape.hidden_size for count in (500, 30_000, 300_000)] == [128, 256, 384]


def test_noise_grows_with_the_passes_unless_the_user_sets_it(recipe):
    shares = [recipe(30_000).noise_at(epoch).units for epoch in (0, 5, 40)]
    assert 0 == shares[0] < shares[1] < shares[2] < 0.5
    assert recipe(30_000, dropout=0.2).noise_at(0).units == 0.2


def test_only_sentences_of_spaced_words_are_prose():
    assert is_prose(["The dog runs home.", "A dog runs in the park.", "The cat is home."])
    for texts in (["3 March 1999 at 10:30"] * 3, ["colour", "colour"], ["我们回家吧。"] * 3, ["a b c d e f"] * 3):
        assert not is_prose(texts)
