"""Short runs of each task through the command line, in one process and in two under torchrun, on this machine.

usage: python benchmarks/scale_out.py DATA [TASK...] [--ways WAY...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import recurra

RUNS = {
    "forecast": "beijing_pm25/PRSA_data_2010.1.1-2014.12.31.csv --target TEMP --horizon 24",
    "classify": "imdb/train.jsonl",
    "tag": "ud_ewt/en_ewt-ud-train.conllu --epochs 2",
    "lm": "ptb/ptb.train.txt --epochs 1 --hidden-size 128 --batch-size 64",
    "lm-large-steps": "tinyshakespeare/input.txt --unit char --epochs 1 --hidden-size 160 --batch-size 256",
    "seq2seq": "tatoeba_cmn/cmn.txt --epochs 2 --hidden-size 96 --num-layers 1",
}
METRICS = {"forecast": "mae", "classify": "accuracy", "tag": "accuracy", "lm": "perplexity", "seq2seq": "chrf"}
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
WAYS = {"one-thread": ([], 1), "two-threads": ([], 2), "two-processes": (TORCHRUN, 1)}


def arguments_of(name, data, model):
    file, *flags = RUNS[name].split()
    return ["train", name.partition("-")[0], str(data / file), *flags, "-o", str(model)]


def measure(name, data, way, model):
    (launcher, threads), arguments = WAYS[way], arguments_of(name, data, model)
    command, task = [sys.executable, *launcher, "-m", "recurra", *arguments], arguments[1]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
    started = perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    seconds, fitted = perf_counter() - started, recurra.load(model)
    history, scores = fitted.history_, fitted.holdout_.overall.iloc[0] if task == "forecast" else fitted.held_out_
    return (
        f"held-out {METRICS[task]} {scores[METRICS[task]]:.4g}, {history.steps:,} steps in {history.seconds:.1f} s,"
        f" whole command {seconds:.1f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(RUNS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for task in arguments.tasks:
            for way in arguments.ways:
                print(f"{task:8} {way:13} {measure(task, arguments.data, way, Path(scratch, 'model'))}", flush=True)
