"""Peak memory beside torch.nn, and the time of a first call, each in a fresh process. Needs Linux."""

import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch
from shapes import GATES, SHAPES, Case
from timing import print_header, print_row


def in_fresh_process(method, function, *arguments):
    with ProcessPoolExecutor(1, get_context(method)) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_growth(shape, kind, mode, name):
    """How far three calls raise the resident memory, once code is loaded."""
    getattr(Case(shape._replace(batch=2, steps=4), kind), mode)(name)
    case = Case(shape, kind)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    for _ in range(3):
        getattr(case, mode)(name)
    return round(megabytes("VmHWM") - before)


def first_call(kind):
    start = time.perf_counter()
    from recurra import nn

    getattr(nn, kind)(7, 128, 2)(torch.randn(72, 64, 7))[0].sum().backward()
    return time.perf_counter() - start


def main():
    print_header("shape", "cell", "training, MB", "torch.nn", "inference, MB", "torch.nn")
    get_context("forkserver").set_forkserver_preload(["torch.fx.experimental.symbolic_shapes"])
    for shape in SHAPES:
        for kind in GATES if shape.name in ("beijing", "imdb", "ptb-medium", "hydro") else ():
            runs = [(mode, name) for mode in ("train", "infer") for name in ("recurra", "torch")]
            print_row(
                shape.name, kind, *(in_fresh_process("forkserver", peak_growth, shape, kind, *run) for run in runs)
            )
    print_header("cell", "first call ever, s", "in a later process")
    for kind in GATES:
        with tempfile.TemporaryDirectory() as os.environ["RECURRA_CACHE_DIR"]:
            print_row(kind, *(in_fresh_process("spawn", first_call, kind) for _ in range(2)))


if __name__ == "__main__":
    main()
