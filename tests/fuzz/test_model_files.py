import json
import random
from contextlib import suppress

import numpy as np
import pytest
from saved_models import MODELS, answers, record_of

import recurra
from fuzz import changed_bytes, rounds
from recurra import InputError
from recurra.model_file import read_model, write_model

ODD_VALUES = [None, True, 0, 1, -1, 2, 7, 10**5, 10**9, 2**62 - 1, 10**30, 0.5, -0.5, 1e300, 1e-300, np.nan, np.inf]
ODD_VALUES += ["", "x", "\ud800", "../x", "char", "bpe", "textbook", [], [[]], [0], ["x"], [-1, 10**9], {}, {"x": 1}]
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # absurd scales overflow, and harm nothing


def places(holder):
    """Each (container, key) within a JSON value; of a list, the first and the last."""
    for key in holder if isinstance(holder, dict) else sorted({0, len(holder) - 1}) if holder else ():
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def change_json(value, rng):
    holder, key = rng.choice(list(places(value)))
    old, near = holder[key], []
    if key == "subwords" and old:
        change_json(tokenizer := json.loads(old), rng)
        near = [json.dumps(tokenizer)]
    elif isinstance(old, int | float):
        near = [not old] if isinstance(old, bool) else [old + 1, old - 1, -old, 2 * old, 1000 * old, float(old)]
    elif isinstance(old, list):
        near = [old[1:], old + old[-1:], old[::-1], 30 * old]
    holder[key] = rng.choice(near if near and rng.random() < 0.6 else ODD_VALUES)
    if rng.random() < 0.05:
        del holder[key]
    return f"{key}: {old!r:.40} -> {holder!r:.300}"


def change_array(arrays, rng):
    tables = [name for name in arrays if name.startswith(("recent.", "ngrams.", "crf."))]
    old = arrays.pop(name := rng.choice(rng.choice([tables or list(arrays), list(arrays)])))
    odd = np.array(rng.choice([0, -1, 10**6, 10**9, 10**14, 2**62, -(2**63), np.nan, np.inf, 3e38])).astype(old.dtype)
    one_odd = old.copy()
    one_odd.reshape(-1)[(at := rng.randrange(old.size + 1)) : at + 1] = odd
    other_type = old.astype(rng.choice([np.float64, np.float16, np.int64, np.uint8, bool, np.complex64]))
    choices = [old[1:], old[..., 1:], old[:0], old[None], old.T, old[::-1], np.array(1, old.dtype), other_type]
    arrays[name] = rng.choice([rng.choice(choices), one_odd, np.full_like(old, odd)])
    return f"{name}: {old.shape} -> {arrays[name]!r:.300}"


def use(path, inputs):
    with suppress(InputError):
        model = recurra.load(path)
        answers(model, inputs)
        model.save(path)


@each_model
@rounds(25, 2_000)
def test_a_changed_description_or_array_is_refused_or_works(path, rounds, tmp_path):
    inputs = record_of(path)["inputs"]
    for seed in range(rounds):
        rng, (description, arrays) = random.Random(seed), read_model(path)
        part = rng.choice([description, description["state"], description["state"], arrays])
        print(seed, change_array(arrays, rng) if part is arrays else ascii(change_json(part, rng)))
        write_model(tmp_path / "m", description, arrays)
        use(tmp_path / "m", inputs)


@each_model
@rounds(15, 1_000)
def test_changed_bytes_are_refused_or_work(path, rounds, tmp_path):
    """These files have no checksum, so the changes reach further."""
    inputs = record_of(path)["inputs"]
    for seed in range(rounds):
        (tmp_path / "m").write_bytes(changed_bytes(path.read_bytes(), random.Random(seed)))
        use(tmp_path / "m", inputs)
