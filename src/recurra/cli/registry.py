"""The tasks that `train`, `predict` and `evaluate` know. Nothing imported here may load torch or pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from recurra import limits
from recurra.data.text.options import PairFileOptions, TextColumnOptions, TextFileOptions
from recurra.options import option
from recurra.tasks.classify.options import ClassifierOptions
from recurra.tasks.forecast.options import ForecastOptions
from recurra.tasks.lm.options import LanguageModelOptions
from recurra.tasks.seq2seq.options import SearchOptions, Seq2SeqOptions
from recurra.tasks.tag.options import TaggerOptions


@dataclass(frozen=True)
class TaskCommands:
    """`module` defines the task's side of each command, and `flags` is a group of options that only commands need.

    train(model, data: list[Path], valid: Path | None, flags, notes) -> None
    predict(model, data: Path | None, flags, notes) -> str
    evaluate(model, data: Path, flags, notes) -> (dict for --json, renderable for people)
    inspected(model, data: Path, flags, notes) -> the arguments of `recurra.inspect` that the file gives
    summary(model) -> renderable, shown after training

    Each adds what it noticed in the data to the list `notes`.
    """

    options: type
    module: str
    help: str
    flags: type | None = None

    def load(self) -> ModuleType:
        return import_module(self.module)


@dataclass(kw_only=True)
class ForecastFlags:
    """Forecasts"""

    future_table: Path | None = option(
        None, "Table of known-future rows for the horizon.", commands=("forecast", "predict")
    )
    report: Path | None = option(None, "Write a self-contained HTML report here.", commands=("forecast",))
    start: str | None = option(
        None, "First time to score. The default follows the training rows.", commands=("evaluate", "inspect")
    )
    stride: int | None = option(None, "Steps between the forecasts scored.", at_least=1, commands=("evaluate",))


@dataclass(kw_only=True)
class ClassifyFlags(TextFileOptions):
    """Classifying"""

    probabilities: bool = option(False, "Write a header, and each class's probability.", commands=("predict",))


@dataclass(kw_only=True)
class TagFlags(TextColumnOptions):
    """Tagging"""

    encoding: str | None = option(None, "Text encoding. Found if not given.")
    tokenize: bool = option(False, "Read a sentence a line, and split off punctuation.", commands=("predict",))


@dataclass(kw_only=True)
class Seq2SeqFlags(SearchOptions, PairFileOptions):
    """Sources and targets"""

    references: Path | None = option(
        None,
        "File of targets for the lines of --valid, or of the data to evaluate.",
        commands=("train", "evaluate", "inspect"),
    )
    n_best: int | None = option(
        None,
        "Write this many outputs for each source, as CSV with scores.",
        at_least=1,
        at_most=limits.BEAM_SIZE,
        commands=("predict",),
    )


@dataclass(kw_only=True)
class LanguageModelFlags:
    """Reading text"""

    encoding: str | None = option(None, "Text encoding. Found if not given.")
    text: Sequence[str] = option((), "In a table, the name or number of the column of texts. Found if not given.")


COMMANDS = {
    "forecast": TaskCommands(ForecastOptions, "recurra.cli.forecast", "Forecast time series.", ForecastFlags),
    "classify": TaskCommands(ClassifierOptions, "recurra.cli.classify", "Sort texts into classes.", ClassifyFlags),
    "tag": TaskCommands(TaggerOptions, "recurra.cli.tag", "Tag each word of a sentence.", TagFlags),
    "seq2seq": TaskCommands(Seq2SeqOptions, "recurra.cli.seq2seq", "Turn one string into another.", Seq2SeqFlags),
    "lm": TaskCommands(LanguageModelOptions, "recurra.cli.lm", "Predict and generate text.", LanguageModelFlags),
}
