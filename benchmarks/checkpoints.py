"""The share of a `recurra train` command that goes on checkpoints, for the short runs of scale_out.py.

usage: python benchmarks/checkpoints.py DATA [TASK...]
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

from scale_out import RUNS, arguments_of

from recurra.cli import output, run
from recurra.tasks.fitting import Fitting
from recurra.training import Checkpoint

spent = []


def timed(function):
    def wrapper(*arguments, **keywords):
        started = perf_counter()
        function(*arguments, **keywords)
        spent.append(perf_counter() - started)

    return wrapper


Checkpoint.write, Checkpoint.finish = timed(Checkpoint.write), timed(Checkpoint.finish)
Fitting._learns_from = timed(Fitting._learns_from)  # the digest of the data
output.console.quiet = True
with tempfile.TemporaryDirectory(dir=".") as scratch:  # the usual folder for these may be in memory
    for task in sys.argv[2:] or RUNS:
        started = perf_counter()
        spent.clear()
        if run(arguments_of(task, Path(sys.argv[1]), Path(scratch, "model"))):
            sys.exit(f"recurra train {task} failed")
        seconds = perf_counter() - started
        print(f"{task:8} {len(spent) - 1} checkpoints took {sum(spent) / seconds:.1%} of {seconds:.1f} s", flush=True)
