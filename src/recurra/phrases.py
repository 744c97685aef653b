"""Counts and lists in words, for messages and pages."""

from collections.abc import Iterable


def listing(names: Iterable[object], limit: int = 15) -> str:
    shown = [f"{name!s:.60}" for name in names]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"
