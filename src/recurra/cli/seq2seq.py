"""`train seq2seq`, and `predict` and `evaluate` for its models."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from recurra.cli import output
from recurra.cli.registry import Seq2SeqFlags
from recurra.cli.scores import show_training, unscored
from recurra.data.text.pairs import read_pairs, read_sources, read_training_pairs
from recurra.errors import InputError

if TYPE_CHECKING:  # an exported model runs without torch
    from recurra.tasks.seq2seq.model import Seq2Seq

_LINE_BREAK = re.compile(r"[\r\n]+")


def train(model: Seq2Seq, data: list[Path], valid: Path | None, flags: Seq2SeqFlags, notes: list[str]) -> None:
    if flags.references and not valid:
        raise InputError("--references names the targets of --valid. Give the training targets after their sources.")
    pairs = read_training_pairs(data, flags, notes, getattr(model, "columns_", {}))
    held = read_pairs(valid, flags.references, flags, notes, pairs.columns) if valid else None
    model.fit(pairs.sources, pairs.targets, valid=(held.sources, held.targets) if held else None)
    model.columns_ = pairs.columns


def summary(model: Seq2Seq) -> RenderableType:
    return show_training(model, "them", _headline)


def predict(model: Seq2Seq, data: Path | None, flags: Seq2SeqFlags, notes: list[str]) -> str:
    """A line for each source or, with --n-best, a row of CSV for each of its outputs."""
    sources = read_sources(data, flags, notes, model.columns_)
    found = model.n_best(sources, flags.n_best or 1, **_search(flags))
    _note_long_sources(model, sources, notes)
    if flags.n_best is None:
        return "".join(_LINE_BREAK.sub(" ", outputs[0].text) + "\n" for outputs in found)
    rows = [
        [str(number), str(rank), f"{score:.4f}", text]
        for number, outputs in enumerate(found, 1)
        for rank, (text, score) in enumerate(outputs, 1)
    ]
    return output.rows_to_csv([["source", "rank", "score", "output"], *rows])


def evaluate(
    model: Seq2Seq, data: Path, flags: Seq2SeqFlags, notes: list[str]
) -> tuple[dict[str, Any], RenderableType]:
    pairs = read_pairs(data, flags.references, flags, notes, model.columns_)
    scores = model.evaluate(pairs.sources, pairs.targets, **_search(flags))
    _note_long_sources(model, pairs.sources, notes)
    return scores, Text(f"Scores: {_headline(scores)}.\nsacreBLEU: {scores['bleu_signature']}")


def inspected(model: Seq2Seq, data: Path, flags: Seq2SeqFlags, notes: list[str]) -> dict[str, Any]:
    try:
        pairs = read_pairs(data, flags.references, flags, notes, model.columns_)
    except InputError as error:
        if flags.label or flags.references:
            raise
        notes[:] = [unscored(error)]
        return {"examples": read_sources(data, flags, notes, model.columns_)}
    return {"data": (pairs.sources, pairs.targets)}


def _search(flags: Seq2SeqFlags) -> dict[str, Any]:
    return {"beam_size": flags.beam_size, "length_penalty": flags.length_penalty}


def _note_long_sources(model: Seq2Seq, sources: list[str], notes: list[str]) -> None:
    if count := model.count_long(sources):
        notes.append(f"Longer than any in training, so parts may be lost: {count:,} of the sources.")


def _headline(scores: dict[str, Any]) -> str:
    return (
        f"BLEU {scores['bleu']:.1f}, chrF {scores['chrf']:.1f}, exact match {scores['exact_match']:.1%}"
        f" on {scores['pairs']:,} pairs"
    )
