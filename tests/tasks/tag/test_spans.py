import pytest

from recurra.tasks.tag.metrics import tagging_scores
from recurra.tasks.tag.spans import allowed_transitions, are_span_tags, spans


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC",
        "I-PER I-PER B-PER O I-LOC",
        "B-PER E-PER S-PER O S-LOC",
        "B-PER L-PER U-PER O U-LOC",
    ],
)
def test_each_scheme_gives_the_same_spans(tags):
    assert list(spans(tags.split())) == [("PER", 0, 2), ("PER", 2, 3), ("LOC", 4, 5)]


def test_parts_of_speech_are_not_spans():
    assert not are_span_tags(["NOUN", "INTJ", "SYM"])
    assert are_span_tags(["B", "M", "E", "S"])
    assert allowed_transitions(["INTJ", "SYM"], []).all()


def forbidden(tags, seen=()):
    names = [*tags, "edge"]
    allowed = allowed_transitions(tags, seen)
    return {(a, b) for i, a in enumerate(names) for j, b in enumerate(names) if not allowed[i, j]}


def test_an_inside_tag_opens_a_span_only_as_the_training_data_does():
    tags = ["B-A", "I-A", "I-B", "O"]
    after_another_type = {("B-A", "I-B"), ("I-A", "I-B"), ("I-B", "I-A")}
    at_the_start = {("O", "I-A"), ("O", "I-B"), ("edge", "I-A"), ("edge", "I-B")}
    assert forbidden(tags) == after_another_type | at_the_start
    assert forbidden(tags, seen=[(3, 1)]) == after_another_type


def test_a_scheme_with_end_tags_must_close_its_spans():
    assert forbidden(["B", "E", "S"]) == {("B", "B"), ("B", "S"), ("B", "edge"), ("E", "E"), ("S", "E"), ("edge", "E")}


def test_a_span_counts_only_if_it_is_whole():
    scores = tagging_scores(
        [["B-A", "I-A", "O", "B-N"], ["B-A"]], [["B-A", "O", "O", "O"], ["B-A"]], ["B-A", "I-A", "O"]
    )
    assert (scores["accuracy"], scores["precision"], scores["recall"], scores["span_f1"]) == (0.6, 1 / 2, 1 / 3, 0.4)
    assert scores["unseen_labels"] == {"B-N": 1}
