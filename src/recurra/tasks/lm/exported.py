"""An exported language model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recurra.data.text.pipeline import TextPipeline
from recurra.export.file import Exported
from recurra.export.session import Session, next_state
from recurra.tasks.exported import OnnxModel
from recurra.tasks.lm.lexicon import Lexicon
from recurra.tasks.lm.predicting import LanguageModelling

_MOST_LOGITS = 1 << 22  # in one run's output


class _Engine:
    def __init__(self, graph: Session, vocabulary: int) -> None:
        self.graph, self.window_tokens = graph, int(np.clip(_MOST_LOGITS // vocabulary, 128, 4_096))

    def reader(self) -> "_Reader":
        return _Reader(self)

    def losses(self, ids: np.ndarray, state: Any, lengths: np.ndarray, scored: np.ndarray) -> tuple[np.ndarray, Any]:
        chances, state = self.read(ids[:, :-1], state, lengths)
        spans, places = np.nonzero(scored)
        return -chances[spans, places, ids[spans, places + 1]], state

    def read(self, ids: np.ndarray, state: Any, lengths: np.ndarray) -> tuple[np.ndarray, Any]:
        outputs = self.graph.run({"ids": ids, "lengths": lengths, **(state or self.graph.zero_state(len(ids)))})
        return outputs["log_probabilities"], next_state(outputs)


class _Reader:
    def __init__(self, engine: _Engine) -> None:
        self.engine, self.state = engine, None

    def logits_after(self, tokens: Sequence[int]) -> np.ndarray:
        for start in range(0, len(tokens), size := self.engine.window_tokens):
            ids = np.array([tokens[start : start + size]])
            chances, self.state = self.engine.read(ids, self.state, np.array(ids.shape[1:]))
        return chances[0, -1]


class OnnxLanguageModel(OnnxModel, LanguageModelling):
    def _restore(self, state: dict[str, Any], exported: Exported) -> None:
        self._lexicon = Lexicon(TextPipeline.from_state(state["pipeline"]))
        self.network_ = _Engine(exported.graph, len(self.tokens_))
