"""A small model and made-up data for each task. The `later` data has new words, labels, tags and series."""

import numpy as np
import pandas as pd

import recurra
from recurra.cli.flags import flag_name
from recurra.options import as_tuple
from recurra.tasks.identity import digest
from recurra.tasks.registry import TASKS

# Dropout, state carried between batches, sparse gradients, callbacks and fits of two runs are all among these.
OPTIONS = {
    "forecast": {"horizon": 4, "target": "units", "series": "shop", "future": "price", "epochs": 1, "lookback": 28},
    "classify": {"epochs": 2, "track_pairs": ["good bad"], "min_count": 1},
    "tag": {"epochs": 2, "char_size": 4, "embedding_size": 8, "batch_size": 9, "track_pairs": ["ada oslo"]},
    "lm": {"epochs": 2, "softmax_size": 8, "truncation": 6, "batch_size": 9, "dropout": 0.2},
    "seq2seq": {"epochs": 2, "batch_size": 15, "num_layers": 1, "unit": "word"},
}
MOODS = {"good": "glad", "lovely": "glad", "bad": "sad", "cold": "sad"}
LATER_MOODS = MOODS | {"superb": "glad", "odd": "puzzled"}


def model_for(task, **options):
    return getattr(recurra, TASKS[task][1])(**{"hidden_size": 8, **OPTIONS[task], **options})


def data_for(task, later=False):
    """The arguments of `fit`."""
    rng, moods = np.random.default_rng(int(later)), LATER_MOODS if later else MOODS
    if task == "forecast":
        return (sales(range(150, 220), "north", "east") if later else sales(range(150), "north", "south"),)
    picks = [
        (rng.choice(["Ada", "Omar", "Li"]), rng.choice(["Oslo", "Lima", "Zürich" if later else "Rome"]), word, day)
        for word, day in zip(rng.choice(list(moods), 150), rng.integers(1, 9, 150), strict=True)
    ]
    texts = [f"{name} found {town} {word} on day {day}" for name, town, word, day in picks]
    if task == "classify":
        return texts, [moods[word] for _, _, word, _ in picks]
    if task == "tag":
        tags = ["B-PER", "O", "B-LOC", "O", "O", *(["B-DAY", "I-DAY"] if later else ["O", "O"])]
        return [text.split() for text in texts], [tags] * len(texts)
    return ("\n".join(texts),) if task == "lm" else (texts, [f"{word} {town}" for _, town, word, _ in picks])


def sales(days, *shops):
    days, frames = np.array(days), []
    for shop in shops:
        rng = np.random.default_rng([days[0], *shop.encode()])
        price = rng.uniform(2, 4, len(days)).round(2)
        units = 60 + 10 * len(shop) + 20 * (days % 7 >= 5) + 9 * np.abs(days % 7 - price) - 6 * price
        dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
        noisy = rng.normal(units).round(2)
        frames.append(pd.DataFrame({"shop": shop, "day": dates, "price": price, "units": noisy}))
    return pd.concat(frames, ignore_index=True)


def command_for(task, folder, later=False, **options):
    """Writes the data to a file, and returns the arguments of `recurra` that train on it, but for -o."""
    data = data_for(task, later)
    path = folder / f"{'later' if later else 'data'}.{ {'tag': 'conll', 'lm': 'txt'}.get(task, 'csv') }"
    if task == "forecast":
        text = data[0].to_csv(index=False)
    elif task == "tag":
        text = "\n".join("".join(map("{} {}\n".format, *pair)) for pair in zip(*data, strict=True))
    else:
        names = ("text", "label") if task == "classify" else ("source", "target")
        text = data[0] if task == "lm" else pd.DataFrame(dict(zip(names, data, strict=True))).to_csv(index=False)
    path.write_text(text, encoding="utf-8")
    options = options if later else {"hidden_size": 8, **OPTIONS[task], **options}
    flags = [f"{flag_name(name)}={value}" for name, values in options.items() for value in as_tuple(values)]
    return ["train", task, str(path), *flags]


def essence(model):
    """Every bit of a model and of its history, but for the times."""
    history = model.history_.to_state() | {"startup_seconds": 0}
    for check in history["checks"]:
        del check["seconds"]
    return digest(model._state()), history
