"""The network: a linear blend of naive forecasts, and a recurrent correction to it."""

from statistics import NormalDist
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from recurra.data.series import Layout
from recurra.nn import recurrent_stack
from recurra.tasks.forecast.features import FeatureMaker, squash
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.windows import Columns, Windows

_DECODER_SIZE = 32
_ROW_COVARIATES = 8  # more than this are mixed down before a patch multiplies their number


class Outputs(NamedTuple):
    """On the model's scale, less the window's anchor. Shapes are (batch, origins, horizon) unless stated."""

    scale: Tensor  # (batch,)
    linear: Tensor
    correction: Tensor
    shift: Tensor  # from the forecast to the middle of its bands
    widths: Tensor  # (batch, origins, horizon, 2, bands): below and above the middle


class Embedder(nn.Module):
    """Numbers as they are, a flag if any is missing, and a short vector for each category."""

    def __init__(self, numbers: int, categories: list[int]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(size + 1, min(size, 8), padding_idx=0) for size in categories)
        self.size = numbers + bool(numbers) + sum(min(size, 8) for size in categories)
        with torch.no_grad():
            for weight in self.parameters():
                weight.mul_(0.3)

    def forward(self, columns: Columns) -> Tensor:
        parts = [squash(columns.numbers.nan_to_num())]
        if columns.numbers.shape[-1]:
            parts.append(columns.numbers.isnan().float().mean(-1, keepdim=True))
        return torch.cat([*parts, *(table(columns.codes[..., i]) for i, table in enumerate(self.tables))], -1)


class BaseNetwork(nn.Module):
    """What both recipes share: covariate embeddings, and bands that widen with the step."""

    growth: Tensor
    band_steps: Tensor

    def __init__(self, settings: Settings, layout: Layout) -> None:
        super().__init__()
        self.settings = settings

        def sizes(names: tuple[str, ...]) -> list[int]:
            return [len(layout.categories[name]) for name in names]

        self.past = Embedder(len(settings.past), sizes(layout.past.categorical))
        self.future = Embedder(len(settings.future), sizes(layout.future.categorical))
        self.static = Embedder(len(settings.static), sizes(layout.static.categorical))
        # Mean absolute error by target and step, in units of the window's scale.
        self.register_buffer("growth", torch.ones(len(settings.targets), settings.horizon))
        edges = [1.2 * NormalDist().inv_cdf((1 + min(coverage, 1 - 1e-9)) / 2) for coverage in [0, *settings.coverages]]
        self.register_buffer("band_steps", torch.tensor(edges).diff(), persistent=False)

    def widths(self, target: Tensor, log_factors: Tensor) -> Tensor:
        """Each band adds to the one inside it, so none can cross. `log_factors` is shaped like the result."""
        return (log_factors.clamp(-8, 5).exp() * self.band_steps).cumsum(-1) * self.growth[target, None, :, None, None]


class Network(BaseNetwork):
    """One recurrent step a patch of rows; from each state, the whole horizon."""

    blend: Tensor
    past_changes: Tensor

    def __init__(self, settings: Settings, layout: Layout, cell: Any) -> None:
        super().__init__(settings, layout)
        self.features = features = FeatureMaker(settings)
        targets, calendar, hidden = len(settings.targets), 2 * len(settings.waves), settings.hidden_size
        # Weights of the aligned and summary features by target and step. Regression sets them, not the gradient.
        self.register_buffer(
            "blend", torch.zeros(targets, settings.horizon, features.aligned_size + features.summary_size)
        )
        self.register_buffer("past_changes", torch.tensor([s.change for s in settings.past]), persistent=False)
        self.identity = Embedder(0, [targets] * (targets > 1))
        row_size = self.past.size + len(settings.past) + self.future.size
        narrow = settings.patch > 1 and row_size > _ROW_COVARIATES
        self.mix_rows = nn.Linear(row_size, _ROW_COVARIATES, bias=False) if narrow else nn.Identity()
        row_size = features.signal_size + (_ROW_COVARIATES if narrow else row_size)
        fixed_size = self.static.size + self.identity.size
        step_size = settings.patch * row_size + features.context_size + calendar + fixed_size
        self.recurrent = recurrent_stack(
            cell, step_size, hidden, settings.num_layers, dropout=settings.dropout * (settings.num_layers > 1)
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.direct = nn.Linear(hidden, settings.horizon)
        self.from_origin = nn.Linear(hidden + features.summary_size + fixed_size, _DECODER_SIZE)
        self.from_step = nn.Linear(features.aligned_size + calendar + self.future.size, _DECODER_SIZE, bias=False)
        self.step_bias = nn.Parameter(0.1 * torch.randn(settings.horizon, _DECODER_SIZE))
        self.middle = nn.Linear(_DECODER_SIZE, _DECODER_SIZE)
        self.head_sizes = [1, features.aligned_size, 1, 2 * len(settings.coverages)]
        self.head = nn.Linear(_DECODER_SIZE, sum(self.head_sizes))
        for weight in (*self.direct.parameters(), *self.head.parameters()):
            nn.init.zeros_(weight)  # training starts from the linear blend

    def forward(self, windows: Windows) -> Outputs:
        s = self.settings
        f = self.features(windows)
        recent = f.signals.shape[2]
        future = self.future(windows.future)
        numbers = windows.past.numbers
        changes = squash(pad(numbers.diff(dim=1), (0, 0, 1, 0)).nan_to_num() / self.past_changes)
        covariates = self.mix_rows(torch.cat([self.past(windows.past), changes, future[:, :recent]], 2))
        which = Columns(windows.values[:, :0], windows.target[:, None] + 1)
        fixed = torch.cat([self.static(windows.static), self.identity(which)], 1)[:, None]
        steps = recent // s.patch
        patches = torch.cat([f.signals.mT, covariates], 2).view(len(fixed), steps, -1)
        calendar = windows.calendar[:, s.patch - 1 : recent : s.patch]
        states, _ = self.recurrent(torch.cat([patches, f.context, calendar, fixed.expand(-1, steps, -1)], 2))
        states = self.dropout(states[:, s.steps - 1 :])  # (batch, origins, hidden)

        known = torch.cat([windows.calendar, future], 2)[:, s.steps * s.patch :].unfold(1, s.horizon, s.patch).mT
        at_origin = self.from_origin(torch.cat([states, f.summary, fixed.expand(-1, states.shape[1], -1)], 2))
        hidden = (
            self.from_step(torch.cat([f.aligned.clamp(-10, 10), known], 3)) + at_origin[:, :, None] + self.step_bias
        )
        offset, gates, shift, log_widths = self.head(self.middle(hidden.relu_()).relu_()).split(self.head_sizes, 3)

        on_aligned, on_summary = self.blend[windows.target].split([f.aligned.shape[3], f.summary.shape[2]], 2)
        linear = f.base + (f.aligned * on_aligned[:, None]).sum(3) + f.summary @ on_summary.mT
        correction = self.direct(states) + offset[..., 0] + (gates * f.aligned).sum(3) / 2
        widths = self.widths(windows.target, log_widths.unflatten(3, (2, len(s.coverages))))
        scale = f.scale[:, None, None]
        return Outputs(
            f.scale, linear * scale, correction * scale, shift[..., 0] * scale, widths * scale[..., None, None]
        )
