"""Checks on the lists that users pass to the text tasks."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recurra.errors import InputError


def as_list(items: Any, wanted: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"{wanted}, not {items!r:.40}.")
    return list(items)


def as_texts(texts: Any) -> list[str]:
    if getattr(texts, "ndim", 1) == 2:
        if texts.shape[1] != 1:
            raise InputError(f"texts must be one column of text, not a table of {texts.shape[1]} columns.")
        texts = np.asarray(texts)[:, 0]
    texts = as_list(texts, "texts must be a list of strings")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"The text at index {index:,} is {text!r:.40}, not a string. Use '' for a missing text.")
    return texts


def as_pair(valid: Any, parts: str, name: str = "valid") -> tuple[Any, Any]:
    if not isinstance(valid, tuple | list) or len(valid) != 2:
        raise InputError(f"{name} must be a pair: ({parts}).")
    return valid[0], valid[1]
