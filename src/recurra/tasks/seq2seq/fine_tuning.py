"""A fitted encoder and decoder, with room for the tokens of new pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.vocabulary import SPECIALS, UNK, Vocabulary
from recurra.tasks.inheritance import inherit, lengthened, places, rearranged
from recurra.tasks.seq2seq.encoding import MOST_WORDS, PairEncoder
from recurra.tasks.seq2seq.network import Seq2SeqNetwork
from recurra.tasks.words.growth import extended, with_new_characters


def grown_encoder(
    earlier: PairEncoder, sources: Sequence[str], targets: Sequence[str], most: int | None
) -> PairEncoder:
    target = _grown(earlier.target, targets, most)
    source = _grown(earlier.source, sources, most and most + len(earlier.target.vocabulary.words))
    return PairEncoder.sharing(source, target)


def hand_on(network: Seq2SeqNetwork, encoder: PairEncoder, earlier: Seq2SeqNetwork, was: PairEncoder) -> None:
    """The targets' tokens come first, so a new one moves those that only sources use."""
    rows = places(encoder.source.vocabulary.words, was.source.vocabulary.words)
    rows = np.r_[: len(SPECIALS), np.where(rows < 0, -1, rows + len(SPECIALS))]
    changed = {
        "embedding": rearranged(earlier.embedding, rows, earlier.embedding[UNK]),
        "output_bias": lengthened(earlier.output_bias, network.shape.target_tokens, earlier.output_bias.min()),
    }
    inherit(network, earlier, changed)


def _grown(pipeline: TextPipeline, texts: Sequence[str], most: int | None) -> TextPipeline:
    if pipeline.subwords:
        return with_new_characters(pipeline, texts)
    candidates = Vocabulary.commonest(pipeline.split(texts), MOST_WORDS)
    return replace(pipeline, vocabulary=extended(pipeline.vocabulary, candidates, most))
