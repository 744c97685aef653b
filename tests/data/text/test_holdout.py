import numpy as np

from recurra.data.text.holdout import hold_out, number_copies
from recurra.data.text.pipeline import TextPipeline


def test_a_sorted_file_with_repeats_gives_a_stratified_hold_out_that_shares_no_text():
    texts = [f"text {number}" for number in range(1000)] + [f"TEXT  {number}" for number in range(1000)]
    strata = np.tile(np.repeat([0, 1, 2], [800, 199, 1]), 2)
    held = hold_out(number_copies(TextPipeline().split(texts)), strata, seed=0)
    assert np.array_equal(held[:1000], held[1000:])
    assert np.bincount(strata[held], minlength=3).tolist() == [160, 40, 0]
    assert len(set(np.diff(np.flatnonzero(held[:800])))) > 5


def test_every_stratum_keeps_a_row_and_a_tiny_set_keeps_them_all():
    assert not hold_out(np.arange(500), np.arange(500), seed=0).any()
    assert not hold_out(np.arange(50), np.zeros(50, int), seed=0).any()
