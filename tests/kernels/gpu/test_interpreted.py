"""The Triton kernels, run by Triton's interpreter, against the reference scan."""

import copy
import random
import threading
from dataclasses import replace
from unittest import mock

import pytest
import torch
from layer_checks import assert_agree, assert_fused_matches_reference, backend, values_and_gradients
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_map
from user_cells import CELLS, FORMULAS, HIDDEN, INPUT, Composed, Formula

from recurra import nn
from recurra.cells.program import StepProgram
from recurra.nn.crf import CRF
from recurra.nn.crf_scan import ScannedLoss

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about the junk in unused columns


def some(values, quick):
    """The first few run always, and the rest in the full sweep."""
    return [*values[:quick], *(pytest.param(value, marks=pytest.mark.full) for value in values[quick:])]


def random_state(layer, x):
    with backend("reference"):
        return tree_map(lambda entry: torch.rand_like(entry).requires_grad_(), layer(x)[1])


def check_cell(cell):
    layer, x = nn.Recurrent(cell), torch.randn(3, 2, INPUT, requires_grad=True)
    assert_fused_matches_reference(layer, x, random_state(layer, x), lengths=[2, 3])


@pytest.fixture(autouse=True)
def fresh_memory_holds_nan(monkeypatch):
    new_empty = torch.Tensor.new_empty
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda *args, **options: _spoilt(new_empty(*args, **options)))


def _spoilt(tensor):
    return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor


