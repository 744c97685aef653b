"""Whatever a page names is there: links, files, flags, options and attributes."""

import inspect
import pkgutil
import re
from dataclasses import fields
from functools import cache

import pytest
import typer
from torch.distributed.run import get_args_parser

import recurra
from manual import PAGES, ROOT, anchors_of, blocks_of, prose_of, spans_of, text_of
from recurra import nn
from recurra.cli.app import build_app
from recurra.cli.registry import COMMANDS
from recurra.tasks.lm.options import Sampling

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
SCRIPT = re.compile(r"(?:benchmarks|examples)/[\w/]+\.py")


def code_of(page):
    """Each span and each line of a block, but for Python, which runs."""
    lines = [line for block in blocks_of(page) if block.language != "python" for line in block.code.splitlines()]
    return spans_of(page) + lines


@cache
def flags_by_command():
    names = [(name,) for name in typer.main.get_command(build_app([])).commands] + [("train", t) for t in COMMANDS]
    flags = {}
    for words in [(), *names]:
        command = typer.main.get_command(build_app(list(words)))
        for word in words:
            command = command.commands[word]
        flags[words] = {"--help"}.union(*(flag.opts + flag.secondary_opts for flag in command.params))
    return flags


def flags_for(code, page):
    """Those of the command in this piece of code. A flag alone may be of any program that the page names."""
    if scripts := SCRIPT.findall(code):
        source = text_of(ROOT / scripts[0])
        passed_on = flags_by_command().values() if "parse_known_args" in source else ()
        return set(FLAG.findall(source)).union(*passed_on)
    named = tuple(re.findall(r"\brecurra ([a-z]+)\b", code))
    flags = set().union(*(own for words, own in flags_by_command().items() if not named or words[:1] == named))
    if "torchrun" in (code if named else text_of(page)):
        flags |= set(FLAG.findall(get_args_parser().format_help()))
    if code.startswith("-"):
        flags = flags.union(*(flags_for(script, page) for script in SCRIPT.findall(text_of(page))))
    return flags


@cache
def words_of_the_source():
    files = [*(ROOT / "src").rglob("*.py"), *(ROOT / "tests" / "nn").glob("*.py")]  # those tests use torch's tools
    return set(re.findall(r"\w+", " ".join(map(text_of, files))))


def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_the_readme_leads_to_the_page(page):
    assert page == PAGES[0] or f"(docs/{page.name}" in text_of(PAGES[0])


def test_files_of_the_project_exist(page):
    named = re.findall(r"(?<![\w/])(?:(?:benchmarks|examples|tests|src)/[\w/.]*\w|[\w/]+\.py)", " ".join(code_of(page)))
    assert [name for name in named if not any(ROOT.glob(name)) and not any((ROOT / "src").rglob(name))] == []


def test_flags_exist(page):
    ours = [code for code in code_of(page) if not code.startswith(("pip ", "git "))]
    assert [(flag, code) for code in ours for flag in FLAG.findall(code) if flag not in flags_for(code, page)] == []


def test_options_in_tables_exist(page):
    groups = [Sampling, *(group for task in COMMANDS.values() for group in (task.options, task.flags))]
    options = {option.name for group in groups for option in fields(group)}
    options |= {name for layer in (nn.GRU, nn.LSTM) for name in inspect.signature(layer).parameters}
    tables = re.findall(r"^\| [Oo]ption \|.*\n((?:\|.*\n)+)", prose_of(page), re.MULTILINE)
    first_cells = " ".join(row.split("|")[1] for table in tables for row in table.splitlines())
    assert set(re.findall(r"`(\w+)`", first_cells)) - options == set()


def test_names_exist(page):
    """Dotted names of the package resolve, and each `keyword=`, `attribute_` and variable is in the source."""
    code = " ".join(span for span in spans_of(page) if not re.match(r"torch\.|.*/", span))
    if page.name not in ("export.md", "model-file.md"):  # keys of the files also begin with "recurra."
        for name in re.findall(r"\brecurra(?:\.\w+)+", code):
            pkgutil.resolve_name(name)
    assert [name for name in re.findall(r"(?<![\w.])nn\.(\w+)", code) if not hasattr(recurra.nn, name)] == []
    assert set(re.findall(r"\b(?:[a-z]\w*(?==)|[a-z]\w*_\b|RECURRA_\w+)", code)) - words_of_the_source() == set()
