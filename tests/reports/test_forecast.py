import numpy as np
import pandas as pd
import pytest
from pages import ODD, Page

import recurra


@pytest.mark.parametrize(("series", "rows", "horizon"), [(1, 200, 1), (3, 200, 6), (1, 12, 2)])
def test_the_page_is_self_contained_and_user_text_stays_text(tmp_path, series, rows, horizon):
    times = pd.date_range("2024-03-28", periods=rows, freq="h", tz="Europe/Berlin")
    table = pd.concat(
        pd.DataFrame({"id": f"{ODD}{n}", "time": times, ODD: np.sin(np.arange(rows) + n)}) for n in range(series)
    )
    model = recurra.Forecaster(horizon=horizon, target=ODD, series="id", epochs=1, hidden_size=8).fit(table)
    model.save(tmp_path / "m")
    for shown in (model, recurra.load(tmp_path / "m")):
        recurra.forecast_report(shown, tmp_path / "r.html", source=ODD)
        page = Page(tmp_path / "r.html")
        assert page.tags.count("svg") >= min(series, 6)
        assert f"Forecast of {ODD}" in page.text
        assert ("last value" in page.text) >= (rows > 100)
