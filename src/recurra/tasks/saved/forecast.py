"""The `state` and the arrays of a forecaster."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recurra import limits
from recurra.tasks.saved.schema import (
    COUNT,
    FIGURE,
    LAYERS,
    NUMBER,
    POSITIVE,
    SHARE,
    between,
    check,
    check_array,
    named,
    require,
    row,
    some,
    up_to,
)

_ROLES = ("past", "future", "static")
_LONGEST_LOOKBACK = 2 * limits.LOOKBACK  # a default one follows the horizon and the season past the option's limit
_DAY, _SECOND = 86_400_000_000, 1_000_000


def _is_name(value: Any) -> bool:
    """Text that a frame can hold, which a lone surrogate is not."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


_UNIT = between(5e-324, 1e300)
_FACTOR = between(-1e30, 1e30)
_TARGET = {
    "kind": {"real", "non-negative", "count", "yes/no"},
    "power": {1, 2},
    "log_unit": (None, _UNIT),
    "centre": NUMBER,
    "spread": _UNIT,
    "typical_change": _UNIT,
}
_SCALER = {"centre": NUMBER, "spread": _UNIT, "change": _UNIT, "log_unit": (None, _UNIT)}
_SETTINGS = {
    "recipe": {"auto", "textbook"},
    "horizon": up_to(limits.HORIZON),
    "quantiles": [between(5e-324, 1 - 1e-16)],
    "seasons": [up_to(limits.SEASON, least=2)],
    **dict.fromkeys(["base_season", "naive_season"], up_to(limits.GRID_VALUES)),
    "lookback": up_to(_LONGEST_LOOKBACK, least=2),
    **dict.fromkeys(["patch", "steps", "hidden_size"], POSITIVE),
    "origins": up_to(64),
    "num_layers": LAYERS,
    "dropout": SHARE,
    "several_series": bool,
    "targets": some(_TARGET),
    **{role: [_SCALER] for role in _ROLES},
    "waves": [row({"day", "week", "month", "year"}, up_to(3))],
}
_MODEL = {
    "settings": _SETTINGS,
    "effects": [{"numbers": [row(*[_FACTOR] * 4)], "categories": [[_FACTOR]]}],
    "choices": [{"band_factors": [_FACTOR], "network_share": SHARE, "naive_season": (None, up_to(limits.GRID_VALUES))}],
}
_TICKS = up_to(limits.WHOLE_NUMBER, least=-limits.WHOLE_NUMBER)
_CALENDAR = {"step": POSITIVE, "origin": _TICKS, "zone": (None, str), "absolute": bool, "bins": bool}
_CALENDARS = (
    _CALENDAR | {"kind": {"number"}, "scale": POSITIVE},
    _CALENDAR | {"kind": {"clock"}, "weekdays": [range(7)], "day_slots": [range(_DAY // _SECOND)]},
    _CALENDAR | {"kind": {"month"}, "days": some(up_to(31), 31), "workdays": bool, "clock": range(_DAY)},
)
_LAYOUT = {
    "targets": some(_is_name),
    "time": [_is_name],
    "series": [_is_name],
    "calendar": _CALENDARS,
    **{role: {"numbers": [_is_name], "categorical": [_is_name]} for role in _ROLES},
    "categories": named([_is_name]),
    "time_spelling": str,
    "decimal": (None, {".", ",", "?"}),
}
_SCORE = {"target": _is_name, "model": _is_name, "points": COUNT}
_METRICS = dict.fromkeys(["mae", "rmse", "smape", "mase", "pinball", "coverage"], FIGURE)
_HOLDOUT = {
    "overall": some(_SCORE | _METRICS),
    "by_step": some(_SCORE | _METRICS | {"step": POSITIVE}),
    "by_series": [_SCORE | _METRICS],
    "start": str,
    "end": str,
    "notes": [str],
}
_RECENT = {"layout": _LAYOUT, "horizon": POSITIVE, "names": some((_is_name, int))}


def check_forecaster(state: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    check(state, {"model": _MODEL, "recent": _RECENT, "holdout": (None, _HOLDOUT)}, "state")
    settings, layout = state["model"]["settings"], state["recent"]["layout"]
    require(settings["horizon"] == state["recent"]["horizon"], "horizon")
    _check_settings(settings, layout)
    _check_decisions(state["model"], layout)
    _check_layout(layout)
    _check_rows(state["recent"], arrays)
    if state["holdout"]:
        _check_holdout(state["holdout"], layout["targets"])


def _check_settings(settings: dict[str, Any], layout: dict[str, Any]) -> None:
    require(_ascends(settings["quantiles"]) and len(settings["quantiles"]) <= limits.QUANTILES, "quantiles")
    require(_ascends(settings["seasons"]) and len(settings["seasons"]) <= limits.SEASONS, "seasons")
    require(settings["base_season"] in (1, *settings["seasons"]), "base_season")
    require(settings["patch"] * settings["steps"] <= settings["lookback"], "lookback")
    require(settings["recipe"] == "auto" or settings["steps"] == settings["lookback"], "steps")
    require(not settings["waves"] or layout["calendar"]["kind"] != "number", "waves")
    require(len(settings["targets"]) == len(layout["targets"]), "targets")
    for role in _ROLES:
        linked = len(layout["targets"]) if role == "past" else 0
        require(len(settings[role]) - len(layout[role]["numbers"]) in (0, linked), role)


def _check_decisions(model: dict[str, Any], layout: dict[str, Any]) -> None:
    bands = len({round(abs(2 * level - 1), 12) for level in model["settings"]["quantiles"]} - {0})
    require([len(each["band_factors"]) for each in model["choices"]] == [bands] * len(layout["targets"]), "choices")
    columns = len(layout["future"]["numbers"]), len(layout["future"]["categorical"])
    widths = [(len(effect["numbers"]), len(effect["categories"])) for effect in model["effects"]]
    require(widths in ([], [columns] * len(layout["targets"])), "effects")


def _check_layout(layout: dict[str, Any]) -> None:
    names = layout["targets"] + [name for role in _ROLES for kind in layout[role].values() for name in kind]
    require(len(set(names)) == len(names), "layout")
    for name in (name for role in _ROLES for name in layout[role]["categorical"]):
        require(len(set(labels := layout["categories"][name])) == len(labels), "categories")
    calendar = layout["calendar"]
    if calendar["kind"] == "clock" and (calendar["weekdays"] or calendar["day_slots"]):
        require(calendar["step"] >= _SECOND and _DAY % calendar["step"] == 0, "calendar.step")
        require(
            _ascends(calendar["weekdays"]) and _ascends([*calendar["day_slots"], _DAY // calendar["step"]]), "slots"
        )
    if calendar["zone"] is not None:
        from recurra.data.series.zones import checked_zone  # pandas is slow to import

        checked_zone(calendar["zone"])


def _check_rows(recent: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    layout, series = recent["layout"], len(recent["names"])
    require(len(set(map(str, recent["names"]))) == series, "names")
    check_array(arrays, "recent.offsets", np.int64, series + 1)
    offsets = arrays["recent.offsets"]
    require(offsets.min() == offsets[0] == 0 and np.diff(offsets).min() > recent["horizon"], "recent.offsets")
    for name in ("recent.first_steps", "recent.shifts"):
        check_array(arrays, name, np.int64, series)
    check_array(arrays, "recent.target", np.float64, offsets[-1], len(layout["targets"]))
    known_ahead = sum(map(len, layout["future"].values()))
    check_array(arrays, "recent.future_known", np.bool_, series, recent["horizon"], known_ahead)
    for role in _ROLES:
        rows, categorical = series if role == "static" else offsets[-1], layout[role]["categorical"]
        check_array(arrays, f"recent.{role}.numbers", np.float32, rows, len(layout[role]["numbers"]))
        check_array(arrays, name := f"recent.{role}.codes", np.int32, rows, len(categorical))
        sizes = [len(layout["categories"][column]) for column in categorical]
        require(((arrays[name] >= 0) & (arrays[name] <= sizes)).all(), name)


def _check_holdout(holdout: dict[str, Any], targets: list[str]) -> None:
    """Each target that was scored has one row for the model, and one or two for the naive forecasts."""
    scored: dict[str, list[str]] = {}
    for score in holdout["overall"]:
        scored.setdefault(score["target"], []).append(score["model"])
    models = ["recurra", "last value", "seasonal naive"]
    require(scored.keys() <= set(targets) and all(own in (models, models[:2]) for own in scored.values()), "holdout")


def _ascends(values: list[float]) -> bool:
    return values == sorted(set(values))
