"""A checkpoint's bytes: a line that names the format, a CRC-32, and safetensors. There is no pickle."""

import json
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from recurra.errors import InputError
from recurra.files import atomic_write, check_readable

_FIRST_LINE = b"Recurra checkpoint\n"


def write_state(path: Path, state: Any) -> None:
    content = pack(state)
    with atomic_write(path) as file:
        file.write(_FIRST_LINE + _checksum(content))
        file.write(content)


def read_state(path: Path) -> Any:
    with check_readable(path).open("rb") as file:
        first_line, checksum = file.read(len(_FIRST_LINE)), file.read(4)
        if not _FIRST_LINE.startswith(first_line):
            raise InputError(f"{path} is damaged, or is not a Recurra checkpoint.")
        content = file.read()
    if not content or checksum != _checksum(content):
        raise InputError(f"The checkpoint {path} is truncated or damaged.")
    return unpack(content)


def pack(state: Any) -> bytes:
    """`state` is tensors and JSON's plain values, in any nest of lists, tuples and dicts."""
    tensors: dict[str, Tensor] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().to("cpu", copy=True).contiguous()
            return {"tensor": name}
        if isinstance(value, dict):
            return {"dict": [[plain(key), plain(item)] for key, item in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": list(map(plain, value))}
        return list(map(plain, value)) if isinstance(value, list) else value

    layout = json.dumps(plain(state), default=lambda number: number.item())
    tensors["layout"] = torch.frombuffer(bytearray(layout.encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def unpack(content: bytes) -> Any:
    tensors = safetensors.torch.load(content)

    def rebuilt(entry: dict[str, Any]) -> Any:
        [(kind, items)] = entry.items()
        return tensors[items] if kind == "tensor" else dict(items) if kind == "dict" else tuple(items)

    return json.loads(tensors["layout"].numpy().tobytes(), object_hook=rebuilt)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
