"""A language model's part of the page: what surprises it, how much context it uses, and what it writes."""

from itertools import islice
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from recurra.errors import InputError
from recurra.phrases import counted
from recurra.reports.blocks import Aside, Block, Passage, Section, Shaded
from recurra.reports.charts import BLUE, chart
from recurra.reports.page import cut
from recurra.reports.tasks.texts import MOST_EXAMPLES, spelled, token_noun
from recurra.reports.tasks.view import FLOW_SEQUENCES, FLOW_TOKENS, Given, Probe, View
from recurra.reports.wording import number, percent
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.generation import draw_tokens
from recurra.tasks.lm.lexicon import LINE_END
from recurra.tasks.lm.model import LanguageModel
from recurra.tasks.lm.options import Sampling
from recurra.tasks.lm.reading import read_blocks
from recurra.tasks.lm.scoring import span_log_probabilities
from recurra.tasks.words.inputs import as_texts

_SCORED_TOKENS, _CONTEXT_TOKENS = 100_000, 2_048
_CONTEXTS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_MOST_SURPRISE = {"char": 8.0, "bpe": 14.0}  # bits at which the colour is full; for words, 16


def view(model: LanguageModel, given: Given) -> View:
    network, unit = model.network_, model._lexicon.pipeline.unit
    noun, shown_tokens = token_noun(unit), 400 if unit == "char" else 120
    written = _written(model, shown_tokens if given.data is not None else _CONTEXT_TOKENS)
    if given.data is None:
        corpus, origin = written, "text that the model wrote itself, since no data was given"
        scores, where = model.held_out_, "held-out text"
    else:
        corpus, is_whole = _first_tokens(model, given)
        origin = given.source
        scores, where = model._scores(corpus), origin if is_whole else f"the first {len(corpus):,} tokens of {origin}"

    def run(ids: np.ndarray) -> None:
        network(network.embedding[torch.from_numpy(ids).to(network.bias.device)])

    examples = [model._read(text[:10_000], None, []) for text in as_texts(given.examples)[:MOST_EXAMPLES] if text]
    shown = [
        (own.part(0, shown_tokens), "The start of an example" if len(own) > shown_tokens else "An example")
        for own in examples
    ]
    shown = shown or [(corpus.part(0, shown_tokens), f"The start of {origin}")]
    length = min(FLOW_TOKENS, len(corpus))
    starts = np.linspace(0, len(corpus) - length, min(FLOW_SEQUENCES // 2, len(corpus) // length)).astype(int)
    windows = corpus.take(starts[:, None] + np.arange(length))
    ids = shown[0][0].take(slice(None))
    sample = [Shaded(text, 0) for text in spelled([model.tokens_[id] for id in written.codes[1:][:shown_tokens]], unit)]
    return View(
        title=f"Inside a language model of {len(model.tokens_):,} different {noun}s",
        summary="The layers read each token's embedding in turn. The last state is projected to the embeddings' width "
        "and scored against the same table.",
        networks=network,
        headline=[(number(scores["perplexity"]), f"perplexity on {where}")] if scores else [],
        sections=[
            _scores_section(model, scores, where) if given.data is not None else None,
            Section("Surprise", _surprise_blocks(model, shown)),
            _context_section(model, corpus, origin, noun),
            Section("A sample", [Passage("Drawn at temperature 1", sample)])
            if given.data is not None or examples
            else None,
        ],
        flow=Probe(
            lambda: run(windows),
            f"It was measured on {counted(len(windows), 'window')} of {counted(length, noun)} from {origin}.",
        ),
        units={"": noun},
        heat=Probe(lambda: run(ids[None]), f"{shown[0][1]}. A line's end comes before every text."),
        labels={"": [model.tokens_[id] for id in ids]},
    )


@torch.no_grad()
def surprises(model: LanguageModel, corpus: Corpus) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each token's surprise in bits, and the token that was likeliest in its place, with its probability."""
    network = model.network_
    ids = torch.from_numpy(corpus.take(slice(None))).to(network.bias.device)
    log_chances = network.logits(network(network.embedding[ids[None, :-1]])[0][0]).log_softmax(1).cpu()
    likeliest = log_chances.max(1)
    bits = -log_chances.gather(1, ids[1:, None].cpu())[:, 0] / np.log(2)
    return bits.numpy(), likeliest.indices.numpy(), likeliest.values.exp().numpy()


def _written(model: LanguageModel, count: int) -> Corpus:
    ids = [
        LINE_END,
        *draw_tokens(model.network_.reader(), [LINE_END], Sampling(max_tokens=count, temperature=1.0, seed=0)),
    ]
    return Corpus(np.array(ids), model.tokens_, np.arange(len(model.tokens_)))


def _first_tokens(model: LanguageModel, given: Given) -> tuple[Corpus, bool]:
    """And whether they are the whole text."""
    blocks, taken, size = read_blocks(given.data, given.encoding, []), [], 0
    while size < 10 * _SCORED_TOKENS and (block := next(blocks, None)):
        taken.append(block)
        size += sum(map(len, block.lines)) + len(block.lines)
    if not (corpus := Corpus.read(taken, model._lexicon.pipeline)):
        raise InputError("The text to score is empty.")
    return corpus.part(0, _SCORED_TOKENS), len(corpus) <= _SCORED_TOKENS and not list(islice(blocks, 1))


def _scores_section(model: LanguageModel, scores: Any, where: str) -> Section:
    sentence = (
        f"The perplexity is {number(scores['perplexity'])} on {where}. Text that the model was trained on flatters it."
    )
    if model.held_out_:
        sentence += f" On text held out from training it was {number(model.held_out_['perplexity'])}."
    return Section("Scores", [sentence])


def _surprise_blocks(model: LanguageModel, shown: list[tuple[Corpus, str]]) -> list[Block]:
    unit = model._lexicon.pipeline.unit
    blocks: list[Block] = ["The darker a token, the less the model expected it. Point at one to see what it expected."]
    for corpus, caption in shown:
        bits, likeliest, chances = surprises(model, corpus)
        tokens = [model.tokens_[id] for id in corpus.take(slice(1, None))]
        words = [
            Shaded(
                text.replace("\n", "↵\n"),
                -float(own) / _MOST_SURPRISE.get(unit, 16.0),
                f"{own:.1f} bits; expected {cut(model.tokens_[best])!r} ({percent(chance)})",
            )
            for text, own, best, chance in zip(spelled(tokens, unit), bits, likeliest, chances, strict=True)
        ]
        blocks.append(Passage(caption, words, f"{bits.mean():.2f} bits a {token_noun(unit)}"))
    return blocks


def _context_section(model: LanguageModel, corpus: Corpus, origin: str, noun: str) -> Section | None:
    count = min(len(corpus), _CONTEXT_TOKENS)
    if len(contexts := [size for size in _CONTEXTS if size <= count]) < 2:
        return None
    edges = [np.append(np.arange(0, count, size), count) for size in contexts]
    nats = np.array([-span_log_probabilities(model.network_, corpus, own).sum() / count for own in edges])
    remark = (
        f"The same {counted(count, noun)} are scored again and again, with the state wiped more and more rarely. "
        f"Where the curve flattens, more context stops helping. They are the start of {origin}."
    )
    drawn = _context_chart("Perplexity against context", contexts, np.exp(nats.clip(max=50)), noun, wide=True)
    return Section("Use of context", [drawn, Aside(remark)])


@chart
def _context_chart(axes: Axes, contexts: list[int], perplexities: np.ndarray, noun: str) -> None:
    axes.plot(list(map(str, contexts)), perplexities, color=BLUE, marker=".")
    axes.set(xlabel=f"{noun}s between wipes of the state", ylim=(0, None))
