import numpy as np
import pytest

from recurra.data.text.keys import KeyTable, string_keys
from recurra.data.text.ngrams import STEM, NgramIndex, patterns_up_to
from recurra.data.text.splitting import split_texts


def test_keys_never_change():
    """Model files hold them."""
    assert string_keys(["good", "好"]).tolist() == [15256060747329450917, 9388431541537847342]


def test_the_table_numbers_keys_as_a_dict_would():
    keys = np.random.default_rng(0).integers(0, 400_000, 700_000).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    numbers = {}
    table = KeyTable()
    assert table.find(keys[:2]).tolist() == [-1, -1]
    assert table.add(keys).tolist() == [numbers.setdefault(key, len(numbers)) for key in keys.tolist()]
    assert table.find(np.array([keys[5], 1], np.uint64)).tolist() == [numbers[int(keys[5])], -1]


def test_equal_ngrams_share_a_number_and_repeats_are_blank():
    tokens = split_texts(["a b c a b", "", "c a b", "a x c"], "word")
    _, ngrams = NgramIndex.fit(tokens, [(0, 1), (0, 2)], size=100, threads=1)
    first, third, fourth = ngrams[0], ngrams[2], ngrams[3]
    assert first[1, 0] == third[2, 0] > 0  # a b
    assert first[4, 0] == 0  # a b again
    assert third[0, 0] != first[2, 0]  # an n-gram never reaches into the text before
    assert first[2, 1] == fourth[2, 1]  # a _ c


def test_stems_join_forms_of_a_word_and_numbers_of_a_length():
    _, ngrams = NgramIndex.fit(split_texts(["walked 12345", "walking 99999", "wall 123"], "word"), [STEM], 100, 1)
    assert np.array_equal(ngrams[0], ngrams[1])
    assert not (ngrams[0] == ngrams[2]).any()


def test_a_full_index_keeps_the_commonest_and_encodes_as_it_fitted():
    rng = np.random.default_rng(0)
    tokens = split_texts([" ".join(f"w{n}" for n in rng.zipf(1.5, 60)) for _ in range(1000)], "word")
    index, ngrams = NgramIndex.fit(tokens, patterns_up_to(3), size=2000, threads=2)
    assert 1000 < len(index) <= 2001
    assert np.bincount(ngrams.values.ravel())[1:].min() == index.min_texts > 1
    assert np.array_equal(index.encode(tokens, threads=2).values, ngrams.values)


@pytest.mark.parametrize("size", [3_000, 20_000])
def test_neither_the_survey_nor_the_blocks_change_the_index(size, monkeypatch):
    rng = np.random.default_rng(0)
    tokens = split_texts([" ".join(map(str, rng.zipf(1.3, rng.integers(100)))) for _ in range(2_000)], "word")
    monkeypatch.setattr("recurra.data.text.ngrams._SURVEYED_EXCESS", np.inf)
    plain, expected = NgramIndex.fit(tokens, patterns_up_to(4), size, threads=1)
    monkeypatch.setattr("recurra.data.text.ngrams._SURVEYED_EXCESS", 0)
    monkeypatch.setattr("recurra.data.text.ragged._BLOCK_ITEMS", 777)
    index, ngrams = NgramIndex.fit(tokens, patterns_up_to(4), size, threads=2)
    assert index.min_texts == plain.min_texts > 2
    assert np.array_equal(index.table.keys, plain.table.keys)
    assert np.array_equal(ngrams.values, expected.values)
