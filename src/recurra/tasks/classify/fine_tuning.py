"""What a fitted classifier hands on to a new fit: its networks, counts and linear model, with room for new classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recurra.data.text.vocabulary import UNK
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.linear import LinearModel
from recurra.tasks.classify.network import ClassifierNetwork, Shape
from recurra.tasks.classify.voters import Voters
from recurra.tasks.inheritance import inherit, lengthened, places, rearranged


@dataclass(frozen=True)
class Start:
    """`labels` are the new fit's, among which are all of `earlier_labels`."""

    voters: Voters
    earlier_labels: Labels
    labels: Labels

    def shapes(self, vocabulary_size: int, dropouts: dict[str, Any]) -> list[Shape]:
        """Only the last network embeds the whole vocabulary."""
        patterns = len(self.voters.index.patterns) if self.voters.index else 0
        shapes = [
            replace(
                network.shape,
                evidence_size=patterns * (len(self.labels.classes) + 1) * bool(network.shape.evidence_size),
                outputs=self.labels.outputs,
                **dropouts,
            )
            for network in self.voters.networks
        ]
        return [*shapes[:-1], replace(shapes[-1], vocabulary_size=vocabulary_size)]

    def hand_on(self, networks: list[ClassifierNetwork]) -> None:
        for network, earlier in zip(networks, self.voters.networks, strict=True):
            table, output = earlier.embedding.weight, earlier.output
            bias = self._by_output(output.bias, 0.5)
            changed = {
                "embedding.weight": lengthened(table, network.shape.vocabulary_size, table[UNK]),
                "output.weight": rearranged(self._by_output(output.weight, 0.5), self._outputs),
                "output.bias": rearranged(bias, self._outputs, bias.min()),
            }
            inherit(network, earlier, changed | self._input_weights(network, earlier))

    def counts(self) -> np.ndarray:
        """(earlier n-grams, classes + 1)"""
        assert self.voters.evidence
        return rearranged(torch.from_numpy(self.voters.evidence.counts), self._count_columns, axis=1).numpy()

    def linear(self) -> LinearModel:
        assert self.voters.linear
        by_output = self._by_output(torch.from_numpy(self.voters.linear.weights).T, 1.0)
        weights = rearranged(by_output.T, self._outputs, axis=1).numpy()
        weights[0, self._outputs < 0] = -1  # the bias: so far, no text is of a new class
        return LinearModel(self.voters.linear.scales, weights)

    @property
    def _outputs(self) -> np.ndarray:
        """Each output's place in `_by_output`."""
        return (
            places(self.labels.classes, self.earlier_labels.classes)
            if self._has_grown
            else np.arange(self.labels.outputs)
        )

    @property
    def _has_grown(self) -> bool:
        return len(self.labels.classes) > len(self.earlier_labels.classes)

    @property
    def _count_columns(self) -> np.ndarray:
        earlier = self.earlier_labels.classes
        return np.append(places(self.labels.classes, earlier), len(earlier))

    def _by_output(self, rows: Tensor, factor: float) -> Tensor:
        """Two classes share one output, which becomes two when a third class comes."""
        splits = self._has_grown and len(rows) < len(self.earlier_labels.classes)
        return factor * torch.cat([-rows, rows]) if splits else rows

    def _input_weights(self, network: ClassifierNetwork, earlier: ClassifierNetwork) -> dict[str, Tensor]:
        """A new class adds inputs, whose weights start at zero. Where a user's cell hides them, they start afresh."""
        shape, columns = earlier.shape, self._count_columns
        starts = np.arange(shape.embedding_size, shape.embedding_size + shape.evidence_size, columns[-1] + 1)
        inputs = np.r_[: shape.embedding_size, np.where(columns < 0, -1, starts[:, None] + columns).ravel()]
        changed, old = {}, earlier.encoder.state_dict(prefix="encoder.")
        for name, fresh in network.encoder.state_dict(prefix="encoder.").items():
            if fresh.shape != old[name].shape:
                reads_inputs = fresh.shape[1:] == inputs.shape and len(fresh) == len(old[name])
                changed[name] = rearranged(old[name], inputs, axis=1) if reads_inputs else fresh
        return changed
