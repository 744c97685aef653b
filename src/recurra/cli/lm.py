"""`train lm` and `generate`, and `predict` and `evaluate` for language models."""

from __future__ import annotations

import sys
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from recurra.cli import output
from recurra.cli.registry import LanguageModelFlags
from recurra.cli.scores import show_training
from recurra.data.text.documents import is_table, read_texts
from recurra.data.text.lines import read_lines
from recurra.data.text.options import TextFileOptions
from recurra.errors import InputError
from recurra.tasks.lm.options import Sampling
from recurra.tasks.lm.predicting import LanguageModelling

if TYPE_CHECKING:  # an exported model runs without torch
    from recurra.tasks.lm.model import LanguageModel

_SECONDS_BETWEEN_WRITES = 0.02


def train(
    model: LanguageModel, data: list[Path], valid: Path | None, flags: LanguageModelFlags, notes: list[str]
) -> None:
    model.fit(_text(data, flags, notes), _text([valid], flags, notes) if valid else None, encoding=flags.encoding)


def summary(model: LanguageModel) -> RenderableType:
    shape = model.network_.shape
    what = f"{shape.vocabulary:,} distinct tokens with {shape.layers} × {shape.hidden} {str(model.cell).upper()} units"
    return show_training(model, what, _headline)


def predict(model: LanguageModel, data: Path | None, flags: LanguageModelFlags, notes: list[str]) -> str:
    """Each line's natural-log probability."""
    is_column = is_table(data) or flags.text
    sentences = _column(data, flags, notes) if is_column else read_lines(data, flags.encoding, notes)
    return "".join(f"{score:.4f}\n" for score in model.score(sentences))


def evaluate(
    model: LanguageModel, data: Path, flags: LanguageModelFlags, notes: list[str]
) -> tuple[dict[str, Any], RenderableType]:
    scores = model.evaluate(_text([data], flags, notes), encoding=flags.encoding, notes=notes)
    return scores, f"Scores: {_headline(scores)}."


def inspected(model: LanguageModel, data: Path, flags: LanguageModelFlags, notes: list[str]) -> dict[str, Any]:
    return {"data": _text([data], flags, notes), "encoding": flags.encoding}


def generate(model: Any, prompt: str, sampling: Sampling) -> None:
    """Print the prompt, and then the text as it comes."""
    if not isinstance(model, LanguageModelling):
        raise InputError(f"generate needs a language model, not a {model._task_name()} model. Use predict.")
    pieces = model.stream(prompt, **vars(sampling))
    if unknown := model.unknown_tokens(prompt):
        output.say(f"The model does not know these tokens of the prompt: {', '.join(map(repr, unknown[:10]))}.")
    shown = output.printable if sys.stdout.isatty() else str
    waiting, written = [prompt], 0.0
    for piece in pieces:
        if perf_counter() - written > _SECONDS_BETWEEN_WRITES:  # a write takes as long as a token
            output.write(shown("".join(waiting)))
            waiting, written = [], perf_counter()
        waiting.append(piece)
    output.write(shown("".join(waiting).removesuffix("\n") + "\n"))


def _text(paths: list[Path], flags: LanguageModelFlags, notes: list[str]) -> list[Path] | list[str]:
    """The files themselves, which the model reads a block at a time, or else the texts of their tables."""
    if flags.text or any(map(is_table, paths)):
        return [text for path in paths for text in _column(path, flags, notes)]
    return paths


def _column(path: Path | None, flags: LanguageModelFlags, notes: list[str]) -> list[str]:
    return read_texts(path, TextFileOptions(text=flags.text, encoding=flags.encoding), notes)


def _headline(scores: dict[str, Any]) -> str:
    unknown = f", {scores['unknown_tokens'] / scores['tokens']:.1%} of them <unk>" if scores["unknown_tokens"] else ""
    figures = f"perplexity {scores['perplexity']:,.2f} ({scores['nats']:.3f} nats, {scores['bits']:.3f} bits)"
    return f"{figures} on {scores['tokens']:,} tokens{unknown}"
