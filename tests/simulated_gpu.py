"""A stand-in for a GPU. It computes on the CPU, but is as strict as CUDA about what may meet what, and it can record
work and replay it as a CUDA graph does. It shows nothing about CUDA itself.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from recurra.tasks.fitting import Fitting
from recurra.training import graphs

aten = torch.ops.aten
DEVICE = torch.device("meta")  # the one other device that a CPU build of torch knows
_WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# Operations that take some arguments from the CPU.
_MIXING = (aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_, aten._pack_padded_sequence)


class DeviceTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        twin.__dict__ |= {name: value for name, value in vars(self).items() if name != "held"}
        return memo.setdefault(id(self), twin)

    def __repr__(self):
        return f"DeviceTensor({self.held!r})"


class Graphs:
    """Takes the place of `CudaGraphs`."""

    recording = None
    captures = replays = 0

    def __init__(self, device=None):
        pass

    def warm_up(self, work):
        return work()

    def capture(self, work):
        """The work runs, to learn its shapes. Then its effects are undone, as a real capture has none."""
        generator, Graphs.overwritten, Graphs.recording = torch.get_rng_state(), [], []
        try:
            result, calls = work(), Graphs.recording
        finally:
            Graphs.recording = None
        with _plain_torch():
            for tensor, before in reversed(Graphs.overwritten):
                tensor.copy_(before)
        torch.set_rng_state(generator)
        Graphs.captures += 1

        def replay():
            Graphs.replays += 1
            with _plain_torch():
                for function, args, kwargs, results in calls:
                    for old, new in zip(tree_leaves(results), tree_leaves(function(*args, **kwargs)), strict=True):
                        if old is not None and old.data_ptr() != new.data_ptr():
                            old.copy_(new)

        return replay, result


@contextmanager
def _plain_torch():
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def _run(function, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, DeviceTensor)]
    is_for_device = kwargs["device"] == DEVICE if kwargs.get("device") else len(on_host) < len(tensors)
    if not is_for_device and len(on_host) == len(tensors):
        return function(*args, **kwargs)
    is_mixed = len(on_host) < len(tensors) and any(tensor.dim() for tensor in on_host)
    if function.overloadpacket in _MIXING:
        is_mixed = function is not aten.copy_.default and not isinstance(args[0], DeviceTensor)
    assert not is_mixed, f"{function} has tensors on two devices"
    plain_args, plain_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.held, (args, dict(kwargs)))
    plain_kwargs |= {"device": "cpu"} if "device" in kwargs else {}
    if Graphs.recording is not None:
        _check_capturable(function, args, is_for_device, on_host)
        given = dict(zip((each.name for each in function._schema.arguments), plain_args, strict=False)) | plain_kwargs
        written = [given.get(each.name) for each in function._schema.arguments if each.is_write]
        Graphs.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(written) if tensor is not None]
    results = function(*plain_args, **plain_kwargs)
    if Graphs.recording is not None and not function.is_view:
        Graphs.recording.append((function, plain_args, plain_kwargs, results))
    if function is aten.copy_.default:
        return args[0]
    if function is aten._pack_padded_sequence.default:
        return DeviceTensor(results[0]), results[1]
    if not is_for_device:
        return results
    return return_and_correct_aliasing(function, args, kwargs, tree_map_only(torch.Tensor, DeviceTensor, results))


def _check_capturable(function, args, is_for_device, on_host):
    is_lookup = function is aten.index.Tensor and all(index is None or index.dtype != torch.bool for index in args[1])
    assert is_for_device and (is_lookup or not _WAITING & set(function.tags)), f"{function} waits for the device"
    assert not any(tensor.dim() for tensor in on_host), f"{function} would replay stale values from the CPU"


class _Dispatch(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """These put values on a device without going through the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], DeviceTensor):
            return torch.tensor(args[1], dtype=args[0].dtype).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        return function(*args, **kwargs)


@contextmanager
def simulated_gpu():
    """Tasks take the stand-in as their device."""

    def in_graph(tensor):
        return Graphs.recording is not None and isinstance(tensor, DeviceTensor)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(Fitting, "_device", lambda self: DEVICE))
        stack.enter_context(mock.patch.object(graphs, "CudaGraphs", Graphs))
        for module in ("recurra.nn.arguments", "recurra.nn.crf"):
            stack.enter_context(mock.patch(f"{module}.in_cuda_graph", in_graph))
        stack.enter_context(_Dispatch())
        stack.enter_context(_Constructors())
        Graphs.captures = Graphs.replays = 0
        yield
