import csv
import io
import json

import pandas as pd

from recurra.cli.output import printable, rows_to_csv, to_csv, to_json


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    cells = ["=cmd()", "+A1", "-A1", "@x", " =1", "a\r=1", "-1.5", "plain", "-e5", "＝1", "-"]
    safe = ["'=cmd()", "'+A1", "'-A1", "'@x", "' =1", "a\r=1", "-1.5", "plain", "'-e5", "'＝1", "-"]
    for text in (to_csv(pd.DataFrame({"=name": cells})), rows_to_csv([cell] for cell in ["=name", *cells])):
        assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == ["'=name", *safe]


def test_numbers_lose_only_noise():
    frame = pd.DataFrame({"x": [0.1 + 0.2, -1.23456789012e-9, 123456789012.25, 0.0], "n": 1})
    assert to_csv(frame).split() == ["x,n", "0.3,1", "-1.23456789e-09,1", "123456789012.25,1", "0.0,1"]


def test_json_has_no_nan():
    assert json.loads(to_json({"scores": [float("nan"), 1.0]})) == {"scores": [None, 1.0]}


def test_terminal_codes_are_not_passed_on():
    assert printable("\x1b[2Jname\n") == "?[2Jname\n"
