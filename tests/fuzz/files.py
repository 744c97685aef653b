"""Files that are nearly right, and every reader that might be given one."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from recurra.data.options import SeriesOptions
from recurra.data.series import read_panel
from recurra.data.text.conll import Conll, is_columns
from recurra.data.text.documents import read_documents, read_texts
from recurra.data.text.lines import read_lines
from recurra.data.text.options import PairFileOptions, TextFileOptions
from recurra.data.text.pairs import read_sources, read_training_pairs
from recurra.data.text.vectors import WordVectors
from recurra.tasks.lm.reading import read_blocks

ODD_CELLS = [
    "",
    " ",
    "NA",
    "-",
    "0",
    "-1",
    "1,5",
    "1.234",
    "1e400",
    "9" * 30,
    "1e18",
    "3e18",
    ".5",
    "1e-9",
    "(3)",
    "$",
    "5%",
]
ODD_CELLS += [
    '"',
    '"a"b',
    "a,b",
    "a\nb",
    "\r",
    "\t",
    "\0",
    "é",
    "好",
    "١٢",
    "²",
    "\ufeff",
    "\u2028",
    "#",
    "__label__x",
    "yes",
]
ODD_CELLS += ["0001-01-01", "9999-12-31", "2204-01-01", "2024-02-30", "31/12/99", "2024-01-01T00:00+99:99", "24:00"]
ODD_CELLS += ["2024-03-31 02:30", "9999-12-31T23:59-12:00", "2024-01-01T00:00:00.123456789Z", "2024-W60", "20240101"]
ODD_CELLS += ["time", "y", "text", "label", "year", "hour", "minute", "1", "2", "1-2", "-DOCSTART-", "Total", "sep=;"]
TIME_FORMATS = [["%Y-%m-%d %H:%M"], ["%d/%m/%y"], ["%b %Y"], ["%Y%m%d"], ["%Y-%m-%dT%H:%M:%S+01:00"], ["%j"], ["%j.%H"]]
TIME_FORMATS += [["%d.%m.%Y", "%H.%M.%S"], ["%Y", "%m", "%d", "%H", "%M"], ["%G", "%V"], ["%m/%d/%Y %I:%M %p"]]
_TIME_NAMES = {"%Y": "year", "%G": "year", "%V": "week", "%m": "month", "%d": "day", "%H": "hour", "%M": "minute"}
_STEPS = [timedelta(hours=hours) for hours in (0.25, 1, 24, 168, 730, 8766)]


def series_rows(rng):
    forms, step = rng.choice(TIME_FORMATS), rng.choice(_STEPS)
    names = [_TIME_NAMES.get(form, "clock" if place else "time") for place, form in enumerate(forms)]
    times = [datetime(2024, 3, 29) + row * step for row in range(rng.choice([1, 2, 5, 14]))]
    rows = [[*map(time.strftime, forms), shop, f"{rng.random():.2f}", "7"] for shop in "ab" for time in times]
    return [[*names, "shop", "y", "x"], *rows]


def series_options(rng):
    choices = {
        "frequency": ["h", "D", "B", "MS", "QE", "2", "ms", "99999W", "99999YS"],
        "timezone": ["Europe/Berlin", "UTC"],
        "date_order": ["dmy", "mdy", "ymd"],
        "decimal": [",", "."],
        "missing": ["-1", "a"],
        "gaps": ["zero"],
        "time": ["row", "time", ["time", "x"]],
        "separator": [" ", ";", "]", "\\"],
    }
    chosen = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.12}
    roles = {"series": rng.choice(["shop", None]), rng.choice(["past", "future", "static"]): "x"}
    return SeriesOptions(target="y", duplicates=rng.choice(["error", "sum", "last"]), **roles, **chosen)


def text_rows(rng):
    return rng.choice(
        [
            [["text", "label"], ["A fine day", "good"], ["Rain, again", "bad"], ["Fine", "good"]],
            [["1", "A fine day", "Ein schöner Tag"], ["2", "Rain", "Regen"]],
            [["__label__good", "A fine day"], ["__label__bad", "__label__wet", "Rain"]],
            [["# text = A day"], ["1", "A", *"_D______"], ["2", "day", *"_N______"], [], ["1", "Go", *"_V______"]],
            [["Ada", "B-PER"], ["left", "O"], [], ["#", "O"]],
            [["2", "3"], ["day", "0.1", "-2", "3e-1"], ["new york", "1", "2", "3"]],
        ]
    )


def spoil(rows, rng):
    """In place, changes a few cells or a column, and adds or drops a cell or a row."""
    for _ in range(rng.choice([0, 1, 1, 2, 4])):
        row, odd = rng.choice(rows), rng.choice(ODD_CELLS)
        at, how = rng.randrange(len(row) + 1), rng.randrange(8)
        if how < 5:
            row[at : at + 1] = rng.choice([[odd], [odd], [odd], [], [odd, odd], ["".join(row[at : at + 1]) + odd]])
        elif how == 5:
            rows.insert(rng.randrange(len(rows)), rng.choice([[], [odd], list(row)]))
        else:
            for other in rows[rng.choice([0, 1, 1, len(rows) // 2]) :]:
                other[at : at + 1] = [odd]
    return rows


def as_file(rows, rng):
    """A name's suffix, and the content."""
    suffix = rng.choice(
        [*4 * [".csv", ".txt"], ".tsv", ".jsonl", ".json", ".xlsx", ".parquet", ".gz", ".bz2", ".xz", ".zip"]
    )
    separator, end = rng.choice(",,;\t\t "), rng.choice(["\n", "\n", "\r\n", "\r"])
    text = "".join(separator.join(row) + end for row in rows).encode(rng.choice([*6 * ["utf-8"], "utf-16", "gb18030"]))
    records, file = [dict(zip(rows[0], map(_json_value, row), strict=False)) for row in rows[1:]], io.BytesIO()
    if suffix in (".jsonl", ".json"):
        return suffix, "\n".join(map(json.dumps, records if suffix == ".jsonl" else [records])).encode()
    if suffix == ".xlsx":
        cells = [[_typed("".join(filter(str.isprintable, cell))) for cell in row] for row in rows]
        pd.DataFrame(map(dict, map(enumerate, cells))).to_excel(file, index=False, header=False)
    elif suffix == ".parquet":
        pd.DataFrame([dict(zip(rows[0], row, strict=False)) for row in rows[1:]]).to_parquet(file, compression=None)
    elif suffix == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("table.csv", text)
    else:
        file.write({".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}.get(suffix, bytes)(text))
    return suffix, file.getvalue()


def _typed(cell):
    try:
        return json.loads(cell)
    except ValueError:
        return cell


def _json_value(cell):
    return {"-": None, "#": [1, [2]], "$": {"a": 1}, "²": "\ud83d"}.get(cell, _typed(cell))


def read_series(path, rng):
    panel = read_panel(path, options := series_options(rng), horizon=2)
    assert len(panel.times(np.arange(len(panel.target))[-3:]).astype(str)) == 3
    assert not np.isinf(panel.target).any()
    read_panel(path, options, horizon=2, layout=panel.layout, future=path if options.future else None)


def _columns(rng):
    named = {name: [rng.choice(["1", "2", "9", "text", "²"])] for name in ("text", "label") if rng.random() < 0.2}
    return named | {"header": rng.choice([None, None, True, False])}


def read_labelled(path, rng):
    documents = read_documents(path, options := TextFileOptions(**_columns(rng)), [])
    assert len(documents.texts) == len(documents.labels) > 0
    assert all(isinstance(text, str) for text in read_texts(path, options, [], documents.columns))


def read_pairs(path, rng):
    pairs = read_training_pairs([path] * rng.randint(1, 2), options := PairFileOptions(**_columns(rng)), [])
    assert len(pairs.sources) == len(pairs.targets)
    assert all(isinstance(text, str) for text in read_sources(path, options, [], pairs.columns))


def read_conll(path, rng):
    is_columns(lines := read_lines(path, None, []), ["O"])
    conll = Conll.parse(lines, "it")
    assert conll.with_tags(conll.words()).count("\n") == len(lines)
    assert list(map(len, conll.tags())) == list(map(len, conll.words()))


def read_vectors(path, rng):
    if rng.random() < 0.2:
        path.write_bytes(b"2 3\n" + b"".join(word + b" " + path.read_bytes()[:12] for word in (b"day", b"\nnight")))
    vectors = WordVectors.load(path, rng.choice([None, ["day", "New York"]]))
    assert len(vectors.matrix) == len(vectors.words)


def read_corpus(path, rng):
    assert [line for block in read_blocks(path, None, []) for line in block.lines] == read_lines(path, None, [])


READERS = {read_series: series_rows} | dict.fromkeys(
    [read_labelled, read_pairs, read_conll, read_vectors, read_corpus], text_rows
)
