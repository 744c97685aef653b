import csv
import gzip
import io

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recurra import InputError
from recurra.data.options import FileOptions
from recurra.data.tables import find_column, read_table

ROWS = [["date", "café", "sales"], *([f"2024-01-0{day}", "très bon", f"{day}5"] for day in range(1, 7))]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", options=None, **how):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cells(read_table(tmp_path / name, options, **how))

    return read


def cells(frame):
    return [list(frame.columns), *frame.to_numpy().tolist()]


SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "title": "Sales report, 2024\n\n" + CLEAN,
    "padded title": "Sales report,,\nExported,2024-02-01,\n,,\n" + CLEAN,
    "group names": "When,What,What\n" + CLEAN,
    "units": f"{HEADER}\n(day),,(EUR)\n{BODY}",
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": f"\n{HEADER}\n\n{BODY},,\n  \n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after data rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "quoted and spaced": "".join(", ".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "spaces in names": f"date , cafe\u0301 ,sales \n{BODY}",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(read, form):
    assert read(SAVED_AS[form]) == ROWS


def test_other_formats(read, tmp_path):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({"sales": int})
    assert read(gzip.compress(CLEAN.encode()), "t.CSV.GZ") == ROWS
    assert read(frame.to_parquet(), "t.parquet", as_text=True) == ROWS
    assert read(frame.to_json(orient="records", lines=True).replace("\n", "\r"), "t.jsonl", as_text=True) == ROWS
    assert read(frame.to_json(orient="records"), "t.json", as_text=True) == ROWS
    for source in (frame.set_index("date"), pl.from_pandas(frame), pl.from_pandas(frame).lazy()):
        assert cells(read_table(source, as_text=True)) == ROWS


def test_a_workbook_with_a_cover_sheet_and_a_title(read):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Report"], [], ROWS[0], *([pd.Timestamp(d).date(), c, int(s)] for d, c, s in ROWS[1:])]:
        sheet.append(row)
    book.save(saved)
    assert read(saved.getvalue(), "t.xlsx", expected=["sales"]) == ROWS
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read(saved.getvalue(), "t.xlsx", FileOptions(sheet="dta"))


def test_commas_inside_numbers_are_not_separators(read):
    assert read("day;sales, EUR\n1;1,5\n2;2,5\n") == [["day", "sales, EUR"], ["1", "1,5"], ["2", "2,5"]]
    assert read("sales\n1,5\n2,5\n3,5\n") == [["sales"], ["1,5"], ["2,5"], ["3,5"]]


def test_a_blank_line_in_a_single_column_is_an_empty_cell(read):
    assert read("sales\n1\n\n3\n\n\n") == [["sales"], ["1"], [""], ["3"]]


def test_a_table_with_no_header_keeps_its_first_row(read):
    assert read("2024-01-01,5\n2024-01-02,6\n") == [["column 1", "column 2"], ["2024-01-01", "5"], ["2024-01-02", "6"]]
    assert read("0\n5\n6\n", expected=["0"]) == [["0"], ["5"], ["6"]]


def test_early_rows_with_empty_cells_are_data(read):
    rows = [["day", "a", "b"], ["1", "", ""], ["2", "NA", "NA"], *([str(day), "1", "2"] for day in range(3, 9))]
    assert read("".join(",".join(row) + "\n" for row in rows)) == rows


def test_text_stays_exactly_as_written(read):
    rows = [
        ["text", "label"],
        ["null", "NA"],
        ["007", "None"],
        ['"Hi, she said', "a"],
        ["a\rb\u2028c", "1.0"],
        ['bye"', "b"],
    ]
    assert read("\n".join("\t".join(row) for row in rows), "t.tsv", as_text=True) == rows
    assert read("a\tb\nc\td\n", "t.tsv", as_text=True, header=False) == [["1", "2"], ["a", "b"], ["c", "d"]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text('ab,;"\n é', min_size=1).filter(str.strip), min_size=3, max_size=8), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator):
    rows, path = [["label", "text"], *(["x", text] for text in texts)], tmp_path_factory.mktemp("csv") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    assert cells(read_table(path, as_text=True)) == rows


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        (HEADER + "\n", "t.csv", "no rows"),
        (HEADER, "t.csv", "no rows"),
        (CLEAN + "2024-01-07,x,1,234\n", "t.csv", "Row 8 .* more than the table's 3 cells"),
        (CLEAN + "2024-01-07,x,1,2,3,4,5,6,7\n", "t.csv", "Row 8 .* more than"),
        (CLEAN + '2024-01-07,"x, y,1\n', "t.csv", "Line 8 .* opens a quote"),
        (CLEAN.encode("utf-16-le"), "t.csv", "--encoding"),
        (CLEAN, "t.xlsx", "as a workbook"),
        (CLEAN, "t.parquet", "as Parquet"),
        ('{"a": 1}\n{"a":\n', "t.jsonl", "Line 2"),
    ],
)
def test_unreadable_tables_are_explained(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_columns_are_found_in_any_case_or_suggested():
    frame = pd.DataFrame(columns=["TEMP", "PRES"])
    assert find_column(frame, "temp") == "TEMP"
    with pytest.raises(InputError, match="no column 'TMP' for --target. Did you mean 'TEMP'"):
        find_column(frame, "TMP", "--target")


def test_a_quote_after_a_comma_within_a_cell_costs_no_other_cell_its_spaces(read):
    assert read('a,b\n"He said, ""no""", x\n', as_text=True) == [["a", "b"], ['He said, "no"', " x"]]


def test_a_very_long_header_keeps_all_its_names(read):
    names = [f"a rather long name for column {number}" for number in range(5_000)]
    assert read(f"{','.join(names)}\n{'1,' * 4_999}1\n")[0] == names


def test_half_an_emoji_in_json_is_replaced(read):
    content = r'{"text": "cut \ud83d", "whole": "\ud83d\ude00", "plain": "\\ud83d"}'
    assert read(content, "t.jsonl", as_text=True)[1] == ["cut \ufffd", "😀", "\\ud83d"]


def test_a_far_cell_that_has_only_a_style_is_not_a_stray_one(tmp_path):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "t.xlsx")
    assert cells(read_table(tmp_path / "t.xlsx")) == ROWS
