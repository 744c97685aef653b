"""What the loader refuses. tests/fuzz has the rest."""

import json
import re
import shutil
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_models import FOLDER, MODELS, answers, record_of

import recurra
from recurra import InputError
from recurra.data.text.keys import KeyTable
from recurra.model_file import read_model, write_model


def fixture(name):
    return FOLDER / "format_1" / f"{name}.safetensors"


@pytest.fixture
def load_changed(tmp_path):
    def load(name, field, change):
        """`field` is an array's name, or the way to a part of the description with / between its steps."""
        description, arrays = read_model(fixture(name))
        holder, (*steps, last) = arrays if field in arrays else description, field.split("/")
        for step in steps:
            holder = holder[step]
        holder[last] = change(holder[last]) if callable(change) else change
        write_model(tmp_path / "m", description, arrays)
        return recurra.load(tmp_path / "m")

    return load


def test_any_changed_bit_is_noticed(tmp_path):
    recurra.load(fixture("lm_words")).save(path := tmp_path / "m")
    content = path.read_bytes()
    for place in (content.index(b"soup"), len(content) - 4):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(InputError, match=r"damaged \(checksum\)"):
            recurra.load(path)


@pytest.mark.parametrize(
    ("name", "field", "change"),
    [
        ("classify_counts", "ngrams.counts", lambda counts: counts[:, :1]),
        ("classify_counts", "ngrams.weights", lambda weights: weights[1:]),
        ("classify_counts", "ngrams.keys", np.zeros_like),
        ("classify_counts", "state/ngrams/patterns", [[-5]] * 5),
        ("tag_spans", "state/tags", lambda tags: tags[1:]),
        ("lm_words", "embedding", lambda weights: weights * np.nan),
        ("lm_words", "state/pipeline/words", lambda words: [*words, "more"]),
        ("lm_words", "format", 1.0),
        ("seq2seq_subwords", "state/lengths/longest_target", 10**9),
        ("seq2seq_subwords", "state/columns", {"suffixes": ["/../secret", ".en"]}),
        ("forecast_covariates", "recent.offsets", lambda offsets: offsets * 1_000),
        ("forecast_covariates", "recent.past.codes", lambda codes: codes + 9),
        ("forecast_covariates", "state/model/settings/lookback", 10**9),
        ("forecast_textbook", "state/model/settings/lookback", 37),
    ],
)
def test_parts_that_do_not_fit_are_refused(name, field, change, load_changed):
    with pytest.raises(InputError, match="damaged"):
        load_changed(name, field, change)


def test_a_time_zone_cannot_name_a_file(load_changed, tmp_path):
    if not (zones := [path for root in zoneinfo.TZPATH if (path := Path(root, "UTC")).exists()]):
        pytest.skip("This system has no file of a time zone.")
    zone = f"dateutil/{shutil.copy(zones[0], tmp_path)}"
    assert pd.Timestamp(0, tz=zone).tz
    with pytest.raises(InputError, match="no time zone"):
        load_changed("forecast_time_zone", "state/recent/layout/calendar/zone", zone)


def test_options_that_name_files_are_not_restored(load_changed):
    assert load_changed("classify_counts", "options/stop_words", "secret.txt").stop_words == ["the"]
    assert load_changed("classify_counts", "options/vectors", "secret.txt").vectors is None


def test_only_the_pieces_and_merges_of_a_tokenizer_are_read(load_changed):
    padding = {"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 1, "pad_type_id": 0, "pad_token": "!"}
    padded = load_changed(
        "lm_subwords", "state/pipeline/subwords", lambda text: json.dumps(json.loads(text) | {"padding": padding})
    )
    inputs = record_of(fixture("lm_subwords"))["inputs"]
    assert answers(padded, inputs) == answers(recurra.load(fixture("lm_subwords")), inputs)


def test_series_far_apart_in_time_need_no_rows_between(load_changed):
    weeks = np.array([0, 0, 7 * 10**7])
    near = recurra.load(fixture("forecast_covariates")).predict()
    far = load_changed("forecast_covariates", "recent.first_steps", lambda steps: steps + weeks).predict()
    np.testing.assert_allclose(far["forecast"], near["forecast"], rtol=1e-5)


def test_keys_that_would_all_collide_are_refused():
    with pytest.raises(ValueError, match="no hashes"):
        KeyTable(np.arange(10_000, dtype=np.uint64) << np.uint64(32))


def test_an_empty_file_is_called_so(tmp_path):
    (tmp_path / "m").touch()
    with pytest.raises(InputError, match="is empty"):
        recurra.load(tmp_path / "m")


def test_the_page_names_every_field_of_a_state():
    page = (Path(__file__).parents[1] / "docs" / "model-file.md").read_text(encoding="utf-8")
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))

    def fields(value):
        if isinstance(value, list):
            return {name for item in value for name in fields(item)}
        if not isinstance(value, dict):
            return set()
        return {*value, *fields([value[key] for key in value.keys() - {"held_out", "holdout", "categories"}])}

    for path in MODELS:
        assert fields(recurra.load(path)._state()[0]) - named == set()
