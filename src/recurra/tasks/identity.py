"""What tells one fit from another: its options as plain values, and a digest of its data."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from recurra.options import as_tuple


def storable(value: Any) -> Any:
    """An option as JSON can hold it. An object, such as a table of word vectors, has done its work and is dropped."""
    if value is None or isinstance(value, str | Real):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        plain = all(isinstance(item, str | Real) for item in value.values())
        return {str(key): item for key, item in value.items()} if plain else None
    items = as_tuple(value)
    return None if len(items) == 1 and items[0] is value else [storable(item) for item in items]


def comparable(value: Any) -> Any:
    """An option in a form that is the same from Python, from a flag and from a model file. A cell is its name."""
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    plain = storable(sorted(value, key=str) if isinstance(value, set | frozenset) else value)
    return plain if not isinstance(plain, list) or len(plain) > 1 else next(iter(plain), None)


def digest(data: Any) -> str:
    """Of arrays and plain values, in any nest of tuples, dicts and dataclasses."""
    hashed = hashlib.sha256()
    for piece in _pieces(data):
        hashed.update(piece)
    return hashed.hexdigest()


def _pieces(data: Any) -> Iterator[Any]:
    if isinstance(data, Tensor):
        data = data.detach().cpu().numpy()
    if is_dataclass(data):
        data = {field.name: getattr(data, field.name) for field in fields(data)}
    if isinstance(data, np.ndarray):
        yield f"{data.dtype}{data.shape}".encode()
        yield np.ascontiguousarray(data).reshape(-1).view(np.uint8)
    elif isinstance(data, Mapping | tuple):
        for part in data.items() if isinstance(data, Mapping) else data:
            yield from _pieces(part)
    else:
        yield json.dumps(data, default=str).encode()
