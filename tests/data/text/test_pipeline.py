import json
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra.data.text.options import TokenOptions
from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.splitting import split_texts
from recurra.data.text.vocabulary import EOS, PAD, SOS, UNK

TEXTS = ["The cat sat on the mat.", "The dog didn't sit, did it?", "A cat, a dog and the mat"]


def fit(texts=TEXTS, **options):
    return TextPipeline.fit(texts, TokenOptions(**options))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't stop—2x!", ["don", "'", "t", "stop", "—", "2x", "!"]),
        ("很好吃iPhone15，快", ["很", "好", "吃", "iphone15", "，", "快"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("안녕 세상", ["안녕", "세상"]),
        (unicodedata.normalize("NFD", "Café"), ["café"]),
        ("a\u2028b\rc\xa0d", ["a", "b", "c", "d"]),
        ("🙂\ud800", ["🙂", "\ud800"]),
        ("", []),
    ],
)
def test_words(text, tokens):
    assert TextPipeline().split([text])[0] == tokens


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab1 .,\n", max_size=12), max_size=6))
def test_the_scanner_agrees_with_regular_expressions(texts):
    for rule, pattern in [("word", r"\w+|\S"), ("space", r"\S+"), ("char", r"(?s).")]:
        tokens = split_texts(texts, rule)
        assert [tokens[row] for row in range(len(tokens))] == [re.findall(pattern, text) for text in texts]


def test_tokens_keep_their_numbers_from_block_to_block():
    texts = [f"word{number % 70_001} and more" for number in range(150_000)]
    tokens = split_texts(texts, "word")
    assert len(tokens.distinct) == 70_003
    assert all(tokens[row] == texts[row].split() for row in range(0, len(texts), 997))


def test_the_vocabulary_is_capped_and_ignores_the_order_of_texts():
    assert fit(vocab_size=3).vocabulary.words == fit(TEXTS[::-1], vocab_size=3).vocabulary.words == ["the", ",", "a"]
    assert fit(min_count=3).vocabulary.words == ["the"]
    assert fit(vocab_size=3).encode(["The zebra"])[0].tolist() == [4, UNK]


def test_only_unk_can_be_spelt_out():
    pipeline = fit(["<unk> <pad> <eos>"], unit="space")
    assert pipeline.encode(["<unk> <pad> <eos>"])[0].tolist() == [UNK, 5, 4]


@pytest.mark.parametrize("unit", ["word", "char", "bpe", "space", "jieba"])
def test_round_trip_through_ids_and_json(unit):
    texts = ["这家的菜很好吃", "送餐太慢"] if unit == "jieba" else [*TEXTS, "很好吃，很快"]
    pipeline = TextPipeline.from_state(json.loads(json.dumps(fit(texts, unit=unit, lowercase=False).to_state())))
    encoded = pipeline.encode(texts)
    assert [pipeline.decode([SOS, *encoded[row], EOS, PAD]) for row in range(len(texts))] == texts


def test_jieba_finds_words():
    assert "好吃" in TextPipeline("jieba").split(["这家的菜很好吃"])[0]


def test_subwords_spell_a_new_word():
    pipeline = fit(unit="bpe", vocab_size=30)
    ids = pipeline.encode(["", "dot"])
    assert len(pipeline.vocabulary) == 34
    assert ids.lengths[0] == 0
    assert pipeline.decode(ids[1]) == "dot"


@pytest.mark.parametrize("unit", ["word", "bpe"])
def test_stop_words_from_a_list_or_a_file(tmp_path, unit):
    (tmp_path / "stop.txt").write_text("THE\r\non\r\n")
    for source in ({"The", "on"}, tmp_path / "stop.txt"):
        pipeline = fit(unit=unit, stop_words=source)
        assert pipeline.decode(pipeline.encode(["The cat on the mat"])[0]) == "cat mat"


def test_max_length_counts_what_stop_words_leave():
    encoded = fit(stop_words=["the"], max_length=2).split(["the cat sat on", "the"])
    assert (encoded[0], encoded[1]) == (["cat", "sat"], [])
    assert np.array_equal(encoded.codes.lengths, [2, 0])


def test_subwords_are_the_same_each_time_when_the_alphabet_does_not_fit():
    texts = ["aa " + chr(0x4E00 + number) for number in range(200)]
    words = TextPipeline.fit(texts, TokenOptions(unit="bpe", vocab_size=20)).vocabulary.words
    assert set(words) == {"▁", "a", *(text[-1] for text in texts[:18])}
