"""RNN, LSTM and GRU: torch.nn's classes with another forward pass."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from recurra.cells.stock import Form, StockCell, stock_cell
from recurra.nn.arguments import Arguments, Input, Lengths
from recurra.nn.layer import Level, ScanLayer, check_options

_DEFAULTS = {
    "stateful": False,
    "recurrent_dropout": 0.0,
    "weight_dropout": 0.0,
    "_layer_norm": False,
    "reset_after": True,
}


class StockLayer(ScanLayer, torch.nn.RNNBase):
    torch_class: Any
    # Defaults live on the class, so that `accelerate` has nothing to add to a torch.nn layer.
    recurrent_dropout = weight_dropout = 0.0
    _layer_norm = False  # private, since a subclass may well keep a module of its own as `layer_norm`
    reset_after = True

    def __init__(
        self,
        *args: Any,
        stateful: bool = False,
        recurrent_dropout: float = 0.0,
        weight_dropout: float = 0.0,
        layer_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.stateful, self.layer_norm, self._layer_norm = stateful, layer_norm, layer_norm
        self.recurrent_dropout, self.weight_dropout = recurrent_dropout, weight_dropout
        check_options(self, recurrent_dropout=recurrent_dropout, weight_dropout=weight_dropout)
        weight = self.get_parameter("weight_ih_l0")
        for suffixes in self._suffixes():
            for suffix in suffixes:
                for name in self._cell().weight_names:
                    if name.startswith("gain"):
                        size = self.hidden_size if name == "gain_c" else len(weight)
                        self.register_parameter(name + suffix, Parameter(weight.new_ones(size)))

    def forward(
        self, input: Input, hx: Any = None, lengths: Lengths = None, resets: Input | None = None
    ) -> tuple[Any, Any]:
        """As in torch.nn. `lengths` (batch,) marks padding; `resets` (the input's leading axes) marks new sequences."""
        if isinstance(input, Tensor) and (input.dim() != 3 or hx is not None):
            dims = {entry.dim() for entry in (input, *(() if hx is None else (hx,) if isinstance(hx, Tensor) else hx))}
            if dims != {3} and dims != {2}:
                self.torch_class.forward(self, input, hx)  # raises, in torch's own words
        return self._run(input, hx, lengths, resets)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for name, parameter in self.named_parameters():
            if name.startswith("gain"):
                torch.nn.init.ones_(parameter)

    def extra_repr(self) -> str:
        changed = [
            f"{name.lstrip('_')}={getattr(self, name)}"
            for name, default in _DEFAULTS.items()
            if getattr(self, name) != default
        ]
        return ", ".join([super().extra_repr(), *changed])

    def __prepare_scriptable__(self) -> torch.nn.Module:
        """TorchScript gets torch.nn's layer, on the same parameters."""
        if self.extra_repr() != super().extra_repr():
            raise RuntimeError("torch.jit.script supports only the options that torch.nn has.")
        twin = copy.copy(self)
        twin.__class__ = self.torch_class
        return twin

    def _suffixes(self) -> list[list[str]]:
        return [[f"_l{n}", f"_l{n}_reverse"] if self.bidirectional else [f"_l{n}"] for n in range(self.num_layers)]

    def _cell(self, shows_all: bool = False) -> StockCell:
        masked = self.training and bool(self.recurrent_dropout > 0)
        form = Form(
            self.mode,
            self.hidden_size,
            self.proj_size,
            self.bias,
            self._layer_norm,
            self.reset_after,
            masked,
            shows_all,
        )
        return StockCell(form) if torch.compiler.is_compiling() else stock_cell(form)

    def _levels(self, x: Tensor, hx: Any, shows_all: bool) -> list[Level]:
        cell, levels = self._cell(shows_all), []
        plain: dict[str, Any] = self._parameters
        for suffixes in self._suffixes():
            # getattr finds parametrized and replaced weights too, but is slow enough to matter on a small layer.
            names = [[name + suffix for name in cell.weight_names] for suffix in suffixes]
            weights = [[plain[name] if name in plain else getattr(self, name) for name in own] for own in names]
            if self.weight_dropout and self.training:
                for own in weights:
                    own[1] = torch.dropout(own[1], self.weight_dropout, True)
            levels.append(Level([cell] * len(suffixes), weights))
        if x.shape[-1] != self.input_size or x.dtype != levels[0].weights[0][0].dtype:
            self._update_flat_weights()
            self.check_input(x, None if x.dim() == 3 else x)
        return levels

    def _state_in(self, arguments: Arguments, hx: Any, cell: StockCell) -> list[Tensor]:
        count, widths = self.num_layers * (1 + self.bidirectional), cell.carried_widths
        if len(widths) == 1:
            return [arguments.state_in(hx, (count, widths[0]), "hidden")]
        if len(hx) != 2:
            raise RuntimeError(f"An LSTM's state is a pair (h, c), got {len(hx)} entries")
        return [arguments.state_in(hx[index], (count, width), f"hidden[{index}]") for index, width in enumerate(widths)]

    def _state_out(self, entries: list[Tensor], cell: Any) -> Any:
        return entries[0] if len(entries) == 1 else tuple(entries)

    def _fixed_state(self, x: Tensor, batch_size: int) -> list[Tensor]:
        if not (self.recurrent_dropout and self.training):
            return []
        keep = x.new_ones(1 + self.bidirectional, batch_size, self.proj_size or self.hidden_size)
        return [torch.dropout(keep, self.recurrent_dropout, True)]

    def _torch_can_run(self, arguments: Arguments) -> bool:
        drops = self.training and (self.recurrent_dropout or self.weight_dropout)
        batch = arguments.batch
        if batch.lengths is not None and (
            torch.compiler.is_compiling() or not batch.size * batch.steps or not batch.lengths.is_cpu
        ):
            return False
        return self.reset_after and not (self._layer_norm or drops) and batch.resets is None

    def _run_on_torch(self, arguments: Arguments, state: list[Tensor] | None) -> tuple[Tensor, list[Tensor]]:
        x, batch = arguments.x, arguments.batch
        flips = self.batch_first and not arguments.is_batched
        input: Any = x.transpose(0, 1) if flips else x
        if batch.batch_sizes is not None:
            input = PackedSequence(x, batch.batch_sizes)
        elif batch.lengths is not None:
            is_empty = (batch.lengths == 0).to(x.device)[:, None]  # packing needs a step of every sequence
            is_empty_row = is_empty[:, None] if self.batch_first else is_empty
            input = pack_padded_sequence(
                input.masked_fill(is_empty_row, 0), batch.lengths.clamp(min=1), self.batch_first, False
            )
        output, final = self.torch_class.forward(self, input, state and self._state_out(state, None))
        final = [final] if isinstance(final, Tensor) else list(final)
        if batch.batch_sizes is not None:
            return output.data, final
        if batch.lengths is not None:
            output = pad_packed_sequence(output, self.batch_first, total_length=batch.steps)[0].masked_fill(
                is_empty_row, 0
            )
            final = [torch.where(is_empty, state[index] if state else 0, entry) for index, entry in enumerate(final)]
        return output.transpose(0, 1) if flips else output, final


class RNN(StockLayer, torch.nn.RNN):
    """`torch.nn.RNN`, fused. Keyword extras: stateful, recurrent_dropout, weight_dropout, layer_norm."""

    torch_class = torch.nn.RNN


class LSTM(StockLayer, torch.nn.LSTM):
    """`torch.nn.LSTM`, fused. Keyword extras: stateful, recurrent_dropout, weight_dropout, layer_norm."""

    torch_class = torch.nn.LSTM


class GRU(StockLayer, torch.nn.GRU):
    """`torch.nn.GRU`, fused. Keyword extras: those of `LSTM`, and reset_after=False for Cho's original form."""

    torch_class = torch.nn.GRU

    def __init__(self, *args: Any, reset_after: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reset_after = reset_after
