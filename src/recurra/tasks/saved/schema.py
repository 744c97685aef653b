"""A small language for what a JSON value must look like.

| A schema that is | takes |
| --- | --- |
| a type, or None | a value of just that type, so `int` takes no bool |
| a range | a whole number in it |
| a set | one of its members |
| a tuple | what any of its schemas takes |
| a list of one schema | a list of what that takes |
| a dict | an object with those fields, and any others; a name that ends in "?" may be absent |
| a function | a value for which it is true |
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recurra import limits


class Mismatch(ValueError):
    """A part of a model file that no Recurra writes."""


def require(holds: Any, part: str) -> None:
    if not holds:
        raise Mismatch(part)


def check(value: Any, schema: Any, part: str) -> None:
    if isinstance(schema, dict):
        require(isinstance(value, dict), part)
        for name, inner in schema.items():
            if (field := name.removesuffix("?")) in value:
                check(value[field], inner, f"{part}.{field}")
            else:
                require(field != name, f"{part}.{field}")
    elif isinstance(schema, list):
        require(isinstance(value, list), part)
        if isinstance(schema[0], type):  # a vocabulary is long
            require(set(map(type, value)) <= {schema[0]}, part)
        else:
            for item in value:
                check(item, schema[0], part)
    elif isinstance(schema, tuple):
        require(any(fits(value, choice) for choice in schema), part)
    elif isinstance(schema, range):
        require(type(value) is int and value in schema, part)
    elif isinstance(schema, set):
        require(any(type(value) is type(member) and value == member for member in schema), part)
    elif schema is None or isinstance(schema, type):
        require(type(value) is (schema or type(None)), part)
    else:
        require(schema(value), part)


def fits(value: Any, schema: Any) -> bool:
    try:
        check(value, schema, "")
    except Mismatch:
        return False
    return True


def between(least: float, most: float) -> Callable[[Any], bool]:
    """NumPy takes a larger whole number for an object."""
    whole = up_to(limits.WHOLE_NUMBER, least=-limits.WHOLE_NUMBER)
    return lambda value: (type(value) is float or fits(value, whole)) and least <= value <= most


def up_to(most: int, least: int = 1) -> range:
    return range(least, most + 1)


def row(*schemas: Any) -> Callable[[Any], bool]:
    """A list with one item for each schema."""
    return lambda value: isinstance(value, list) and len(value) == len(schemas) and all(map(fits, value, schemas))


def some(schema: Any, most: float = math.inf) -> Callable[[Any], bool]:
    """A list that is not empty."""
    return lambda value: fits(value, [schema]) and 0 < len(value) <= most


def named(schema: Any) -> Callable[[Any], bool]:
    """An object with any names."""
    return lambda value: isinstance(value, dict) and fits(list(value.values()), [schema])


COUNT = up_to(limits.WHOLE_NUMBER, least=0)
POSITIVE = up_to(limits.WHOLE_NUMBER)
NUMBER = between(-1e300, 1e300)
FIGURE = (float, COUNT, None)  # a measurement, which may be absent or not finite
SHARE = between(0, 1)
LAYERS = up_to(limits.LAYERS)


def check_array(arrays: Mapping[str, np.ndarray], name: str, dtype: type, *shape: int) -> None:
    require(name in arrays and arrays[name].dtype == dtype and arrays[name].shape == shape, name)
