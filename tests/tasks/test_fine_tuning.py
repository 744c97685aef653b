import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from saved_models import FOLDER
from small_tasks import OPTIONS, data_for, essence, model_for, sales

import recurra
from recurra import InputError

TEXTS = ["Ada found Oslo good on day 3", "Li found Rome cold on day 8"]
FROZEN = {"learning_rate": 1e-12, "epochs": 1}


@cache
def fitted(task):
    longer = {"epochs": 6, "hidden_size": 16, "learning_rate": 0.03} if task != "forecast" else {}
    return model_for(task, **longer).fit(*data_for(task))


def warm(task, **options):
    return copy.copy(fitted(task)).set_params(warm_start=True, **options)


@pytest.mark.parametrize("task", OPTIONS)
def test_fine_tuning_learns_the_new_data_and_survives_a_save(task, tmp_path):
    before, later = essence(fitted(task)), data_for(task, later=True)
    tuned = warm(task).fit(*later)
    assert essence(fitted(task)) == before
    tuned.save(tmp_path / "m")
    tuned = recurra.load(tmp_path / "m")
    assert any(note.startswith("Fine-tuned") for note in tuned.notes_)
    if task == "forecast":
        assert tuned.settings_.targets == fitted(task).settings_.targets
        assert set(tuned.recent_["series"]) == {"north", "east"}
    elif task == "lm":
        assert tuned.tokens_[: len(fitted(task).tokens_)] == fitted(task).tokens_
        assert tuned.next_tokens("Ada found")["Zürich"] > 0.15
    elif task == "seq2seq":
        assert tuned.predict(["Li found Zürich odd on day 2", TEXTS[0]]) == ["odd Zürich", "good Oslo"]
    else:
        assert tuned.score(*later) > 0.97 > 0.85 > fitted(task).score(*later)


def test_a_grown_tagger_and_translator_start_as_they_were():
    sentences = [text.split() for text in TEXTS]
    tagger = warm("tag", **FROZEN).fit(*data_for("tag", later=True))
    assert tagger.tags_ == ["B-DAY", "B-LOC", "B-PER", "I-DAY", "O"]
    assert tagger.predict(sentences) == fitted("tag").predict(sentences)
    translator = warm("seq2seq", **FROZEN).fit(*data_for("seq2seq", later=True))
    assert translator.predict(TEXTS) == fitted("seq2seq").predict(TEXTS) == ["good Oslo", "cold Rome"]


def test_another_tag_set_replaces_the_earlier_one():
    sentences, _ = data_for("tag")
    tagger = warm("tag").fit(sentences, [["N", "V", "N", "A", "P", "N", "N"]] * len(sentences))
    assert tagger.tags_ == ["A", "N", "P", "V"]


def test_a_new_class_moves_counts_and_weights_to_their_places():
    earlier, tuned = fitted("classify"), warm("classify", **FROZEN).fit(*data_for("classify", later=True))
    assert tuned.classes_.tolist() == ["glad", "puzzled", "sad"]
    old, new = earlier._voters, tuned._voters
    rome = old.encode(old.pipeline.split(["rome"])).ngrams.values[0, 1]  # not in the later texts
    glad, sad, total = old.evidence.counts[rome]
    assert total > 0
    assert new.evidence.counts[rome].tolist() == [glad, 0, sad, total]
    assert new.linear.weights[rome].tolist() == [-old.linear.weights[rome, 0], 0, old.linear.weights[rome, 0]]
    by_network = new.votes(new.encode(new.pipeline.split(TEXTS)), np.arange(2))[:, :, 0]
    assert (by_network[:, 0] > by_network[:, 2]).tolist() == [True, False]


def test_a_files_labels_join_a_model_whose_classes_are_numbers():
    model = model_for("classify", track_pairs=(), warm_start=True).fit(TEXTS, [0, 1])
    assert model.fit(TEXTS, ["0", "2"]).classes_.tolist() == [0, 1, 2]


def test_texts_that_the_model_has_counted_are_neither_counted_again_nor_held_out():
    again = warm("classify", epochs=1).fit(*data_for("classify"))
    np.testing.assert_array_equal(again._voters.evidence.counts, fitted("classify")._voters.evidence.counts)
    assert again.held_out_ is None


def test_subwords_gain_new_characters():
    model = recurra.load(FOLDER / "format_1/lm_subwords.safetensors")
    assert model.unknown_tokens("Zürich") or model.evaluate("Zürich")["unknown_tokens"]
    model.set_params(warm_start=True, epochs=1).fit(*data_for("lm", later=True))
    assert model.evaluate("Zürich")["unknown_tokens"] == 0


