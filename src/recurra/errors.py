"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the user's data or options. The message names the cause and, where there is one, the fix."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, naming the choices nearest to a mistyped name; empty if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), by_folded, n=3)
    return f" Did you mean {' or '.join(repr(by_folded[folded]) for folded in nearest)}?" if nearest else ""
