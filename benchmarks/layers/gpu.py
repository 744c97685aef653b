"""Checks and times every GPU path, beside torch.nn on the same card. It exits with 1 if a check fails.

Without a GPU it rehearses at tiny sizes in Triton's interpreter, and gives no times.
"""

import copy
import math
import os
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

import torch
from own_cells import LayerNormLSTM, TutorialLSTM, step_loop, training
from shapes import SHAPES, Shape
from timing import medians, print_header, print_row
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_map

import recurra
from recurra import nn
from recurra.training import ALONE, Objective, Optimization
from recurra.training.optimizer import Optimizer
from recurra.training.step import training_step

HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
TOLERANCES = {torch.float32: 5e-3, torch.float16: 1e-2, torch.bfloat16: 6e-2}  # float32 means TF32, as in cuDNN
BY_NAME = {shape.name: shape for shape in [*SHAPES, Shape("wide", 32, 35, 256, 2048)]}
ROWS = [(name, "LSTM", dtype) for dtype in (torch.float32, torch.bfloat16) for name in BY_NAME]
ROWS += [(name, kind, torch.float32) for name in ("imdb-packed", "ptb") for kind in ("GRU", "RNN")]
ROWS += [("imdb-packed", "LSTM", torch.float16), ("ptb", "GRU", torch.float16)]
failures = []


def on(backend, function):
    def run():
        os.environ["RECURRA_BACKEND"] = backend
        result = function()
        if HAS_GPU:
            torch.cuda.synchronize()
        return result

    return run


def milliseconds(contenders):
    if HAS_GPU:
        return [1e3 * seconds for seconds in medians(contenders, 0.15).values()]
    for run in contenders.values():
        run()
    return [math.nan] * len(contenders)


def sized(*sizes):
    return sizes if HAS_GPU else [min(size, 2) for size in sizes]


def results(layer, x, call):
    """The output, the final state and all gradients, under a fixed random gradient on each result."""
    x = x.detach().to(next(layer.parameters()).dtype).requires_grad_()
    output, state = call(layer, x)
    found = [output if torch.is_tensor(output) else output.data, *(state if isinstance(state, tuple) else [state])]
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(each.shape, generator=generator).bfloat16().to(each) for each in found]
    return [*found, *torch.autograd.grad(found, [x, *layer.parameters()], seeds)]


def error_of(name, layer, x, call, tolerance):
    """The worst error beside the same layer in float64, which no kernel of ours runs."""
    exact = on("auto", partial(results, copy.deepcopy(layer).double(), x, call))()
    found = on("fused", partial(results, layer, x, call))()
    errors = torch.stack([(a - b).norm() / b.norm().clamp(min=1e-6) for a, b in zip(found, exact, strict=True)])
    if not errors.max() <= tolerance:
        failures.append(f"{name} is off by {errors.max():.1e}")
    return errors.max().item()


