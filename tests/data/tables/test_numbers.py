import numpy as np
import pandas as pd
import pytest

from recurra import InputError
from recurra.data.tables.numbers import read_numbers

NAN = np.nan


def read(cells, **how):
    return read_numbers(pd.Series(cells, name="x", index=range(2, 2 + len(cells))), **how)[0]


@pytest.mark.parametrize(
    ("cells", "how", "numbers"),
    [
        (["1.5", "-2e3", "", "NA", " 7 ", "#DIV/0!", "n/a"], {}, [1.5, -2000, NAN, NAN, 7, NAN, NAN]),
        (["1,5", "1,234", "-200"], {}, [1.5, 1.234, -200]),
        (["1,234.5", "12,34,567", "2"], {}, [1234.5, 1234567, 2]),
        (["1.234,5", "1.234", "1\u00a0234,5"], {}, [1234.5, 1234, 1234.5]),
        (["1'234.5", "１２", "−3"], {}, [1234.5, 12, -3]),
        (["1,234", "987"], {"likely": "."}, [1234, 987]),
        (["1,234", "987"], {"likely": ","}, [1.234, 987]),
        (["1.234", "987"], {"likely": ","}, [1234, 987]),
        (["1.234", "9.87"], {"likely": ","}, [1.234, 9.87]),
        (["1.234", "987"], {"decimal": ","}, [1234, 987]),
        (["$1,200.50", "($30.00)", "-$4", "0"], {}, [1200.5, -30, -4, 0]),
        (["12 kg", "13.5 kg"], {}, [12, 13.5]),
        (["12%", "7.5%"], {}, [12, 7.5]),
        (["Yes", "no", "", "TRUE"], {}, [1, 0, NAN, 1]),
        ([True, False, None], {}, [1, 0, NAN]),
        (["1", "offline"], {"missing": ["offline"]}, [1, np.inf]),
        (["", "n/a"], {}, [NAN, NAN]),
    ],
)
def test_numbers_as_people_write_them(cells, how, numbers):
    np.testing.assert_array_equal(read(cells, **how), numbers)


@pytest.mark.parametrize(
    ("cells", "how", "message"),
    [
        (["1,234", "987"], {}, "Row 2 .*thousands or decimals"),
        (["987", "1.234"], {"likely": "?"}, "Row 3 .*thousands or decimals"),
        (["1", "2", "about 3"], {}, "Row 4 of column 'x' holds 'about 3'"),
        (["1.5", "2.5", "3,5"], {}, "Row 4 .*decimal mark"),
        (["1", "2", "٣"], {}, "not a number"),
        (["1k", "2M"], {}, "not a number"),
        (["$1", "€2"], {}, "not a number"),
        (["5%", "0.05"], {}, "not a number"),
    ],
)
def test_doubtful_numbers_are_refused(cells, how, message):
    with pytest.raises(InputError, match=message):
        read(cells, **how)
