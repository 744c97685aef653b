"""Numbers and training runs in words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from recurra.phrases import counted

if TYPE_CHECKING:  # an exported model runs without torch
    from recurra.training import History

_SIGNS = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})


def number(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with no exponent at everyday sizes."""
    if not math.isfinite(value):
        return "-"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0) if value else 0}f}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is only nearly so."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def visible(token: str) -> str:
    """A token as a label by itself: white space gets a sign, and so does a subword that starts a word."""
    return token.translate(_SIGNS) if token.isspace() else token.replace("▁", "␣")


def training_sentence(history: History) -> str:
    if not history.checks:
        return "No network was trained."
    endings = {
        "time limit": ", ended by the time limit",
        "patience": ", ended early",
        "diverged": ", ended when it diverged",
        "interrupted": ", until it was interrupted",
    }
    return f"Trained for {counted(history.steps, 'step')} in {history.seconds:.1f} s{endings.get(history.stopped, '')}."
