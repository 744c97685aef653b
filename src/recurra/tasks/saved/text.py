"""The `state` and the arrays of the four text tasks."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from recurra import limits
from recurra.tasks.saved.schema import (
    COUNT,
    LAYERS,
    NUMBER,
    POSITIVE,
    SHARE,
    between,
    check,
    check_array,
    fits,
    require,
    row,
    some,
    up_to,
)

_SPECIAL_TOKENS = 4  # ids before the first word's
_PIPELINE = {
    "unit": {"word", "char", "bpe", "jieba", "space"},
    "lowercase": bool,
    "stop_words": [str],
    "max_length": (None, POSITIVE),
    "subwords": (None, str),
    "words": [str],
}
_LABEL = (str, int, float, bool)
_RATES = dict.fromkeys(["precision", "recall", "f1"], SHARE)
_LABEL_SCORES = {
    **_RATES,
    "accuracy": SHARE,
    "macro_f1": SHARE,
    "labels": [row(_LABEL, _RATES | {"support": COUNT})],
    "unseen_labels": [row(_LABEL, COUNT)],
    "confusion?": lambda value: (
        fits(value, {"labels": some(_LABEL), "matrix": [[COUNT]]})
        and {len(value["matrix"]), *map(len, value["matrix"])} == {len(value["labels"])}
    ),
}
_TAG_SCORES = {"sentences": POSITIVE, "tokens": POSITIVE, "scored": {"spans", "tokens"}, "span_f1?": SHARE}
_OUTPUT_SCORES = {"pairs": POSITIVE, "bleu": NUMBER, "chrf": NUMBER, "exact_match": SHARE, "bleu_signature": str}
_WORD_STATE = {
    "pairs": [row(str, str, [NUMBER])],
    "coverage": (None, {"words": SHARE, "tokens": SHARE}),
    "columns": {},
}
_TABLE_COLUMNS = {"text?": [str], "label?": [str]}
_WORD_NETWORK = dict.fromkeys(["embedding_size", "hidden_size"], POSITIVE) | {"num_layers": LAYERS}
_DROPOUTS = dict.fromkeys(["dropout", "word_dropout"], SHARE)
_CLASSIFIER_NETWORK = {
    "vocabulary_size": up_to(limits.WHOLE_NUMBER, least=_SPECIAL_TOKENS),
    "evidence_size": COUNT,
    "pooling": some({"mean", "max", "last", "attention", "sum"}),
    "outputs": POSITIVE,
    "evidence_dropout": SHARE,
}
_NGRAMS = {
    "patterns": some([range(limits.NGRAM)], most=2 * limits.NGRAM),
    "min_texts": POSITIVE,
    "smoothing": between(1e-3, 1e6),
}


def check_classifier(state: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    networks = some(_CLASSIFIER_NETWORK | _WORD_NETWORK | _DROPOUTS, most=2)
    check(state, {"networks": networks, "factors": [between(-1e6, 1e6)], "ngrams": (None, _NGRAMS)}, "state")
    check(state, {"classes": (some(str), some((int, float, bool))), "form": {"single", "sets", "matrix"}}, "state")
    check(state, _WORD_STATE | {"pipeline": {}, "held_out?": (None, _LABEL_SCORES | {"texts": POSITIVE})}, "state")
    check(state["columns"], _TABLE_COLUMNS | {"label_separator?": (None, str), "header?": bool}, "columns")
    tokens, classes, ngrams = _pipeline_tokens(state["pipeline"]), len(state["classes"]), state["ngrams"]
    outputs = 1 if state["form"] == "single" and classes == 2 else classes
    require(len(set(state["classes"])) == classes > (state["form"] == "single"), "classes")
    require(len(state["factors"]) == len(state["networks"]) + bool(ngrams) + 1, "factors")
    require(state["networks"][-1]["vocabulary_size"] == tokens, "networks")
    evidence_size = len(ngrams["patterns"]) * (classes + 1) if ngrams else 0
    for network in state["networks"]:
        require(network["outputs"] == outputs and network["evidence_size"] in (0, evidence_size), "networks")
    if ngrams:
        size = arrays["ngrams.keys"].size + 1
        check_array(arrays, "ngrams.keys", np.int64, size - 1)
        check_array(arrays, "ngrams.counts", np.float32, size, classes + 1)
        check_array(arrays, "ngrams.scales", np.float32, size)
        check_array(arrays, "ngrams.weights", np.float32, size, outputs)
        require(arrays["ngrams.counts"].min() >= 0, "ngrams.counts")


def check_tagger(state: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    encoder = {"words": [str], "characters": [str], "lowercase": bool}
    check(state, _WORD_STATE | {"encoder": encoder, "tags": some(str, limits.TAGS)}, "state")
    check(state, {"held_out?": (None, _LABEL_SCORES | _TAG_SCORES)}, "state")
    check(state["columns"], {"text?": (None, str), "label?": (None, str)}, "columns")
    sizes = {name: {len(state["encoder"][name]) + _SPECIAL_TOKENS} for name in ("words", "characters")}
    shape = sizes | _WORD_NETWORK | _DROPOUTS | {"tags": {len(state["tags"])}, "char_size": COUNT}
    check(state, {"shape": shape}, "state")


def check_language_model(state: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    scores = dict.fromkeys(["perplexity", "nats", "bits"], float) | {"tokens": POSITIVE, "unknown_tokens": COUNT}
    check(state, {"pipeline": {}, "held_out": (None, scores)}, "state")
    tokens = _pipeline_tokens(state["pipeline"]) - 2  # it has no PAD and no SOS
    shape = {"vocabulary": {tokens}, "embedding": POSITIVE, "hidden": POSITIVE, "layers": LAYERS}
    check(state, {"shape": shape}, "state")


def check_seq2seq(state: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    length, factor = up_to(limits.PAIR_TOKENS + 1), between(0, 2 * limits.PAIR_TOKENS)
    lengths = {"longest_source": length, "longest_target": length, "ratio": factor, "slack": factor}
    check(state, {"encoder": {"source": {}, "target": {}}, "lengths": lengths, "columns": {}}, "state")
    check(state["columns"], _TABLE_COLUMNS | {"width?": POSITIVE, "suffixes?": row(_is_suffix, _is_suffix)}, "columns")
    check(state, {"held_out?": (None, _OUTPUT_SCORES)}, "state")
    source, target = (_pipeline_tokens(state["encoder"][side]) for side in ("source", "target"))
    require(source >= target, "encoder")
    shape = {"tokens": {source}, "target_tokens": {target}, "hidden_size": POSITIVE, "num_layers": LAYERS}
    check(state, {"shape": shape | {"attention": bool}}, "state")


def _pipeline_tokens(pipeline: Any) -> int:
    check(pipeline, _PIPELINE, "pipeline")
    require((pipeline["unit"] == "bpe") == bool(pipeline["subwords"]) and all(pipeline["words"]), "pipeline")
    return _SPECIAL_TOKENS + len(pipeline["words"])


def _is_suffix(value: Any) -> bool:
    """It picks a file beside the user's, so it must not lead to another folder."""
    return isinstance(value, str) and re.fullmatch(r"\.[^/\\\0]+", value) is not None