def stock_layers():
    print_header("shape", "layer", "type", "error", "torch.nn ms", "in fp16", "kernels ms", "ratio", "the rule picks")
    for name, kind, dtype in ROWS if HAS_GPU else ROWS[4::10]:
        shape = BY_NAME[name]
        batch, steps, width, hidden = sized(*shape[1:5])
        options = {"num_layers": shape.layers, "bidirectional": shape.directions == 2, "device": DEVICE}
        ours, theirs, half = (
            getattr(home, kind)(width, hidden, dtype=own, **options)
            for home, own in ((nn, dtype), (torch.nn, dtype), (torch.nn, torch.float16))
        )
        x = torch.randn(steps, batch, width, device=DEVICE, dtype=dtype)
        lengths = torch.randint(steps // 4 + 1, steps + 1, (batch,))
        packed = pack_padded_sequence(x, lengths, enforce_sorted=False) if shape.packed else None
        padded, x = x.clone().requires_grad_(), (packed.data if packed else x).requires_grad_()

        def call(layer, x, packed=packed):
            output, state = layer(packed._replace(data=x) if packed else x)
            return output.data if packed else output, state

        error = error_of(f"{name} {kind} {dtype}", ours, x, call, TOLERANCES[dtype])
        runs = {"torch": (theirs, x), "half": (half, x.detach().half().requires_grad_()), "ours": (ours, x)}
        times = milliseconds(
            {who: on("fused", training(layer, partial(call, layer), own)) for who, (layer, own) in runs.items()}
        )
        picked = on("gpu", partial(ours.backend, packed or x))().name
        print_row(name, kind, str(dtype).removeprefix("torch."), error, *times, times[0] / times[2], picked)
        if packed and kind == "LSTM":
            (ragged,) = milliseconds({"ours": on("fused", training(ours, partial(ours, lengths=lengths), padded))})
            print_row("the same by lengths=", kind, "", "", *times[:2], ragged, times[0] / ragged, "fused")


def own_cells():
    os.environ["RECURRA_BACKEND"] = "fused"
    print_header("cell", "hidden", "error", "step loop ms", "kernels ms", "ratio")
    cells = [(LayerNormLSTM, 64), (TutorialLSTM, 64), (nn.SLSTMCell, 48), (LayerNormLSTM, 200), (nn.IndRNNCell, 512)]
    for kind, hidden in cells if HAS_GPU else cells[1:2]:
        steps, batch, width, hidden = sized(72, 64, 32, hidden)
        layer = nn.Recurrent(kind(width, hidden)).to(DEVICE)
        x = torch.randn(steps, batch, width, device=DEVICE, requires_grad=True)
        error = error_of(kind.__name__, layer, x, lambda layer, x: layer(x), 1e-3)
        loop = partial(step_loop, layer.cell, tree_map(torch.zeros_like, layer(x)[1]))
        times = milliseconds({run: on("fused", training(layer, run, x)) for run in (loop, layer)})
        print_row(kind.__name__, hidden, error, *times, times[0] / times[1])


def awkward_calls():
    """Lengths, resets and odd sizes in full precision, while other work takes part of the GPU."""
    print_header("layer", "error")
    torch.backends.cudnn.rnn.fp32_precision = "ieee"
    makers = [partial(nn.GRU, 5, 37, reset_after=False), partial(nn.LSTM, 5, 333, layer_norm=True, proj_size=99)]
    for make in makers if HAS_GPU else makers[:1]:
        layer, (steps, batch) = make(bidirectional=True, device=DEVICE), sized(40, 70)
        x = torch.randn(steps, batch, 5, device=DEVICE)
        marks = {"lengths": torch.randint(steps + 1, (batch,)), "resets": torch.rand(steps, batch) < 0.1}
        error = error_of(repr(layer), layer, x, lambda layer, x, marks=marks: layer(x, **marks), 1e-3)
        if HAS_GPU:
            alone = on("fused", partial(results, layer, x, lambda layer, x, marks=marks: layer(x, **marks)))
            expected, square = alone(), torch.randn(8192, 8192, device=DEVICE)
            for _ in range(10):
                with torch.cuda.stream(torch.cuda.Stream()):
                    square @ square
                if not all(map(torch.equal, alone(), expected)):
                    failures.append(f"{layer} changes from run to run")
        print_row(layer, error)
    layer, x = nn.GRU(5, 37, device=DEVICE), torch.randn(*sized(40, 70), 5, device=DEVICE)

    def with_autocast(layer, x):
        with torch.autocast(DEVICE.type, torch.float16, enabled=x.dtype is torch.float32):
            return layer(x)

    print_row("autocast", error_of("autocast", layer, x, with_autocast, TOLERANCES[torch.float16]))
    compiled = torch.compile(lambda layer, x: layer(x), backend="aot_eager")
    with torch._dynamo.config.patch(allow_rnn=True):
        error = error_of("compiled", layer, x, lambda own, x: compiled(own, x) if own is layer else own(x), 1e-3)
    print_row("torch.compile", error)
    torch.backends.cudnn.rnn.fp32_precision = "tf32"


def beijing_step():
    """The textbook model: forward, loss, backward, clipping and Adam."""
    print_header("RECURRA_BACKEND", "eager PyTorch ms", "our step ms", "ratio")
    batch, steps = sized(64, 72)
    data = torch.randn(batch, steps, 7, device=DEVICE), torch.randn(batch, 1, device=DEVICE)

    def model(home):
        layers = torch.nn.ModuleList([home.LSTM(7, 128, 2, batch_first=True, dropout=0.2), torch.nn.Linear(128, 1)])
        return layers.to(DEVICE), lambda batch: (layers[1](layers[0](batch[0])[0][:, -1]) - batch[1]).square().mean()

    theirs, their_loss = model(torch.nn)
    adam = torch.optim.Adam(theirs.parameters())

    def eager():
        adam.zero_grad()
        their_loss(data).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        adam.step()

    for backend in ("gpu", "fused") if HAS_GPU else ("gpu",):
        os.environ["RECURRA_BACKEND"] = backend
        ours, our_loss = model(nn)
        optimizer = Optimizer(ours, Optimization("adam"), {})
        optimizer.set_rate(1e-3)
        with training_step(ours, Objective(list, our_loss, for_graph=lambda batch: batch), optimizer, ALONE) as step:
            run = on(backend, partial(step, data))
            losses = [run()[0].item() for _ in range(50)]
            times = milliseconds({"eager": on("auto", eager), "ours": run})
        if not losses[-1] < 0.8 * losses[0]:
            failures.append(f"Replayed steps took the loss from {losses[0]:.3f} only to {losses[-1]:.3f}")
        print_row(backend, *times, times[0] / times[1])


def tasks():
    """Each task trains there about as well as on the CPU, and its model loads on the CPU."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    from small_tasks import OPTIONS, data_for, model_for

    print_header("task", "last training loss", "on the CPU")
    for task in OPTIONS:
        width = 128 if task in ("tag", "lm") else 8  # the spread kernel, or the resident one
        runs = [(DEVICE.type, "fused" if HAS_GPU else "gpu"), ("cpu", "auto")]
        models = [
            on(backend, partial(model_for(task, device=device, hidden_size=width, epochs=10).fit, *data_for(task)))()
            for device, backend in runs
        ]
        losses = [model.history_.checks[-1].train_loss for model in models]
        with tempfile.TemporaryDirectory() as folder:
            models[0].save(Path(folder, "model"))
            recurra.load(Path(folder, "model"), device="cpu")
        if losses[0] is None or losses[0] > 1.5 * losses[1] + 0.05:
            failures.append(f"{task} trained to {losses[0]}, against {losses[1]} on the CPU")
        print_row(task, *losses)


def main():
    if not HAS_GPU:
        os.environ["TRITON_INTERPRET"] = "1"
    started = time.perf_counter()
    torch.manual_seed(0)
    print(torch.cuda.get_device_name() if HAS_GPU else "No GPU: a rehearsal", f"with torch {torch.__version__}")
    for part in (awkward_calls, stock_layers, own_cells, beijing_step, tasks):
        try:
            part()
        except Exception:
            failures.append(traceback.format_exc())
    print(f"\n{len(failures)} failures in {time.perf_counter() - started:.0f} s.", *failures, sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
