import numpy as np

from recurra.data.text.ragged import Ragged
from recurra.tasks.seq2seq.batching import Batching
from recurra.tasks.seq2seq.encoding import Pairs


def test_an_epoch_has_each_pair_once_and_long_pairs_come_in_smaller_batches():
    lengths = np.array([10] * 1_000 + [200] * 30)
    rows = Ragged.from_lengths(np.repeat(np.arange(len(lengths)), lengths), lengths)
    batching = Batching(Pairs(rows, rows), 32)
    batches = [batch.targets.padded() for batch in batching.epoch(np.random.default_rng(0))]
    assert len(batches) == len(batching)
    assert sorted(np.concatenate([batch[:, 0] for batch in batches])) == list(range(len(lengths)))
    assert max(batch.size for batch in batches) <= 4.1 * batching.mean_tokens
