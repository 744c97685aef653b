"""Telling an ONNX file from a saved model, with no import that would slow the command line."""

from pathlib import Path

from recurra.files import PathLike, check_replaceable


def check_export_path(path: PathLike) -> None:
    check_replaceable(path, ".onnx", is_onnx)


def is_onnx(path: Path) -> bool:
    """An ONNX file opens with its version's field, then its producer's name or its graph. A saved model cannot."""
    if not (path := path.expanduser()).is_file():
        return False
    with path.open("rb") as file:
        head = file.read(9)
    return head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x3a") and head[4:] != b"\0\0\0\0{"
