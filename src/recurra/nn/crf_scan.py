"""The CRF's loss in torch alone, for a GPU: its forward recursion is a cell, and runs on the fused scan."""

import torch
from torch import Tensor, nn

from recurra.nn.recurrent import Recurrent

_WIDEST_LEAD = 60  # a forbidden tag that led by much more would leave the allowed ones a float32 chance of 0


class _Onward(nn.Module):
    """The chance of each tag given the scores so far, and the log of what was divided out to keep their sum at 1."""

    def __init__(self) -> None:
        super().__init__()
        self.moves = nn.Buffer(torch.empty(0))

    def forward(self, emitted: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        chances, log_total = state
        ahead = chances @ self.moves * emitted
        total = ahead.sum(1, keepdim=True)
        return ahead / total, log_total + total.log()


class ScannedLoss:
    def __init__(self) -> None:
        self._scan = Recurrent(_Onward(), batch_first=True)

    def __call__(self, scores: Tensor, transitions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """As `CRF.forward`. All four are on one device, and nothing is read back from it."""
        with torch._C._DisableAutocast():  # half precision has no room for these chances
            return self._loss(scores, transitions, tags, lengths)

    def _loss(self, scores: Tensor, transitions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        batch, steps, edge = scores.shape
        inside = torch.arange(steps, device=scores.device) < lengths[:, None]  # (batch, steps)
        scores, moves = scores.where(inside[..., None], 0), transitions.exp()
        peaks = scores.detach().amax(2, keepdim=True)
        emitted = (scores - peaks).clamp(min=-_WIDEST_LEAD).exp()
        emitted = nn.functional.pad(emitted, (0, 1))  # the start and the end are never a step's tag
        start = nn.functional.pad(scores.new_zeros(batch, edge), (0, 1), value=1), scores.new_zeros(batch, 1)
        _, (chances, log_total) = torch.func.functional_call(
            self._scan, {"cells.0.moves": moves}, (emitted, start), {"lengths": lengths}
        )
        is_empty = lengths == 0
        every_path = (chances @ moves[:, edge]).masked_fill(is_empty, 1).log() + log_total[:, 0] + peaks.sum((1, 2))

        path = nn.functional.pad(tags.long().where(inside, edge), (1, 1), value=edge)  # (batch, steps + 2)
        taken = transitions.flatten().gather(0, (path[:, :-1] * (edge + 1) + path[:, 1:]).flatten()).view(batch, -1)
        has_move = nn.functional.pad(inside, (1, 0), value=True) & ~is_empty[:, None]
        gold_path = taken.where(has_move, 0).sum() + scores.gather(2, path[:, 1:-1, None] % edge).sum()
        return every_path.sum() - gold_path
