"""Numba's compiler, as all of Recurra uses it."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit` without the interpreter's lock, and with a cache wherever Numba finds a folder that it may write in."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # a read-only package and home cost a compile each run, and nothing else
            return njit(function, nogil=True, **options)

    return decorate
