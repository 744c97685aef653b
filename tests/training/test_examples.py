"""The examples of docs/training.md run as printed."""

import re
import shutil
from pathlib import Path

import pytest
from launching import finish, start, torchrun

import recurra

ROOT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/training.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_python_examples_run():
    scope = {}
    exec("\n".join(blocks("python")), scope)
    assert str(scope["model"].predict()["time"][0].date()) > scope["co2"]["date"].max()


@pytest.mark.full
def test_the_commands_run():
    for program, *words in map(str.split, blocks("sh")):
        process = start("-m", "recurra", *words) if program == "recurra" else torchrun(*words)
        status, said = finish(process)
        assert status == 0, said
        assert recurra.load(words[words.index("-o") + 1]).horizon == 52
