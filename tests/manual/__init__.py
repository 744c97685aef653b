"""The README, the pages of docs/ and the scripts of examples/, taken apart."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = sorted((ROOT / "examples").glob("*.py"))

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    line: int  # of the page, before the code


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    text = text_of(page)
    return [Block(found[1], found[2], text.count("\n", 0, found.start(2))) for found in _BLOCK.finditer(text)]


def prose_of(page):
    return _BLOCK.sub("", text_of(page))


def spans_of(page):
    """What the prose sets as `code`."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_of(code):
    """The words of each line of a shell block."""
    return [words for line in code.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def usages_of(script):
    """The commands in a script's docstring, without what is optional and the remarks beside them."""
    lines = re.findall(r"^(?:usage:| +) (python examples/.*?)(?: \[.*|  .*)?$", text_of(script), re.MULTILINE)
    return commands_of("\n".join(lines))
