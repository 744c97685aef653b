"""What all tasks share: scikit-learn's habits, saving and loading."""

import copy
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

from recurra.errors import InputError, suggest
from recurra.files import PathLike
from recurra.model_file import damaged, read_model, write_model
from recurra.options import check_options
from recurra.tasks.fitting import PER_RUN, Fitting
from recurra.tasks.identity import storable
from recurra.tasks.registry import TASKS
from recurra.tasks.saved import blaming_the_file, check_saved, options_without_paths, task_of
from recurra.tasks.saved.allowance import Allowance
from recurra.training import History, seeded

Network = TypeVar("Network", bound=torch.nn.Module)
_CUSTOM_CELL = "custom"


class Task(Fitting):
    """A task inherits from its dataclass of options and from this class, and defines `fit`, `_state` and `_restore`."""

    _estimator_type: ClassVar[str | None] = None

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
        return self._fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags  # only scikit-learn calls this

        classifier = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=classifier),
            classifier_tags=ClassifierTags() if classifier else None,
        )

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `recurra.load` reads, and delete the checkpoint of its fit."""
        self._require_fitted()
        state, arrays = self._state()
        fitted = copy.copy(self).set_params(**self._fixed)  # options set since then must not make the file unloadable
        check_options(fitted)
        options = {name: storable(value) for name, value in fitted.get_params().items() if name not in PER_RUN}
        options["cell"] = fitted.cell if isinstance(fitted.cell, str) else _CUSTOM_CELL
        description = {
            "task": self._task_name(),
            "options": options,
            "notes": self.notes_,
            "history": self.history_.to_state(),
            "state": state,
        }
        on_host = {name: a.detach().cpu().numpy() if isinstance(a, Tensor) else a for name, a in arrays.items()}
        self._write_model(path, lambda: write_model(path, description, on_host))

    def export_onnx(self, path: PathLike) -> None:
        """Write the model as one ONNX file, checked on ONNX Runtime, which `recurra.OnnxModel` runs without torch."""
        from recurra.tasks.exporting import export_task

        self._require_fitted()
        export_task(self, path)

    def _restore(self, state: dict[str, Any], arrays: dict[str, Tensor]) -> None:
        raise NotImplementedError

    def _restored(self, network: Network, arrays: dict[str, Tensor]) -> Network:
        network.load_state_dict(arrays)
        return network.to(self._device()).eval()

    @classmethod
    def _task_name(cls) -> str:
        lineage = {ancestor.__name__ for ancestor in cls.__mro__}
        return next(name for name, (_, class_name) in TASKS.items() if class_name in lineage)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise InputError(f"This {type(self).__name__} is not fitted yet; call fit first.")


def load(path: PathLike, *, cell: Callable[..., Any] | None = None, device: str = "auto") -> Any:
    """Read a saved model. No code in the file is run, so a model with a user's own cell needs that `cell` again."""
    description, arrays = read_model(path)

    def fault(part: str) -> InputError:
        return InputError(f"{path} does not match the cell given.") if cell and not part else damaged(path, part)

    with blaming_the_file(fault):
        module, class_name = TASKS[task_of(path, description)]
        check_saved(description, arrays)
        options = {name: value for name, value in options_without_paths(description).items() if name not in PER_RUN}
        if options["cell"] == _CUSTOM_CELL:
            if cell is None:
                raise InputError(f"{path} was trained with a cell of your own. Pass it: recurra.load(path, cell=...).")
            options["cell"] = cell
        model = getattr(import_module(module), class_name)(**options, device=device)
        check_options(model)
        model.notes_, model.history_ = list(description["notes"]), History.from_state(description["history"])
        model._mark_fitted()
        with seeded(0), Allowance(arrays):  # building a network draws random weights
            model._restore(description["state"], {name: torch.from_numpy(array) for name, array in arrays.items()})
    return model
