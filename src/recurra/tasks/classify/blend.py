"""Weighs the votes of the classifier's parts on held-out texts, which also calibrates its probabilities."""

import numpy as np

from recurra.tasks.classify.labels import softmax

_NEWTON_STEPS = 12


def fit_blend(
    votes: np.ndarray, targets: np.ndarray, weights: np.ndarray, usual: np.ndarray, *, exclusive: bool
) -> np.ndarray:
    """The factors on `votes`, shaped (texts, outputs, voters), whose sum as logits best predicts `targets`.

    A normal prior around the `usual` factors keeps a small held-out set from pulling them far.
    """
    votes, voters = votes.astype(np.float64), len(usual)
    if not exclusive:  # each yes-or-no output is a choice between a logit of 0 and its own
        votes = np.stack([np.zeros_like(votes), votes], axis=2).reshape(-1, 2, voters)
        weights = np.broadcast_to(weights, targets.shape)
        targets = np.stack([1 - targets, targets], axis=2).reshape(-1, 2)
    weights = weights.reshape(-1, 1) / weights.mean()
    precision = 1 / (0.4 * usual.clip(min=0.5)) ** 2

    def cost(factors: np.ndarray) -> float:
        log_loss = -np.sum(weights * targets * np.log(softmax(votes @ factors) + 1e-300))
        return log_loss + precision @ (factors - usual) ** 2 / 2

    factors = usual.astype(np.float64)
    for _ in range(_NEWTON_STEPS):
        chances = softmax(votes @ factors)
        centred = (votes - chances[:, None] @ votes).reshape(-1, voters)
        gradient = precision * (factors - usual) - (weights * targets).ravel() @ centred
        hessian = np.diag(precision) + centred.T @ ((weights * chances).reshape(-1, 1) * centred)
        step, before = np.linalg.solve(hessian, gradient), cost(factors)
        while np.abs(step).max() > 1e-4 and cost(factors - step) > before:
            step /= 2
        if np.abs(step).max() <= 1e-4:
            break
        factors -= step
    return factors
