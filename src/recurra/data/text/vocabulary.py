"""Tokens to ids and back."""

from collections.abc import Iterable, Sequence

import numpy as np

from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens

PAD, UNK, SOS, EOS = range(4)
SPECIALS = ("<pad>", "<unk>", "<sos>", "<eos>")


class Vocabulary:
    """The four special ids, then `words`. A text may spell `<unk>`, as the Penn Treebank does, but no other special."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._ids = {word: number for number, word in enumerate(self.words, len(SPECIALS))}

    @classmethod
    def commonest(cls, tokens: Tokens, size: int | None = None, min_count: int = 1) -> "Vocabulary":
        """Commonest first; ties go by spelling, so the order of the texts does not matter."""
        counted = zip((-tokens.counts()).tolist(), tokens.distinct, strict=True)
        ranked = sorted(pair for pair in counted if -pair[0] >= min_count and pair[1] != SPECIALS[UNK])
        return cls(word for _, word in ranked[:size])

    def __len__(self) -> int:
        return len(SPECIALS) + len(self.words)

    def ids(self, words: Sequence[str]) -> np.ndarray:
        return np.array([self._ids.get(word, UNK) for word in words], np.int32)

    def encode(self, tokens: Tokens) -> Ragged:
        return tokens.codes.with_values(self.ids(tokens.distinct)[tokens.codes.values])

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The tokens, without PAD, SOS and EOS."""
        first = len(SPECIALS)
        return [SPECIALS[UNK] if i == UNK else self.words[i - first] for i in map(int, ids) if i == UNK or i >= first]
