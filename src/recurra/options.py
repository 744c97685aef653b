"""Declaring an option once, for the constructor, validation, the model file and the command line."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from recurra import limits
from recurra.errors import InputError

REQUIRED: Any = MISSING

_KIND_NAMES = {bool: "True or False", int: "a whole number", float: "a number", str: "text", Path: "a path"}


@dataclass(frozen=True)
class Rule:
    """An option's help text and the values it allows. Bounds apply to numbers and choices to text."""

    help: str
    choices: Sequence[str] = ()
    at_least: float | None = None
    at_most: float = math.inf
    above: float | None = None
    below: float | None = None
    most_values: float = math.inf  # of an option that takes several
    commands: Sequence[str] = ()  # the commands that offer it as a flag, if not all do

    def broken_by(self, value: Any) -> str | None:
        if isinstance(value, str):
            return f"one of {', '.join(self.choices)}" if self.choices and value not in self.choices else None
        if not isinstance(value, Real):
            return None
        number = int(value) if isinstance(value, Integral) else float(value)
        if isinstance(number, float) and not math.isfinite(number):
            return "finite"
        if number > (most := min(self.at_most, limits.WHOLE_NUMBER if isinstance(number, int) else math.inf)):
            return f"at most {most:,}"
        if self.at_least is not None and number < self.at_least:
            return f"at least {self.at_least:,}"
        if self.above is not None and number <= self.above:
            return f"above {self.above:,}"
        if self.below is not None and number >= self.below:
            return f"below {self.below:,}"
        return None


def option(default: Any, help: str, **rule: Any) -> Any:
    """A dataclass field that is an option. `rule` takes the fields of `Rule`."""
    return field(default=default, metadata={"rule": Rule(help, **rule)})


def check_options(group: Any) -> None:
    """Raise InputError for the first option of a dataclass whose value has the wrong type or breaks its rule.

    NumPy's scalars, as a grid search hands out, become Python's. A group whose options bound one another defines
    `_check_together`.
    """
    hints = get_type_hints(type(group))
    for declared in fields(group):
        value, hint = getattr(group, declared.name), hints[declared.name]
        if getattr(value, "shape", None) == () and hasattr(value, "item"):
            vars(group)[declared.name] = value = value.item()
        if not _has_type(value, hint):
            raise InputError(f"{declared.name} must be {_describe(hint)}, not {value!r:.60}.")
        rule = declared.metadata.get("rule", Rule(""))
        limits.refuse_over(len(values := as_tuple(value)), rule.most_values, f"{declared.name} has {{}} values")
        for item in values:
            if wanted := rule.broken_by(item):
                raise InputError(f"{declared.name} must be {wanted}, not {item!r:.60}.")
    if hasattr(group, "_check_together"):
        group._check_together()


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The values of an option that takes none, one or several."""
    if value is None:
        return ()
    return tuple(value) if _is_several(value) else (value,)


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The members of a union type, or the type alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _is_several(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _has_type(value: Any, hint: Any) -> bool:
    return any(_has_plain_type(value, kind) for kind in alternatives(hint))


def _has_plain_type(value: Any, kind: Any) -> bool:
    if get_origin(kind) in (Sequence, list, tuple):
        return _is_several(value) and all(_has_type(item, get_args(kind)[0]) for item in value)
    if kind in (int, float):
        return isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if kind is bool:
        return isinstance(value, Integral | bool) and value in (0, 1)
    if kind is Path:
        return isinstance(value, str | os.PathLike)
    return kind is Any or isinstance(value, get_origin(kind) or kind)


def _describe(hint: Any) -> str:
    names = [
        f"a list, each {_describe(get_args(kind)[0])}"
        if get_origin(kind) in (Sequence, list, tuple)
        else _KIND_NAMES.get(kind, f"a {getattr(kind, '__name__', kind)}".lower())
        for kind in alternatives(hint)
        if kind is not NoneType
    ]
    return " or ".join(names)
