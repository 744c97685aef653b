import pytest
from saved_models import FOLDER, MODELS, answers, record_of

import recurra
from recurra.model_file import FORMAT_VERSION
from recurra.tasks.registry import TASKS


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def close_to(leaf):
    return pytest.approx(leaf, rel=1e-4, abs=1e-5) if isinstance(leaf, float) else leaf


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_gives_the_answers_it_gave_then_and_after_another_save(path, tmp_path):
    record, model = record_of(path), recurra.load(path, device="cpu")
    expected = [close_to(leaf) for leaf in leaves(record["answers"])]
    assert leaves(answers(model, record["inputs"])) == expected

    model.save(tmp_path / "again.model")
    assert leaves(answers(recurra.load(tmp_path / "again.model", device="cpu"), record["inputs"])) == expected


@pytest.mark.parametrize("task", TASKS)
def test_the_current_format_has_a_saved_model_of_every_task(task):
    assert list(FOLDER.glob(f"format_{FORMAT_VERSION}/{task}_*.safetensors")), "run `python -m saved_models` in tests/"
