"""What a fit decided, in sentences."""

from recurra.data.series import Layout
from recurra.tasks.forecast.model import Model
from recurra.tasks.forecast.naive import naive_name
from recurra.tasks.forecast.scores import Evaluation

_MOST_TARGETS = 8


def describe(model: Model, layout: Layout) -> list[str]:
    s = model.settings
    seasons = " and ".join(f"{season:,}" for season in s.seasons)
    found = f"Season{'s' * (len(s.seasons) > 1)} of {seasons} steps" if seasons else "No season"
    notes = [f"{found}; each forecast reads the last {s.lookback:,} rows."]
    for name, target in zip(layout.targets[:_MOST_TARGETS], s.targets, strict=False):
        notes += target.describe(name)
    return notes


def verdict(model: Model, layout: Layout, holdout: Evaluation | None) -> str:
    """How the model stands against the naive forecasts, target by target."""
    scored = set() if holdout is None else set(holdout.overall["target"])
    standings, replaced, unknown = [], [], []
    for name, target, choice in zip(layout.targets, model.settings.targets, model.choices, strict=True):
        if choice.naive_season:
            replaced.append(f"{name} ({naive_name(choice.naive_season)})")
        elif holdout is None or name not in scored:
            unknown.append(name)
        else:
            metric = "rmse" if target.power == 2 else "mae"
            gain, naive = holdout.gain(name, metric)
            standing = f"{gain:.0%} below" if gain >= 0.005 else "no better than"
            standings.append(f"the {metric.upper()} for {name} is {standing} the {naive}'s")
    sentences = [
        (standings, "On held-out rows {}."),
        (replaced, "The network did not beat the naive forecast of {}, so that is used, with a band."),
        (unknown, "No held-out row has a value of {}, so its error is unknown."),
    ]
    return " ".join(sentence.format(_listed(items)) for items, sentence in sentences if items)


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_TARGETS
    return ", ".join(items[:_MOST_TARGETS]) + f" (and {more:,} more)" * (more > 0)
