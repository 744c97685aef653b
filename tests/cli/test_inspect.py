import pytest
from pages import Page
from saved_models import FOLDER

from recurra.cli import run


def inspect(tmp_path, model, name, content, *flags):
    (tmp_path / name).write_text(content, encoding="utf-8")
    path = FOLDER / "format_1" / f"{model}.safetensors"
    return run(["inspect", str(path), str(tmp_path / name), "-o", str(tmp_path / "p.html"), *flags])


@pytest.mark.parametrize(
    ("model", "name", "content", "expected"),
    [
        ("classify_counts", "a.csv", "text,label\nfine food,x\nslow again,y\n", "the 2 texts of a.csv"),
        ("classify_counts", "a.txt", "fine food\nslow again\n", "Nothing was scored"),
        ("tag_spans", "a.conll", "Ada B-PER\nsleeps O\n", "the 1 sentence of a.conll"),
        ("seq2seq_no_attention", "a.txt", "one\ntwo\n", "Nothing was scored"),
        ("lm_characters", "a.txt", "some text\n", "perplexity on a.txt"),
    ],
)
def test_data_is_read_with_or_without_answers(tmp_path, model, name, content, expected):
    assert inspect(tmp_path, model, name, content, "--example", "an example") == 0
    text = Page(tmp_path / "p.html").text
    assert expected in text
    assert "example" in text


@pytest.mark.parametrize(
    ("flags", "message"), [(["--label", "lable"], "lable"), (["--start", "3"], "does not apply"), (["-o", "-"], "file")]
)
def test_a_wrong_flag_is_an_error(tmp_path, capsys, flags, message):
    assert inspect(tmp_path, "classify_counts", "a.csv", "text,label\nfine,x\n", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "p.html").exists()
