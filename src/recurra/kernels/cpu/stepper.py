"""One layer, a step at a time: weights are packed once and the call is laid out once."""

from collections.abc import Sequence

from torch import Tensor

from recurra.kernels.batch import Batch
from recurra.kernels.cpu import memory
from recurra.kernels.cpu.order import Order
from recurra.kernels.cpu.records import Call
from recurra.kernels.cpu.routine import address_of
from recurra.kernels.cpu.scan import CpuScan

_NEEDS_PACKING, _PARITY = map(Call._fields.index, ("needs_packing", "parity"))


class Stepper:
    """Each `step` reads `x`, fills `output` and updates `state` in place. All are (1, batch, width)."""

    def __init__(
        self, scan: CpuScan, weights: Sequence[Tensor], x: Tensor, output: Tensor, state: Sequence[Tensor], threads: int
    ) -> None:
        batch, routine = Batch(x), scan.forward_routine
        order = batch.layout = Order(batch)
        split, scratch_size = routine.split(batch.size, order.rows, min(threads, order.threads))
        scratch, sources = memory.empty(scratch_size), scan.program.sources(weights)
        self._kept = (scan, scratch, sources, x, output, state)  # the record holds only their addresses
        ports = scan.forward_ports(batch, 0, x, output, (*state, *state))
        self._fresh = routine.record(batch, 0, split, scratch.data_ptr(), None, ports, sources)
        self._record = self._fresh[:]
        self._launch, self._address, self._threads = routine.launch, address_of(self._record), split.threads
        self._fresh[_NEEDS_PACKING] = False

    def step(self) -> None:
        self._launch(self._address, self._threads)
        self._fresh[_PARITY] ^= 1
        self._record[:] = self._fresh
