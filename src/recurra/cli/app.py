"""The commands. Each checks its paths and options before it loads torch, let alone trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

import recurra
from recurra.cli import output, training
from recurra.cli.flags import Command, Group, flag_name, flags_of, given_options, with_flags
from recurra.cli.paths import check_paths, files_in
from recurra.cli.registry import COMMANDS, TaskCommands
from recurra.data.options import SeriesOptions
from recurra.errors import InputError
from recurra.export.kind import is_onnx
from recurra.launch import is_writer
from recurra.options import check_options
from recurra.tasks.lm.options import Sampling
from recurra.tasks.options import TaskOptions

# Options of a saved model that may differ from one file, or one machine, to the next.
_OVERRIDES = {
    SeriesOptions: ("encoding", "separator", "decimal", "sheet", "date_order", "duplicates", "missing"),
    TaskOptions: ("device",),
}

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.", show_default=False)]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to standard output.")
]
Valid = Annotated[Path | None, typer.Option(metavar="DATA", help="Held-out data. Otherwise some is set aside.")]
Start = Annotated[Path | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this saved model.")]


def build_app(words: list[str]) -> typer.Typer:
    """Flags take time to build, so only the command that `words` name gets its own."""
    settings: dict[str, Any] = {"no_args_is_help": True, "pretty_exceptions_enable": False, "cls": Group}
    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}, **settings)
    app.callback()(_top)
    train = typer.Typer(help="Train a model and save it.", **settings)

    def wanted(*command: str) -> bool:
        return tuple(words[: len(command)]) == command

    def training_flags(task: TaskCommands, command: str) -> list[Parameter]:
        return flags_of(task.flags, command) + flags_of(task.options, command)

    app.command()(with_flags(forecast, training_flags(COMMANDS["forecast"], "forecast") if wanted("forecast") else []))
    app.add_typer(train, name="train")
    for name, task in COMMANDS.items():
        flags = training_flags(task, "train") if wanted("train", name) else []
        train.command(name, help=task.help)(with_flags(_trainer(name), flags))
    for name, command in (("predict", predict), ("evaluate", evaluate), ("inspect", inspect)):
        groups = [*((task.flags, None) for task in COMMANDS.values()), *_OVERRIDES.items()] if wanted(name) else []
        app.command()(with_flags(command, [flag for group, only in groups for flag in flags_of(group, name, only)]))
    app.command()(with_flags(generate, flags_of(Sampling, "generate") if wanted("generate") else []))
    app.command()(export)
    for registered in (*app.registered_commands, *train.registered_commands):
        registered.cls = Command
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        output.write(f"recurra {recurra.__version__}\n")
        raise typer.Exit


def _top(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Train and use recurrent networks."""


def forecast(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="CSV, TSV, xlsx or Parquet.", show_default=False)],
    out: Output = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    valid: Valid = None,
    earlier: Start = None,
    **given: Any,
) -> None:
    """Fit a table and forecast what follows it, in one go."""
    task = COMMANDS["forecast"]
    flags = _flags(task, given)
    check_paths([table, valid, earlier, *files_in(given)], [out, save, flags.report] * is_writer())
    model = training.model_to_train("forecast", given, earlier)
    task.load().forecast(model, table, valid, flags, out, save)


def _trainer(name: str) -> Any:
    def train(
        data: Annotated[
            list[Path], typer.Argument(metavar="DATA...", help="The data to learn from.", show_default=False)
        ],
        out: Annotated[
            Path, typer.Option("-o", "--output", metavar="MODEL", help="Save the model here.", show_default=False)
        ],
        valid: Valid = None,
        earlier: Start = None,
        **given: Any,
    ) -> None:
        flags = _flags(COMMANDS[name], given)
        checkpoint = Path(given["checkpoint"]) if given["checkpoint"] else training.checkpoint_for(out)
        given["checkpoint"] = checkpoint and str(checkpoint)
        check_paths([*data, valid, earlier, *files_in(given)], [out, checkpoint] * is_writer())
        model, commands = training.model_to_train(name, given, earlier), COMMANDS[name].load()
        notes: list[str] = []
        commands.train(model, data, valid, flags, notes)
        model.notes_[:0] = notes
        if not is_writer():
            return
        training.save(model, out)
        output.console.print(commands.summary(model))
        output.say(f"Saved the model to {out}.")

    return train


