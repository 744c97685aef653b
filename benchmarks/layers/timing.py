"""Side-by-side timing, and the tables that it ends in."""

import io
import statistics
import time
import warnings

import torch

from recurra.export.session import require
from recurra.nn.dense import product


def medians(contenders, seconds=0.3, pause=0.0):
    """Median seconds of each function, given about `seconds` each and at least three turns.

    Turns are short, so that a drift in the machine's speed falls on all alike. `pause` lets one library's idle
    threads stop spinning before the next one's turn.
    """
    times = {name: [] for name in contenders}
    turns, deadline = 0, time.perf_counter() + seconds * len(contenders)
    while turns < 3 or time.perf_counter() < deadline:
        turns += 1
        for name, function in contenders.items():
            time.sleep(pause)
            function()
            end = time.perf_counter() + 0.015
            while (start := time.perf_counter()) < end:
                function()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def matmul_rates():
    """FLOP/s of a large torch.mm, and of the same product on oneDNN, which is faster on some processors."""
    square = torch.randn(2048, 2048)
    times = medians({"mm": lambda: square @ square, "oneDNN": lambda: product(square, square)})
    return [2 * 2048**3 / seconds for seconds in times.values()]


def onnx_session(module, inputs, threads):
    """The module on ONNX Runtime, with its inputs named x, y and z"""
    onnxruntime = require("onnxruntime")
    file, options = io.BytesIO(), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module, inputs, file, input_names=list("xyz"[: len(torch.utils._pytree.tree_leaves(inputs))]), dynamo=False
        )
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(file.getvalue(), options)


def print_row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_summary(what, ratios):
    print(f"\n{what}: geometric mean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×.")
