import pytest

import recurra

TEXTS = [f"{word} thing {number}" for number in range(20) for word in ("good", "bad", "fine")]
LABELS = [1, 2, 2] * 20
WORDS = [text.split() for text in TEXTS]
TAGS = [["B-X" if label == 1 else "O", "O", "O"] for label in LABELS]


@pytest.mark.parametrize(
    ("task", "data"),
    [("TextClassifier", (TEXTS, LABELS)), ("Tagger", (WORDS, TAGS)), ("Seq2Seq", (TEXTS, list(map(str, LABELS))))],
)
def test_held_out_scores_come_back_from_the_file(tmp_path, task, data):
    model = getattr(recurra, task)(hidden_size=4, epochs=1, verbose=False).fit(*data, valid=data)
    model.save(tmp_path / "m")
    assert recurra.load(tmp_path / "m").held_out_ == model.held_out_
    if task == "Tagger":
        assert model.held_out_["confusion"]["labels"] == ["B-X", "O"]
        assert [sum(row) for row in model.held_out_["confusion"]["matrix"]] == [20, 160]