@pytest.mark.parametrize("seed", some(range(80), 6))
def test_any_mix_of_options(kernels, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    kind = [nn.LSTM, nn.GRU, nn.RNN][seed % 3]
    options = {name: rng.random() < 0.5 for name in ("bias", "bidirectional", "batch_first")}
    options |= {"layer_norm": seed % 4 == 1, "recurrent_dropout": rng.choice([0, 0.3])}
    options |= {"reset_after": rng.random() < 0.5} if kind is nn.GRU else {}
    options |= {"proj_size": rng.choice([0, 3])} if kind is nn.LSTM else {}
    layer, steps = kind(4, rng.choice([5, 16, 19]), **options), rng.choice([2, 3])
    x = torch.randn((3, steps, 4) if layer.batch_first else (steps, 3, 4), requires_grad=rng.random() < 0.7)
    marks = {"lengths": torch.randint(steps + 1, (3,)), "resets": torch.rand(x.shape[:2]) < 0.3}
    marks = {name: mark for name, mark in marks.items() if rng.random() < 0.7}
    assert_fused_matches_reference(layer, x, random_state(layer, x), **marks)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_packed_input_with_resets_in_both_directions(kernels, kind):
    torch.manual_seed(0)
    lengths, resets = torch.tensor([2, 4, 1]), torch.rand(4, 3) < 0.4
    x, resets = (pack_padded_sequence(each, lengths, enforce_sorted=False) for each in (torch.randn(4, 3, 2), resets))
    x.data.requires_grad_()
    assert_fused_matches_reference(kind(2, 5, bidirectional=True), x, resets=resets)


def test_a_stack_equals_torchs(kernels):
    layer, x = nn.GRU(2, 3, 2, bidirectional=True), torch.randn(2, 4, 2)[:, ::2].requires_grad_()
    leaves = [x, *layer.parameters()]
    assert layer.backend(x) == ("fused", "Triton kernels")
    expected = values_and_gradients(lambda: torch.nn.GRU.forward(layer, x), leaves)
    assert_agree(values_and_gradients(lambda: layer(x), leaves), expected)


def test_a_wide_layer_and_a_batch_of_several_tiles_spread_by_themselves(interpreter):
    x = torch.randn(2, 35, 3, requires_grad=True)
    assert_fused_matches_reference(nn.GRU(3, 70), x, lengths=torch.randint(3, (35,)))


def test_nan_stays_in_its_row_and_padding_has_no_effect(kernels):
    layer, x = nn.GRU(2, 5, layer_norm=True), torch.randn(3, 3, 2)
    x[1:, 0] = x[:, 1] = torch.nan
    x[:, 2] *= 1e4
    found = values_and_gradients(lambda: layer(x, lengths=[1, 0, 3]), [x.requires_grad_(), *layer.parameters()])
    assert all(tensor.isfinite().all() for tensor in found)
    with torch.no_grad():
        assert layer(x)[1].isnan().any(2).tolist() == [[True, True, False]]


@pytest.mark.parametrize(("shape", "lengths"), [((2, 0, 3), None), ((0, 2, 3), [0, 0]), ((2, 1, 3), [0])])
def test_nothing_to_scan(kernels, shape, lengths):
    layer, x = nn.RNN(3, 1), torch.randn(shape, requires_grad=True)
    assert_fused_matches_reference(layer, x, torch.randn(1, shape[1], 1, requires_grad=True), lengths=lengths)


def test_gradients_of_the_final_state_alone_and_of_second_order(kernels):
    layer, x = nn.GRU(2, 3), torch.randn(2, 2, 2, requires_grad=True)

    def both():
        (first,) = torch.autograd.grad(layer(x)[1].sum(), x, create_graph=True)
        return layer(x)[1], first

    with backend("reference"):
        expected = values_and_gradients(both, [x, *layer.parameters()])
    assert_agree(values_and_gradients(both, [x, *layer.parameters()]), expected)


def test_every_gate_on_request(kernels):
    layer, x = nn.LSTM(2, 3), torch.randn(2, 2, 2, requires_grad=True)
    with backend("reference"):
        expected = values_and_gradients(lambda: layer.activations(x, lengths=[1, 2]), [x, *layer.parameters()])
    assert_agree(values_and_gradients(lambda: layer.activations(x, lengths=[1, 2]), [x, *layer.parameters()]), expected)


def test_directions_that_differ_run_apart(kernels):
    layer = nn.Recurrent(nn.LeakyRNNCell(2, 5), bidirectional=True)
    layer.reverse_cells[0].negative_slope = 0.5
    x = torch.randn(3, 2, 2, requires_grad=True)
    assert_fused_matches_reference(layer, x, random_state(layer, x), lengths=[3, 2])


@pytest.mark.parametrize(
    ("dtype", "hidden", "tolerance"), [(torch.float16, 5, 3e-3), (torch.float16, 65, 3e-3), (torch.bfloat16, 5, 3e-2)]
)
def test_half_precision(kernels, dtype, hidden, tolerance):
    if dtype is torch.bfloat16 and kernels == "spread":
        pytest.skip("Triton's interpreter cannot multiply bfloat16 matrices")
    torch.manual_seed(0)
    layer, x = nn.LSTM(3, hidden, dtype=dtype), torch.randn(3, 2, 3, dtype=dtype, requires_grad=True)
    exact, exact_x = copy.deepcopy(layer).float(), x.detach().float().requires_grad_()
    with backend("reference"):
        expected = values_and_gradients(lambda: exact(exact_x, lengths=[3, 2]), [exact_x, *exact.parameters()])
    found = values_and_gradients(lambda: layer(x, lengths=[3, 2]), [x, *layer.parameters()])
    assert {tensor.dtype for tensor in found} == {dtype}
    assert_agree(found, expected, tolerance)


def test_the_state_is_kept_in_float32(kernels):
    class Sum(torch.nn.Module):
        state_size = 1

        def forward(self, x, h):
            return h + x

    x = torch.tensor([2048.0, 1, 1, 1, 1], dtype=torch.float16).view(5, 1, 1)  # 2048 + 1 is 2048 in float16
    assert nn.Recurrent(Sum())(x)[1].item() == 2052


def test_autocast_gives_half_results_and_full_gradients(kernels):
    layer, x = nn.GRU(3, 5, reset_after=False), torch.randn(3, 2, 3, requires_grad=True)
    with backend("reference"):
        expected = values_and_gradients(lambda: layer(x), [x, *layer.parameters()])
    with torch.autocast("cpu", torch.float16):
        found = values_and_gradients(lambda: layer(x), [x, *layer.parameters()])
    assert [tensor.dtype for tensor in found] == [torch.float16] * 2 + [torch.float32] * 5
    assert_agree(found, expected, 3e-3)


_QUICK = ["softmax", "roots and logs", "split and cat", "a vector product", "bare and masked weights", "no state"]


@pytest.mark.parametrize("name", some(list(dict.fromkeys([*_QUICK, *FORMULAS])), len(_QUICK)))
def test_an_operation(kernels, name):
    check_cell(Formula(FORMULAS[name]))


@pytest.mark.parametrize("kind", some(CELLS[::-1], 2))
def test_a_whole_cell(kernels, kind):
    torch.manual_seed(0)
    check_cell(kind(INPUT, HIDDEN))


@pytest.mark.parametrize("seed", some(range(150), 4))
def test_a_randomly_composed_cell(kernels, seed):
    check_cell(Composed(seed))


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "expm1", "log1p", "erf", "sin", "cos", "floor", "neg", "abs"])
def test_a_function_is_accurate_over_its_range(interpreter, name):
    class Apply(torch.nn.Module):
        state_size = 128

        def forward(self, x, h):
            return getattr(torch, name)(x)

    sizes = torch.cat(
        [torch.logspace(-30, -2, 12), torch.logspace(-2, 1.9, 48), torch.tensor([0, 1e4, 1e30, torch.inf])]
    )
    x = torch.cat([sizes, -sizes]).view(1, 1, 128)
    expected = getattr(torch, name)(x.double()).float()
    torch.testing.assert_close(nn.Recurrent(Apply())(x)[0], expected, rtol=1e-6, atol=1e-37, equal_nan=True)


