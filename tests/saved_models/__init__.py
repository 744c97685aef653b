"""Tiny models as each format saved them, with their predictions. Every later Recurra must give the same.

A folder `format_N` has, for each case, the model `NAME.safetensors` and `NAME.json` with its inputs and answers.
Once committed, those files never change. `python -m saved_models`, run in `tests`, adds the cases that the current
format's folder lacks.
"""

import io
import json
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent
MODELS = sorted(FOLDER.glob("format_*/*.safetensors"))


def record_of(model_path):
    return json.loads(model_path.with_suffix(".json").read_text(encoding="utf-8"))


def answers(model, inputs):
    """What a model says about a case's inputs, as JSON holds it."""
    return json.loads(json.dumps(_ASKERS[type(model).__name__](model, inputs)))


def _forecasts(model, inputs):
    table = pd.read_csv(io.StringIO("\n".join(inputs["table"])))
    frames = {"own_rows": model.predict(), "later_rows": model.predict(table)}
    return {name: frame.astype({"time": str}).to_dict("list") for name, frame in frames.items()}


def _classes(model, inputs):
    return {"classes": model.classes_.tolist(), "probabilities": model.predict_proba(inputs["texts"]).tolist()}


def _tags(model, inputs):
    return {"tags": model.predict([text.split() for text in inputs["texts"]])}


def _language(model, inputs):
    texts = inputs["texts"]
    return {"scores": model.score(texts).tolist(), "greedy": model.generate(texts[0][:7], 12, temperature=0)}


def _outputs(model, inputs):
    return {"best_two": model.n_best(inputs["texts"], 2)}


_ASKERS = {
    "Forecaster": _forecasts,
    "TextClassifier": _classes,
    "Tagger": _tags,
    "LanguageModel": _language,
    "Seq2Seq": _outputs,
}
