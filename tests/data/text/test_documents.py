import io
import json

import pandas as pd
import pytest

from recurra import InputError
from recurra.data.text.documents import read_documents, read_texts
from recurra.data.text.options import TextFileOptions

TEXTS = ["a fine film, truly", '"quoted at the start', "null", "one\u2028line", "007", "很好吃"]
LABELS = ["NA", "None", "007", "NA", "None", "007"]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode())
    documents = read_documents(path, TextFileOptions(**options), [])
    return documents.texts, documents.labels


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", FRAME.to_csv(index=False)),
        ("a.csv", FRAME.to_csv(sep=";").replace("\n", "\r\n")),
        ("a.csv", FRAME.set_axis(["v2", "v1"], axis=1).to_csv(index=False).replace("\n", ",,\n")),
        ("a.tsv", "label\ttext\n" + "\n".join(map("\t".join, zip(LABELS, TEXTS, strict=True)))),
        ("headless", "\n".join(map("\t".join, zip(LABELS, TEXTS, strict=True)))),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True, force_ascii=False)),
        ("a.txt", "\r\n\r\n".join(f"__label__{label} {text}" for label, text in zip(LABELS, TEXTS, strict=True))),
    ],
)
def test_every_form_gives_the_same_texts_and_labels(tmp_path, name, content):
    assert read(tmp_path / name, content) == (TEXTS, [[label] for label in LABELS])


def test_a_workbook(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    assert read(tmp_path / "a.xlsx") == (TEXTS, [[label] for label in LABELS])


def test_a_folder_for_each_class(tmp_path):
    files = {"neg/1.txt": "bad", "pos/1.txt": "très bien", "pos/.DS_Store": "x", "unsup/1.txt": "x", "urls.txt": "x"}
    for name, text in files.items():
        (tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "train" / name).write_bytes(text.encode())
    assert read(tmp_path / "train") == (["bad", "très bien"], [["neg"], ["pos"]])
    with pytest.raises(InputError, match="whole data sets.*train"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", "__label__a __label__b one\ntwo __label__b\nthree\n", {}),
        ("a.csv", "text,tags\none,a | b\ntwo,b\nthree,\n", {"label_separator": "|"}),
        ("a.csv", "text,a,b\none,1,1\ntwo,0,1\nthree,0,0\n", {"label": ["a", "b"]}),
        (
            "a.json",
            json.dumps([{"text": t, "labels": list(s)} for t, s in [("one", "ab"), ("two", "b"), ("three", "")]]),
            {},
        ),
    ],
)
def test_several_labels_a_text(tmp_path, name, content, options):
    texts, labels = read(tmp_path / name, content, **options)
    assert ([text.strip() for text in texts], labels) == (["one", "two", "three"], [["a", "b"], ["b"], []])


def test_columns_by_number_are_joined(tmp_path):
    content = "1,Title one,Body one\n2,Title two,Body two\n1,Title three,Body three\n"
    texts, labels = read(tmp_path / "a.csv", content, text=["2", "3"], label=["1"])
    assert (texts[0], labels) == ("Title one\nBody one", [["1"], ["2"], ["1"]])


def test_rows_without_a_label_are_counted(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\none, a \ntwo,\n")
    notes = []
    assert read_documents(tmp_path / "a.csv", TextFileOptions(), notes).labels == [["a"]]
    assert "Left out 1 of the texts" in notes[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,stars,shop\n" + "some words,1,a\nother words,2,b\n" * 3, "with --label.\nIt may be stars, shop"),
        ("premise,hypothesis,label\nsome words,more words,a\n", "with --text"),
        ("just lines\nof prose\n", "one column"),
    ],
)
def test_an_ambiguous_table_asks(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv", content)


def test_lines_to_predict_stay_aligned(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO('a\rb\r\n\n"c\u2028d\n__label__x e'.encode())))
    assert read_texts(None, TextFileOptions(), []) == ["a\rb", "", '"c\u2028d', "e"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("note,id\nshort,a-very-long-identifier\n,another-long-identifier\n", ["short", ""]),
        ("note\none\n\nthree\n", ["one", "", "three"]),
        ("there is no header here\nnor here\n", ["there is no header here", "nor here"]),
    ],
)
def test_a_table_to_predict_has_a_text_for_each_row(tmp_path, content, texts):
    (tmp_path / "a.csv").write_text(content)
    assert read_texts(tmp_path / "a.csv", TextFileOptions(), [], {"text": ["note"]}) == texts


@pytest.mark.parametrize("options", [{"label": ["1"], "text": ["2"]}, {"label": ["1"]}, {"text": ["2"]}])
@pytest.mark.parametrize("first", ["1", "2"])
def test_a_label_in_the_first_row_is_not_a_columns_number(tmp_path, first, options):
    rows = [(first, "good food"), ("1", "slow service"), ("2", "kind staff"), ("1", "cold soup")]
    texts, labels = read(tmp_path / "a.csv", "\n".join(map(",".join, rows)), **options)
    assert (texts, labels) == ([text for _, text in rows], [[label] for label, _ in rows])


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_a_later_file_is_read_like_a_training_table_with_no_header(tmp_path, name):
    (tmp_path / name).write_text("great phone\t1\nawful phone\t0\nfine phone\t1\n")
    usual, texts = {"text": ["1"], "label": ["2"], "header": False}, ["great phone", "awful phone", "fine phone"]
    assert read_texts(tmp_path / name, TextFileOptions(), [], usual) == texts
    documents = read_documents(tmp_path / name, TextFileOptions(), [], usual)
    assert (documents.texts, documents.labels) == (texts, [["1"], ["0"], ["1"]])
