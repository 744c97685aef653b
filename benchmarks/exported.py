"""A saved model beside its export: from a new process to the first answer, one input, and a whole file.

usage: python benchmarks/exported.py MODEL DATA [--threads N]
DATA is a table for a forecaster, which is backtested from where its training ended, and otherwise a text a line.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import torch

import recurra

CALLS = {
    "forecast": "model.predict() if inputs is None else model.backtest(inputs)['forecast']",
    "classify": "model.predict_proba(inputs)",
    "tag": "model.predict([text.split() for text in inputs])",
    "lm": "model.score(inputs)",
    "seq2seq": "model.predict(inputs)",
}


def best(call, repeats):
    times = []
    for _ in range(repeats):
        started = perf_counter()
        result = call()
        times.append(perf_counter() - started)
    return min(times), result


def measure(opener, path, task, one, every, **options):
    script = f"import recurra; model = recurra.{opener}({str(path)!r}); inputs = {one!r}; {CALLS[task]}"
    start, _ = best(lambda: subprocess.run([sys.executable, "-c", script], check=True), 3)
    model, ask = getattr(recurra, opener)(path, **options), eval(f"lambda model, inputs: {CALLS[task]}")
    single, _ = best(lambda: ask(model, one), 30)
    whole, answers = best(lambda: ask(model, every), 2)
    megabytes = path.stat().st_size / 1e6
    print(f"{opener:10} {megabytes:5.1f} MB, start {start:.2f} s, one {1e3 * single:.2f} ms, all {whole:.2f} s")
    return answers


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    saved = recurra.load(arguments.model)
    task = saved._task_name()
    every = pd.read_csv(arguments.data) if task == "forecast" else arguments.data.read_text("utf-8").splitlines()
    one = None if task == "forecast" else every[:1]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        print(f"{task}: exported in {best(lambda: saved.export_onnx(path), 1)[0]:.2f} s")
        expected = measure("load", arguments.model, task, one, every)
        found = measure("OnnxModel", path, task, one, every, threads=arguments.threads)
    if isinstance(expected, list):
        print(f"{sum(a != b for a, b in zip(found, expected, strict=True))} of {len(found):,} answers differ")
    else:
        print(f"{len(found):,} answers differ by at most {np.abs(found - expected).max():.1e}")