def predict(
    model: Model,
    data: Annotated[
        Path | None, typer.Argument(metavar="DATA", help="Text models read standard input without it.")
    ] = None,
    out: Output = None,
    **given: Any,
) -> None:
    """Apply a saved or exported model to new data."""
    check_paths([model, data, *files_in(given)], [out])
    loaded, task, flags = _saved_model(model, given)
    with _noting() as notes:
        predictions = task.load().predict(loaded, data, flags, notes)
    output.write(predictions, out)


def evaluate(
    model: Model,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Data with the right answers.", show_default=False)],
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    **given: Any,
) -> None:
    """Score a saved model."""
    check_paths([model, data], [])
    loaded, task, flags = _saved_model(model, given)
    with _noting() as notes:
        scores, shown = task.load().evaluate(loaded, data, flags, notes)
    if as_json:
        output.write(output.to_json(scores))
    else:
        output.results.print(shown)


def inspect(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The page to write.", show_default=False)],
    data: Annotated[Path | None, typer.Argument(metavar="DATA", help="Data to score and to show.")] = None,
    examples: Annotated[
        list[str] | None, typer.Option("--example", metavar="TEXT", help="A text to show. Repeat for several.")
    ] = None,
    **given: Any,
) -> None:
    """Write one HTML page about what is inside a saved model."""
    check_paths([model, data, *files_in(given)], [out])
    if str(out) == "-":
        raise InputError("The page is written to a file. Name one, such as report.html.")
    if is_onnx(model):
        raise InputError(f"{model} is an ONNX file. Name the saved model that it was exported from.")
    loaded, task, flags = _saved_model(model, given)
    with _noting() as notes:
        read = task.load().inspected(loaded, data, flags, notes) | {"source": data.resolve().name} if data else {}
    read["examples"] = [*(examples or ()), *read.get("examples", ())]
    recurra.inspect(loaded, out, start=getattr(flags, "start", None), notes=notes, **read)
    output.say(f"Wrote the page to {out}.")


def generate(
    model: Model,
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="The text to go on from.", show_default=False)] = "",
    **given: Any,
) -> None:
    """Write text with a language model."""
    check_paths([model], [])
    check_options(sampling := Sampling(**given_options(Sampling, given)))
    COMMANDS["lm"].load().generate(_open(model, "cpu"), prompt, sampling)


def export(
    model: Model,
    out: Annotated[Path, typer.Argument(metavar="FILE", help="The ONNX file to write.", show_default=False)],
) -> None:
    """Write a saved model as ONNX, to run without torch."""
    check_paths([model], [out])
    if str(out) == "-":
        raise InputError("An exported model is written to a file. Name one, such as model.onnx.")
    if is_onnx(model):
        raise InputError(f"{model} is an ONNX file already. Name the saved model first, then the file to write.")
    recurra.load(model, device="cpu").export_onnx(out)
    output.say(f"Exported the model to {out}, and checked it on ONNX Runtime.")


@contextmanager
def _noting() -> Iterator[list[str]]:
    """A list for what was noticed in a file, which is shown if all goes well."""
    notes: list[str] = []
    yield notes
    output.console.print(output.notes(notes))


def _open(path: Path, device: str) -> Any:
    if not is_onnx(path):
        return recurra.load(path, device=device)
    if device not in ("auto", "cpu"):
        raise InputError("An exported model runs on the CPU.")
    return recurra.OnnxModel(path)


def _flags(task: TaskCommands, given: dict[str, Any]) -> Any:
    if task.flags is None:
        return None
    flags = task.flags(**given_options(task.flags, given))
    check_options(flags)
    return flags


def _saved_model(path: Path, given: dict[str, Any]) -> tuple[Any, TaskCommands, Any]:
    model = _open(path, given.pop("device") or "auto")
    name = model._task_name()
    task = COMMANDS[name]
    overrides = given_options(task.options, {key: given[key] for key in _OVERRIDES[SeriesOptions]})
    understood = overrides | given_options(task.flags, given)
    for option, value in given.items():
        if value not in (None, []) and option not in understood:
            raise InputError(f"{flag_name(option)} does not apply to a {name} model.")
    if overrides:
        vars(model).update(overrides)
        check_options(model)
    return model, task, _flags(task, given)
