"""Choosing held-out rows so that no text is on both sides."""

from itertools import compress

import numpy as np

from recurra.data.text.keys import KeyTable, row_keys
from recurra.data.text.splitting import Tokens

_SHARE, _FEWEST, _MOST = 0.1, 10, 2_000


def number_copies(tokens: Tokens) -> np.ndarray:
    """A number for each text, which texts with the same tokens share. Numbers rise in order of first appearance."""
    return KeyTable().add(row_keys(tokens.codes.values, tokens.codes.offsets))


def hold_out(copies: np.ndarray, strata: np.ndarray, seed: int, share: float = _SHARE) -> np.ndarray:
    """A mask of rows, drawn from each stratum in proportion. It is empty where it would be too small to judge by.

    Rows with the same number in `copies` stay together, and every stratum keeps a row for training.
    """
    first_rows = np.unique(copies, return_index=True)[1]
    wanted = min(int(share * len(first_rows)), _MOST)
    if wanted < _FEWEST:
        return np.zeros(len(copies), bool)
    shuffled = np.random.default_rng(seed).permutation(first_rows)
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    chosen = by_stratum[((np.arange(wanted) + 0.5) * len(by_stratum) / wanted).astype(int)]
    held = np.isin(copies, copies[chosen])
    emptied = ~np.isin(strata, strata[~held])
    return held & ~np.isin(copies, copies[emptied])


def rows_of(pair: tuple[list, list], mask: list[bool] | np.ndarray) -> tuple[list, list]:
    """The inputs and their answers where `mask` is true."""
    return list(compress(pair[0], mask)), list(compress(pair[1], mask))
