"""Each task's read, fit, predict, save and load, through Python and the command line, with peak memory.

usage: python benchmarks/tasks/run.py [--tasks forecast lm ...] [--sizes small large] [--cold] [--keep FOLDER]
Every measurement has a process of its own. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

HERE = Path(__file__).parent
OPTIONS = {"forecast": {"target": "sales", "series": "item", "horizon": 28}, "classify": {}, "tag": {}}
OPTIONS |= {"lm": {"epochs": 3}, "seq2seq": {"epochs": 5}}
# Where one pass over a large input takes minutes, training is cut short, on a network of the usual size.
LARGE = {
    "forecast": {"time_limit": 10},
    "classify": {},
    "tag": {"time_limit": 10},
    "lm": {"time_limit": 10, "hidden_size": 512, "embedding_size": 256},
    "seq2seq": {"time_limit": 15, "hidden_size": 256},
}
HEADINGS = ["task", "input", "MB", "read", "fit", "of it, training", "steps", "predict", "save", "load", "peak GB"]
HEADINGS += ["`train`", "peak GB", "`predict`", "peak GB", "one row", "over `import torch`", "model MB"]


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    printed: bytes


def python(*arguments, **environment):
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as said:
        environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
        started = perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=printed, stderr=said, env=os.environ | environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        printed.seek(0), said.seek(0)
        if process.returncode:
            sys.exit(said.read().decode())
        return Run(seconds, usage.ru_maxrss / 1e6, printed.read())


def best_in_turns(*commands):
    return list(map(min, zip(*([python(*command).seconds for command in commands] for _ in range(3)), strict=True)))


def prepare(task, size, root):
    """The options, the files, and the commands that train and predict."""
    if not (folder := root / f"{task}-{size}").exists():
        folder.mkdir(parents=True)
        python(HERE / "inputs.py", task, size, folder)
    options = OPTIONS[task] | (LARGE[task] | {"epochs": 1} if size == "large" else {})
    files, model = [next(folder.glob(f"{name}.*")) for name in ("train", "test", "one")], folder / "model"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    training = ["-m", "recurra", "train", task, files[0], "-o", model, *flags]
    return options, *files, model, training, ["-m", "recurra", "predict", model]


def measure(task, size, root):
    options, train, test, one, model, training, predicting = prepare(task, size, root)
    if size == "small":
        python(*training)  # compiles what this machine has not yet
    stages = python(HERE / "stages.py", task, train, test, model, json.dumps(options))
    figures, trained, predicted = json.loads(stages.printed), python(*training), python(*predicting, test)
    one_row, torch_alone = best_in_turns([*predicting, one], ["-c", "import torch"])
    in_python = [figures[name] for name in ("read", "fit", "training", "steps", "predict", "save", "load")]
    commands = [*trained[:2], *predicted[:2], one_row, one_row - torch_alone]
    megabytes = [f"{path.stat().st_size / 1e6:.1f}" for path in (train, model)]
    return [task, size, megabytes[0], *in_python, stages.gigabytes, *commands, megabytes[1]]


def measure_cold(task, root):
    """What an empty cache adds to the first `train`, and to the first `predict` of a model from another machine."""
    *_, one, _, training, predicting = prepare(task, "small", root)
    added = []
    for command in (training, [*predicting, one]):
        with tempfile.TemporaryDirectory() as cache:
            first, second = (python(*command, RECURRA_CACHE_DIR=cache, NUMBA_CACHE_DIR=cache).seconds for _ in range(2))
        added.append(first - second)
    return [task, *added]


def show(*rows):
    for row in rows:
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=OPTIONS, default=list(OPTIONS))
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--cold", action="store_true", help="time the first use on a machine instead")
    parser.add_argument("--keep", type=Path, help="keep the inputs and models here, and use them again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = arguments.keep or Path(temporary)
        helping, torch_alone = best_in_turns(["-m", "recurra", "--help"], ["-c", "import torch"])
        print(f"`recurra --help` takes {helping:.2f} s, and `import torch` {torch_alone:.2f} s.\n")
        headings = ["task", "added to `train`", "added to `predict`"] if arguments.cold else HEADINGS
        show(headings, ["---"] * len(headings))
        for task in arguments.tasks:
            for size in ["small"] if arguments.cold else arguments.sizes:
                show(measure_cold(task, root) if arguments.cold else measure(task, size, root))


if __name__ == "__main__":
    main()
