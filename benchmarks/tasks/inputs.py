"""Made-up files for each task. A large one is ten times a well-known data set: M4 Hourly, IMDB, UD English, the Penn
Treebank and Multi30k.

usage: python benchmarks/tasks/inputs.py TASK SIZE FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

SYLLABLES = [start + vowel for start in "bdfgklmnprstvz" for vowel in ("a", "e", "i", "o", "u", "an", "er")]
rng = np.random.default_rng(0)


def spelt(count):
    """Different words, of which the commonest are the shortest."""
    words = list(SYLLABLES)
    while len(words) < count:
        words += [word + syllable for word in words[-len(SYLLABLES) * 20 :] for syllable in SYLLABLES]
    return pa.array(words[:count], pa.large_string())


def sentences(count, length, vocabulary):
    """Word numbers by Zipf's law, half of them settled by the word before, and where each sentence starts."""
    offsets = np.r_[0, np.cumsum(2 + rng.gamma(4, (length - 2) / 4, count).astype(int))]
    words = (np.exp(rng.uniform(np.log(3), np.log(vocabulary + 3), offsets[-1])) - 3).astype(np.int32)
    follows = np.flatnonzero(rng.random(len(words) - 1) < 0.5)
    words[follows + 1] = words[follows] * 7 % 300
    return words, offsets


def joined(items, offsets, between=" "):
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(between, pa.large_string()))


def write_parts(folder, suffix, write, rows, share):
    """All rows to train on, a share of them to predict, and a single one."""
    for name, count in {"train": len(rows), "test": int(share * len(rows)), "one": 1}.items():
        write(rows[:count], folder / f"{name}{suffix}")


def write_lines(lines, path):
    path.write_text("".join(f"{line}\n" for line in lines.to_pylist()))


def forecast(folder, large):
    series, days = 4_000 if large else 2, np.arange(1_000)
    level = rng.normal(3, 1, (series, 1)) + rng.normal(0, 0.01, (series, len(days))).cumsum(1)
    sales = rng.poisson(np.exp(level + rng.normal(0, 0.3, (series, 7))[:, days % 7]))
    dates = np.datetime64("2020-01-01") + days.astype("timedelta64[D]")
    columns = {"item": np.arange(series).repeat(len(days)), "day": np.tile(dates, series), "sales": sales.ravel()}
    table = pa.table(columns)
    for name, rows in {"train": table, "test": table, "one": table[: len(days)]}.items():
        pyarrow.csv.write_csv(rows, folder / f"{name}.csv")


def classify(folder, large):
    words, offsets = sentences(*((250_000, 230, 200_000) if large else (3_000, 20, 8_000)))
    moods = np.add.reduceat(rng.normal(size=words.max() + 1)[words], offsets[:-1])
    labels = np.where(moods > np.median(moods), "glad", "sad")
    table = pa.table({"text": joined(spelt(words.max() + 1).take(words), offsets), "label": labels})
    write_parts(folder, ".csv", pyarrow.csv.write_csv, table, 0.1)


def tag(folder, large):
    words, offsets = sentences(*((125_000, 16, 60_000) if large else (500, 16, 4_000)))
    tags = pa.array([f" T{number}\n" for number in range(17)], pa.large_string())
    tags = tags.take((words + np.roll(words < 9, 1)) % 17)
    lines = pc.binary_join_element_wise(spelt(words.max() + 1).take(words), tags, pa.scalar("", pa.large_string()))
    write_parts(folder, ".conll", write_lines, joined(lines, offsets, ""), 0.1)


def lm(folder, large):
    words, offsets = sentences(*((420_000, 22, 10_000) if large else (1_000, 22, 2_000)))
    write_parts(
        folder, ".txt", write_lines, joined(spelt(words.max() + 1).take(words), offsets), 0.02 if large else 0.1
    )


def seq2seq(folder, large):
    words, offsets = sentences(*((290_000, 12, 30_000) if large else (1_000, 8, 500)))
    sources = spelt(words.max() + 1)
    sides = {"source": sources, "target": pc.utf8_reverse(sources)}
    table = pa.table({name: joined(side.take(words), offsets) for name, side in sides.items()})
    write_parts(folder, ".csv", pyarrow.csv.write_csv, table, 0.002 if large else 0.1)


if __name__ == "__main__":
    task, size, folder = sys.argv[1:]
    globals()[task](Path(folder), size == "large")
