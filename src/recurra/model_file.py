"""The model file: one safetensors file, whose metadata holds a versioned JSON description. It contains no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from recurra import __version__
from recurra.errors import InputError
from recurra.files import PathLike, atomic_write, check_readable

FORMAT_VERSION = 1
_KEY = "recurra"


def write_model(path: PathLike, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    header = {"format": FORMAT_VERSION, "written_by": __version__, **description}
    content = safetensors.numpy.save(
        {name: np.asarray(array, order="C") for name, array in arrays.items()},
        metadata={_KEY: json.dumps(header, default=_plain_value, separators=(",", ":"))},
    )
    with atomic_write(path) as file:
        file.write(content)


def read_model(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    path = check_readable(path)
    try:
        with safe_open(path, framework="numpy") as file:
            description = _description(path, file.metadata() or {})
            return description, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError, OSError) as error:
        with path.open("rb") as raw:
            began_as_model = f'"{_KEY}"'.encode() in raw.read(64)
        raise (damaged(path) if began_as_model else InputError(f"{path} is not a Recurra model file.")) from error


def damaged(path: PathLike) -> InputError:
    return InputError(f"{path} is a Recurra model file, but it is truncated or damaged.")


def _description(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise InputError(f"{path} is a safetensors file from another tool, not a Recurra model file.")
    try:
        description = json.loads(metadata[_KEY])
        newer = description["format"] > FORMAT_VERSION
    except (ValueError, KeyError, RecursionError) as error:
        raise damaged(path) from error
    if newer:
        raise InputError(
            f"{path} is in a newer format ({description['format']}, written by Recurra {description.get('written_by')})"
            f" than this Recurra {__version__} reads. Upgrade Recurra."
        )
    return description


def _plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A model file cannot hold a {type(value).__name__}")
