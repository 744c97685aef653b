"""What the text tasks' pages share: choosing inputs, spelling tokens, and word pairs over training."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from recurra.data.text.splitting import join_words
from recurra.phrases import counted
from recurra.reports.blocks import Aside, Section
from recurra.reports.charts import GREY, PALETTE, chart, count_along
from recurra.reports.tasks.view import FLOW_SEQUENCES, Given

MOST_EXAMPLES = 6
IF_TRAINED_ON = "Any that the model was trained on flatter it."
_MADE_UP_EXAMPLE = 10


@dataclass(frozen=True)
class Inputs:
    """Rows of tokens to measure the gradient flow on, and one to draw, with words for where each came from."""

    flow: list[list[str]]
    flow_origin: str
    shown: list[str]
    shown_origin: str

    @classmethod
    def choose(
        cls,
        data: list[list[str]],
        examples: list[list[str]],
        given: Given,
        words: Sequence[str],
        length: int,
        noun: str,
    ) -> "Inputs":
        """The user's rows if there are enough, each cut to `length`; otherwise rows made up of `words`."""
        data, examples = ([row[:length] for row in rows if row] for rows in (data, examples))
        invented = "made up of the model's own tokens, drawn at random since no data was given"
        if rows := data or examples * (len(examples) >= FLOW_SEQUENCES // 2):
            flow = sorted(rows, key=len)[len(rows) // 2 :]  # only a long row can show a long memory
            flow = [flow[index] for index in np.unique(np.linspace(0, len(flow) - 1, FLOW_SEQUENCES).astype(int))]
            origin = f"of up to {counted(len(flow[-1]), 'token')} from {given.source if data else 'the examples'}"
        else:
            flow, origin = _made_up(words, min(length, 100)), invented
        flow_origin = f"It was measured on {counted(len(flow), noun)} {origin}."
        if examples:
            return cls(flow, flow_origin, examples[0], "The first example.")
        if data:
            return cls(flow, flow_origin, flow[0], f"A {noun} from {given.source}.")
        return cls(flow, flow_origin, flow[0][:_MADE_UP_EXAMPLE], f"A {noun} {invented}.")


def sample_rows(items: Sequence[Sized], most: int, most_size: float = np.inf) -> list[int]:
    """Random rows in their order, the same every time: at most `most`, and no more than it takes to reach a size."""
    rows = np.random.default_rng(0).permutation(len(items))[:most]
    sizes = np.array([len(items[row]) for row in rows], int)
    return np.sort(rows[sizes.cumsum() - sizes < most_size]).tolist()


def share_of(count: int, total: int, noun: str, source: str) -> str:
    return f"{f'a random {count:,} of ' * (count < total)}the {counted(total, noun)} of {source}"


def spelled(tokens: Sequence[str], unit: str) -> list[str]:
    """Each token with the space that goes before it."""
    if unit in ("char", "bpe"):
        return [token.replace("▁", " ") if unit == "bpe" else token for token in tokens]
    gaps = (
        "\n" not in (before, token) and (unit == "space" or join_words([before, token]) != before + token)
        for before, token in pairwise(tokens)
    )
    return [*tokens[:1], *(" " * gap + token for gap, token in zip(gaps, tokens[1:], strict=True))]


def token_noun(unit: str) -> str:
    return {"char": "character", "bpe": "subword"}.get(unit, "token")


def pairs_section(model: Any) -> Section | None:
    if not model.pair_history_:
        return None
    more = len(model.pair_history_) - len(PALETTE)
    blocks = [
        _pairs_chart("Cosine between the words' embeddings", model, wide=True),
        Aside("Taken before training and at each check of it." + f" {more:,} more pairs are not drawn." * (more > 0)),
    ]
    return Section("Word pairs", blocks)


def _made_up(words: Sequence[str], length: int) -> list[list[str]]:
    """A vocabulary lists its commonest words first, so these come about as often as in real text."""
    whole = [word for word in words if word.startswith("▁") and len(word) > 3]  # among subwords, those most like words
    words = whole if 10 * len(whole) > len(words) else words or ["?"]
    odds = 1 / np.arange(3, len(words) + 3)
    rows = np.random.default_rng(0).choice(len(words), (FLOW_SEQUENCES, length), p=odds / odds.sum())
    return [[words[index] for index in row] for row in rows]


@chart
def _pairs_chart(axes: Axes, model: Any) -> None:
    steps = [0, *(check.step for check in model.history_.checks)]
    axes.axhline(0, color=GREY, linewidth=0.8)
    for (first, second), cosines in list(model.pair_history_.items())[: len(PALETTE)]:
        # Of several networks, the last one trained is the one that was tracked.
        label = f"“{first}” and “{second}”: {cosines[-1]:.2f}"
        axes.plot(steps[-len(cosines) :], cosines, marker="." if len(cosines) <= 30 else "", label=label)
    axes.set_ylim(-1.03, 1.03)
    count_along(axes, "training steps")
