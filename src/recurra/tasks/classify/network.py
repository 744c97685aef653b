"""The classifier's network: embeddings and evidence, a bidirectional encoder, pooling, and a linear layer."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from recurra.data.text.vocabulary import UNK
from recurra.nn import recurrent_stack
from recurra.nn.pooling import Pooling
from recurra.tasks.words.embedding import WordEmbedding, drop_channels


@dataclass(frozen=True)
class Shape:
    """All that a model file needs to build the network again, but for the cell."""

    vocabulary_size: int
    embedding_size: int
    evidence_size: int  # 0 for a network that reads the words alone
    hidden_size: int
    num_layers: int
    pooling: tuple[str, ...]
    outputs: int
    dropout: float
    word_dropout: float
    evidence_dropout: float = 0.0  # the share of training texts read without their evidence


class ClassifierNetwork(nn.Module):
    def __init__(self, shape: Shape, cell: Any) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = WordEmbedding(shape.vocabulary_size, shape.embedding_size, shape.word_dropout)
        self.encoder = recurrent_stack(
            cell,
            shape.embedding_size + shape.evidence_size,
            shape.hidden_size,
            shape.num_layers,
            bidirectional=True,
            dropout=shape.dropout,
        )
        self.pooling = Pooling(shape.pooling, 2 * shape.hidden_size, bidirectional=True)
        self.output = nn.Linear(self.pooling.output_size, shape.outputs)

    def forward(self, ids: Tensor, lengths: Tensor, evidence: Tensor | None = None) -> Tensor:
        """ids (batch, steps), lengths (batch,) and evidence (batch, steps, evidence_size) give (batch, outputs)."""
        ids = ids.masked_fill(ids >= self.shape.vocabulary_size, UNK)  # a network may embed the commonest words only
        inputs = drop_channels(self.embedding(ids), self.shape.dropout, self.training)
        if evidence is not None:
            if self.training and self.shape.evidence_dropout:
                evidence = evidence * (torch.rand(len(ids), 1, 1, device=ids.device) >= self.shape.evidence_dropout)
            inputs = torch.cat([inputs, evidence], dim=2)
        states, _ = self.encoder(inputs, lengths=lengths)
        return self.output(nn.functional.dropout(self.pooling(states, lengths), self.shape.dropout, self.training))
