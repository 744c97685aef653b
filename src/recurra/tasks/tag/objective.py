"""What the tagger's network is trained on."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from recurra.data.text.ragged import Ragged, training_batches
from recurra.data.text.vocabulary import UNK
from recurra.tasks.tag.encoding import Batch, Sentences
from recurra.tasks.tag.network import TaggerNetwork
from recurra.training import Objective, Processes, to_bucket

_RARE_WORD_COUNT = 0.8  # a word seen n times is read as UNK with odds of this to n


def objective_for(
    network: TaggerNetwork,
    sentences: Sentences,
    gold: Ragged,
    batch_size: int,
    validate: Callable[[], float] | None,
    processes: Processes,
) -> Objective:
    device = network.output.weight.device
    word_counts = np.bincount(sentences.ids[sentences.codes.values], minlength=network.shape.words)
    unknown_chance = torch.tensor(_RARE_WORD_COUNT / (_RARE_WORD_COUNT + word_counts), device=device)
    words_per_batch = batch_size * gold.lengths.mean() / processes.count

    def batches(rng: np.random.Generator) -> Iterator[tuple[Batch, Tensor]]:
        for rows in map(processes.share, training_batches(gold.lengths, batch_size, rng)):
            yield Batch(*map(torch.from_numpy, sentences.batch(rows))), torch.from_numpy(gold.take(rows).padded())

    def loss(pair: tuple[Batch, Tensor]) -> Tensor:
        batch, tags = pair
        # New words are like rare ones, so rare ones must teach the network to read spellings.
        unknown = torch.rand(batch.ids.shape, device=device) < unknown_chance[batch.ids]
        scores = network(batch._replace(ids=batch.ids.masked_fill(unknown, UNK)))
        return network.crf(scores, tags, batch.lengths) / words_per_batch

    return Objective(batches, loss, validate, metric="error", for_graph=_in_buckets)


def _in_buckets(pair: tuple[Batch, Tensor]) -> tuple[Batch, Tensor]:
    (ids, lengths, spelling_rows, spellings, spelling_lengths), tags = pair
    words = to_bucket(ids, 1), lengths, to_bucket(spelling_rows, 1)
    return Batch(*words, to_bucket(spellings, 0, 1), to_bucket(spelling_lengths, 0)), to_bucket(tags, 1)
