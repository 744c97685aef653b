"""The parts of a model, and how many parameters each has."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from recurra.nn.attention import Attention
from recurra.nn.crf import CRF
from recurra.reports.blocks import Block, Section, TextTable
from recurra.reports.layers.twin import is_recurrent


class Part(NamedTuple):
    name: str
    description: str
    size: int


def parts_of(module: nn.Module, name: str = "") -> Iterator[Part]:
    """A recurrent layer is one part; so is any other module with weights and no children."""
    if is_recurrent(module) or isinstance(module, Attention | CRF) or (name and not list(module.children())):
        if weights := list(module.parameters()):
            yield _part(name, _describe(module, weights), weights)
        return
    prefix = f"{name}." if name else ""
    for own, weight in module.named_parameters(recurse=False):
        yield _part(prefix + own, f"{'Table' if weight.dim() > 1 else 'Vector'}, {_shape(weight)}", [weight])
    for own, child in module.named_children():
        yield from parts_of(child, prefix + own)


def architecture_section(parts: Sequence[Part], *opening: Block) -> Section:
    total = sum(part.size for part in parts)
    rows = [[part.name, part.description, f"{part.size:,}", f"{part.size / max(total, 1):.1%}"] for part in parts]
    table = TextTable(
        ["part", "what it is", "parameters", "share"], [*rows, ["total", "", f"{total:,}", ""]], 2, [len(rows)]
    )
    return Section("Architecture", [*opening, table])


def _part(name: str, description: str, weights: Sequence[Tensor]) -> Part:
    frozen = "" if any(weight.requires_grad for weight in weights) else ", frozen"
    return Part(name, description + frozen, sum(weight.numel() for weight in weights))


def _describe(module: Any, weights: Sequence[Tensor]) -> str:
    if is_recurrent(module):
        cell = module if isinstance(module, nn.RNNBase) else module.cell
        sizes = [getattr(cell, size, None) for size in ("input_size", "hidden_size")]
        words = [type(cell).__name__, f"{sizes[0]} → {sizes[1]}" * all(sizes)]
        words += [f"{module.num_layers} layers" * (module.num_layers > 1), "both directions" * module.bidirectional]
        return ", ".join(filter(None, words))
    if isinstance(module, nn.Linear):
        return f"Linear, {module.in_features:,} → {module.out_features:,}"
    if isinstance(module, Attention):
        return f"Attention, {module.heads} head{'s' * (module.heads > 1)}"
    return f"{type(module).__name__}, {_shape(weights[0])}"


def _shape(weight: Tensor) -> str:
    return " × ".join(f"{size:,}" for size in weight.shape)
