"""`Tagger`."""

import math
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recurra import limits
from recurra.data.text.holdout import hold_out, number_copies, rows_of
from recurra.data.text.ragged import Ragged
from recurra.data.text.splitting import Tokens
from recurra.data.text.vocabulary import Vocabulary
from recurra.errors import InputError
from recurra.tasks.tag.encoding import Batch, SentenceEncoder, Sentences, as_tagged, as_words
from recurra.tasks.tag.fine_tuning import hand_on, tags_to_keep
from recurra.tasks.tag.network import Shape, TaggerNetwork
from recurra.tasks.tag.objective import objective_for
from recurra.tasks.tag.options import TaggerOptions
from recurra.tasks.tag.predicting import Tagging
from recurra.tasks.tag.spans import allowed_transitions, are_span_tags, spans
from recurra.tasks.words.embedding import WordEmbedding
from recurra.tasks.words.growth import extended, growth_note
from recurra.tasks.words.inputs import as_pair
from recurra.tasks.words.task import WordTask
from recurra.training import Budget, Optimization

_VOCABULARY_SIZE = 50_000
_HELD_OUT_SHARE = 0.03
_LONGEST_USUAL_SENTENCE = 2_000


class Tagger(TaggerOptions, WordTask, Tagging):
    """Gives each word of a sentence a tag: a part of speech, or a span tag such as B-PER.

    After `fit`: `tags_`, `history_`, `notes_`, and `held_out_`, which is `evaluate` on the held-out sentences.
    """

    _FIXED = (*WordTask._FIXED, "embedding_size", "char_size", "lowercase")

    def fit(self, sentences: Any, tags: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`sentences` and `tags` are lists of lists of strings, and `valid` is a pair of those."""
        with self._fitting():
            training, held = self._split(as_tagged(sentences, tags), valid)
            kept_tags = tags_to_keep(self._start.tags_, training[1]) if self._start else []
            tokens, gold = Tokens.from_lists(training[0]), self._number_tags(training[1], kept_tags)
            if (longest := gold.lengths.max()) > _LONGEST_USUAL_SENTENCE:
                self.notes_.append(f"One sentence has {longest:,} words. Are the breaks between sentences missing?")
            self._encoder = SentenceEncoder.fit(
                tokens, self.lowercase, self.vocab_size or _VOCABULARY_SIZE, self.min_count or 1
            )
            pretrained = self._pretrained(self._encoder.words, as_words(tokens, self.lowercase))
            self._learns_from(training, held, pretrained and (pretrained.words, pretrained.matrix))
            if self._start:
                self._go_on_from(self._start, gold, kept_tags)
            else:
                shape = self._shape(pretrained.matrix.shape[1] if pretrained else self.embedding_size)
                self._network = TaggerNetwork(shape, self.cell, self._allowed_transitions(gold))
            self._start_from(pretrained)
            self._network.to(self._device())
            self._learn(self._encoder.encode(tokens), gold, held)
            self.held_out_ = self.evaluate(*held) if any(held[0]) else None
        return self

    @torch.no_grad()
    def _best_paths(self, batch: Batch) -> np.ndarray:
        batch = self._network.tensors(batch)
        return self._network.crf.decode(self._network(batch), batch.lengths).cpu().numpy()

    def _split(self, tagged: tuple[list, list], valid: Any) -> tuple[tuple[list, list], tuple[list, list]]:
        sentences, tags = ([row for row in rows if row] for rows in tagged)
        if valid is not None:
            return (sentences, tags), as_tagged(*as_pair(valid, "sentences, tags"))
        codes = Tokens.from_lists(tags).codes
        by_rarity = np.argsort(np.argsort(np.bincount(codes.values)))
        rarest_tag = np.minimum.reduceat(by_rarity[codes.values], codes.offsets[:-1])
        held = hold_out(number_copies(Tokens.from_lists(sentences)), rarest_tag, self.seed, _HELD_OUT_SHARE)
        return rows_of((sentences, tags), ~held), rows_of((sentences, tags), held)

    def _number_tags(self, tags: list[list[str]], kept_tags: list[str]) -> Ragged:
        tokens = Tokens.from_lists(tags)
        self.tags_ = sorted({*map(str, tokens.distinct), *kept_tags})
        if len(self.tags_) < 2:
            raise InputError(f"Training needs at least two different tags, but there is only {self.tags_[0]!r}.")
        limits.refuse_over(len(self.tags_), limits.TAGS, "There are {} different tags")
        numbers = np.array([self.tags_.index(tag) for tag in tokens.distinct])
        return tokens.codes.with_values(numbers[tokens.codes.values])

    def _allowed_transitions(self, gold: Ragged) -> Tensor:
        chain = np.insert(gold.values, gold.offsets, len(self.tags_))  # the edge of a sentence, as the CRF numbers it
        return torch.from_numpy(allowed_transitions(self.tags_, set(pairwise(chain.tolist()))))

    def _shape(self, embedding_size: int | None) -> Shape:
        return Shape(
            words=len(self._encoder.words),
            characters=len(self._encoder.characters),
            tags=len(self.tags_),
            embedding_size=embedding_size or 64,
            char_size=self.char_size,
            hidden_size=self.hidden_size or 128,
            num_layers=self.num_layers or 1,
            dropout=0.3 if self.dropout is None else self.dropout,
            word_dropout=0.05 if self.word_dropout is None else self.word_dropout,
        )

    def _go_on_from(self, start: Self, gold: Ragged, kept_tags: list[str]) -> None:
        words = self._grown(start._encoder.words, self._encoder.words, self.vocab_size)
        characters = extended(start._encoder.characters, self._encoder.characters)
        self._encoder = replace(start._encoder, words=words, characters=characters)
        sizes = {"words": len(words), "characters": len(characters), "tags": len(self.tags_)}
        shape = replace(start._network.shape, **sizes, **self._given("dropout", "word_dropout"))
        self._network = TaggerNetwork(shape, self.cell, self._allowed_transitions(gold))
        hand_on(self._network, self.tags_, start._network, kept_tags)
        used = [self.tags_[number] for number in np.unique(gold.values)]
        self.notes_.append(growth_note(len(words) - len(start._encoder.words), "tags", used, kept_tags))
        if not kept_tags:
            self.notes_.append("These tags replace the model's earlier ones, which the new data hardly uses.")

    def _learn(self, sentences: Sentences, gold: Ragged, held: tuple[list, list]) -> None:
        batch_size = self.batch_size or int(np.clip(len(gold) // 32, 4, 32))
        steps_per_epoch = math.ceil(len(gold) / batch_size)
        # With no span to find, every check would tie and the first would be kept.
        can_judge = any(any(spans(tags)) for tags in held[1]) if are_span_tags(self.tags_) else any(held[0])
        validate = (lambda: 1 - self.evaluate(*held)["f1"]) if can_judge else None
        objective = objective_for(self._network, sentences, gold, batch_size, validate, self._checkpoint.processes)
        optimization = Optimization(learning_rate=1e-2, weight_decay=0.05, schedule="linear")
        budget = Budget(int(np.clip(round(3_000 / steps_per_epoch), 3, 7 if self._start else 20)), steps_per_epoch)
        self._train(self._network, objective, optimization, budget, on_check=self._pair_tracker(self.lowercase))

    def _words(self) -> tuple[Vocabulary, WordEmbedding]:
        return self._encoder.words, self._network.embedding

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        state = {"encoder": self._encoder.to_state(), "shape": asdict(self._network.shape), "tags": self.tags_}
        return state | self._word_state(), self._network.state_dict()

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        self._encoder, self.tags_ = SentenceEncoder.from_state(state["encoder"]), state["tags"]
        self._network = self._restored(TaggerNetwork(Shape(**state["shape"]), self.cell), arrays)
        self._restore_word_state(state)
