from itertools import product

import numpy as np
import pytest
import torch

from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import EOS, PAD
from recurra.tasks.seq2seq.encoding import Pairs
from recurra.tasks.seq2seq.network import Seq2SeqNetwork, Shape
from recurra.tasks.seq2seq.objective import Batch, total_loss
from recurra.tasks.seq2seq.options import SearchOptions
from recurra.tasks.seq2seq.search import beam_search

SOURCES = [[4, 7, 5, 8, EOS], [6, EOS], [8, 8, 4, EOS]]
LIMITS = [3, 1, 2]


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def ragged(rows):
    return Ragged.from_lengths(np.concatenate(rows), [len(row) for row in rows])


def search(network, sources, limits, **options):
    found = dict(beam_search(network, ragged(sources), torch.tensor(limits), SearchOptions(**options)))
    return [
        [([token for token in tokens[1:] if token != PAD], score) for tokens, score in found[row]]
        for row in range(len(sources))
    ]


def log_probability(network, source, target):
    return -total_loss(network, Batch.of(Pairs(ragged([source]), ragged([target]))), 0.0).item()


@pytest.mark.parametrize(
    ("cell", "attention", "penalty"), [("lstm", True, 1.0), ("gru", False, 0.0), (torch.nn.LSTMCell, True, 0.6)]
)
def test_a_wide_beam_ranks_every_output_as_teacher_forcing_does(cell, attention, penalty, monkeypatch):
    monkeypatch.setenv("RECURRA_BACKEND", "reference")
    network = Seq2SeqNetwork(Shape(9, 6, 7, 2, attention), cell).eval()
    found = search(network, SOURCES, LIMITS, beam_size=20, length_penalty=penalty)
    for source, limit, outputs in zip(SOURCES, LIMITS, found, strict=True):
        targets = [[*tokens, EOS] for length in range(limit + 1) for tokens in product([4, 5], repeat=length)]
        scores = [log_probability(network, source, target) / len(target) ** penalty for target in targets]
        assert [tokens for tokens, _ in outputs] == [targets[index] for index in np.argsort(scores)[::-1]]
        assert [score for _, score in outputs] == pytest.approx(sorted(scores, reverse=True), abs=1e-4)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_source_gets_the_same_outputs_alone_as_in_a_batch(beam_size):
    network = Seq2SeqNetwork(Shape(9, 9, 16, 2, True), "lstm").eval()
    limits = [9, 2, 5]
    together = search(network, SOURCES, limits, beam_size=beam_size)
    for source, limit, outputs in zip(SOURCES, limits, together, strict=True):
        (alone,) = search(network, [source], [limit], beam_size=beam_size)
        assert len(outputs) == beam_size
        assert outputs == [(tokens, pytest.approx(score, abs=1e-4)) for tokens, score in alone]
