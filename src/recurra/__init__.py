"""Fast recurrent networks on PyTorch."""

from importlib import import_module
from typing import Any

from recurra.errors import InputError as InputError

__version__ = "0.1.0"

# Names resolve on first use, so `recurra --help` loads no torch and `recurra.nn` no pandas.
_HOMES = {
    "Forecaster": "recurra.tasks.forecast.forecaster",
    "accelerate": "recurra.nn",
    "LanguageModel": "recurra.tasks.lm.model",
    "OnnxModel": "recurra.tasks.exported",
    "export_layer": "recurra.export.layer",
    "forecast_report": "recurra.reports.forecast",
    "gradient_flow": "recurra.reports.layers.flow",
    "heat_maps": "recurra.reports.layers.heat",
    "inspect": "recurra.reports.inspection",
    "load": "recurra.tasks.base",
    "read_labelled": "recurra.data.text.readers",
    "read_tagged": "recurra.data.text.readers",
    "Seq2Seq": "recurra.tasks.seq2seq.model",
    "spectral_radius": "recurra.reports.layers.radius",
    "Tagger": "recurra.tasks.tag.tagger",
    "TextClassifier": "recurra.tasks.classify.classifier",
    "TextPipeline": "recurra.data.text.pipeline",
    "WordVectors": "recurra.data.text.vectors",
}


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("recurra.nn")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'recurra' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["InputError", "nn", *_HOMES]
