"""The exported file: one ONNX model, whose metadata holds whatever else predicting needs. It contains no code."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from recurra import __version__
from recurra.errors import InputError
from recurra.export.kind import is_onnx
from recurra.export.session import Session, require
from recurra.files import PathLike, atomic_write, check_readable

FORMAT_VERSION = 1
PRODUCER = "recurra"
_DESCRIPTION, _ARRAYS, _ENCODER, _CHECKSUM = "recurra", "recurra.arrays", "recurra.encoder", "recurra.crc32"
_LARGEST = 2**31 - 1  # bytes in a protobuf message


class Exported(NamedTuple):
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]
    graph: Session
    encoder: Session | None


def write_export(
    path: PathLike,
    graph: bytes,
    description: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray] | None = None,
    encoder: bytes | None = None,
) -> None:
    header = {"format": FORMAT_VERSION, "written_by": __version__, **description}
    entries = {_DESCRIPTION: json.dumps(header, default=lambda value: value.tolist(), separators=(",", ":"))}
    if arrays:
        packed = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        entries[_ARRAYS] = b64encode(packed).decode()
    if encoder:
        entries[_ENCODER] = b64encode(encoder).decode()
    if len(graph) + sum(map(len, entries.values())) > _LARGEST - 1_000:
        raise InputError("The model is too large to export: an ONNX file holds at most 2 GB.")
    content = graph + _metadata(entries)
    with atomic_write(path) as file:
        file.write(content)
        file.write(_metadata({_CHECKSUM: _checksum(content)}))


def read_export(path: PathLike, threads: int) -> Exported:
    path = check_readable(path)
    require("onnxruntime")
    if not is_onnx(path) or path.stat().st_size > _LARGEST:
        raise InputError(f"{path} is not an ONNX file. A saved model opens with recurra.load.")
    content = path.read_bytes()
    is_ours = PRODUCER.encode() in content[:16]
    if _CHECKSUM.encode() in content[-32:] and content[-8:].decode("latin-1") != _checksum(_before_checksum(content)):
        raise damaged(path)
    try:
        graph = Session(content, threads)
        entries = graph.metadata()
        description = json.loads(entries[_DESCRIPTION])
        is_newer = description["format"] > FORMAT_VERSION
        arrays = safetensors.numpy.load(b64decode(entries[_ARRAYS])) if _ARRAYS in entries and not is_newer else {}
        encoder = Session(b64decode(entries[_ENCODER]), threads) if _ENCODER in entries and not is_newer else None
    except MemoryError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no common class
        raise (damaged(path) if is_ours else InputError(f"{path} was not exported by Recurra.")) from error
    if is_newer:
        raise InputError(
            f"{path} is in a newer format, written by Recurra {description.get('written_by')!s:.20},"
            f" than this Recurra {__version__} reads. Upgrade Recurra."
        )
    return Exported(description, arrays, graph, encoder)


def damaged(path: PathLike, part: str = "") -> InputError:
    return InputError(f"{path} is a Recurra export, but is truncated, damaged or edited{part and f' ({part:.80})'}.")


def _metadata(entries: Mapping[str, str]) -> bytes:
    """Bytes that add these entries to the model that they follow: protobuf merges messages laid end to end."""
    model = require("onnx").ModelProto()
    for key, value in entries.items():
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def _checksum(content: bytes | memoryview) -> str:
    return f"{zlib.crc32(content):08x}"


def _before_checksum(content: bytes) -> memoryview:
    return memoryview(content)[: content.rindex(_CHECKSUM.encode()) - 4]  # the entry's and the key's tag and length
