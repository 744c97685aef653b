"""Stand-ins for the reader's own files. A name says what a file holds. A page must train its models itself."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

_NAMES = {"Ada": "Ada", "Omar": "Omar", "Li": "Li", "ROMEO": "ROMEO"}
_THINGS = {"cat": "Katze", "dog": "Hund", "frog": "Frosch", "film": "Film", "garden": "Garten", "child": "Kind"}
_GOOD = {"amazing": "toll", "excellent": "prima", "good": "gut"}
_BAD = {"terrible": "furchtbar", "bad": "schlecht", "slow": "langsam"}
_GERMAN = _NAMES | _THINGS | _GOOD | _BAD | {"found": "fand", "the": "das", ".": "."}
_TAGS = ("PROPN", "VERB", "DET", "NOUN", "ADJ", "PUNCT")
_SENTENCES = [(name, "found", "the", thing, word, ".") for name in _NAMES for thing in _THINGS for word in _GOOD | _BAD]
_REVIEWS = pd.DataFrame([(" ".join(words), "pos" if words[4] in _GOOD else "neg") for words in _SENTENCES])


def _lines(sentences):
    return "".join(" ".join(words) + "\n" for words in sentences)


def _conllu():
    row = "{}\t{}\t_\t{}\t_\t_\t_\t_\t_\t_\n".format
    return "".join("".join(map(row, range(1, 7), words, _TAGS)) + "\n" for words in _SENTENCES)


def _vectors():
    rng = np.random.default_rng(0)
    return _lines([word, *map(str, rng.normal(size=8).round(3))] for word in _GERMAN)


def _sales(code):
    """One shop, unless the code names that column. Prices are known for four more weeks."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=228)
    shops = []
    for shop in ("north", "south") if "shop" in code else ("north",):
        price = rng.uniform(2, 4, len(days)).round(2)
        units = pd.Series(rng.poisson(80 + 30 * (days.day_of_week >= 5) - 9 * price)[:200])
        shops.append(pd.DataFrame({"day": days, "shop": shop, "price": price}).assign(units=units))
    return pd.concat(shops)


def _orders():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200 * 86_400, size=600), "s")
    return pd.DataFrame({"time": times, "amount": rng.uniform(5, 50, 600).round(2)})


def _weather():
    rng, hours = np.random.default_rng(0), pd.date_range("2010-01-01", periods=24 * 120, freq="h")
    table = pd.DataFrame({part: getattr(hours, part) for part in ("year", "month", "day", "hour")})
    readings = {name: rng.normal(10 * np.sin(hours.hour / 4)).round(1) for name in ("TEMP", "DEWP", "PRES")}
    return table.assign(**readings, Ir=(rng.random(len(hours)) < 0.02).astype(int))


def _content(name, code):
    makers = {
        r"(reviews|test)\.(csv|xlsx)": lambda: _REVIEWS.set_axis(["text", "label"], axis=1),
        r"orders\.csv": _orders,
        r"PRSA.*\.csv": _weather,
        r".*\.(csv|xlsx)": lambda: _sales(code),
        r".*glove.*\.txt": _vectors,
        r".*\.conllu": _conllu,
        r".*\.de": lambda: _lines(map(_GERMAN.get, words) for words in _SENTENCES),
        r".*\.(en|txt)": lambda: _lines(_SENTENCES * 2 if name.endswith("txt") else _SENTENCES),
    }
    return next((make() for pattern, make in makers.items() if re.fullmatch(pattern, name)), None)


def _write(path, content):
    if path.parent.suffix == ".zip":
        with zipfile.ZipFile(path.parent, "w") as archive:
            archive.writestr(path.name, content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        (content.to_excel if path.suffix == ".xlsx" else content.to_csv)(path, index=False)


def make_files_for(code):
    """Write the files that the code names into the current folder, but for those that are there."""
    names = set(re.findall(r"[\w./-]+", re.sub(r"-o \S+", "", code)))
    names |= {name.removesuffix("de") + "en" for name in names if name.endswith(".de")}
    for path in (path for path in map(Path, names) if not path.exists()):
        if path.parent.name == "aclImdb":
            for number, text, label in _REVIEWS.itertuples():
                _write(path / label / f"{number}.txt", text)
        elif path.parent.name != "examples" and (content := _content(str(path), code)) is not None:
            _write(path, content)
