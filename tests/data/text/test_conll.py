import pytest

from recurra import InputError
from recurra.data.text.conll import Conll, is_columns


def conllu_line(number, form, upos="_", xpos="_"):
    return "\t".join([number, form, "_", upos, xpos, *"_____"])


CONLLU = [
    "# text = # don't",
    conllu_line("1", "#", "SYM", "NN"),
    conllu_line("2-3", "don't"),
    conllu_line("2", "do", "AUX", "VBP"),
    conllu_line("3", "n't", "PART", "RB"),
    conllu_line("3.1", "go", "VERB"),
    "",
    conllu_line("1", "New York", "PROPN", "NNP"),
]


def test_conllu_words_are_neither_comments_ranges_nor_empty_nodes():
    conll = Conll.parse(CONLLU, "a")
    assert conll.words() == [["#", "do", "n't"], ["New York"]]
    assert conll.tags() == [["SYM", "AUX", "PART"], ["PROPN"]]
    assert conll.tags("XPOS") == conll.tags("5") == [["NN", "VBP", "RB"], ["NNP"]]


def test_conllu_is_written_back_with_only_its_tags_changed():
    written = Conll.parse(CONLLU, "a").with_tags([["X", "AUX", "PART"], ["PROPN"]])
    assert written == "\n".join(CONLLU).replace("SYM", "X") + "\n"


@pytest.mark.parametrize("gap", [" ", "\t", "   "])
def test_columns_with_hashes_and_document_starts(gap):
    rows = [
        "-DOCSTART- -X- O",
        "",
        "# sent_id = 1",
        "#tag NN B-X",
        "# SYM O",
        "-DOCSTART-",
        "# SYM O",
        "10\xa0000 CD O",
    ]
    conll = Conll.parse([row if "=" in row else row.replace(" ", gap) for row in rows], "a")
    assert conll.words() == [["#tag", "#"], ["#", "10\xa0000"]]
    assert conll.tags() == [["B-X", "O"], ["O", "O"]]
    assert conll.with_tags([["A", "B"], ["C", "D"]]).split("\n")[3].split() == ["#tag", "NN", "B-X", "A"]


def test_a_first_column_that_counts_the_words_is_not_the_words():
    assert Conll.parse(["1\tAda\tB-PER", "2\tran\tO", "", "1\tNo\tO"], "a").words() == [["Ada", "ran"], ["No"]]


@pytest.mark.parametrize(
    ("lines", "column", "message"),
    [
        (["a X", "b", "c Y"], None, "Line 2 of a is not 2 columns"),
        (["a", "b"], None, "no column of tags"),
        (["a X"], "upos", "Give a number from 1 to 2"),
        (CONLLU, "deprel", "deprel column of a is empty"),
        ([], None, "no words"),
    ],
)
def test_faults_are_named(lines, column, message):
    with pytest.raises(InputError, match=message):
        Conll.parse(lines, "a").tags(column)


def test_sentences_are_told_from_columns():
    assert is_columns(CONLLU, ["O"])
    assert is_columns(["Ada", "ran", "", "No"], ["O"])
    assert is_columns(["Ada B-PER", "ran O"], ["O", "B-PER"])
    assert not is_columns(["Ada ran", "Bob sat"], ["O", "B-PER"])
    assert not is_columns(["Ada ran home", "No"], ["O"])
