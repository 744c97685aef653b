"""What a model file must hold, checked before anything is built from it. docs/model-file.md says the same in words.

The compiled loops check no bounds, and sizes in the file decide what is allocated, so nothing in it is trusted. Names
and shapes of weights are left to `load_state_dict`. Only `allowance` imports torch.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from recurra.errors import InputError
from recurra.files import PathLike
from recurra.tasks.registry import TASKS
from recurra.tasks.saved import forecast, text
from recurra.tasks.saved.schema import COUNT, FIGURE, NUMBER, SHARE, Mismatch, check, require, row

_LARGEST_WEIGHT = 1e15  # the product of two is still a float32
_CHECK = {"step": COUNT, "skipped": COUNT, "clipped": SHARE}
_CHECK_FIGURES = dict.fromkeys(["epoch", "seconds", "learning_rate"], NUMBER) | dict.fromkeys(
    ["train_loss", "valid_loss", "gradient_norm"], FIGURE
)
_HISTORY = {
    "checks": [_CHECK | _CHECK_FIGURES],
    "best_step": COUNT,
    "metric": str,
    "stopped": str,
    "startup_seconds": NUMBER,
    "trace?": [row(COUNT, COUNT, NUMBER, NUMBER, NUMBER)],
    "restarts?": [COUNT],
}
_STATES = {
    "forecast": forecast.check_forecaster,
    "classify": text.check_classifier,
    "tag": text.check_tagger,
    "lm": text.check_language_model,
    "seq2seq": text.check_seq2seq,
}


@contextmanager
def blaming_the_file(damaged: Callable[[str], InputError]) -> Iterator[None]:
    """Surrounds building a model from a file. `damaged` makes the error, from the part at fault if that is known."""
    try:
        yield
    except InputError:
        raise
    except Mismatch as error:
        raise damaged(str(error)) from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise damaged("") from error


def task_of(path: PathLike, description: dict[str, Any]) -> str:
    if (task := description["task"]) not in TASKS:
        raise InputError(f"{path} holds a {task!r:.40} model, which this Recurra lacks. Upgrade Recurra.")
    return task


def check_saved(description: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Raise `Mismatch` for the first part that is not as Recurra writes it."""
    check(description, {"options": {"cell": str}, "notes": [str], "history": _HISTORY, "state": {}}, "model")
    steps = [each["step"] for each in description["history"]["checks"]]
    require(not steps or description["history"]["best_step"] in steps, "history.best_step")
    check_state(description["task"], description["state"], arrays)


def check_state(task: str, state: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """The part that an exported model holds too."""
    for name, array in arrays.items():
        if array.dtype.kind == "f" and array.size and not name.startswith("recent."):  # a table's rows may be missing
            require(-_LARGEST_WEIGHT < float(array.min()) <= float(array.max()) < _LARGEST_WEIGHT, name)
    if check_own := _STATES.get(task):
        check_own(state, arrays)


def options_without_paths(description: dict[str, Any]) -> dict[str, Any]:
    """A model from a stranger must not make a later `fit` read files of its choosing."""
    options = dict(description["options"])
    if isinstance(options.get("stop_words"), str):
        options["stop_words"] = description["state"]["pipeline"]["stop_words"]
    return options | dict.fromkeys(options.keys() & {"vectors"})
