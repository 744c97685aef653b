"""The layers among torch's other machinery, and on awkward input."""

import copy
import gc
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import onnxruntime
import pytest
import safetensors.torch
import torch
from layer_checks import assert_agree, assert_fused_matches_reference, backend, values_and_gradients
from torch.nn.utils.rnn import pack_padded_sequence

from recurra import nn

MAKERS = [lambda: nn.LSTM(3, 6, 2, bidirectional=True), lambda: nn.Recurrent(nn.PeepholeLSTMCell(3, 6))]
each_layer = pytest.mark.parametrize("make", MAKERS, ids=["stock", "own"])


def both_ways(compute):
    results = []
    for name in ("auto", "reference"):
        with backend(name):
            results.append(compute())
    assert_agree(*results)


@pytest.mark.parametrize(("steps", "batch", "hidden"), [(3, 1, 1), (3, 1, 37), (2, 130, 5)])
def test_awkward_sizes(steps, batch, hidden):
    assert_fused_matches_reference(nn.LSTM(2, hidden), torch.randn(steps, batch, 2, requires_grad=True))


def test_seventy_thousand_steps():
    layer, x = nn.LSTM(2, 4), torch.randn(70_000, 1, 2, requires_grad=True)
    runs = (lambda: layer(x)), (lambda: torch.nn.LSTM.forward(layer, x))
    assert_agree(*(values_and_gradients(run, [x, *layer.parameters()]) for run in runs))


@each_layer
def test_strided_and_expanded_tensors(make):
    layer, base = make(), torch.randn(6, 8, 10, requires_grad=True)
    for x in (base[::2, 1::3, :3], base[..., :9:3], base[:1, :1, :3].expand(5, 4, 3), base[:3].permute(2, 1, 0)):
        both_ways(lambda: torch.autograd.grad(layer(x)[0].sum() + layer(x)[0].mT.mean(1).exp().sum(), base))  # noqa: B023


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_huge_values_stay_finite_and_nan_stays_in_its_row(kind):
    layer, x = kind(3, 20), (1e5 * torch.randn(4, 9, 3)).requires_grad_()
    assert all(each.isfinite().all() for each in values_and_gradients(lambda: layer(x), [x, *layer.parameters()]))
    x.detach()[1, 4, 0] = torch.nan
    output, *_, gradient = values_and_gradients(lambda: layer(x), [x])
    assert output[1:, 4].isnan().all()
    assert [row for row in range(9) if output[:, row].isnan().any() or gradient[:, row].isnan().any()] == [4]


@each_layer
def test_edited_and_replaced_weights_are_used(make):
    layer, x = make(), torch.randn(4, 2, 3)
    layer(x)
    for weight in layer.parameters():
        weight.data.add_(0.1)
    both_ways(lambda: layer(x))
    others = {name: torch.randn(weight.shape[::-1]).t().requires_grad_() for name, weight in layer.named_parameters()}
    both_ways(lambda: values_and_gradients(lambda: torch.func.functional_call(layer, others, x), [*others.values()]))


def test_weight_drop_by_replacing_the_attribute():
    layer, x = nn.GRU(3, 6), torch.randn(4, 2, 3)
    raw = layer._parameters.pop("weight_hh_l0")

    def run():
        layer.weight_hh_l0 = torch.dropout(raw, 0.5, True)
        return layer(x)

    both_ways(lambda: values_and_gradients(run, [raw]))


def test_a_weight_of_the_wrong_shape_is_an_error():
    layer, x = nn.GRU(3, 6), torch.randn(4, 2, 3)
    layer(x)
    layer.weight_hh_l0.data = torch.zeros(2, 2)
    with pytest.raises(RuntimeError):
        layer(x)


def test_frozen_and_tied_weights():
    layer = nn.GRU(6, 6, bidirectional=True)
    layer.weight_hh_l0_reverse = layer.weight_hh_l0
    layer.bias_ih_l0.requires_grad_(False)
    assert_fused_matches_reference(layer, torch.randn(4, 2, 6))
    assert_fused_matches_reference(
        layer.requires_grad_(False), torch.randn(4, 2, 6), torch.randn(2, 2, 6, requires_grad=True)
    )


@each_layer
def test_backward_late_twice_and_after_editing_the_output(make):
    layer, inputs = make().eval(), torch.randn(2, 40, 150, 3)

    def compute():
        layer.zero_grad()
        first, second = (layer(x)[0].relu_().square().mean() for x in inputs)
        for loss in (first, second, first):
            loss.backward(retain_graph=True)
        return [weight.grad for weight in layer.parameters()]

    both_ways(compute)


@each_layer
def test_higher_derivatives_and_transforms(make):
    layer, x = make(), torch.randn(4, 2, 3, requires_grad=True)

    def penalty():
        return torch.autograd.grad(layer(x)[0].sum(), x, create_graph=True)

    both_ways(lambda: values_and_gradients(penalty, [x, *layer.parameters()]))
    both_ways(lambda: torch.autograd.functional.jacobian(lambda x: layer(x)[0], x, vectorize=True))
    assert_agree(torch.vmap(lambda row: layer(row)[0], in_dims=1, out_dims=1)(x), layer(x)[0])
    assert_agree(torch.func.grad(lambda x: layer(x)[0].sum())(x), penalty())


