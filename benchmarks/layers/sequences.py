"""Whole sequences beside torch.nn and ONNX Runtime: training (forward and backward) and inference."""

import argparse
from functools import partial

import torch
from chart import draw
from shapes import GATES, SHAPES, Case, random_shapes
from timing import matmul_rates, medians, onnx_session, print_header, print_row, print_summary
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Exported(torch.nn.Module):
    """ONNX has no packed input; the exporter turns this packing into the operator's own lengths."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths=None):
        if lengths is None:
            return self.layer(x)[0]
        return pad_packed_sequence(self.layer(pack_padded_sequence(x, lengths, batch_first=True))[0], batch_first=True)[
            0
        ]


def onnx_call(case, is_packed):
    lengths, order = case.lengths.sort(descending=True)
    inputs = (case.padded.detach()[order], lengths)[: 1 + is_packed]
    session = onnx_session(Exported(case.layers["torch"]), inputs, torch.get_num_threads())
    return partial(session.run, None, {name: tensor.numpy() for name, tensor in zip("xy", inputs, strict=False)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, metavar="N", help="train on N random shapes instead of the named ones")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chart", help="write a chart of the named shapes to this file")
    options = parser.parse_args()
    (rate, best_rate), rows, short = matmul_rates(), [], []
    print(f"{torch.get_num_threads()} threads; GFLOP/s of torch.mm {rate / 1e9:.0f}, of oneDNN {best_rate / 1e9:.0f}.")
    inference = [] if options.random else ["inference, ms", "torch.nn", "ratio", "ONNX Runtime", "ratio"]
    print_header("shape", "cell", "training, ms", "torch.nn", "ratio", "GFLOP/s", *inference)
    for shape in random_shapes(options.random, options.seed) if options.random else SHAPES:
        for kind in GATES:
            case = Case(shape, kind)
            train = medians(
                {name: partial(case.train, name) for name in case.layers}, seconds=0.15 if options.random else 0.4
            )
            ours, ratios = train["recurra"], [train["torch"] / train["recurra"]]
            cells = [ours * 1e3, train["torch"] * 1e3, ratios[0], round(3 * case.flops / ours / 1e9)]
            if ratios[0] < 1 or ratios[0] < 2 and 3 * case.flops / ours < 0.8 * rate:
                short.append(f"{shape.name} {kind}")
            if inference:
                contenders = {name: partial(case.infer, name) for name in case.layers}
                infer = medians(contenders | {"onnx": onnx_call(case, shape.packed)}, seconds=0.4, pause=0.05)
                ratios += [infer["torch"] / infer["recurra"], infer["onnx"] / infer["recurra"]]
                cells += [infer["recurra"] * 1e3, infer["torch"] * 1e3, ratios[1], infer["onnx"] * 1e3, ratios[2]]
            print_row(shape.name, kind, *cells)
            rows.append((shape.name, kind, ratios))
    titles = ["Training against torch.nn", "Inference against torch.nn", "Inference against ONNX Runtime"]
    for title, ratios in zip(titles, zip(*(row[2] for row in rows), strict=True), strict=False):
        print_summary(title, ratios)
    print(f"\nRows that train under 1×, or under both 2× and 80% of torch.mm's rate: {', '.join(short) or 'none'}.")
    if options.chart:
        draw(rows, titles, options.chart)


if __name__ == "__main__":
    main()
