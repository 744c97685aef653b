"""Span tags such as B-PER, in the BIO, IOB1, BIOES, BILOU and BMES schemes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

_SPAN_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?")
_SYNONYMS = {"M": "I", "L": "E", "U": "S"}
_OUTSIDE = ("O", "")


def are_span_tags(tags: Iterable[str]) -> bool:
    others = set(tags) - {"O"}
    return all(map(_SPAN_TAG.fullmatch, others)) and any(tag[0] in "BI" for tag in others)


def spans(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """(type, start, end). As in the CoNLL scorer, an inside tag that continues nothing opens a span."""
    start = 0
    for at, (before, after) in enumerate(pairwise([*map(_parts, tags), _OUTSIDE]), 1):
        if not _continues(before, after):
            if before != _OUTSIDE:
                yield before[1] or "span", start, at
            start = at


def allowed_transitions(tags: Sequence[str], seen: Iterable[tuple[int, int]]) -> np.ndarray:
    """Which tag may follow which; the extra last row and column are a sentence's start and end.

    A transition is allowed if it is well formed, or if `seen`, the training data's, has one of the same kind.
    """
    if not are_span_tags(tags):
        return np.ones((len(tags) + 1, len(tags) + 1), bool)
    parts = [*map(_parts, tags), _OUTSIDE]
    kinds_seen = {_kind(parts[before], parts[after]) for before, after in seen}
    marks_ends = any(role == "E" for role, _ in parts)

    def is_allowed(before: tuple[str, str], after: tuple[str, str]) -> bool:
        must_continue = after[0] in "IE" or (marks_ends and before[0] in "BI")
        return not must_continue or _continues(before, after) or _kind(before, after) in kinds_seen

    return np.array([[is_allowed(before, after) for after in parts] for before in parts])


def _parts(tag: str) -> tuple[str, str]:
    """A tag's role (B, I, E, S or O) and type."""
    match = _SPAN_TAG.fullmatch(tag)
    return (_SYNONYMS.get(match[1], match[1]), match[2] or "") if match else _OUTSIDE


def _continues(before: tuple[str, str], after: tuple[str, str]) -> bool:
    return before[0] in "BI" and after[0] in "IE" and before[1] == after[1]


def _kind(before: tuple[str, str], after: tuple[str, str]) -> tuple[str, str, bool]:
    return before[0], after[0], before[1] == after[1]
