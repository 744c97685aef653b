"""Every example runs as printed: a page's blocks in order, in an empty folder but for examples/ and made-up data."""

import io
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from launching import finish, torchrun

from manual import PAGES, ROOT, SCRIPTS, blocks_of, commands_of, usages_of
from manual.made_up import make_files_for
from recurra import cli, training

# These install, run the whole suite, or need a GPU or public data. test_names.py checks the files and flags in them.
NOT_RUN = re.compile(r"(pip install|git clone|cd|make|python benchmarks/\S+)( .*)?")
WRITING_FLAGS = ("-o", "--save", "--report")


@pytest.fixture(params=["capped", pytest.param("whole", marks=pytest.mark.full)])
def is_capped(request, tmp_path, monkeypatch):
    """Moves to the reader's folder. Capped, each run of the training loop takes three steps."""

    def train_briefly(network, objective, optimization, budget, **options):
        brief = replace(budget, epochs=1, steps_per_epoch=min(budget.steps_per_epoch, 3), checks_per_epoch=1)
        return training.train(network, objective, optimization, brief, **options)

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    if request.param == "capped":
        monkeypatch.setattr("recurra.tasks.fitting.train", train_briefly)
    return request.param == "capped"


def run_command(words, is_capped):
    match words:
        case ["echo", text, "|", *command]:
            with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{text}\n".encode()))):
                run_command(command, is_capped)
        case ["recurra", *arguments] | ["python", "-m", "recurra", *arguments]:
            assert cli.run(arguments) == 0, words
        case ["torchrun", *arguments]:
            status, said = finish(torchrun(*arguments, *["--epochs=1"] * is_capped))
            assert status == 0, said
        case ["python", script, *arguments] if script.startswith("examples/"):
            with mock.patch("sys.argv", [script, *arguments]):
                runpy.run_path(script, run_name="__main__")
        case _:
            assert NOT_RUN.fullmatch(" ".join(words)), f"No rule runs or skips {words}"
            return
    for flag, path in zip(words, words[1:], strict=False):
        assert flag not in WRITING_FLAGS or Path(path).stat().st_size > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, is_capped):
    blocks, scope = [block for block in blocks_of(page) if block.language in ("python", "sh")], {"__name__": "reader"}
    make_files_for("\n".join(block.code for block in blocks))
    for language, code, line in blocks:
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), scope)  # a traceback then shows the page's lines
        else:
            for words in commands_of(code):
                run_command(words, is_capped)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_by_its_fence(page):
    """A block that is not to be run is marked as `text`, unless nothing in it looks like code for Recurra."""
    others = [block.code for block in blocks_of(page) if block.language not in ("python", "sh", "text")]
    assert [code for code in others if re.search(r"\brecurra[ .]", code)] == []


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_a_script_runs_as_its_usage_says(script, is_capped, capsys):
    for words in usages_of(script):
        make_files_for(" ".join(words))
        run_command(words, is_capped)
    assert capsys.readouterr().out
