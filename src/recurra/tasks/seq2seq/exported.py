"""An exported sequence-to-sequence model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recurra.data.text.ragged import Ragged
from recurra.export.file import Exported
from recurra.export.session import Session, next_state
from recurra.tasks.exported import OnnxModel
from recurra.tasks.seq2seq.encoding import PairEncoder
from recurra.tasks.seq2seq.predicting import Lengths, Translating


@dataclass(frozen=True)
class _Engine:
    encoder: Session
    decoder: Session

    def decoding(self, sources: Ragged) -> "_Decoding":
        return _Decoding(self.decoder, self.encoder.run({"ids": sources.padded(), "lengths": sources.lengths}))


class _Decoding:
    def __init__(self, decoder: Session, encoded: dict[str, np.ndarray]) -> None:
        self.decoder, self.state = decoder, next_state(encoded)
        self.context = {name: array for name, array in encoded.items() if name in decoder.inputs}

    def step(self, tokens: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        outputs = self.decoder.run({"tokens": tokens, **self.context, **self.state})
        self.state, chances = next_state(outputs), outputs["log_probabilities"]
        return chances if len(wanted) == len(chances) else chances[wanted]

    def largest(self, chances: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For a usual beam, a pass for each place is several times faster than a partition."""
        rows, values, columns = np.arange(len(chances)), [], []
        for _ in range(count):
            columns.append(best := chances.argmax(1))
            values.append(chances[rows, best])
            chances[rows, best] = -np.inf
        return np.stack(values, 1), np.stack(columns, 1)

    def keep(self, sources: np.ndarray | None, beams: np.ndarray) -> None:
        if sources is not None:
            self.context = {name: array[sources] for name, array in self.context.items()}
        self.state = {name: array.take(beams, -2) for name, array in self.state.items()}


class OnnxSeq2Seq(OnnxModel, Translating):
    def _restore(self, state: dict[str, Any], exported: Exported) -> None:
        if exported.encoder is None:
            raise ValueError("There is no encoder")
        self._encoder, self._lengths = PairEncoder.from_state(state["encoder"]), Lengths(**state["lengths"])
        self._network = _Engine(exported.encoder, exported.graph)
