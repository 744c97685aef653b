"""A tagger's graph: each tag's score at each word. The CRF's transitions go beside it."""

import numpy as np
from torch import Tensor

from recurra.export.graphs import Function, ragged_lengths
from recurra.tasks.exporting import Contents
from recurra.tasks.tag.encoding import Batch
from recurra.tasks.tag.network import TaggerNetwork
from recurra.tasks.tag.tagger import Tagger

_RULED_OUT = -1e12  # finite, as every array of a file must be


def contents(tagger: Tagger) -> Contents:
    shape = tagger._network.shape

    def run(network: TaggerNetwork, **inputs: Tensor) -> dict[str, Tensor]:
        return {"scores": network(Batch(**inputs))}

    def example(rng: np.random.Generator, batch: int, steps: int, words: int, characters: int) -> dict[str, np.ndarray]:
        return Batch(
            ids=rng.integers(shape.words, size=(batch, steps)),
            lengths=ragged_lengths(rng, batch, steps),
            spelling_rows=rng.integers(words, size=(batch, steps)),
            spellings=rng.integers(shape.characters, size=(words, characters)),
            spelling_lengths=ragged_lengths(rng, words, characters),
        )._asdict()

    return Contents(
        Function(tagger._network, run, example, ["batch", "steps", "words", "characters"]),
        {"transitions": tagger._network.crf.constrained().detach().cpu().numpy().clip(_RULED_OUT)},
    )
