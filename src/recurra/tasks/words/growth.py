"""A fitted model's vocabulary, grown by the tokens of new data. Earlier tokens keep their ids."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.vocabulary import Vocabulary
from recurra.phrases import counted, listing

_MOST_LISTED = 5


def extended(vocabulary: Vocabulary, candidates: Vocabulary, most: int | None = None) -> Vocabulary:
    """With the candidates that it lacks, in their order, up to `most` words in all."""
    words = list(dict.fromkeys(vocabulary.words + candidates.words))
    return Vocabulary(words if most is None else words[: max(most, len(vocabulary.words))])


def with_new_characters(pipeline: TextPipeline, texts: Iterable[str]) -> TextPipeline:
    """Subwords can spell any new word, once each of its characters is a piece. Other pipelines stay as they are."""
    if not pipeline.subwords:
        return pipeline
    description = json.loads(pipeline.subwords.description)
    pieces = description["model"]["vocab"]
    for character in sorted(set().union(*map(pipeline.normalize, texts))):
        if not character.isspace():
            pieces.setdefault(character, len(pieces))
    grown = replace(pipeline, subwords=type(pipeline.subwords)(json.dumps(description)))
    return grown.with_vocabulary(grown.split([]), None, 1)


def growth_note(new_tokens: int, kind: str = "", now: Sequence[object] = (), before: Sequence[object] = ()) -> str:
    """What fine-tuning added. `now` and `before` are the labels, of a `kind`, in the new data and in the model."""
    note = f"Fine-tuned a fitted model; its vocabulary gained {counted(new_tokens, 'token')}."
    if added := [label for label in now if label not in before]:
        note += f" New {kind}: {listing(map(repr, added), _MOST_LISTED)}."
    if absent := [label for label in before if label not in now]:
        names = listing(map(repr, absent), _MOST_LISTED)
        note += f" These {kind} are not in the new data, so the model will tend to forget them: {names}."
    return note
