import gzip
import zipfile

import numpy as np
import pytest

from recurra import InputError, WordVectors

ROWS = {
    "the": [1, 0, 0],
    ". . .": [0, 2, 0],
    ".": [0, 0, 3],
    "route 66": [1, 1, 0.5],
    "Café": [-1, 0.25, 0],
    "#": [1, 2, 3],
}
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in ROWS.items())


def word2vec(rows, end=b"\n"):
    body = b"".join(word.encode() + b" " + np.array(row, "<f4").tobytes() + end for word, row in rows.items())
    return f"{len(rows)} {len(next(iter(rows.values())))}\n".encode() + body


def load(tmp_path, content, words=None, name="vectors.txt"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    vectors = WordVectors.load(tmp_path / name, words)
    return dict(zip(vectors.words, vectors.matrix.tolist(), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "6 3\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n"),
        GLOVE.strip(),
        f"\n{GLOVE}\n",
    ],
)
def test_text_files(tmp_path, content):
    assert load(tmp_path, content) == ROWS


def test_a_first_token_with_a_space_does_not_set_the_width(tmp_path):
    assert load(tmp_path, "route 66 1 2\na 3 4\nb 5 6\n") == {"route 66": [1, 2], "a": [3, 4], "b": [5, 6]}


def test_only_wanted_words_are_kept_in_any_case(tmp_path):
    assert load(tmp_path, GLOVE, [".", "route 66", "café", "new"]) == {w: ROWS[w] for w in (".", "route 66", "Café")}


def test_compressed_files(tmp_path):
    assert load(tmp_path, gzip.compress(GLOVE.encode()), name="v.txt.gz") == ROWS
    with zipfile.ZipFile(tmp_path / "glove.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("3d.txt", GLOVE)
        archive.writestr("1d.txt", "a 1\n")
    assert WordVectors.load(tmp_path / "glove.zip" / "3d.txt").words == list(ROWS)
    with pytest.raises(InputError, match="3d.txt"):
        WordVectors.load(tmp_path / "glove.zip")


@pytest.mark.parametrize("form", ["text", "binary", "binary without newlines"])
def test_rows_that_cross_blocks(tmp_path, form):
    matrix = np.random.default_rng(0).integers(-999, 999, (6000, 100)) / 8
    rows = {f"wörd{number}": row for number, row in enumerate(matrix.tolist())}
    text = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows.items())
    assert load(tmp_path, text if form == "text" else word2vec(rows, b"\n" * (form == "binary"))) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a word followed by numbers"),
        ("just some prose\nand more\n", "not a word followed by numbers"),
        (GLOVE + "cut 1", "'cut' has 1 numbers, not 3"),
        (GLOVE + "bad 1 nan 2\n", "'bad' holds a value that is not finite"),
        (word2vec({"a": [1, 2], "b": [3, 4]})[:-4], "promises 2 words, but it holds 1"),
        (b"\xba\x16O/\x0c\0\0\0", "fastText model"),
        (GLOVE.replace("\n", "\r"), "CR alone"),
        (GLOVE.encode("utf-16"), "UTF-16"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_nearest_and_similarity():
    vectors = WordVectors(["Good", "good", "fine", "bad", "Paris"], [[0, 1], [1, 0], [4, 3], [-2, 0], [0, 0]])
    assert vectors.nearest("good", 1) == [("fine", pytest.approx(0.8))]
    assert vectors.similarity("good", "bad") == -1
    assert vectors.similarity("paris", "good") == 0
    with pytest.raises(InputError, match="'great' is not among"):
        vectors.nearest("great")
