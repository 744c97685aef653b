"""A classifier's part of the page: its scores, and the words that drove its predictions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.nn import ModuleDict

from recurra.data.text.splitting import Tokens
from recurra.errors import InputError
from recurra.reports.blocks import Aside, Block, Folded, Passage, Section, Shaded, TextTable
from recurra.reports.page import cut
from recurra.reports.sections.architecture import Part
from recurra.reports.tasks.scores import scores_section, with_few_unseen
from recurra.reports.tasks.texts import MOST_EXAMPLES, Inputs, pairs_section, sample_rows, share_of, spelled, token_noun
from recurra.reports.tasks.view import FLOW_TOKENS, Given, Probe, View
from recurra.reports.wording import percent, visible
from recurra.tasks.classify.classifier import TextClassifier
from recurra.tasks.classify.metrics import classification_scores
from recurra.tasks.words.inputs import as_pair, as_texts
from recurra.training import on_device

_SCORED_TEXTS, _SCORED_CHARACTERS, _SCORED_CHANCES = 50_000, 50_000_000, 20_000_000
_EXPLAINED_TOKENS, _SHORT_CHARACTERS = 300, 700
_RANKED_WORDS, _RANKED_CLASSES, _TOP_WORDS = 3_000, 20, 10


def view(model: TextClassifier, given: Given) -> View:
    voters, pipeline = model._voters, model._voters.pipeline
    examples = as_texts(given.examples)
    cases = [(text, "") for text in examples[:MOST_EXAMPLES]]
    texts, scores, where = list[str](), model.held_out_, ""
    if given.data is not None:
        texts, actual, where = _read(model, given)
        chances = model.predict_proba(texts)
        predicted = model.decide(chances)
        scores = classification_scores(actual, predicted, model._labels)
        cases += _telling_cases(texts, actual, predicted, chances.max(1))

    def rows(texts: Sequence[str]) -> list[list[str]]:
        tokens = pipeline.split([texts[row][: 40 * FLOW_TOKENS] for row in range(min(len(texts), 200))])
        return [tokens[row] for row in range(len(tokens))]

    def run(rows: list[list[str]]) -> None:
        texts = voters.encode(Tokens.from_lists(rows))
        for network in voters.networks:
            network(*on_device(voters.inputs(network, texts, np.arange(len(rows))), network.output.weight.device))

    some = [texts[row] for row in sample_rows(texts, 200)]
    inputs = Inputs.choose(rows(some), rows(examples), given, pipeline.vocabulary.words, FLOW_TOKENS, "text")
    networks = voters.networks
    kind = "labels" if model._labels.multi_label else "classes"
    accuracy = "the share of texts with every label right" if model._labels.multi_label else "the accuracy"
    pools = set(networks[0].shape.pooling) != {"last"}
    return View(
        title=f"Inside a text classifier of {len(model.classes_):,} {kind}",
        summary=_summary(model),
        networks=networks[0]
        if len(networks) == 1
        else ModuleDict({f"network{n}": own for n, own in enumerate(networks, 1)}),
        headline=[(percent(scores["accuracy"]), f"accuracy on {given.source if texts else 'held-out texts'}")]
        if scores
        else [],
        sections=[
            scores_section(scores, where, model.held_out_, accuracy),
            Section("Words that drive it", [*_explained(model, cases), *_strongest_words(model)]),
            pairs_section(model),
        ],
        flow=Probe(lambda: run(inputs.flow), inputs.flow_origin),
        units={"": token_noun(pipeline.unit)},
        heat=Probe(lambda: run([inputs.shown]), inputs.shown_origin),
        labels={"": inputs.shown},
        caveat="Pooling reads the state at every step, so a word counts however far it lies from the end." * pools,
        restart="the second network",
        other_parts=[Part("linear model", "SVM over n-grams", voters.linear.weights.size)] if voters.linear else [],
    )


def log_odds(model: TextClassifier, rows: list[list[str]]) -> np.ndarray:
    """(rows, classes): of each class against the rest, by the whole blended model, as `predict_proba` has them."""
    logits, labels = model._voters.logits(Tokens.from_lists(rows)), model._labels
    if not labels.exclusive:
        return logits if labels.multi_label else np.hstack([-logits, logits])
    # Sums from either side, since the total less a class's own odds would round to zero for a sure one.
    nothing = np.full((len(logits), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([nothing, logits[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([nothing, logits[:, :0:-1]]), axis=1)[:, ::-1]
    return logits - np.logaddexp(before, after)


def word_effects(model: TextClassifier, tokens: list[str]) -> tuple[Any, float, dict[str, float]]:
    """The likeliest class, its probability, and how far its log-odds fall when each word is taken out of the text.

    A word goes wherever it occurs: n-grams count once in a text, so one of two would seem not to matter.
    """
    words = list(dict.fromkeys(tokens))
    odds = log_odds(model, [tokens, *([token for token in tokens if token != word] for word in words)])
    best = int(odds[0].argmax())
    effects = dict(zip(words, (odds[0, best] - odds[1:, best]).tolist(), strict=True))
    return model._labels.classes[best], float(np.exp(-np.logaddexp(0, -odds[0, best]))), effects


def _read(model: TextClassifier, given: Given) -> tuple[list[str], list[list[Any]], str]:
    texts, labels = as_pair(given.data, "texts, labels", "data")
    if not (texts := as_texts(texts)):
        raise InputError("There are no texts to score.")
    actual = model._labels.read_more(labels, len(texts))[1]
    rows = sample_rows(texts, min(_SCORED_TEXTS, _SCORED_CHANCES // len(model.classes_)), _SCORED_CHARACTERS)
    actual = with_few_unseen([actual[row] for row in rows], model._labels.classes)
    return [texts[row] for row in rows], actual, share_of(len(rows), len(texts), "text", given.source)


def _telling_cases(
    texts: list[str], actual: list[list[Any]], predicted: list[list[Any]], sureness: np.ndarray
) -> list[tuple[str, str]]:
    """Right answers from different classes, then the surest mistakes; short texts where there are any."""
    is_long = np.array([len(text) > _SHORT_CHARACTERS or not text.strip() for text in texts])
    right: dict[tuple, tuple[str, str]] = {}
    wrong: dict[str, tuple[str, str]] = {}
    for row in np.lexsort((np.random.default_rng(0).random(len(texts)), is_long)).tolist():
        if set(actual[row]) == set(predicted[row]):
            right.setdefault(tuple(actual[row]), (texts[row], "Right"))
    for row in np.lexsort((-sureness, is_long)).tolist():
        if set(actual[row]) != set(predicted[row]):
            wrong.setdefault(
                texts[row], (texts[row], f"Wrong, it is {cut(', '.join(map(str, actual[row])) or 'none')}")
            )
    return [*list(right.values())[: MOST_EXAMPLES // 2], *list(wrong.values())[: MOST_EXAMPLES // 2]]


def _explained(model: TextClassifier, cases: list[tuple[str, str]]) -> list[Block]:
    if not cases:
        return ["Give data or an example to see the words that drove a prediction."]
    pipeline = model._voters.pipeline
    blocks: list[Block] = [
        "Each word is taken out of the text in turn, and the whole model predicts again. Blue words raised the "
        "prediction's log-odds and orange ones lowered them; each text has its own scale. A word that repeats "
        "is taken out everywhere, and its places share the effect."
        + " The mistakes are those that it was surest of."
        * any(verdict.startswith("Wrong") for _, verdict in cases)
    ]
    for text, verdict in cases:
        whole = pipeline.split([text])
        tokens = whole.take(np.arange(1), _EXPLAINED_TOKENS)[0]
        label, chance, effects = word_effects(model, tokens)
        places = Counter(tokens)
        effects = {word: effect / places[word] for word, effect in effects.items()}
        largest = max([0.5, *map(abs, effects.values())])
        words = [
            Shaded(spelling, effects[token] / largest, f"{effects[token]:+.2f}")
            for token, spelling in zip(tokens, spelled(tokens, pipeline.unit), strict=True)
        ]
        strongest = sorted(effects.items(), key=lambda item: -abs(item[1]))[:5]
        caption = f"{cut(label)}, {percent(chance)}"
        if len(tokens) < len(whole.codes.values):
            caption += f" on its first {len(tokens)} tokens alone"
        remark = (
            " · ".join(f"“{cut(visible(word))}” {effect:+.2f}" for word, effect in strongest)
            or "The text has no tokens."
        )
        blocks.append(Passage(f"Predicted {caption}. {verdict}{'.' * bool(verdict)}", words, remark))
    return blocks


def _strongest_words(model: TextClassifier) -> list[Block]:
    words = model._voters.pipeline.vocabulary.words[:_RANKED_WORDS]
    if not words:
        return []
    odds, classes = log_odds(model, [[word] for word in words]), model._labels.classes
    rows = [
        [
            str(label),
            " · ".join(
                cut(visible(words[row]), 24) for row in np.argsort(-own)[: min(_TOP_WORDS, -(-len(words) // 2))]
            ),
        ]
        for label, own in zip(classes[:_RANKED_CLASSES], odds.T, strict=False)
    ]
    more = f" These are the first {len(rows)} of {len(classes):,} classes." * (len(rows) < len(classes))
    remark = f"Each of the vocabulary's first {len(words):,} tokens was classified as a text by itself.{more}"
    table = TextTable(["class", "words, strongest first"], rows, 2)
    return [Folded("The words that speak most for each class", [table, Aside(remark)], is_open=True)]


def _summary(model: TextClassifier) -> str:
    voters = model._voters
    names = ["the network"] if len(voters.networks) == 1 else [f"network{n + 1}" for n in range(len(voters.networks))]
    names += ["the linear model"] * bool(voters.linear)
    terms = " + ".join(f"{factor:.2f} × {name}" for factor, name in zip(voters.factors, names, strict=False))
    counts = " beside the class counts of its n-grams" * bool(voters.networks[0].shape.evidence_size)
    return (
        f"The encoder reads each token's embedding{counts}. Its states are pooled "
        f"({', '.join(voters.networks[0].shape.pooling)}) and scored. The prediction's logits are {terms}, and a bias."
    )
