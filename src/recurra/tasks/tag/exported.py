"""An exported tagger."""

from typing import Any

import numpy as np

from recurra.export.file import Exported
from recurra.tasks.exported import OnnxModel
from recurra.tasks.tag.encoding import Batch, SentenceEncoder
from recurra.tasks.tag.predicting import Tagging
from recurra.viterbi import viterbi


class OnnxTagger(OnnxModel, Tagging):
    def _restore(self, state: dict[str, Any], exported: Exported) -> None:
        self._encoder, self.tags_ = SentenceEncoder.from_state(state["encoder"]), state["tags"]
        self._graph, size = exported.graph, len(self.tags_) + 1
        self._transitions = exported.arrays["transitions"].astype(np.float64).reshape(size, size)

    def _best_paths(self, batch: Batch) -> np.ndarray:
        # The compiled loop checks no bounds, so the reshapes do.
        scores = self._graph.run(batch._asdict())["scores"].reshape(*batch.ids.shape, len(self.tags_))
        return viterbi(scores.astype(np.float64), self._transitions, batch.lengths)
