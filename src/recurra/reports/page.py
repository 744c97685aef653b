"""The one page shell, which turns blocks into a file that needs no network and runs no script."""

import re
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from recurra import __version__
from recurra.files import PathLike, atomic_write, check_replaceable
from recurra.reports.blocks import Block, Section

_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last reorder what follows them


def write_page(path: PathLike, title: str, opening: Sequence[Block], sections: Sequence[Section | None]) -> None:
    check_page_path(path)
    pages = Environment(
        loader=PackageLoader("recurra.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"kind": lambda block: type(block).__name__, "cut": cut, "colour": _colour}
    page = pages.get_template("page.html").render(
        title=title, opening=opening, sections=list(filter(None, sections)), version=__version__
    )
    with atomic_write(path) as file:
        file.write(_UNSEEN.sub("\ufffd", page).encode(errors="replace"))


def check_page_path(path: PathLike) -> None:
    check_replaceable(path, ".html", _is_page)


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(100).lstrip().lower().startswith(b"<!doctype html")


def cut(text: object, length: int = 40) -> str:
    whole = str(text)
    return whole if len(whole) <= length else whole[: length - 1] + "…"


def _colour(shade: float) -> str:
    """Light enough at its darkest for dark text to be read on it."""
    return f"{'#3d8bf2' if shade > 0 else '#f28a30'}{round(215 * min(1.0, abs(shade))):02x}"