@each_layer
def test_checkpointing_inference_mode_autocast_and_float64(make):
    layer, x = make(), torch.randn(4, 2, 3).bfloat16().float().requires_grad_()
    with torch.inference_mode():
        expected = layer(x)[0]
    both_ways(
        lambda: values_and_gradients(lambda: torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False), [x])
    )
    with torch.autocast("cpu"), backend("fused"):
        assert_agree(layer(x.bfloat16())[0], expected)
    assert_agree(layer.double()(x.double())[0], expected)
    assert "float64" in layer.backend(x.double()).reason


@each_layer
def test_copies_and_files(make):
    layer, x, reloaded = make(), torch.randn(4, 2, 3), make()
    expected = layer(x)
    reloaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(layer.state_dict())))
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), reloaded):
        assert_agree(twin(x), expected, tolerance=0)


def test_several_threads_share_a_layer():
    layer, inputs = nn.LSTM(3, 40), torch.randn(16, 30, 50, 3)

    def compute(x):
        return torch.autograd.grad(layer(x)[0].square().sum(), list(layer.parameters()))

    with ThreadPoolExecutor(4) as pool:
        assert_agree(list(pool.map(compute, inputs)), list(map(compute, inputs)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker():
    layer, x = nn.GRU(3, 64).requires_grad_(False), torch.randn(30, 50, 3)
    expected = layer(x)[0]
    loader = torch.utils.data.DataLoader(
        [x], num_workers=1, collate_fn=lambda items: layer(items[0])[0], multiprocessing_context="fork", timeout=60
    )
    assert_agree(list(loader), [expected])


@each_layer
def test_distributed_data_parallel(make, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    layer, x = make(), torch.randn(4, 2, 3)
    expected = torch.autograd.grad(layer(x)[0].sum(), list(layer.parameters()))
    torch.distributed.init_process_group("gloo", (tmp_path / "store").as_uri(), world_size=1, rank=0)
    try:
        wrapped = torch.nn.parallel.DistributedDataParallel(layer)
        wrapped(x)[0].sum().backward()
        # If the wrapper outlives the group, gloo joins its threads while holding the GIL, and can hang.
        del wrapped
        gc.collect()
    finally:
        torch.distributed.destroy_process_group()
    assert_agree([weight.grad for weight in layer.parameters()], expected)


@each_layer
def test_torch_compile_keeps_the_scan_whole(make):
    from torch._dynamo.backends.debugging import aot_eager

    graphs = []

    def compiler(graph, inputs):
        graphs.append(str(graph.graph))
        return aot_eager(graph, inputs)

    def check(layer, steps):
        x, lengths = torch.randn(steps, 2, 3, requires_grad=True), torch.tensor([steps, 2])
        runs = [
            partial(each, x, lengths=lengths)
            for each in (torch.compile(layer, fullgraph=True, backend=compiler), layer)
        ]
        assert_agree(*(values_and_gradients(run, [x, *layer.parameters()]) for run in runs))

    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=True):
        first = make()
        for layer, steps in ((first, 4), (first, 5), (make(), 6)):
            check(layer, steps)
    assert all("recurra.scan" in graph for graph in graphs)


@pytest.mark.filterwarnings("error:Dynamo")
@each_layer
def test_torch_compile_with_graph_breaks(make):
    layer, x = make(), torch.randn(4, 2, 3)

    def model(x):
        loss = layer(pack_padded_sequence(x * 2, [4, 2]))[0].data.sum() + layer(x)[0].sum()
        return torch.autograd.grad(loss, list(layer.parameters()))

    torch.compiler.reset()
    assert_agree(torch.compile(model, backend="aot_eager")(x), model(x))


@pytest.mark.filterwarnings("ignore")
@each_layer
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_export(make, dynamo, tmp_path):
    layer, x = make().eval(), torch.randn(4, 2, 3)
    torch.onnx.export(layer, (x,), tmp_path / "layer.onnx", input_names=["x"], dynamo=dynamo, verbose=False)
    x = torch.randn(4, 2, 3)
    results = onnxruntime.InferenceSession(tmp_path / "layer.onnx").run(None, {"x": x.numpy()})
    assert_agree([torch.tensor(result) for result in results], layer(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript():
    layer, x, file = torch.nn.Sequential(nn.LSTM(3, 6)), torch.randn(4, 2, 3), io.BytesIO()
    expected = layer(x)
    torch.jit.save(torch.jit.script(layer), file)
    assert_agree(torch.jit.load(io.BytesIO(file.getvalue()))(x), expected)


def test_a_layer_says_which_backend_it_takes(monkeypatch):
    layer, x = nn.GRU(3, 6, 2), torch.randn(4, 2, 3)
    assert str(layer.backend(x)) == "fused: float32 on the CPU"
    assert layer.double().backend(x.double()).name == "torch"
    with backend("fused"), pytest.raises(RuntimeError, match="float64"):
        layer(x.double())
    with backend("fastest"), pytest.raises(ValueError, match="RECURRA_BACKEND"):
        layer(x.double())
