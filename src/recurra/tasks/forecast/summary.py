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
    sentences = []
    scored = set() if holdout is None else set(holdout.overall["target"])
    for name, target, choice in zip(
        layout.targets[:_MOST_TARGETS], model.settings.targets, model.choices, strict=False
    ):
        if choice.naive_season:
            naive = naive_name(choice.naive_season)
            sentences.append(
                f"The network did not beat the naive forecast of {name} ({naive}), so that is used, with a band."
            )
        elif holdout is None or name not in scored:
            sentences.append(f"No held-out row has a value of {name}, so its error is unknown.")
        else:
            metric = "rmse" if target.power == 2 else "mae"
            gain, naive = holdout.gain(name, metric)
            standing = f"{gain:.0%} below that of" if gain >= 0.005 else "no better than that of"
            sentences.append(
                f"On held-out rows the {metric.upper()} for {name} is {standing} the better naive forecast ({naive})."
            )
    return " ".join(sentences)
