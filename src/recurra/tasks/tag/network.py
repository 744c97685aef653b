"""The tagger's network: words and their spellings, a bidirectional encoder, and a CRF."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from recurra.nn import recurrent_stack
from recurra.nn.crf import CRF
from recurra.nn.pooling import Pooling
from recurra.tasks.tag.encoding import Batch
from recurra.tasks.words.embedding import WordEmbedding, drop_channels

_CHARACTER_WIDTH = 32


@dataclass(frozen=True)
class Shape:
    """All that a model file needs to build the network again, but for the cell."""

    words: int
    characters: int
    tags: int
    embedding_size: int
    char_size: int
    hidden_size: int
    num_layers: int
    dropout: float
    word_dropout: float


class Speller(nn.Module):
    """A vector for each word, from its characters."""

    def __init__(self, characters: int, size: int, cell: Any) -> None:
        super().__init__()
        self.embedding = nn.Embedding(characters, _CHARACTER_WIDTH)
        self.reader = recurrent_stack(cell, _CHARACTER_WIDTH, size, bidirectional=True)
        self.pooling = Pooling("last", 2 * size, bidirectional=True)

    def forward(self, spellings: Tensor, lengths: Tensor) -> Tensor:
        """(words, characters) to (words, 2 * size)."""
        states, _ = self.reader(self.embedding(spellings), lengths=lengths)
        return self.pooling(states, lengths)


class TaggerNetwork(nn.Module):
    def __init__(self, shape: Shape, cell: Any, allowed: Tensor | None = None) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = WordEmbedding(shape.words, shape.embedding_size, shape.word_dropout)
        # A user's cell may be a module of one fixed size, so only a named cell reads the characters too.
        speller_cell = cell if isinstance(cell, str) else "lstm"
        self.speller = Speller(shape.characters, shape.char_size, speller_cell) if shape.char_size else None
        self.encoder = recurrent_stack(
            cell,
            shape.embedding_size + 2 * shape.char_size,
            shape.hidden_size,
            shape.num_layers,
            bidirectional=True,
            dropout=shape.dropout,
        )
        self.output = nn.Linear(2 * shape.hidden_size, shape.tags)
        self.crf = CRF(shape.tags, allowed)

    def forward(self, batch: Batch) -> Tensor:
        """Each tag's score at each word: (sentences, steps, tags)."""
        inputs = self.embedding(batch.ids)
        if self.speller:
            spelt = self.speller(batch.spellings, batch.spelling_lengths)
            spelt = spelt.index_select(0, batch.spelling_rows.flatten()).unflatten(0, batch.ids.shape)
            inputs = torch.cat([inputs, spelt], dim=2)
        states, _ = self.encoder(drop_channels(inputs, self.shape.dropout, self.training), lengths=batch.lengths)
        return self.output(drop_channels(states, self.shape.dropout, self.training))

    def tensors(self, batch: Batch) -> Batch:
        """On the network's device, but for the lengths, which the layers read on the CPU."""
        tensors = map(torch.from_numpy, batch)
        return Batch(*(tensor if tensor.dim() == 1 else tensor.to(self.output.weight.device) for tensor in tensors))
