"""What was assumed, and the options that were given."""

import reprlib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from recurra.reports.blocks import Aside, Bullets, Section

_BRIEF = reprlib.Repr()  # an option may be a whole table of word vectors
_BRIEF.maxstring = _BRIEF.maxother = 80


def notes_section(model: Any, notes: Sequence[str]) -> Section:
    shown = {option.name: (_brief(getattr(model, option.name)), _brief(option.default)) for option in fields(model)}
    given = [f"{name}={value}" for name, (value, default) in shown.items() if value != default]
    return Section(
        "What was assumed", [notes and Bullets(notes), Aside(f"Options: {type(model).__name__}({', '.join(given)})")]
    )


def _brief(value: Any) -> str:
    """A saved model gives its tuples back as lists."""
    return getattr(value, "__name__", None) or _BRIEF.repr(list(value) if isinstance(value, tuple) else value)
