"""What the page is given, and what a task tells it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.nn import Module

from recurra.reports.blocks import Section
from recurra.reports.sections.architecture import Part

FLOW_SEQUENCES, FLOW_TOKENS = 16, 256
MOST_STEPS = 1_000  # of a longer input, only the last are run


@dataclass(frozen=True)
class Given:
    """`data` has the right answers, and `examples` are inputs to show. `source` is what to call the data."""

    data: Any
    examples: Sequence[Any]
    source: str
    start: Any
    encoding: str | None


@dataclass(frozen=True)
class Probe:
    """`run` takes some input through the model's networks, and `sentence` says what input that is."""

    run: Callable[[], object]
    sentence: str


@dataclass(frozen=True)
class View:
    """The keys of `units` and `labels` are the beginnings of layers' names; the first that fits counts."""

    title: str
    summary: str  # how the parts fit together
    networks: Module
    headline: Sequence[tuple[str, str]]
    sections: Sequence[Section | None]
    flow: Probe
    units: Mapping[str, str]  # what one step reads
    heat: Probe
    labels: Mapping[str, Sequence[str]]  # of each step of the heat maps' input; a layer without any is left out
    caveat: str = ""  # how the model sees further than its layers' memory
    warnings: Sequence[str] = ()
    restart: str = "a second run"
    other_parts: Sequence[Part] = field(default_factory=list)  # those that no gradient sets
    shows_last_steps: bool = False
