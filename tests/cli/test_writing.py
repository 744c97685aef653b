"""What holds for every command that writes a file, or reads a model."""

import csv
import errno
import io
import os
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from saved_models import FOLDER
from small_tasks import command_for, sales

from recurra.cli import run
from recurra.tasks.registry import TASKS

MODEL = str(FOLDER / "format_1" / "classify_counts.safetensors")
FORECAST = ["forecast", "sales.csv", "--target=units", "--series=shop", "--epochs=1", "--hidden-size=8"]
WRITERS = {
    "forecast": [*FORECAST, "-o"],
    "forecast's report": [*FORECAST, "--report"],
    "forecast's model": [*FORECAST, "--save"],
    "predict": ["predict", MODEL, "texts.txt", "-o"],
    "export": ["export", MODEL],
}
READERS = [["predict"], ["evaluate", "texts.txt"], ["generate"], ["export", "out"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sales(range(60), "=1+1", "@x").to_csv("sales.csv", index=False)
    Path("texts.txt").write_text("good\n")
    Path("out").write_text("earlier")


@pytest.mark.parametrize("writer", [*WRITERS, *(f"train {task}" for task in TASKS)])
def test_a_full_disk_is_reported_and_spares_the_earlier_file(writer, tmp_path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = WRITERS.get(writer) or [*command_for(writer.split()[1], tmp_path, epochs=1), "-o"]
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    assert run([*command, "out"]) == 1
    assert re.search(r"Error: .*(\bout: No space left|No space left.*\bout')", capsys.readouterr().err)
    assert Path("out").read_text() == "earlier"
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
def test_truncated_foreign_and_newer_files_are_told_apart(command, capsys):
    weights = {"w": np.zeros(1)}
    contents = {
        "truncated": Path(MODEL).read_bytes()[:-100],
        "another tool": safetensors.numpy.save(weights),
        "not a Recurra model": b"PK\x03\x04" * 9,
        "newer format": safetensors.numpy.save(weights, {"recurra": '{"format": 99}'}),
    }
    for message, content in contents.items():
        Path("m").write_bytes(content)
        assert run([command[0], "m", *command[1:]]) == 2
        assert message in capsys.readouterr().err


def test_no_table_that_a_command_writes_holds_a_formula(capsys):
    Path("texts.csv").write_text("text,label\n" + "".join(f"good {n},=a()\nbad {n},+b()\n" for n in range(9)))
    tiny = ["texts.csv", "--hidden-size=8", "--learning-rate=0.1", "--epochs=5", "-o"]
    assert (
        run(["train", "classify", *tiny, "classes"])
        == run(["train", "seq2seq", "--target-unit=space", *tiny, "pairs"])
        == 0
    )
    for command in (
        FORECAST,
        ["predict", "classes", "texts.csv"],
        ["predict", "classes", "texts.csv", "--probabilities"],
        ["predict", "pairs", "texts.csv", "--n-best=2"],
    ):
        assert run(command) == 0
        cells = [cell for row in csv.reader(io.StringIO(capsys.readouterr().out)) for cell in row]
        assert any(cell.startswith("'=") for cell in cells)
        assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


@pytest.mark.parametrize("command", [["export", MODEL], ["inspect", MODEL, "-o"], WRITERS["forecast's report"]])
def test_an_export_or_a_page_replaces_only_its_own_kind(command, capsys):
    Path("other.model").write_bytes(model := Path(MODEL).read_bytes())
    assert run([*command, "other.model"]) == 2
    assert "another kind of file" in capsys.readouterr().err
    assert Path("other.model").read_bytes() == model
    assert [run([*command, "own.bin"]) for _ in range(2)] == [0, 0]
