"""Input past a limit is refused before its memory is taken. One process, with little to spare, meets all of it."""

import bz2
import gzip
import io
import json
import re
import sys
import zipfile
from contextlib import redirect_stderr
from pathlib import Path

import launching
import numpy as np
import openpyxl
import pandas as pd
import pytest
from saved_models import FOLDER

from recurra import limits
from recurra.cli import run
from recurra.model_file import read_model, write_model

SPARE_BYTES = 700_000_000
MEGABYTE = b"0,1\n" * 250_000
FORECAST, TAGGER, WRITER, TRANSLATOR = (
    str(FOLDER / "format_1" / f"{name}.safetensors")
    for name in ("forecast_time_zone", "tag_spans", "lm_words", "seq2seq_subwords")
)
CASES = {
    "forecast huge.csv": "limit is 4,000,000,000",
    "train tag huge.csv -o m": "limit is 4,000,000,000",
    "forecast bomb.csv.gz": "200 times its size",
    "forecast bomb.csv.bz2": "200 times its size",
    "forecast bomb.zip": "200 times its size",
    "forecast bomb.xlsx": "200 times its size",
    "forecast corner.xlsx": "cells; the limit",
    "forecast stray.xlsx": "stray cell",
    "forecast ragged.csv": "stray cell",
    "forecast scattered.jsonl": "stray cell",
    "forecast wide.csv": "columns; the limit is 20,000",
    "forecast long.txt.gz": "Line 2 .* limit of 10,000,000",
    "predict TAGGER long.txt.gz": "limit is 10,000,000",
    "predict TAGGER sentence.txt": "limit is 20,000",
    "predict TRANSLATOR sentence.txt": "limit is 10,000",
    "train classify texts.csv -o m --vectors long.txt.gz": "limit|not a word",
    "forecast year.csv": "far from all others",
    "forecast years.csv": "mistyped time",
    "predict FORECAST hours.csv": "mistyped time",
    "forecast seconds.csv --frequency ms": "longer step",
    "forecast shops.csv --series shop --target load --horizon 10000": "limit is 250,000,000",
    "forecast seconds.csv --horizon 10001": "at most 10,000",
    "forecast seconds.csv --lookback 50001": "at most 50,000",
    "forecast seconds.csv --lookback 50000 --seasons 2": "seasons; the limit is 5,000",
    "forecast seconds.csv --hidden-size 16385": "at most 16,384",
    "forecast seconds.csv --hidden-size 16384 --num-layers 64": "times num_layers",
    "forecast seconds.csv --batch-size 1000000000000": "at most 1,000,000",
    f"forecast seconds.csv --patience {10**400}": "at most",
    "predict TRANSLATOR texts.csv --beam-size 257": "at most 256",
    "predict TRANSLATOR texts.csv --n-best 1000000": "at most 256",
    "generate WRITER --max-tokens 1000000000": "at most 100,000,000",
    "predict wide.model": r"damaged \(sizes\)",
    "predict deep.model": "damaged",
}
TOO_LARGE_FOR_THIS_MACHINE = "forecast seconds.csv --hidden-size 16384"


def write_tables(folder):
    def table(name, times, **columns):
        pd.DataFrame({"time": times, "load": np.arange(len(times)) % 7, **columns}).to_csv(folder / name, index=False)

    seconds = pd.date_range("2024-01-01", periods=5_000, freq="s").astype(str).tolist()
    hours = pd.date_range("2024-01-01", periods=50, freq="h").astype(str).tolist()
    table("seconds.csv", seconds)
    table("year.csv", [*seconds, "2204-01-01 00:00:00"])
    table("years.csv", seconds[:2_500] + [time.replace("2024", "2204") for time in seconds[2_500:]])
    table("hours.csv", hours[:25] + [time.replace("2024", "9024") for time in hours[25:]])
    table("shops.csv", np.tile([1, 2], 30_000), shop=np.arange(60_000) // 2)
    (folder / "ragged.csv").write_text("a," * 5_000 + "b\n" + "1,2" + ",3" * 4_999 + "\n" * 100_000 + "1\n")
    (folder / "scattered.jsonl").write_text("".join(f'{{"{number}": 1}}\n' for number in range(20_000)))
    (folder / "wide.csv").write_text(("a," * 100_000 + "\n") * 2)
    (folder / "texts.csv").write_text("text,label\n" + "good,a\nbad,b\n" * 5)
    for name, cell in {"corner": "XFD1048576", "stray": "U1048576"}.items():
        book = openpyxl.Workbook()
        book.active["A2"] = book.active[cell] = 1
        book.save(folder / f"{name}.xlsx")


def write_large_files(folder):
    with (folder / "huge.csv").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)  # a hole, which takes no disk
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(MEGABYTE) * 3_000)
    (folder / "bomb.csv.bz2").write_bytes(bz2.compress(bytes(10_000_000)) * 300)
    with zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", MEGABYTE)
        archive.infolist()[0].file_size *= 2_000  # really writing as much would take seconds
    (folder / "bomb.xlsx").write_bytes((folder / "bomb.zip").read_bytes())
    (folder / "long.txt.gz").write_bytes(gzip.compress(b"good 1 2\n" + b"a" * (limits.LINE_LENGTH + 1)))
    (folder / "sentence.txt").write_text("soup " * 100_000)
    for name, sizes in {"wide": {"hidden": 16_384}, "deep": {"layers": 10**9}}.items():
        description, arrays = read_model(WRITER)
        description["state"]["shape"] |= sizes
        write_model(folder / f"{name}.model", description, arrays)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("The cap on memory is Linux's.")
    write_tables(folder := tmp_path_factory.mktemp("limits"))
    write_large_files(folder)
    status, said = launching.finish(launching.start(__file__, folder=folder, MALLOC_ARENA_MAX="1"))
    assert status == 0, said
    return json.loads((folder / "outcomes.json").read_text())


@pytest.mark.parametrize("command", CASES, ids=lambda command: command[:70])
def test_input_past_a_limit_is_refused_in_little_memory(command, outcomes):
    status, said = outcomes[command]
    assert re.search(CASES[command], said)
    assert status == 2


def test_running_out_of_memory_is_said_in_a_line(outcomes):
    status, said = outcomes[TOO_LARGE_FOR_THIS_MACHINE]
    assert (status, said[:20]) == (1, "Error: out of memory")


def test_the_page_states_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", page)}
    assert {name for name, value in vars(limits).items() if name.isupper() and value not in stated} == set()


def memory_in_use():
    return 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    import resource

    import pyarrow

    pyarrow.set_cpu_count(1)
    run(["predict", FORECAST])  # the libraries load, and reserve what they like
    run(["predict", TAGGER, "texts.csv"])
    resource.setrlimit(resource.RLIMIT_DATA, (memory_in_use() + SPARE_BYTES, resource.RLIM_INFINITY))
    results = {}
    for line in [*CASES, TOO_LARGE_FOR_THIS_MACHINE]:
        with redirect_stderr(io.StringIO()) as said:
            results[line] = run([globals()[word] if word.isupper() else word for word in line.split()]), said.getvalue()
    Path("outcomes.json").write_text(json.dumps(results))
