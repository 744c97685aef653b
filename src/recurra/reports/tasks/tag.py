"""A tagger's part of the page: its scores, the confusion of tags, and tagged sentences."""

import numpy as np

from recurra.reports.blocks import Block, Passage, Section, Shaded
from recurra.reports.page import cut
from recurra.reports.tasks.scores import scores_section, with_few_unseen
from recurra.reports.tasks.texts import MOST_EXAMPLES, Inputs, pairs_section, sample_rows, share_of
from recurra.reports.tasks.view import FLOW_TOKENS, Given, Probe, View
from recurra.reports.wording import percent
from recurra.tasks.tag.encoding import as_rows, as_tagged
from recurra.tasks.tag.metrics import tagging_scores
from recurra.tasks.tag.tagger import Tagger
from recurra.tasks.words.inputs import as_pair

_SCORED_WORDS, _SCORED_TRANSITIONS, _SHOWN_WORDS = 300_000, 5e9, 60


def view(model: Tagger, given: Given) -> View:
    network = model._network
    examples = as_rows([row.split() if isinstance(row, str) else row for row in given.examples], "examples")
    first = [row[:FLOW_TOKENS] for row in examples[:MOST_EXAMPLES] if row]
    guesses = zip(first, model.predict(first), strict=True)
    shown: list[Block] = [_tagged("An example", words, tags, tags) for words, tags in guesses]
    sentences, scores, where = list[list[str]](), model.held_out_, ""
    if given.data is not None:
        sentences, tags = as_tagged(*as_pair(given.data, "sentences, tags", "data"))
        spoken = [row for row, words in enumerate(sentences) if words]
        most_words = min(_SCORED_WORDS, _SCORED_TRANSITIONS / len(model.tags_) ** 2)
        rows = [spoken[row] for row in sample_rows([sentences[row] for row in spoken], len(spoken), most_words)]
        where = share_of(len(rows), len(spoken), "sentence", given.source)
        sentences, tags = [sentences[row] for row in rows], with_few_unseen([tags[row] for row in rows], model.tags_)
        predicted = model.predict(sentences)
        scores = tagging_scores(tags, predicted, model.tags_)
        shown += _worst(sentences, tags, predicted)

    some = [sentences[row] for row in sample_rows(sentences, 200)]
    inputs = Inputs.choose(some, examples, given, model._encoder.words.words, FLOW_TOKENS, "sentence")
    scored = given.source if sentences else "held-out sentences"
    headline = [(percent(scores["accuracy"]), f"accuracy on {scored}")] if scores else []
    spelling = ", and a vector that the speller makes of its characters" * bool(network.speller)
    return View(
        title=f"Inside a tagger of {len(model.tags_):,} tags",
        summary=f"The encoder reads each word's embedding{spelling}. A linear layer scores the tags, and a CRF picks "
        "the best path through them.",
        networks=network,
        headline=headline + ([(f"{scores['span_f1']:.3f}", "span F1")] if scores and "span_f1" in scores else []),
        sections=[
            scores_section(scores, where, model.held_out_, "the accuracy over words"),
            Section("Tagged sentences", shown) if shown else None,
            pairs_section(model),
        ],
        flow=Probe(lambda: model.predict(inputs.flow), inputs.flow_origin),
        units={"speller": "character", "": "word"},
        heat=Probe(lambda: model.predict([inputs.shown]), inputs.shown_origin),
        labels={"encoder": inputs.shown},
    )


def _worst(sentences: list[list[str]], actual: list[list[str]], predicted: list[list[str]]) -> list[Block]:
    mistakes = np.array([sum(map(str.__ne__, a[:_SHOWN_WORDS], p)) for a, p in zip(actual, predicted, strict=True)])
    rows = [row for row in np.argsort(-mistakes, kind="stable")[:3] if mistakes[row]]
    worst = [_tagged(f"{mistakes[row]} wrong", sentences[row], actual[row], predicted[row]) for row in rows]
    opening = "The sentences with the most mistakes. An orange word has the predicted tag and, after ≠, the right one."
    return [opening, *worst] if worst else []


def _tagged(caption: str, words: list[str], actual: list[str], predicted: list[str]) -> Passage:
    shaded = [
        Shaded(f"{cut(word, 30)} ", -0.5 * (tag != right), note=cut(tag, 20) + f" ≠ {cut(right, 20)}" * (tag != right))
        for word, right, tag in zip(words[:_SHOWN_WORDS], actual, predicted, strict=False)
    ]
    return Passage(caption + f", in its first {_SHOWN_WORDS} words" * (len(words) > _SHOWN_WORDS), shaded)
