import gzip

import numpy as np
import pytest

from recurra import InputError
from recurra.data.text.pipeline import TextPipeline
from recurra.tasks.lm import corpus, reading
from recurra.tasks.lm.corpus import Corpus
from recurra.tasks.lm.lexicon import is_tokenized

TEXT = "null NA 007\n\n# café\u2028déjà vu\nthe <eos> end of a long line\n"
WORDS = ["null", "NA", "007", "\n", "\n", "#", "café", "déjà", "vu", "\n", *TEXT.split()[-7:], "\n"]


def read(text, unit="space", encoding=None):
    return Corpus.read(reading.read_blocks(text, encoding, []), TextPipeline(unit, lowercase=False))


def tokens(found):
    return [found.distinct[code] for code in found.codes[1:]]


@pytest.mark.parametrize("text", [TEXT, TEXT[:-1], TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\r")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert tokens(read(tmp_path / "a.txt")) == tokens(read(text)) == WORDS
    assert "".join(tokens(read(tmp_path / "a.txt", "char"))) == TEXT


def test_each_file_and_each_item_of_a_list_ends_a_line(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"b\n"))
    assert tokens(read(tmp_path)) == tokens(read(["a", "b\n"])) == ["a", "\n", "b", "\n"]
    with pytest.raises(InputError, match="pathlib.Path"):
        read(str(tmp_path / "a.txt"))


@pytest.mark.parametrize("block_size", [10, 11, 13, 17])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_large_file_is_read_in_blocks_and_mapped(tmp_path, monkeypatch, block_size, line_end):
    monkeypatch.setattr(reading, "BLOCK_SIZE", block_size)
    monkeypatch.setattr(reading, "WHOLE_FILE_BYTES", 23)
    monkeypatch.setattr(corpus, "MEMORY_BYTES", 64)
    (tmp_path / "a.txt").write_bytes((TEXT * 3).replace("\n", line_end).encode("utf-8-sig"))
    found = read(tmp_path / "a.txt")
    assert isinstance(found.codes, np.memmap)
    assert tokens(found) == WORDS * 3
    assert "".join(tokens(read(tmp_path / "a.txt", "char"))) == TEXT * 3

    (tmp_path / "a.txt").write_bytes("déjà vu ".encode("cp1252") * 9)
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path / "a.txt")
    assert tokens(read(tmp_path / "a.txt", encoding="cp1252")) == ["déjà", "vu"] * 9 + ["\n"]


def test_held_out_stretches_are_whole_lines_from_all_through_the_text():
    rest, held = (
        [int(line) for line in "".join(tokens(part)).split()]
        for part in read("".join(f"{n}\n" for n in range(20_000)), "char").hold_out()
    )
    assert sorted(rest + held) == list(range(20_000))
    assert 500 < len(held) < 700 and held[0] < 5_000 and 15_000 < held[-1] < rest[-1]


def test_windows_carry_on_from_each_other_and_cover_the_text():
    numbered = Corpus(np.arange(104), [], np.arange(104))
    windows = list(numbered.windows(streams=4, steps=5, offset=17))
    assert all((before[:, -1] == after[:, 0]).all() for before, after in zip(windows, windows[1:], strict=False))
    assert set(np.concatenate(windows)[:, 1:].ravel()) == set(range(1, 104))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["mr. lee said the u.s. market was n't up 1,000 points"], True),
        (["Well , it 's over ."], True),
        (["Well, it's over"], False),
        (["The cat sat.", "The dog ran."], False),
        (["今天的天气真是很好"], False),
    ],
)
def test_tokenized_text_is_told_from_raw(lines, expected):
    assert is_tokenized(lines) == expected
