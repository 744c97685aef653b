import math

import pytest

from recurra.tasks.seq2seq.metrics import output_scores


def test_scores_are_cased_and_pool_the_corpus():
    scores = output_scores(["a b c d", "Cafe\u0301  x y z"], ["a b c d e", "Café x y z"])
    assert (scores["bleu"], scores["exact_match"]) == (pytest.approx(100 * math.exp(1 - 9 / 8)), 0.5)
    assert output_scores(["A B C D"], ["a b c d"])["chrf"] == 0


@pytest.mark.parametrize(("text", "tokenizer"), [("我们今天一起回家", "zh"), ("きょうは家にかえります", "char")])
def test_unspaced_scripts_are_scored_by_character(text, tokenizer):
    scores = output_scores([text[:-1]], [text])
    assert f"tok:{tokenizer}" in scores["bleu_signature"]
    assert scores["bleu"] == pytest.approx(100 * math.exp(1 - len(text) / (len(text) - 1)))
