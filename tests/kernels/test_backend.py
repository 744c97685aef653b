"""Which back end a call on a GPU takes."""

import pytest
import torch

from recurra import nn
from recurra.kernels import backend


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(backend, "_is_for_triton", lambda *_: True)
    monkeypatch.delenv("RECURRA_BACKEND", raising=False)


def chosen(batch=4, hidden=8, dtype=torch.float32, lengths=False, **options):
    layer, x = nn.RNN(2, hidden, dtype=dtype, **options), torch.zeros(3, batch, 2, dtype=dtype)
    return layer.backend(x, lengths=[3] * batch if lengths else None).name


def test_kernels_that_no_gpu_has_run_are_off_by_default(monkeypatch):
    assert [chosen(), chosen(lengths=True), chosen(layer_norm=True)] == ["torch", "torch", "reference"]
    monkeypatch.setenv("RECURRA_BACKEND", "fused")
    assert [chosen(), chosen(lengths=True), chosen(layer_norm=True)] == ["fused"] * 3
    with pytest.raises(RuntimeError, match="float64"):
        chosen(dtype=torch.float64)


def test_once_they_are_on_cudnn_keeps_what_it_is_best_at(monkeypatch):
    monkeypatch.setenv("RECURRA_BACKEND", "gpu")
    assert {chosen(), chosen(dtype=torch.float16), chosen(batch=512, hidden=512), chosen(dtype=torch.float64)} == {
        "torch"
    }
    assert {chosen(lengths=True), chosen(dtype=torch.bfloat16), chosen(hidden=200), chosen(layer_norm=True)} == {
        "fused"
    }


def test_a_stateful_layer_refuses_a_cuda_graph(monkeypatch):
    monkeypatch.setattr("recurra.nn.layer.in_cuda_graph", lambda x: True)
    with pytest.raises(RuntimeError, match="stateful"):
        nn.GRU(2, 3, stateful=True)(torch.zeros(1, 1, 2))
