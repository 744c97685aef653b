"""The CPU kernels at every vector width and thread count, their accuracy, and their cache."""

import os
import re
import subprocess
import sys

import pytest
import torch
from layer_checks import assert_agree, assert_fused_matches_reference, backend, values_and_gradients

from recurra import nn
from recurra.cells.trace import trace
from recurra.kernels.cpu import machine_code, memory, order, sweeps, threads, tiles
from recurra.kernels.cpu.schedule import schedule
from recurra.kernels.cpu.stages import Phase, Sweep
from recurra.kernels.cpu.target import VECTOR_UNITS, Target, current_target


@pytest.fixture(params=VECTOR_UNITS)
def vector_unit(request, monkeypatch):
    monkeypatch.setenv("RECURRA_VECTOR_UNIT", request.param)
    current_target.cache_clear()
    yield request.param
    current_target.cache_clear()


@pytest.mark.parametrize("rows", [1, 2, 23])
def test_every_vector_width(vector_unit, rows):
    assert current_target().lanes == VECTOR_UNITS[vector_unit][0]
    layer = nn.LSTM(19, 37, layer_norm=True, proj_size=21, bidirectional=True)
    assert_fused_matches_reference(
        layer, torch.randn(4, rows, 19, requires_grad=True), lengths=torch.randint(1, 5, (rows,))
    )


@pytest.mark.parametrize(
    ("unit", "triple", "cpu", "multiply_add", "sums"),
    [
        ("avx512", "x86_64-unknown-linux-gnu", "skylake-avx512", r"vfmadd\w+ps.*%zmm", 24),
        ("avx2", "x86_64-unknown-linux-gnu", "haswell", r"vfmadd\w+ps.*%ymm", 12),
        ("neon", "aarch64-unknown-linux-gnu", "cortex-a76", r"fmla\s+v\d+\.4s", 24),
    ],
)
def test_other_processors_get_vector_code(unit, triple, cpu, multiply_add, sums):
    target, layer = Target(triple, cpu, "", *VECTOR_UNITS[unit]), nn.LSTM(3, 40)

    def assembly(ir_text):
        return target.machine().emit_assembly(machine_code.optimise(target, ir_text))

    tile = assembly(tiles.print_tiles(target)).split(f"recurra_tile6x{target.tile_vectors}:")[1].split(".Lfunc_end")[0]
    (loop,) = [block for block in re.split(r"\.LBB\w+:", tile) if re.search(multiply_add, block)]
    assert len(re.findall(multiply_add, loop)) == sums
    assert not re.search(r"[xyz]mm.*rsp|rsp.*[xyz]mm|q\d+, \[sp", loop), "the sums must stay in registers"
    forward, _ = schedule(trace(layer._cell(), 3, list(layer.parameters()), None), target.lanes)
    step = [stage for stage in forward.stages[Phase.STEP] if isinstance(stage, Sweep)]
    assert len(re.findall(multiply_add, assembly(sweeps.print_sweeps(target, step, forward.arena_widths)))) >= 40


@pytest.mark.parametrize(("rows", "hidden"), [(1, 300), (7, 300), (200, 300), (110, 30)])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_any_number_of_threads(monkeypatch, count, rows, hidden):
    """Planning for more threads than really run also shows that none is ever waited for in vain."""
    monkeypatch.setattr(order, "available_threads", lambda: count)
    layer, x = nn.GRU(5, hidden, bidirectional=True), torch.randn(6, rows, 5, requires_grad=True)
    marks = {"lengths": torch.randint(1, 7, (rows,)), "resets": torch.rand(6, rows) < 0.2}
    assert_fused_matches_reference(layer, x, **marks)
    first, second = (values_and_gradients(lambda: layer(x, **marks), [x, *layer.parameters()]) for _ in range(2))
    assert_agree(first, second, tolerance=0)


def test_without_openmp(monkeypatch):
    monkeypatch.setattr(threads, "_openmp_parallel", None)
    monkeypatch.setattr(order, "available_threads", lambda: 3)
    assert_fused_matches_reference(nn.LSTM(5, 300), torch.randn(6, 9, 5, requires_grad=True))


def test_nothing_is_read_before_it_is_written(monkeypatch):
    monkeypatch.setattr(memory, "_POOLED_FLOATS", 1)
    monkeypatch.setattr(memory, "_take", lambda size: torch.full((size,), torch.nan).numpy())
    monkeypatch.setattr(memory, "_returned", [])
    memory.scratch(2**20)
    memory._local.block[:] = torch.nan
    layer = nn.LSTM(5, 21, 2, bidirectional=True, layer_norm=True)
    for lengths in ([0, 0, 0], [4, 0, 2]):
        assert_fused_matches_reference(layer, torch.randn(4, 3, 5, requires_grad=True), lengths=lengths)


def test_a_large_output_is_not_reused_while_a_view_of_it_lives():
    layer, x = nn.RNN(1, 64).requires_grad_(False), torch.randn(2, 50, 64, 1)
    kept = layer(x[0])[0][-1].numpy()
    expected = kept.copy()
    layer(x[1])
    assert (kept == expected).all()


class Pointwise(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, h):
        return self.function(x)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "exp", "expm1", "log", "log1p", "erf", "sin", "cos", "floor"])
def test_a_function_is_accurate_to_a_few_roundings(name):
    sizes = torch.cat([torch.logspace(-30, 1.9, 19_996), torch.tensor([0, 1e4, torch.inf, torch.nan])])
    x, function = torch.cat([sizes, -sizes]).view(1, -1, 40), getattr(torch, name)
    with backend("fused"):
        result = nn.Recurrent(Pointwise(function))(x)[0]
    floor = 2e-7 if name in ("sin", "cos") else 1e-37
    torch.testing.assert_close(result, function(x.double()).float(), rtol=4 * 2**-23, atol=floor, equal_nan=True)


def test_the_float_mode_is_restored():
    nn.RNN(1, 1)(torch.ones(1, 1))
    assert (torch.tensor(1e-30) * 1e-10).item() > 0


def test_new_batch_sizes_and_lengths_compile_nothing(monkeypatch):
    layer = nn.GRU(3, 11)
    layer(torch.randn(2, 2, 3))
    monkeypatch.setattr(machine_code, "load", None)
    assert layer(torch.randn(9, 70, 3), lengths=[5] * 70)[0].shape == (9, 70, 11)


def test_the_cache_spares_later_processes_and_survives_damage(tmp_path):
    script = (
        "import sys, torch; from recurra import nn; nn.GRU(3, 5)(torch.ones(2, 3))[0].sum().backward();"
        "print([name for name in ('numba', 'sympy', 'torch._dynamo', 'pandas', 'matplotlib') if name in sys.modules])"
    )

    def run():
        environment = os.environ | {"RECURRA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
        )

    assert "compiling" in run().stderr
    smallest = min(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    smallest.write_bytes(smallest.read_bytes()[:100])
    later = run()
    assert (later.stdout, later.stderr) == ("[]\n", "")
