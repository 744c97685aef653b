"""A sequence-to-sequence model's part of the page: its outputs and scores, and attention alignments."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recurra.data.text.pipeline import TextPipeline
from recurra.data.text.ragged import Ragged
from recurra.data.text.vocabulary import EOS, PAD, SPECIALS
from recurra.errors import InputError
from recurra.reports.blocks import Aside, Block, Folded, Matrix, Section, Shaded, TextTable
from recurra.reports.tasks.texts import IF_TRAINED_ON, MOST_EXAMPLES, Inputs, sample_rows, share_of, token_noun
from recurra.reports.tasks.view import FLOW_TOKENS, Given, Probe, View
from recurra.reports.wording import percent, visible
from recurra.tasks.seq2seq.metrics import output_scores
from recurra.tasks.seq2seq.model import Seq2Seq
from recurra.tasks.seq2seq.options import SearchOptions
from recurra.tasks.seq2seq.predicting import aligned
from recurra.tasks.seq2seq.search import beam_search
from recurra.tasks.words.inputs import as_pair, as_texts

_SCORED_PAIRS, _SCORED_CHARACTERS = 500, 40_000
_ALIGNED_TOKENS, _ALIGNMENTS = 40, 3


class Decoded(NamedTuple):
    """Rows of ids. A source ends with EOS; an output lies between SOS and EOS."""

    sources: Ragged
    outputs: Ragged


def view(model: Seq2Seq, given: Given) -> View:
    network, source, target = model._network, model._encoder.source, model._encoder.target
    sources: list[str] = []
    scores, blocks = model.held_out_, list[Block]()
    if given.data is not None:
        sources, scores, blocks = _scored(model, given)
    elif scores:
        blocks = [_score_table([("held out from training", scores)])]

    def rows(texts: list[str]) -> list[list[str]]:
        tokens = source.split([text.strip()[: 40 * FLOW_TOKENS] for text in texts[:_SCORED_PAIRS]])
        return [tokens[row] for row in range(len(tokens))]

    data, examples = rows(sources), rows(as_texts(given.examples))
    # The vocabulary starts with the targets' tokens, which the sources may not use at all.
    own_words = source.vocabulary.words[len(target.vocabulary.words) :]
    words = own_words if 4 * len(own_words) > len(target.vocabulary.words) else source.vocabulary.words
    length = FLOW_TOKENS if data or examples else min(FLOW_TOKENS, model._lengths.longest_source)
    inputs = Inputs.choose(data, examples, given, words, length, "source")
    flow, shown = decode(model, inputs.flow), decode(model, [inputs.shown])
    drawn = examples[:MOST_EXAMPLES] or sorted(data, key=len)[len(data) // 2 :: max(len(data) // 6, 1)][:_ALIGNMENTS]
    scored = given.source if sources else "held-out pairs"
    context = "attends to every source token" if network.attention else "sees only the encoder's last states"
    return View(
        title="Inside a sequence-to-sequence model",
        summary=f"The encoder reads the source's {token_noun(source.unit)}s, and the decoder writes "
        f"{token_noun(target.unit)}s. It {context}. One table embeds and scores the tokens.",
        networks=network,
        headline=[(f"{scores['chrf']:.1f}", f"chrF on {scored}")] if scores else [],
        sections=[
            Section("Scores", blocks or ["Give pairs of sources and targets to see scores."]),
            _attention_section(
                model,
                [row for row in drawn if row] or [inputs.shown],
                "" if data or examples else f"{inputs.shown_origin} Give an example to see a real one.",
            ),
        ],
        flow=Probe(lambda: _force(model, flow), f"{inputs.flow_origin} The decoder read its own outputs for them."),
        units={"encoder": token_noun(source.unit), "decoder": token_noun(target.unit)},
        heat=Probe(lambda: _force(model, shown), f"{inputs.shown_origin} The decoder reads its own output for it."),
        labels={"encoder": _names(source, shown.sources[0]), "decoder": _names(target, shown.outputs[0][:-1])},
        caveat="Attention reads every source token directly, however far back it lies." * bool(network.attention),
    )


@torch.no_grad()
def decode(model: Seq2Seq, rows: list[list[str]]) -> Decoded:
    """The best output for each row of source tokens, by the search that `predict` runs."""
    sources = _ragged([[*model._encoder.source.vocabulary.ids(row), EOS] for row in rows])
    limits = model._lengths.limits(sources.lengths).clip(max=FLOW_TOKENS)
    found = dict(beam_search(model._network, sources, limits, SearchOptions()))
    return Decoded(sources, _ragged([[id for id in found[row][0][0] if id != PAD] for row in range(len(rows))]))


@torch.no_grad()
def alignments(model: Seq2Seq, decoded: Decoded) -> np.ndarray:
    """(layers, output tokens, source tokens) for the first row: the mean of the heads' attention weights."""
    found: list[Tensor] = []

    def record(attention: Any, arguments: tuple[Any, ...]) -> None:
        found.append(attention.weights(*arguments)[0].mean(0))

    hooks = [attention.register_forward_pre_hook(record) for attention in model._network.attention]
    try:
        _force(model, decoded)
    finally:
        for hook in hooks:
            hook.remove()
    return torch.stack(found).cpu().numpy()


