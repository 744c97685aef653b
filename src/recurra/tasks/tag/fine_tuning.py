"""A fitted tagger's network, with room for new words, characters and tags."""

from collections import Counter

import numpy as np
from torch import Tensor

from recurra.data.text.vocabulary import UNK
from recurra.tasks.inheritance import inherit, lengthened, places, rearranged
from recurra.tasks.tag.network import TaggerNetwork

_LEAST_SHARED = 0.05  # of the new words; two tag sets may share a name or two by chance


def tags_to_keep(earlier: list[str], tags: list[list[str]]) -> list[str]:
    """The earlier tags, or none of them if the new data is tagged for something else."""
    counts = Counter(tag for row in tags for tag in row)
    return earlier if sum(counts[tag] for tag in earlier) >= _LEAST_SHARED * counts.total() else []


def hand_on(network: TaggerNetwork, tags: list[str], earlier: TaggerNetwork, kept_tags: list[str]) -> None:
    shape, words, bias = network.shape, earlier.embedding.weight, earlier.output.bias
    rows = places(tags, kept_tags)
    with_edge = np.append(rows, earlier.shape.tags)

    def between_tags(matrix: Tensor) -> Tensor:
        return rearranged(rearranged(matrix, with_edge), with_edge, axis=1)

    changed = {
        "embedding.weight": lengthened(words, shape.words, words[UNK]),
        "output.weight": rearranged(earlier.output.weight, rows),
        "output.bias": rearranged(bias, rows, bias.min()),
        "crf.transitions": between_tags(earlier.crf.transitions),
        "crf.allowed": network.crf.allowed | between_tags(earlier.crf.allowed).cpu(),
    }
    if earlier.speller:
        characters = earlier.speller.embedding.weight
        changed["speller.embedding.weight"] = lengthened(characters, shape.characters, characters[UNK])
    inherit(network, earlier, changed)
