"""What all tasks share: scikit-learn's habits, the way into the training loop, saving and loading."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from importlib import import_module
from numbers import Real
from time import perf_counter
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from recurra.errors import InputError, suggest
from recurra.files import PathLike
from recurra.model_file import damaged, read_model, write_model
from recurra.options import as_tuple, check_options
from recurra.tasks.options import OptimizerOptions, TaskOptions
from recurra.tasks.registry import TASKS
from recurra.tasks.saved import check_saved, options_without_paths
from recurra.tasks.saved.allowance import Allowance
from recurra.tasks.saved.schema import Mismatch
from recurra.training import Budget, Check, History, Objective, Optimization, seeded, train

_CUSTOM_CELL = "custom"


class Task(TaskOptions):
    """A task inherits from its dataclass of options and from this class, and defines `fit`, `_state` and `_restore`."""

    _estimator_type: ClassVar[str | None] = None
    history_: History
    notes_: list[str]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise InputError(f"{type(self).__name__} has no option {name!r}.{suggest(name, known)}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = [
            f"{option.name}={getattr(self, option.name)!r}"
            for option in fields(self)
            if repr(getattr(self, option.name)) != repr(option.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags  # only scikit-learn calls this

        classifier = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=classifier),
            classifier_tags=ClassifierTags() if classifier else None,
        )

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `recurra.load` reads."""
        self._require_fitted()
        state, arrays = self._state()
        options = {name: _storable(value) for name, value in self.get_params().items() if name != "device"}
        options["cell"] = self.cell if isinstance(self.cell, str) else _CUSTOM_CELL
        description = {
            "task": self._task_name(),
            "options": options,
            "notes": self.notes_,
            "history": self.history_.to_state(),
            "state": state,
        }
        on_host = {name: a.detach().cpu().numpy() if isinstance(a, Tensor) else a for name, a in arrays.items()}
        write_model(path, description, on_host)

    def _state(self) -> tuple[dict[str, Any], Mapping[str, Any]]:
        """What `fit` learnt: a description that JSON can hold, and named tensors or arrays."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        raise NotImplementedError

    @classmethod
    def _task_name(cls) -> str:
        lineage = {ancestor.__name__ for ancestor in cls.__mro__}
        return next(name for name, (_, class_name) in TASKS.items() if class_name in lineage)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _device(self) -> torch.device:
        if self.device == "auto":
            return torch.device("cuda" if torch.cuda.is_available() else "cpu")
        try:
            device = torch.device(self.device)
        except (RuntimeError, TypeError):
            device = None
        if device is None or device.type not in ("cpu", "cuda"):
            raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            raise InputError(f"There is no GPU {device} here; PyTorch sees {torch.cuda.device_count()}.")
        return device

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Surrounds the body of `fit`. If that fails, the model stays as it was."""
        check_options(self)
        before = dict(vars(self))
        self.notes_, self.history_ = [], History()
        self._fit_started = perf_counter()
        self._fitted = True  # a fit may use its own model, to score held-out data
        try:
            with seeded(self.seed, self._device()):
                yield
        except BaseException:
            self.__dict__ = before
            raise
        if self.history_.interrupted:
            self.notes_.append("Training was interrupted; this is the best model up to then.")
        if skipped := sum(check.skipped for check in self.history_.checks):
            self.notes_.append(f"{skipped:,} training steps were left out because their loss was not finite.")

    def _seconds_left(self) -> float | None:
        if self.time_limit is None:
            return None
        return max(self._fit_started + self.history_.startup_seconds + self.time_limit - perf_counter(), 0.0)

    def _train(
        self,
        network: nn.Module,
        objective: Objective,
        optimization: Optimization,
        budget: Budget,
        *,
        time_share: float = 1.0,
        as_given: bool = False,
        on_check: Callable[[Check], None] | None = None,
    ) -> History:
        """Run the loop with the user's options laid over the task's choices, and add the run to `history_`.

        The run takes at most `time_share` of the time left. `as_given` keeps the task's epochs and learning rate.
        """
        chosen = {name: value for name, value in self.get_params().items() if value is not None}
        if as_given:
            chosen = {name: value for name, value in chosen.items() if name not in ("epochs", "learning_rate")}
        if self.optimizer in ("adam", "sgd"):  # a task's decay suits AdamW; added to the gradient it would swamp it
            chosen.setdefault("weight_decay", 0.0)
        if self.clip_value is not None:
            chosen.setdefault("clip_norm", None)
        if (seconds_left := self._seconds_left()) is not None:
            budget = replace(budget, time_limit=time_share * seconds_left)
        budget = replace(budget, **{name: chosen[name] for name in ("epochs", "patience") if name in chosen})
        optimization = replace(
            optimization, **{f.name: chosen[f.name] for f in fields(OptimizerOptions) if f.name in chosen}
        )
        seed = self.seed + len(self.history_.checks)  # a later run must not repeat the first one's batches
        run = train(network, objective, optimization, budget, seed=seed, verbose=self.verbose, on_check=on_check)
        self.history_ = self.history_.followed_by(run) if self.history_.checks else run
        return self.history_


def load(path: PathLike, *, cell: Callable[..., Any] | None = None, device: str = "auto") -> Any:
    """Read a saved model. No code in the file is run, so a model with a user's own cell needs that `cell` again."""
    description, arrays = read_model(path)
    try:
        if description["task"] not in TASKS:
            raise InputError(
                f"{path} holds a {description['task']!r:.40} model, which this Recurra lacks. Upgrade Recurra."
            )
        module, class_name = TASKS[description["task"]]
        check_saved(description, arrays)
        options = {**options_without_paths(description), "device": device}
        if options["cell"] == _CUSTOM_CELL:
            if cell is None:
                raise InputError(f"{path} was trained with a cell of your own. Pass it: recurra.load(path, cell=...).")
            options["cell"] = cell
        model = getattr(import_module(module), class_name)(**options)
        check_options(model)
        model.notes_, model.history_ = list(description["notes"]), History.from_state(description["history"])
        model._fitted = True
        with seeded(0), Allowance(arrays):  # building a network draws random weights
            model._restore(description["state"], {name: torch.from_numpy(array) for name, array in arrays.items()})
    except InputError:
        raise
    except Mismatch as error:
        raise damaged(path, str(error)) from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise (InputError(f"{path} does not match the cell given.") if cell else damaged(path)) from error
    return model


def _storable(value: Any) -> Any:
    """An option as JSON can hold it. An object, such as a table of word vectors, has done its work and is dropped."""
    if value is None or isinstance(value, str | Real):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        plain = all(isinstance(item, str | Real) for item in value.values())
        return {str(key): item for key, item in value.items()} if plain else None
    items = as_tuple(value)
    return None if len(items) == 1 and items[0] is value else [_storable(item) for item in items]
