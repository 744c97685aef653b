import pytest

from recurra.cells.stock import stock_cell

pytest.importorskip("triton")


@pytest.fixture(params=["resident", "spread"])
def kernels(request, monkeypatch, interpreter):
    """Runs a test on each kind of kernel, at sizes that the interpreter gets through."""
    from recurra.kernels.gpu import scan

    if request.param == "spread":
        monkeypatch.setattr(scan, "resident_kernels", lambda *_: ())
    return request.param


@pytest.fixture
def interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("RECURRA_BACKEND", "fused")
    stock_cell.cache_clear()
    yield
    stock_cell.cache_clear()
