"""What is written in any of the ways that the parsers know comes back the same, and nothing else breaks them."""

import csv
import unicodedata
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from fuzz import for_all, rounds
from recurra import InputError
from recurra.data.options import FileOptions
from recurra.data.series.dates import read_clocks, read_dates
from recurra.data.tables import read_table
from recurra.data.tables.cells import TEXT
from recurra.data.tables.numbers import read_numbers
from recurra.data.text.options import TokenOptions
from recurra.data.text.pipeline import TextPipeline
from recurra.tasks.lm import reading

ANY_TEXT = st.text(st.characters() | st.sampled_from(" \t\n.,'a好é▁\ud83d"), max_size=30)
PIECES = [
    *"0123456789-+.,:/ '’eTZ$%()−年月日١²",
    "2024",
    "12",
    "31",
    "99",
    "Jan",
    "Q1",
    "W",
    "pm",
    "inf",
    "UTC",
    "+01:00",
]
NEARLY_VALUES = st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), min_size=1, max_size=4)
DATE_FORMATS = {
    "%Y-%m-%d %H:%M": None,
    "%d.%m.%Y %H.%M.00": "dmy",
    "%m/%d/%Y %I:%M %p": "mdy",
    "%a, %d %b %Y %H:%M": None,
}


def column(cells):
    return pd.Series(cells, dtype=TEXT, name="it")


@rounds(60, 5_000)
def test_cells_written_as_csv_come_back(rounds, tmp_path):
    cell = st.text(' ab1é好,;\t|"\n\\#', max_size=6)

    @for_all(rounds, st.lists(st.tuples(cell, cell), min_size=1, max_size=5), st.sampled_from(",;|"))
    def check(rows, separator):
        rows = [[f"row{number}", *row] for number, row in enumerate(rows)]
        with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([["id", "first", "second"], *rows])
        frame = read_table(tmp_path / "t.csv", FileOptions(separator=separator), as_text=True)
        assert frame.to_numpy().tolist() == rows


@rounds(60, 5_000)
def test_numbers_come_back_from_any_countrys_spelling(rounds):
    marks = st.sampled_from([(".", ","), (",", "."), (",", " "), (".", "'"), (",", ""), (".", "")])

    @for_all(rounds, st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5), marks, st.sampled_from("$€ "))
    def check(cents, marks, sign):
        spelling = str.maketrans(dict(zip(".,", marks, strict=True)))
        written = [f"{value / 100:,.2f}".translate(spelling) + sign for value in cents]
        assert read_numbers(column(written))[0].tolist() == [value / 100 for value in cents]


@rounds(20, 2_000)
def test_dates_come_back(rounds):
    times = st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2400, 1, 1)), min_size=1, max_size=4)

    @for_all(rounds, times, st.sampled_from(list(DATE_FORMATS)))
    def check(times, form):
        found = read_dates(column([time.strftime(form) for time in times]), DATE_FORMATS[form])
        assert found.wall.view("datetime64[us]").tolist() == [time.replace(second=0, microsecond=0) for time in times]


@rounds(30, 3_000)
def test_any_cells_give_a_value_each_or_a_message(rounds):
    @for_all(rounds, NEARLY_VALUES)
    def check(cells):
        for read in (lambda text: read_numbers(text)[0], lambda text: read_dates(text).wall, read_clocks):
            with suppress(InputError):
                assert len(read(column(cells))) == len(cells)


@rounds(60, 5_000)
def test_tokens_lose_no_character_and_ignore_the_other_texts(rounds):
    @for_all(rounds, st.lists(ANY_TEXT, min_size=1, max_size=4), st.sampled_from(["word", "space", "char", "bpe"]))
    def check(texts, unit):
        pipeline = TextPipeline.fit(texts, TokenOptions(unit=unit, lowercase=False))
        tokens, ids = pipeline.split(texts), pipeline.encode(texts)
        for row, text in enumerate(texts):
            assert np.array_equal(pipeline.encode([text])[0], ids[row])
            assert isinstance(pipeline.decode(ids[row]), str)
            text = unicodedata.normalize("NFC", text)
            assert unit == "bpe" or "".join(tokens[row]) == (text if unit == "char" else "".join(text.split()))


@rounds(100, 5_000)
def test_a_corpus_has_the_same_lines_wherever_its_blocks_end(rounds, monkeypatch):
    @for_all(
        rounds, st.lists(st.text("ab é", max_size=12), max_size=6), st.sampled_from(["\n", "\r\n"]), st.integers(3, 9)
    )
    def check(lines, end, size):
        monkeypatch.setattr(reading, "BLOCK_SIZE", size)
        blocks = reading.read_blocks("".join(line + end for line in lines), None, [])
        joined = "".join("\n".join(block.lines) + "\n" * (not block.is_open) for block in blocks)
        assert joined == "".join(line + "\n" for line in lines)
