"""An exported classifier."""

from typing import Any

import numpy as np

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import scoring_batches
from recurra.data.text.splitting import Tokens
from recurra.export.file import Exported
from recurra.export.session import Session
from recurra.tasks.classify.labels import Labels
from recurra.tasks.classify.predicting import Classifying
from recurra.tasks.classify.tally import SCORING_FLOATS, Tally
from recurra.tasks.exported import OnnxModel


class _GraphTally(Tally):
    def __init__(self, pipeline: TextPipeline, graph: Session, batch_tokens: int) -> None:
        super().__init__(pipeline)
        self.graph, self.batch_tokens = graph, batch_tokens

    @property
    def threads(self) -> int:
        return self.graph.threads

    def logits(self, tokens: Tokens) -> np.ndarray:
        texts = self.encode(tokens)
        logits = np.empty((len(tokens), self.graph.outputs["logits"].shape[1]), np.float32)
        for rows in scoring_batches(texts.ids.lengths, self.batch_tokens):
            ids = texts.ids.take(rows)
            inputs = {"ids": ids.padded(), "lengths": ids.lengths}
            if self.evidence and self.linear and texts.ngrams is not None:
                inputs["margins"] = self.linear.margins(texts.ngrams, rows)
                if "evidence" in self.graph.inputs:
                    inputs["evidence"] = self.evidence.features(texts.ngrams, rows)
            logits[rows] = self.graph.run(inputs)["logits"]
        return logits


class OnnxTextClassifier(OnnxModel, Classifying):
    def _restore(self, state: dict[str, Any], exported: Exported) -> None:
        self._labels = Labels(state["classes"], state["form"])
        # ONNX Runtime holds every gate of both directions for all steps at once.
        floats = max(shape["evidence_size"] + 8 * shape["hidden_size"] for shape in state["networks"])
        self._voters = _GraphTally(TextPipeline.from_state(state["pipeline"]), exported.graph, SCORING_FLOATS // floats)
        self._voters.restore(state, exported.arrays, self._labels.outputs)
