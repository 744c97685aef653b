"""`train tag`, and `predict` and `evaluate` for its models."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import RenderableType

from recurra.cli.registry import TagFlags
from recurra.cli.scores import show_scores, show_training, unscored
from recurra.data.decoding import format_suffix
from recurra.data.text.conll import Conll, is_columns
from recurra.data.text.lines import is_stdin, read_lines
from recurra.data.text.splitting import split_texts
from recurra.errors import InputError

if TYPE_CHECKING:  # an exported model runs without torch
    from recurra.tasks.tag.tagger import Tagger

_COLUMN_FILES = re.compile(r"\.(conll.*|iob2?|bio|bioes|bmes)")


class _Tagged(NamedTuple):
    data: tuple[list[list[str]], list[list[str]]]  # sentences, and their tags
    columns: dict[str, Any]  # that held them


def train(model: Tagger, data: list[Path], valid: Path | None, flags: TagFlags, notes: list[str]) -> None:
    usual = getattr(model, "columns_", {})  # of a model being fine-tuned
    parts = [_read_tagged(path, flags, notes, usual) for path in data]
    sentences, tags = ([row for part in parts for row in part.data[side]] for side in range(2))
    model.fit(sentences, tags, valid=_read_tagged(valid, flags, notes, usual).data if valid else None)
    model.columns_ = parts[0].columns


def summary(model: Tagger) -> RenderableType:
    what = f"{len(model.tags_):,} tags ({', '.join(model.tags_[:5])}{', ...' * (len(model.tags_) > 5)})"
    return show_training(model, what, _headline)


def predict(model: Tagger, data: Path | None, flags: TagFlags, notes: list[str]) -> str:
    """A CoNLL file comes back with its tags. Lines that hold a sentence each come back as a word and a tag a line."""
    lines = read_lines(data, flags.encoding, notes)
    if not flags.tokenize and _is_conll(model, data, lines, flags):
        conll, text, label = _parse(lines, data, flags, model.columns_)
        return conll.with_tags(model.predict(conll.words(text)), label, text)
    tokens = split_texts(lines, "word" if flags.tokenize else "space")
    sentences = [tokens[row] for row in range(len(tokens))]
    tagged = zip(sentences, model.predict(sentences), strict=True)
    return "".join("".join(map("{}\t{}\n".format, words, tags)) + "\n" for words, tags in tagged)


def evaluate(model: Tagger, data: Path, flags: TagFlags, notes: list[str]) -> tuple[dict[str, Any], RenderableType]:
    scores = model.evaluate(*_read_tagged(data, flags, notes, model.columns_).data)
    return scores, show_scores(scores, f"Scores: {_headline(scores)}")


def inspected(model: Tagger, data: Path, flags: TagFlags, notes: list[str]) -> dict[str, Any]:
    lines = read_lines(data, flags.encoding, notes)
    if not _is_conll(model, data, lines, flags):
        notes.append(unscored(f"{_name(data)} has a sentence a line, and no tags."))
        return {"examples": lines}
    conll, text, label = _parse(lines, data, flags, model.columns_)
    return {"data": (conll.words(text), conll.tags(label, text))}


def _is_conll(model: Tagger, data: Path | None, lines: list[str], flags: TagFlags) -> bool:
    is_named_so = flags.text or flags.label or _COLUMN_FILES.fullmatch(format_suffix(data))
    return bool(is_named_so) or is_columns(lines, model.tags_)


def _read_tagged(path: Path, flags: TagFlags, notes: list[str], usual: dict[str, Any]) -> _Tagged:
    conll, text, label = _parse(read_lines(path, flags.encoding, notes), path, flags, usual)
    columns = {"text": conll.remembered(text), "label": conll.remembered(label)}
    return _Tagged((conll.words(text), conll.tags(label, text)), columns)


def _parse(
    lines: list[str], path: Path | None, flags: TagFlags, usual: dict[str, Any]
) -> tuple[Conll, str | None, str | None]:
    """The file, and its columns of words and tags: those that the flags name, or else those of the training file."""
    conll = Conll.parse(lines, _name(path))
    text, label = (_column(getattr(flags, role)) or conll.recalled(usual.get(role)) for role in ("text", "label"))
    return conll, text, label


def _column(given: Sequence[str]) -> str | None:
    if len(given) > 1:
        raise InputError("A tagger takes one --text column and one --label column.")
    return given[0] if given else None


def _name(path: Path | None) -> str:
    return "the input" if is_stdin(path) else str(path)


def _headline(scores: dict[str, Any]) -> str:
    spans = f", span F1 {scores['span_f1']:.3f}" if "span_f1" in scores else ""
    return f"accuracy {scores['accuracy']:.2%} on {scores['tokens']:,} tokens{spans}"
