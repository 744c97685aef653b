"""The best path through a linear-chain CRF. It stands apart from `nn` because exported taggers run without torch."""

import numpy as np

from recurra.jit import compiled


@compiled()
def viterbi(scores: np.ndarray, transitions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """scores (batch, steps, tags) and transitions (tags + 1, tags + 1) to tags (batch, steps), zero past a length."""
    edge = tags = scores.shape[2]
    paths, best = np.zeros(scores.shape[:2], np.int64), np.empty(scores.shape[1:])
    for row, length in enumerate(lengths):
        for step in range(length):
            for tag in range(tags):
                best[step, tag] = transitions[edge, tag] if step == 0 else -np.inf
            for before in range(tags if step else 0):
                for tag in range(tags):
                    best[step, tag] = max(best[step, tag], best[step - 1, before] + transitions[before, tag])
            for tag in range(tags):
                best[step, tag] += scores[row, step, tag]
        after = edge
        for step in range(length - 1, -1, -1):  # finding each predecessor again is cheaper than recording them all
            after = paths[row, step] = np.argmax(best[step] + transitions[:tags, after])
    return paths
