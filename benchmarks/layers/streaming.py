"""One streamed step of one sequence, NumPy in and out, beside ONNX Runtime. Each has one thread."""

import numpy as np
import torch
from shapes import GATES
from timing import medians, onnx_session, print_header, print_row, print_summary

from recurra import nn

INPUT, REPEATS = 16, 50


def contenders(kind, hidden):
    layer, x = getattr(torch.nn, kind)(INPUT, hidden), np.random.default_rng(0).random((1, INPUT), np.float32)
    zeros = [torch.zeros(1, 1, hidden) for _ in range(1 + (kind == "LSTM"))]
    session = onnx_session(layer, (torch.tensor(x[None]), tuple(zeros) if kind == "LSTM" else zeros[0]), threads=1)
    stream, names = nn.accelerate(layer).stream(), "xyz"[: 1 + len(zeros)]

    def ours():
        for _ in range(REPEATS):
            stream.step(x)

    def theirs():
        values = [x[None], *(entry.numpy() for entry in zeros)]
        for _ in range(REPEATS):
            values[1:] = session.run(None, dict(zip(names, values, strict=True)))[1:]

    return {"recurra": ours, "onnx": theirs}


def main():
    torch.set_num_threads(1)
    ratios = []
    print_header("cell", "hidden", "µs", "ONNX Runtime", "ratio")
    for kind in GATES:
        for hidden in (32, 64, 128, 256):
            times = medians(contenders(kind, hidden))
            ratios.append(times["onnx"] / times["recurra"])
            print_row(kind, hidden, *(seconds / REPEATS * 1e6 for seconds in times.values()), ratios[-1])
    print_summary("A step against ONNX Runtime", ratios)


if __name__ == "__main__":
    main()
