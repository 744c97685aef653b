"""Sources and their targets, from a table or from two files whose lines match."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recurra.data.decoding import format_suffix
from recurra.data.text.documents import holds_table
from recurra.data.text.lines import is_stdin, read_lines
from recurra.data.text.options import PairFileOptions
from recurra.errors import InputError


@dataclass
class TextPairs:
    """`columns` says where they were: a table's columns, or the suffixes of two files."""

    sources: list[str]
    targets: list[str]
    columns: dict[str, Any] = field(default_factory=dict)


def read_training_pairs(
    paths: list[Path], options: PairFileOptions, notes: list[str], usual: dict[str, Any] | None = None
) -> TextPairs:
    """One table or several, or a file of sources and a file of targets."""
    if len(paths) == 2 and not all(holds_table(path, options, "\t") for path in paths):
        return _read_parallel(paths[0], paths[1], options, notes)
    parts = [read_pairs(paths[0], None, options, notes, usual or {})]
    parts += [read_pairs(path, None, options, notes, parts[0].columns) for path in paths[1:]]
    sources, targets = [text for p in parts for text in p.sources], [text for p in parts for text in p.targets]
    return TextPairs(sources, targets, parts[0].columns)


def read_pairs(
    path: Path, references: Path | None, options: PairFileOptions, notes: list[str], usual: dict[str, Any]
) -> TextPairs:
    """`usual` is the training data's `columns`: after train.de and train.en, val.de brings val.en with it."""
    if references is not None:
        return _read_parallel(path, references, options, notes)
    suffixes = usual.get("suffixes", ())
    if (own := format_suffix(path)) in suffixes:
        before, _, after = path.name.rpartition(own)
        sources, targets = (path.with_name(before + suffix + after) for suffix in suffixes)
        if sources.is_file() and targets.is_file():
            notes.append(f"Took the sources from {sources} and the targets from {targets}.")
            return _read_parallel(sources, targets, options, notes)
    if not holds_table(path, options, "\t,;|"):
        raise InputError(
            f"{path} is not a table of sources and targets. If the targets have a file of their own, name it too:"
            " after the sources to train on, or else with --references."
        )
    from recurra.data.text.pair_columns import pair_columns  # pandas is slow to import

    (source_texts, target_texts), columns = pair_columns(path, options, notes, usual, sides=2)
    return TextPairs(source_texts, target_texts, columns)


def read_sources(path: Path | None, options: PairFileOptions, notes: list[str], usual: dict[str, Any]) -> list[str]:
    """A table's column of sources, or else each line, empty ones too."""
    if path is None or is_stdin(path):
        if options.text or options.separator:
            raise InputError("Standard input is read as one source a line. To read a table, name its file.")
    elif holds_table(path, options, "\t" if "text" in usual else ""):
        from recurra.data.text.pair_columns import pair_columns

        return pair_columns(path, options, notes, usual, sides=1)[0][0]
    return read_lines(path, options.encoding, notes)


def _read_parallel(source_path: Path, target_path: Path, options: PairFileOptions, notes: list[str]) -> TextPairs:
    sources, targets = (read_lines(path, options.encoding, notes) for path in (source_path, target_path))
    shared = min(len(sources), len(targets))
    if "".join(sources[shared:] + targets[shared:]).strip():  # blank lines at the end shift nothing
        raise InputError(
            f"{source_path} has {len(sources):,} lines but {target_path} has {len(targets):,}."
            " Each line of one must match the same line of the other."
        )
    while shared and not (sources[shared - 1] + targets[shared - 1]).strip():
        shared -= 1
    suffixes = [format_suffix(source_path), format_suffix(target_path)]
    tell_apart = all(suffixes) and suffixes[0] != suffixes[1]
    return TextPairs(sources[:shared], targets[:shared], {"suffixes": suffixes} if tell_apart else {})
