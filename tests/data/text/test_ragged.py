import numpy as np
import pytest

from recurra.data.text.ragged import Ragged, scoring_batches, training_batches


def test_rows_are_taken_cut_and_padded():
    rows = Ragged.from_lengths(np.arange(1, 7), [1, 0, 3, 2])
    assert rows.take(np.array([2, 1, 0]), max_length=2).padded().tolist() == [[2, 3], [0, 0], [1, 0]]
    assert rows.take(np.array([1])).padded().tolist() == [[0]]


def test_no_row_is_taken_from_outside_the_values():
    rows = Ragged.from_lengths(np.arange(1, 7), [1, 0, 3, 2])
    assert rows.take(np.array([-1, -4])).padded().tolist() == [[5, 6], [1, 0]]
    with pytest.raises(IndexError):
        rows.take(np.array([4]))


@pytest.mark.parametrize("lengths", [[0, 2, 0, 9, 1, 1, 1, 3, 0], [0, 0], [4], []])
def test_blocks_hold_each_row_once_and_whole(monkeypatch, lengths):
    monkeypatch.setattr("recurra.data.text.ragged._BLOCK_ITEMS", 3)
    blocks = list(Ragged.from_lengths(np.arange(sum(lengths)), lengths).blocks())
    assert [length for _, block in blocks for length in block.lengths] == lengths
    assert [item for _, block in blocks for item in block.values] == list(range(sum(lengths)))
    assert all(block.values[0] == start for start, block in blocks if len(block.values))


def test_training_batches_cover_each_row_once_with_little_padding():
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(4, 1, 3000).astype(int)
    batches = training_batches(lengths, 32, rng)
    assert sorted(np.concatenate(batches)) == list(range(3000))
    assert max(map(len, batches)) == 32
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.4 * lengths.sum()


def test_a_long_row_does_not_pad_the_short_ones():
    lengths = np.array([3, 0, 5000, 4, 4])
    assert [batch.tolist() for batch in scoring_batches(lengths, 12)] == [[2], [3, 4, 0], [1]]
