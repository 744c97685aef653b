"""`recurra.inspect`: one HTML page about a fitted model, or about a recurrent layer."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import torch
from torch.nn import Module, ModuleDict

from recurra.errors import InputError
from recurra.files import PathLike
from recurra.reports.blocks import Aside, Callout, Tiles
from recurra.reports.layers.heat import heat_maps
from recurra.reports.layers.twin import is_recurrent
from recurra.reports.page import check_page_path, write_page
from recurra.reports.sections.architecture import architecture_section, parts_of
from recurra.reports.sections.learning import clipped_share, learning_section
from recurra.reports.sections.notes import notes_section
from recurra.reports.sections.recurrence import Reading, flow_section, heat_section, memories_of
from recurra.reports.tasks.view import MOST_STEPS, Given, Probe, View
from recurra.reports.wording import percent
from recurra.tasks.base import Task
from recurra.tasks.words.inputs import as_list

_MOST_EXAMPLES = 200


def inspect(
    model: Any,
    path: PathLike,
    data: Any = None,
    *,
    examples: Iterable[Any] = (),
    start: Any = None,
    encoding: str | None = None,
    source: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write one HTML page, which needs no network, about what is inside a fitted model.

    `data` is like `valid` in `fit`: a table, a text, or a pair of inputs and answers. `examples` are texts to show,
    `start` is where a forecaster's backtest begins, and `encoding` is that of a language model's file.
    `source` names the data on the page, and `notes` are added at its end.
    For a bare recurrent layer, `data` is its input and `examples` may label the first sequence's steps.
    """
    check_page_path(path)
    examples = as_list([examples] if isinstance(examples, str) else examples, "examples must be a list of texts")
    if is_recurrent(model):
        return _inspect_layer(model, path, data, examples)
    if not isinstance(model, Task):
        raise InputError(f"inspect needs a fitted model or a recurrent layer, not a {type(model).__name__}.")
    model._require_fitted()
    task = model._task_name()
    if (examples and task == "forecast") or (start is not None and (task != "forecast" or data is None)):
        raise InputError("Examples are for the text models, and a start is for a forecaster with data.")
    examples = [example for example in examples if not isinstance(example, str) or example.strip()][:_MOST_EXAMPLES]
    given = Given(data, examples, source or "the data", start, encoding)
    view: View = import_module(f"recurra.reports.tasks.{task}").view(model, given)

    parts = [*parts_of(view.networks), *view.other_parts]
    flowing = [own._replace(unit=_lookup(view.units, own.name)) for own in _readings(view.networks, view.flow)]
    memories = memories_of(flowing)
    labelled = [(own, _lookup(view.labels, own.name)) for own in _readings(view.networks, view.heat)]
    longest = max((own for own in memories if _lookup(view.labels, own.name)), key=lambda own: own.reach)
    tiles = [
        *view.headline,
        (f"{sum(part.size for part in parts):,}", "parameters"),
        (longest.length, "longest " * (len(memories) > 1) + "memory length"),
        (percent(clipped_share(model.history_)), "of training steps clipped"),
    ]
    sections = [
        *view.sections,
        architecture_section(parts, view.summary),
        learning_section(model, view.restart),
        flow_section(flowing, memories, view.flow.sentence, view.caveat),
        heat_section([pair for pair in labelled if pair[1]], view.heat.sentence, view.shows_last_steps),
        notes_section(model, [*model.notes_, *notes]),
    ]
    seen = source and Aside(f"With the data of {source}")
    return write_page(path, view.title, [seen, Tiles(tiles), *map(Callout, view.warnings)], sections)


def _inspect_layer(layer: Module, path: PathLike, input: Any, labels: list[Any]) -> None:
    steps = len(next(iter(next(iter(heat_maps(layer, input).values.values())).values())))
    if labels and len(labels) != steps:
        raise InputError(f"There are {len(labels):,} labels for the first sequence's {steps:,} steps.")
    name = type(layer).__name__
    readings = [Reading(name, layer, input, None, None)]
    sections = [
        architecture_section(list(parts_of(ModuleDict({name: layer})))),
        flow_section(readings, memories_of(readings), "It was measured on the input given.", ""),
        heat_section([(readings[0], list(map(str, labels or range(steps))))], "The input's first sequence.", False),
    ]
    write_page(path, f"Inside a layer: {name}", [], sections)


def _readings(networks: Module, probe: Probe) -> list[Reading]:
    """What each recurrent layer is given while the probe runs."""
    layers = {module: name for name, module in networks.named_modules() if is_recurrent(module)}
    readings: dict[Module, Reading] = {}

    def record(layer: Module, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        x, hx, *_ = *arguments, None
        if (lengths := options.get("lengths")) is None or lengths.any():
            readings[layer] = Reading(layers[layer], layer, x[:, -MOST_STEPS:], hx, lengths)

    hooks = [layer.register_forward_pre_hook(record, with_kwargs=True) for layer in layers]
    try:
        with torch.no_grad():
            probe.run()
    finally:
        for hook in hooks:
            hook.remove()
    return [readings[layer] for layer in layers if layer in readings]


def _lookup(by_prefix: Mapping[str, Any], name: str) -> Any:
    return next((value for prefix, value in by_prefix.items() if name.startswith(prefix)), None)