def _force(model: Seq2Seq, decoded: Decoded) -> None:
    """Take the decoder through given outputs in one pass."""
    network = model._network
    sources, outputs = (torch.from_numpy(side.padded()).to(network.embedding.device) for side in decoded)
    context = network.encode(sources, torch.from_numpy(decoded.sources.lengths))
    lengths = torch.from_numpy(decoded.outputs.lengths - 1)
    network.decode(outputs[:, :-1], context, network.first_states(context.summary), lengths)


def _scored(model: Seq2Seq, given: Given) -> tuple[list[str], dict[str, Any], list[Block]]:
    sources, targets = aligned(*as_pair(given.data, "sources, targets", "data"))
    rows = sample_rows(sources, _SCORED_PAIRS, _SCORED_CHARACTERS)
    lengths = model._encoder.sources([sources[row] for row in rows]).lengths - 1
    kept = np.flatnonzero(lengths <= max(model.max_length, FLOW_TOKENS))
    if not len(kept):
        raise InputError(
            f"There are no pairs to score whose source has at most {max(model.max_length, FLOW_TOKENS):,} tokens."
        )
    where = share_of(len(rows), len(sources), "pair", given.source)
    where += f", less {len(rows) - len(kept):,} that are over max_length" * (len(kept) < len(rows))
    sources, targets = ([side[rows[index]] for index in kept] for side in (sources, targets))
    outputs, lengths = model.predict(sources), lengths[kept]
    groups = [("all", output_scores(outputs, targets))]
    thirds = np.searchsorted(np.quantile(lengths, [1 / 3, 2 / 3]), lengths)
    for third in np.unique(thirds) if len(sources) >= 30 and thirds.any() else ():
        own = np.flatnonzero(thirds == third)
        name = f"of {lengths[own].min()} to {lengths[own].max()} tokens"
        groups.append((name, output_scores([outputs[row] for row in own], [targets[row] for row in own])))
    groups += [("held out from training", model.held_out_)] if model.held_out_ else []
    listed = [[sources[row], outputs[row], targets[row]] for row in sample_rows(sources, MOST_EXAMPLES)]
    blocks = [
        f"Measured on {where}. {IF_TRAINED_ON}",
        _score_table(groups),
        TextTable(["source", "output", "target"], listed, 3),
    ]
    return sources, groups[0][1], blocks


def _score_table(groups: list[tuple[str, dict[str, Any]]]) -> TextTable:
    rows = [
        [name, f"{own['pairs']:,}", f"{own['bleu']:.1f}", f"{own['chrf']:.1f}", percent(own["exact_match"])]
        for name, own in groups
    ]
    return TextTable(["sources", "pairs", "BLEU", "chrF", "exact"], rows, 1, [0] * (len(rows) > 1))


def _attention_section(model: Seq2Seq, rows: list[list[str]], origin: str) -> Section:
    source, target = model._encoder.source, model._encoder.target
    decodings = [decode(model, [row[:_ALIGNED_TOKENS]]) for row in rows]
    pairs = [[source.decode(own.sources[0]), target.decode(own.outputs[0])] for own in decodings]
    if not model._network.attention:
        opening = f"This model has no attention, so there is no alignment to draw. {origin}"
        return Section("Attention", [opening, TextTable(["source", "output"], pairs, 2)])
    blocks: list[Block] = [
        f"Where in the source, by column, the decoder looked as it wrote each token, by row. {origin}"
    ]
    for row, decoded, texts in zip(rows, decodings, pairs, strict=True):
        weights = alignments(model, decoded)
        caption = f"The first {_ALIGNED_TOKENS} tokens alone: " * (len(row) > _ALIGNED_TOKENS) + " → ".join(texts)
        axes = _names(source, decoded.sources[0]), _names(target, decoded.outputs[0][1:])
        layers = [_matrix(f"Layer {n}", *axes, own) for n, own in enumerate(weights, 1)]
        blocks += [
            _matrix(caption, *axes, weights.mean(0)),
            Folded("By layer", layers) if len(layers) > 1 and row is rows[0] else None,
        ]
    return Section(
        "Attention", [*blocks, Aside("Weights are means over the heads and layers. Point at a cell for its value.")]
    )


def _matrix(caption: str, columns: list[str], labels: list[str], weights: np.ndarray) -> Matrix:
    rows = (weights / weights.max(1, keepdims=True).clip(min=0.5)).tolist()
    cells = [
        [Shaded("", shade, f"{weight:.2f}" * (weight >= 0.005)) for shade, weight in zip(*own, strict=True)]
        for own in zip(rows, weights.tolist(), strict=True)
    ]
    shown = list(zip(labels, cells, strict=True))[: 2 * _ALIGNED_TOKENS]
    return Matrix(f"The first {len(shown)} output tokens. " * (len(shown) < len(labels)) + caption, columns, shown)


def _names(pipeline: TextPipeline, ids: np.ndarray) -> list[str]:
    tokens = [SPECIALS[id] if id < len(SPECIALS) else pipeline.vocabulary.words[id - len(SPECIALS)] for id in ids]
    return list(map(visible, tokens))


def _ragged(rows: list[list[int]]) -> Ragged:
    return Ragged.from_lengths(np.array([id for row in rows for id in row], np.int64), list(map(len, rows)))
