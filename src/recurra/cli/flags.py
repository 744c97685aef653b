"""Flags made from groups of options, so that each name, help text and default is stated once."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

from recurra.errors import InputError
from recurra.options import Rule, alternatives, as_tuple


class _PlainSwitches:
    """Typer would show `--version <bool>`, though a switch takes no value."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_PlainSwitches, TyperCommand):
    pass


class Group(_PlainSwitches, TyperGroup):
    pass


def flag_name(option: str) -> str:
    return "--" + option.replace("_", "-")


def flags_of(group: type | None, command: str, only: Collection[str] | None = None) -> list[inspect.Parameter]:
    """A parameter for each option of the group that the command takes. Its value is None unless the flag is given."""
    if group is None:
        return []
    hints, parameters = get_type_hints(group), []
    for option in sorted(fields(group), key=lambda option: group.__mro__.index(_owner(group, option.name))):
        rule: Rule | None = option.metadata.get("rule")
        if (
            rule is None
            or (rule.commands and command not in rule.commands)
            or (only is not None and option.name not in only)
        ):
            continue
        kinds, several = _kinds(hints[option.name])
        name, is_switch = flag_name(option.name), kinds == [bool]
        shown = ",".join(map(str, as_tuple(option.default))) if option.default is not MISSING and only is None else ""
        flag = typer.Option(
            f"{name}/--no-{name[2:]}" if is_switch else name,
            help=rule.help
            + (f" ({' | '.join(rule.choices)})" if rule.choices else "")
            + (f" Default: {shown}." if shown else ""),
            metavar=None if is_switch else "FILE" if Path in kinds else "TEXT" if str in kinds else "N",
            show_default=False,
            rich_help_panel=_heading(_owner(group, option.name)),
        )
        given: Any = bool | None if is_switch else list[str] | None if several else str | None
        default = inspect.Parameter.empty if option.default is MISSING else None
        parameters.append(
            inspect.Parameter(
                option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[given, flag]
            )
        )
    return parameters


def with_flags(command: Callable[..., None], flags: list[inspect.Parameter]) -> Callable[..., None]:
    """The command with a signature for Typer, in which the flags take the place of its `**given`."""
    signature = inspect.signature(command)
    parameters = {name: p for name, p in signature.parameters.items() if p.kind is not inspect.Parameter.VAR_KEYWORD}
    for flag in flags:
        parameters.setdefault(flag.name, flag)

    @wraps(command)
    def flagged(**given: Any) -> None:
        command(**given)

    flagged.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    return flagged


def given_options(group: type | None, given: dict[str, Any]) -> dict[str, Any]:
    """The values of the group's flags that were given, in the types that its options take."""
    hints = get_type_hints(group) if group else {}
    names = [option.name for option in fields(group)] if group else []
    return {name: _converted(name, given[name], hints[name]) for name in names if given.get(name) not in (None, [])}


def _owner(group: type, option: str) -> type:
    """The group that first declares the option."""
    return next(cls for cls in reversed(group.__mro__) if option in inspect.get_annotations(cls))


def _heading(owner: type) -> str:
    """A group's docstring, where it is short enough to head its flags in the help."""
    line = (owner.__doc__ or "").partition("\n")[0].removesuffix(".")
    return line if 0 < len(line) < 30 else "Task"


def _kinds(hint: Any) -> tuple[list[type], bool]:
    """The plain types that an option takes, and whether it takes several values."""
    lists = [kind for kind in alternatives(hint) if get_origin(kind) in (Sequence, list, tuple)]
    members = [*alternatives(hint), *(member for kind in lists for member in alternatives(get_args(kind)[0]))]
    return [kind for kind in (bool, int, float, Path, str) if kind in members], bool(lists)


def _converted(name: str, given: Any, hint: Any) -> Any:
    kinds, several = _kinds(hint)
    if several and str in kinds:
        return given
    if several:
        return [_one_value(name, item, kinds) for text in given for item in text.split(",") if item]
    return given if isinstance(given, bool) else _one_value(name, given, kinds)


def _one_value(name: str, text: str, kinds: list[type]) -> Any:
    if bool in kinds and text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in kinds or [str]:
        try:
            if kind is not bool:
                return kind(text)
        except ValueError:
            continue
    raise InputError(f"{flag_name(name)} must be {'a number' if float in kinds else 'a whole number'}, not {text!r}.")
