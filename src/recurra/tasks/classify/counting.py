"""The n-gram side of a fit: the index, the counts and the linear model, on top of any earlier model's."""

import numpy as np

from recurra.data.text.keys import row_keys, string_keys
from recurra.data.text.ngrams import NgramIndex
from recurra.data.text.ragged import Ragged
from recurra.tasks.classify.evidence import Evidence, count_ngrams
from recurra.tasks.classify.examples import Examples
from recurra.tasks.classify.fine_tuning import Start
from recurra.tasks.classify.linear import LinearModel
from recurra.tasks.classify.recipe import Recipe
from recurra.tasks.classify.voters import Voters

_LABEL_STEPS = 256  # copies of a text that disagree have a fraction of each label


class Counting:
    """Held-out texts are indexed too, but an n-gram says nothing until enough counted texts have it.

    `known` marks the training texts that the earlier model has counted. Counted twice, a text would see its own label.
    """

    def __init__(self, voters: Voters, examples: Examples, recipe: Recipe, start: Start | None) -> None:
        self.voters, self.examples, self.start = voters, examples, start
        self.ngrams: Ragged | None = None
        self.known = np.zeros(examples.given, bool)
        earlier = start and start.voters
        patterns = recipe.patterns if not earlier else earlier.index.patterns if earlier.index else []
        if not patterns:
            return
        voters.index, self.ngrams = NgramIndex.fit(examples.tokens, patterns, recipe.ngram_capacity, voters.threads)
        self.smoothing, self.keys = recipe.smoothing, _text_keys(examples)
        if earlier and earlier.index and earlier.evidence:
            both = np.concatenate([earlier.index.table.keys, voters.index.table.keys])
            voters.index = NgramIndex(patterns, both, earlier.index.min_texts)
            self.ngrams = voters.index.encode(examples.tokens, voters.threads)
            self.smoothing, self.known = earlier.evidence.smoothing, np.isin(self.keys, earlier.counted)

    def learn(self, rows: np.ndarray, seed: int) -> None:
        """Set the counts and the linear model from these rows."""
        voters, examples, ngrams = self.voters, self.examples, self.ngrams
        if voters.index is None or ngrams is None:
            return
        distinct = rows[np.unique(examples.copies[rows], return_index=True)[1]]
        counts = count_ngrams(ngrams, len(voters.index), distinct, examples.contributions)
        voters.counted = np.unique(self.keys[rows])
        if self.start:
            voters.counted = np.union1d(voters.counted, self.start.voters.counted)
            earlier = self.start.counts()
            added = count_ngrams(ngrams, len(counts), distinct[~self.known[distinct]], examples.contributions)
            counts[: len(earlier)] = earlier + added[: len(earlier)]
        voters.evidence = Evidence(counts, voters.index.min_texts, self.smoothing)
        start = self.start.linear() if self.start else None
        voters.linear = LinearModel.fit(ngrams, rows, examples.targets, examples.weights, voters.evidence, seed, start)


def _text_keys(examples: Examples) -> np.ndarray:
    """For each training text, a key of its tokens and labels that is the same in any fit."""
    words, blocks = string_keys(examples.tokens.distinct), examples.tokens.codes.blocks()
    texts = np.concatenate([row_keys(words[block.values], block.offsets) for _, block in blocks])[: examples.given]
    shares = (examples.contributions[:, :-1] * _LABEL_STEPS).round().astype(np.uint64)
    return (texts + shares @ string_keys([str(label) for label in examples.labels.classes])).view(np.int64)
