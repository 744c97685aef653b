"""Clipping and the weight update, as a few fused calls that never wait for the device.

These are the kernels behind `torch.optim`'s `fused=True`. They are called directly because `torch.optim` imports
Dynamo on its first step (over a second) and spends longer in Python than a small network's update takes.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from recurra.training.plan import Optimization

_ADAM_EPSILON = 1e-8


class Optimizer:
    """Everything that changes between steps lives in tensors on the network's device."""

    def __init__(self, network: nn.Module, settings: Optimization, rate_scales: Mapping[str, float]) -> None:
        self.settings = settings
        self.groups: dict[float, list[Tensor]] = defaultdict(list)
        for name, weight in network.named_parameters():
            if weight.requires_grad:
                scale = next((scale for prefix, scale in rate_scales.items() if name.startswith(prefix)), 1.0)
                self.groups[scale].append(weight)
        self.weights = [weight for group in self.groups.values() for weight in group]
        moment_count = 2 if settings.optimizer != "sgd" else int(settings.momentum > 0)
        self.moments = {weight: [torch.zeros_like(weight) for _ in range(moment_count)] for weight in self.weights}
        self.device = self.weights[0].device
        self.rates = {scale: torch.zeros((), device=self.device) for scale in self.groups}
        self.updates = torch.zeros((), device=self.device)

    def tensors(self) -> list[Tensor]:
        """All that it remembers of earlier steps."""
        return [self.updates, *(moment for weight in self.weights for moment in self.moments[weight])]

    def set_rate(self, rate: float) -> None:
        for scale, tensor in self.rates.items():
            tensor.fill_(rate * scale)

    @torch.no_grad()
    def step(self, loss: Tensor) -> Tensor:
        """Apply and clear the gradients, unless they or the loss are not finite. Returns their norm before clipping."""
        gradients, touched_rows = self._take_gradients()
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(list(gradients.values())))).float()
        skip = ((norm + loss) * 0).nan_to_num_(1.0).float()
        self.updates += 1 - skip
        divisor = (norm / self.settings.clip_norm).clamp_min_(1.0) if self.settings.clip_norm else None
        if self.settings.clip_value:
            torch._foreach_clamp_min_(list(gradients.values()), -self.settings.clip_value)
            torch._foreach_clamp_max_(list(gradients.values()), self.settings.clip_value)

        for scale, group in self.groups.items():
            # One entry a weight: the weight, then its moments. A sparse gradient updates a copy of the rows it touches.
            entries = {weight: [weight, *self.moments[weight]] for weight in group if weight in gradients}
            sparse = [weight for weight in touched_rows if weight in entries]
            for weight in sparse:
                entries[weight] = [whole.index_select(0, touched_rows[weight]) for whole in entries[weight]]
            if entries:
                weights, *moments = map(list, zip(*entries.values(), strict=True))
                self._update(weights, [gradients[weight] for weight in entries], moments, scale, divisor, skip)
            for weight in sparse:
                for whole, rows in zip([weight, *self.moments[weight]], entries[weight], strict=True):
                    whole.index_copy_(0, touched_rows[weight], rows)
        return norm

    def _take_gradients(self) -> tuple[dict[Tensor, Tensor], dict[Tensor, Tensor]]:
        gradients, touched_rows = {}, {}
        for weight in self.weights:
            gradient, weight.grad = weight.grad, None
            if gradient is None:
                continue
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                touched_rows[weight], gradient = gradient.indices()[0], gradient.values()
            gradients[weight] = gradient
        return gradients, touched_rows

    def _update(
        self,
        weights: list[Tensor],
        gradients: list[Tensor],
        moments: list[list[Tensor]],
        scale: float,
        divisor: Tensor | None,
        skip: Tensor,
    ) -> None:
        settings = self.settings
        shared: dict = {
            "lr": self.rates[scale],
            "weight_decay": settings.weight_decay,
            "maximize": False,
            "grad_scale": divisor,
            "found_inf": skip,
        }
        if settings.optimizer == "sgd":
            velocities = moments[0] if moments else []
            shared |= {"momentum": settings.momentum, "dampening": 0.0, "nesterov": False, "is_first_step": False}
            torch._fused_sgd_(weights, gradients, velocities, **shared)
        else:
            adam = torch._fused_adamw_ if settings.optimizer == "adamw" else torch._fused_adam_
            shared |= {"beta1": settings.betas[0], "beta2": settings.betas[1], "eps": _ADAM_EPSILON, "amsgrad": False}
            adam(weights, gradients, moments[0], moments[1], [], [self.updates] * len(weights), **shared)