def test_programs_of_a_spread_scan_may_run_in_any_order(interpreter, monkeypatch):
    """The interpreter runs one program at a time, so threads stand in for programs here."""
    from recurra.kernels.gpu import kernel, scan

    def in_threads(arguments):
        threads = [threading.Thread(target=programs[-1], kwargs=arguments, daemon=True) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(60)
            assert not thread.is_alive()

    def threaded(source):
        programs.append(function_of(source).rewrite())
        return function_of(f"{source.splitlines()[0]}\n    in_threads(locals())\n")

    function_of, programs = kernel.function_of, []
    monkeypatch.setattr(kernel, "function_of", threaded)
    monkeypatch.setattr(kernel.functions, "in_threads", in_threads, raising=False)
    monkeypatch.setattr(scan, "resident_kernels", lambda *_: ())
    x = torch.randn(3, 2, 2, requires_grad=True)
    assert_fused_matches_reference(nn.GRU(2, 40, reset_after=False), x)


def test_a_kernel_that_does_not_fit_gives_way_to_the_spread_one(interpreter, monkeypatch):
    from triton.runtime.errors import OutOfResources

    from recurra.kernels.gpu import kernel

    def on_a_small_gpu(printed, *args):
        tried.append(bool(printed.items))
        if not printed.items:
            raise OutOfResources(131072, 101376, "shared memory")
        launch(printed, *args)

    launch, tried = kernel._launch, []
    monkeypatch.setattr(kernel, "_launch", on_a_small_gpu)
    layer, x = nn.GRU(2, 3).requires_grad_(False), torch.randn(3, 2, 2)
    for _ in range(2):
        assert_agree(layer(x), torch.nn.GRU.forward(layer, x))
    assert tried == [False, True, True]


def test_each_cell_follows_its_tf32_switch(interpreter, monkeypatch):
    from recurra.kernels.gpu import kernel

    precisions = []
    monkeypatch.setattr("recurra.kernels.gpu.scan.triton", mock.Mock(**{"knobs.runtime.interpret": False}))
    monkeypatch.setattr(kernel, "_launch", lambda printed, call, pointers: precisions.append(call.precision))
    before = torch.backends.cudnn.rnn.fp32_precision, torch.backends.cuda.matmul.fp32_precision
    for switches in (("tf32", "ieee"), ("ieee", "tf32"), before):
        torch.backends.cudnn.rnn.fp32_precision, torch.backends.cuda.matmul.fp32_precision = switches
        for layer in (nn.GRU(2, 3), nn.Recurrent(torch.nn.GRUCell(2, 3))):
            layer(torch.zeros(1, 1, 2))
    assert precisions[:4] == ["tf32", "ieee", "ieee", "tf32"]


def test_the_crfs_loss_as_a_scan(kernels):
    torch.manual_seed(0)
    crf = CRF(3, allowed=~torch.eye(4, dtype=torch.bool))
    torch.nn.init.normal_(crf.transitions)
    scores, lengths = 5 * torch.randn(3, 4, 3), torch.tensor([4, 0, 2])
    scores[2, 2:], tags = torch.nan, torch.tensor([[0, 1, 0, 2], [1, 1, 1, 1], [2, 0, 0, 0]])
    leaves = [scores.requires_grad_(), crf.transitions]
    expected = values_and_gradients(lambda: crf(scores, tags, lengths), leaves)
    with torch.autocast("cpu", torch.float16):
        found = values_and_gradients(lambda: ScannedLoss()(scores, crf.constrained(), tags, lengths), leaves)
    assert_agree(found, expected)
    crf.allowed[:, 1] = False
    scores = torch.tensor([[[0.0, 200, 0]]])
    assert ScannedLoss()(scores, crf.constrained(), tags[:1, :1], lengths[:1] // 4).isfinite()


def test_an_edit_to_a_global_tensor_reaches_the_devices_copy(interpreter, monkeypatch):
    def copied(program, device):
        return replace(program, constants=tuple(each if each is None else each.clone() for each in program.constants))

    monkeypatch.setattr(StepProgram, "on", copied)
    rate = torch.tensor(0.5)
    layer, x = nn.Recurrent(Formula(lambda m, a, h: a * rate)), torch.randn(2, 1, INPUT)
    for value in (0.5, 2.0):
        rate.fill_(value)
        assert_fused_matches_reference(layer, x)


def test_a_spread_scan_stops_at_the_longest_sequence(interpreter):
    for steps in (6, 7):
        assert_fused_matches_reference(nn.GRU(2, 70, bidirectional=True), torch.randn(steps, 2, 2), lengths=[1, 0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_all_work_around_the_kernels_stays_on_the_device(interpreter, monkeypatch, dtype):
    """The meta device refuses CPU tensors as a GPU would."""
    from recurra.cells import trace
    from recurra.kernels import backend as choice
    from recurra.kernels.gpu import kernel

    def formula(m, a, h):
        ramp = torch.linspace(0, 1, HIDDEN, device=a.device)
        return m.norm(a) * ramp + h @ (m.matrix * m.mask) + torch.tensor([0.5] * HIDDEN, device=a.device)

    def launch(printed, call, pointers):
        marks = call.batch.layout.lengths, call.batch.layout.resets
        devices.update(tensor.device.type for tensor in (*pointers[0], *pointers[1], *marks))

    devices, cell, traceable = set(), Formula(formula), trace.traceable
    del cell.plain
    monkeypatch.setattr(kernel, "_launch", launch)
    monkeypatch.setattr(choice, "_is_for_triton", lambda *_: True)
    monkeypatch.setattr("recurra.nn.layer.working_dtype", lambda x: x.dtype)
    monkeypatch.setattr(trace, "traceable", lambda weight: traceable(torch.ones_like(weight, device="cpu")))
    layer = nn.Recurrent(cell, bidirectional=True).to("meta", dtype)
    x, h = (
        torch.zeros(shape, device="meta", dtype=dtype, requires_grad=True) for shape in ((3, 2, INPUT), (2, 2, HIDDEN))
    )
    layer(x, h, lengths=[3, 1], resets=torch.zeros(3, 2, dtype=torch.bool))[0].sum().backward()
    assert devices == {"meta"}
    assert {(leaf.grad.device.type, leaf.grad.dtype) for leaf in (x, h, cell.matrix, cell.norm.bias)} == {
        ("meta", dtype)
    }
