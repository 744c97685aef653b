"""The forecaster of the textbooks: a window of z-scores in, one linear layer on the last state out."""

from typing import Any

import torch
from torch import Tensor, nn

from recurra.data.series import Layout
from recurra.nn import recurrent_stack
from recurra.tasks.forecast.network import BaseNetwork, Outputs
from recurra.tasks.forecast.settings import Settings
from recurra.tasks.forecast.windows import Windows


class TextbookNetwork(BaseNetwork):
    moments: Tensor

    def __init__(self, settings: Settings, layout: Layout, cell: Any) -> None:
        super().__init__(settings, layout)
        moments = torch.tensor([(target.centre, target.spread) for target in settings.targets], dtype=torch.float64)
        self.register_buffer("moments", moments, persistent=False)
        inputs = 1 + self.past.size + self.future.size + self.static.size + 2 * len(settings.waves)
        between = settings.dropout * (settings.num_layers > 1)
        self.recurrent = recurrent_stack(cell, inputs, settings.hidden_size, settings.num_layers, dropout=between)
        known = settings.horizon * self.future.size
        self.head = nn.Linear(settings.hidden_size + known, len(settings.targets) * settings.horizon)

    def forward(self, windows: Windows) -> Outputs:
        s, batch = self.settings, len(windows.target)
        centre, spread = self.moments[windows.target].T[..., None]
        to_centre, spread = (centre - windows.anchor[:, None]).float(), spread.float()
        z_scores = ((windows.values - to_centre) / spread).nan_to_num()
        future = self.future(windows.future)
        static = self.static(windows.static)[:, None].expand(-1, s.lookback, -1)
        inputs = [z_scores[..., None], self.past(windows.past), future[:, : s.lookback], static]
        states, _ = self.recurrent(torch.cat([*inputs, windows.calendar[:, : s.lookback]], 2))
        every_target = self.head(torch.cat([states[:, -1], future[:, s.lookback :].flatten(1)], 1))
        own = every_target.view(batch, -1, s.horizon)[torch.arange(batch, device=states.device), windows.target]
        forecast = (own * spread + to_centre)[:, None]
        widths = self.widths(windows.target, forecast.new_zeros(*forecast.shape, 2, len(s.coverages)))
        nothing = torch.zeros_like(forecast)
        return Outputs(spread[:, 0], nothing, forecast, nothing, widths * spread[..., None, None, None])