def test_a_few_new_rows_follow_on_from_those_that_the_model_kept():
    new = sales(range(152, 158), "north")
    tuned = warm("forecast").fit(new)
    earlier = fitted("forecast").recent_.query("series == 'north'").set_index("time")["actual"]
    rows = tuned.recent_.set_index("time")["actual"]
    assert rows[-20:-8].to_dict() == earlier[-12:].to_dict()
    assert rows[-8:].fillna(0).tolist() == [0, 0, *new["units"]]
    assert tuned.holdout_forecasts_["time"].min() > new["day"].min()
    assert any("south" in note for note in tuned.notes_)


def test_a_forecaster_is_judged_on_rows_that_it_has_not_trained_on():
    tuned = warm("forecast").fit(sales(range(159), "north", "south"))
    assert tuned.holdout_forecasts_["time"].min() > fitted("forecast").recent_["time"].max()


def test_a_forecasters_linear_parts_move_from_where_they_were():
    later = sales(range(150, 400), "north", "south")
    shifted = later.assign(units=later["units"] + 30 * later["price"])
    past = shifted[shifted["day"] < pd.Timestamp("2024-12-01")]
    errors = [
        (frame["forecast"] - frame["actual"]).abs().mean()
        for model in (fitted("forecast"), warm("forecast", **FROZEN).fit(past))
        for frame in [model.backtest(shifted, start="2024-12-01")]
    ]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize(
    ("task", "options", "data", "message"),
    [
        ("lm", {"hidden_size": 32}, None, "cannot set hidden_size to 32: the model was made with 16"),
        ("seq2seq", {"unit": "char"}, None, "cannot set unit"),
        ("forecast", {"past": ["rain"]}, None, "cannot set past"),
        ("forecast", {}, (sales(range(150, 220), "north").drop(columns="price"),), "price"),
        ("classify", {}, (TEXTS, [0, 1]), "not like the model's"),
        ("classify", {}, (TEXTS, [["glad", "sad"], ["sad"]]), "one label"),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused_and_the_model_stays(task, options, data, message):
    model = warm(task, **options)
    with pytest.raises(InputError, match=message):
        model.fit(*(data or data_for(task)))
    assert essence(model) == essence(fitted(task))


def test_without_warm_start_a_fit_begins_afresh():
    again = copy.copy(fitted("lm")).fit(*data_for("lm"))
    assert essence(again) == essence(fitted("lm"))


@pytest.mark.parametrize("task", OPTIONS)
def test_options_set_after_a_fit_cannot_spoil_its_file(task, tmp_path):
    warm(task, cell="rnn", hidden_size=3).save(path := tmp_path / "model")
    with pytest.raises(InputError, match="learning_rate"):
        warm(task, learning_rate=-1).save(path)
    assert essence(recurra.load(path)) == essence(fitted(task))


@pytest.mark.parametrize("task", OPTIONS)
def test_numpy_numbers_are_options_like_any_other(task):
    options = {"hidden_size": 8, "dropout": 0.25, **OPTIONS[task], "epochs": 1}
    as_numpy = {name: np.array([value])[0] for name, value in options.items() if isinstance(value, int | float)}
    plain, other = (model_for(task, **given).fit(*data_for(task)) for given in (options, options | as_numpy))
    assert essence(plain) == essence(other)


def test_later_rows_alone_are_forecast_as_they_would_be_after_the_training_rows():
    model, whole = fitted("forecast"), pd.concat([*data_for("forecast"), sales(range(150, 170), "north", "south")])

    def forecast(first, table=whole):
        return model.predict(table[table["day"].between(first, "2024-06-03")], future=whole)["forecast"]

    for first in ("2024-05-30", "2024-05-27"):  # the day after the training rows, and among them
        np.testing.assert_allclose(forecast(first), forecast("2024-01-01"), rtol=1e-5)
    later = whole[whole["day"] >= "2024-05-30"]
    pd.testing.assert_frame_equal(model.backtest(later), model.backtest(whole), rtol=1e-5)
    assert model.backtest(later, start="2024-01-01")["time"].min() == pd.Timestamp("2024-05-30")


@pytest.mark.parametrize("days", [range(147, 154), range(153, 160)], ids=["other values", "a gap"])
def test_a_series_that_only_shares_a_name_gets_no_history(days):
    table = sales(days, "north").assign(units=lambda rows: 100 * rows["units"])
    future = sales(range(150, 170), "north")
    namesake, new = (
        fitted("forecast").predict(table.assign(shop=name), future=future.assign(shop=name))
        for name in ("north", "new")
    )
    assert not any("follows on" in note for note in namesake.attrs["notes"])
    np.testing.assert_allclose(namesake["forecast"], new["forecast"], rtol=0.05)


def test_a_list_of_options_edited_after_the_fit_counts_as_changed():
    model = model_for("classify", pooling=["mean"]).fit(*data_for("classify"))
    model.pooling.append("max")
    with pytest.raises(InputError, match="cannot set pooling"):
        model.set_params(warm_start=True).fit(*data_for("classify"))
