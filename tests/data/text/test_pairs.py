import gzip

import pytest

from recurra import InputError
from recurra.data.text.options import PairFileOptions
from recurra.data.text.pairs import read_pairs, read_sources, read_training_pairs

PLAIN = PairFileOptions()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Hi.\tnull\nNA\t007"),
        ("a.txt", "Hi.\tnull\tCC-BY 2.0 #1\r\nNA\t007\tCC-BY 2.0 #2\r\n"),
        ("a.tsv", "1276\tHi.\t77\tnull\n1277\tNA\t78\t007\n".replace("\t77\t", "\teng\t").replace("\t78\t", "\teng\t")),
        ("a.csv", "id,English,French\n1,Hi.,null\n2,NA,007\n"),
        ("a.csv", "My phrases;\n\ntarget;source\nnull;Hi.\n;\n007;NA\n"),
        ("a.jsonl", '{"a": "Hi.", "b": "null"}\n{"a": "NA", "b": "007"}\n'),
    ],
)
def test_tables(write, name, text):
    pairs = read_training_pairs([write(name, text)], PLAIN, [])
    assert (pairs.sources, pairs.targets) == (["Hi.", "NA"], ["null", "007"])


def test_an_unknown_header_shows_by_being_unlike_its_columns(write):
    assert (
        read_training_pairs([write("a.csv", "typed,iso\n3 May,05-03\n4 May,05-04\n")], PLAIN, []).sources[0] == "3 May"
    )
    assert read_training_pairs([write("b.csv", "cat,chat\ndog,chien\n")], PLAIN, []).sources == ["cat", "dog"]


def test_numbers_can_be_the_sources(write):
    assert read_training_pairs([write("a.tsv", "1\tone\n2\ttwo\n")], PLAIN, []).sources == ["1", "2"]


def test_quotes_and_odd_line_breaks_keep_lines_aligned(write):
    sources, targets = ['"Go, he said', "a\rb", "c\u2028d"], ["x", 'y"', "z"]
    table = write("a.tsv", "\n".join(map("\t".join, zip(sources, targets, strict=True))))
    files = [write("a.de", "\n".join(sources)), write("a.en", "\r\n".join(targets) + "\r\n\r\n")]
    for paths in ([table], files):
        pairs = read_training_pairs(paths, PLAIN, [])
        assert (pairs.sources, pairs.targets) == (sources, targets)


def test_two_tables_are_joined_not_paired(write):
    pairs = read_training_pairs([write("a.txt", "A.\tB.\n"), write("b.txt", "C.\tD.\n")], PLAIN, [])
    assert (pairs.sources, pairs.targets) == (["A.", "C."], ["B.", "D."])


def test_parallel_files_of_different_lengths(write):
    with pytest.raises(InputError, match=r"a.de has 3 lines but .*a.en has 2"):
        read_training_pairs([write("a.de", "a\nb\nc\n"), write("a.en", "a\nb\n")], PLAIN, [])


def test_one_of_two_parallel_files_is_no_table(write):
    with pytest.raises(InputError, match="not a table"):
        read_training_pairs([write("a.de", "Ja, gut.\nNein.\nSo, so.\n")], PLAIN, [])


def test_later_parallel_files_are_found_by_suffix(write):
    usual = read_training_pairs([write("train.de", "a"), write("train.en", "b")], PLAIN, []).columns
    for path in (write("val.de.gz", "c"), write("val.en.gz", "d")):
        pairs = read_pairs(path, None, PLAIN, [], usual)
        assert (pairs.sources, pairs.targets) == (["c"], ["d"])


def test_later_tables_are_read_like_the_first(write):
    swapped = PairFileOptions(text=["2"], label=["1"])
    usual = read_training_pairs([write("a.txt", "Hi.\tSalut !\n")], swapped, []).columns
    assert read_pairs(write("b.txt", "Hello\tBonjour\nGo.\tVa !\n"), None, PLAIN, [], usual).targets == ["Hello", "Go."]
    assert read_sources(write("c.txt", "Go.\tVa !\n"), PLAIN, [], usual) == ["Va !"]
    assert read_sources(write("d.txt", "Va, va !\n\nOui, oui\n"), PLAIN, [], usual) == ["Va, va !", "", "Oui, oui"]
    usual = read_training_pairs([write("e.csv", "wrong,right,id\nteh,the,1\n")], PLAIN, []).columns
    assert read_sources(write("f.csv", "wrong\nadn\n"), PLAIN, [], usual) == ["adn"]
