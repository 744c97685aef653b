"""What a page is made of. Every string here is plain text, which page.html escapes; only a chart's SVG is markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # the commands of an exported model use these blocks, and install no page library
    from markupsafe import Markup

Block = Any  # one of the dataclasses below, or a str for a paragraph; None and "" are left out


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Aside:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Callout:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Tiles:
    """Headline figures: each a value, and what it is."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Folded:
    summary: str
    blocks: Sequence[Block]
    is_open: bool = False


@dataclass(frozen=True)
class TextTable:
    headings: list[str]
    rows: list[list[str]]
    labels: int  # how many columns, from the left, hold words rather than numbers
    strong: Sequence[int] = ()  # rows


class Key(NamedTuple):
    """An entry of a legend. `mark` is "line", "dashed", "ring" or "area"."""

    label: str
    colour: str
    mark: str


@dataclass(frozen=True)
class Chart:
    """A wide chart has a second drawing, for narrow screens."""

    caption: str
    drawings: Sequence["Markup"]
    legend: Sequence[Key]


@dataclass(frozen=True)
class Charts:
    """Side by side, where there is room."""

    items: Sequence[Chart | None]


class Shaded(NamedTuple):
    """Text on a colour: blue up to a `shade` of 1, orange down to -1. `tip` shows under the pointer."""

    text: str
    shade: float
    tip: str = ""
    note: str = ""  # in small print below the text


@dataclass(frozen=True)
class Matrix:
    caption: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Shaded]]]


@dataclass(frozen=True)
class Passage:
    caption: str
    words: Sequence[Shaded]
    remark: str = ""


class Picture(NamedTuple):
    """`png` and `scale`, its colours from `low` to `high`, are in base64."""

    name: str
    png: str
    scale: str
    low: str
    high: str


@dataclass(frozen=True)
class Strips:
    """Pictures side by side, each with a row of pixels for each label."""

    labels: Sequence[str]
    pictures: Sequence[Picture]
