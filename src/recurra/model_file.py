"""The model file: one safetensors file, whose metadata holds a versioned JSON description. It contains no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from recurra import __version__, limits
from recurra.errors import InputError
from recurra.export.kind import is_onnx
from recurra.files import PathLike, atomic_write, check_readable

FORMAT_VERSION = 1
_KEY, _CHECKSUM_KEY = "recurra", "recurra_crc32"


def write_model(path: PathLike, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    header = {"format": FORMAT_VERSION, "written_by": __version__, **description}
    text = json.dumps(header, default=_plain_value, separators=(",", ":"))
    escaped_size = len(text) + text.count('"') + text.count("\\")  # the header holds it as a JSON string
    limits.refuse_over(escaped_size, limits.DESCRIPTION_BYTES, "The model's words and names take {} bytes")
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(arrays, metadata={_KEY: text, _CHECKSUM_KEY: _checksum(text, arrays)})
    with atomic_write(path) as file:
        file.write(content)


def read_model(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not (path := check_readable(path)).is_file():
        raise InputError(f"{path} is not a plain file. Unpack the model, or copy it to one.")
    try:
        with safe_open(path, framework="numpy") as file:
            description = _description(path, metadata := file.metadata() or {})
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except InputError:
        raise
    except (SafetensorError, TypeError, AttributeError, ValueError, OSError) as error:  # as for a type that NumPy lacks
        with path.open("rb") as raw:
            start = raw.read(64)
        if f'"{_KEY}'.encode() in start:
            raise damaged(path) from error
        if is_onnx(path):
            raise InputError(f"{path} is an ONNX file, not a saved model. recurra.OnnxModel opens an export.") from None
        raise InputError(f"{path} is {'not a Recurra model file' if start else 'empty'}.") from error
    if _CHECKSUM_KEY in metadata and metadata[_CHECKSUM_KEY] != _checksum(metadata[_KEY], arrays):
        raise damaged(path, "checksum")
    return description, arrays


def damaged(path: PathLike, part: str = "") -> InputError:
    return InputError(f"{path} is a Recurra model file, but it is truncated or damaged{part and f' ({part:.80})'}.")


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    """A changed bit of a weight would otherwise load, and give other predictions."""
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def _description(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise InputError(f"{path} is a safetensors file from another tool, not a Recurra model file.")
    try:
        description = json.loads(metadata[_KEY])
        version = description["format"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise damaged(path) from error
    if type(version) is not int or version < 1:
        raise damaged(path, "format")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in a newer format ({version!s:.20}, written by Recurra {description.get('written_by')!s:.20})"
            f" than this Recurra {__version__} reads. Upgrade Recurra."
        )
    return description


def _plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A model file cannot hold a {type(value).__name__}")
