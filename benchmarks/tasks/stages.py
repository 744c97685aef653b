"""Seconds for each stage of one task through Python, as JSON.

usage: python benchmarks/tasks/stages.py TASK TRAIN TEST MODEL OPTIONS_AS_JSON
"""

import json
import sys
from pathlib import Path
from time import perf_counter

import recurra
from recurra.data.options import SeriesOptions
from recurra.data.series import read_panel
from recurra.data.text.options import PairFileOptions
from recurra.data.text.pairs import read_training_pairs
from recurra.tasks.lm.reading import read_blocks
from recurra.tasks.registry import TASKS


def read(task, path):
    """The arguments of `fit`. A forecaster and a language model take the path, and so read it again."""
    if task == "forecast":
        read_panel(path, SeriesOptions(target="sales", series="item"), horizon=28)
        return (path,)
    if task == "lm":
        sum(len(block.lines) for block in read_blocks(path, None, []))
        return (path,)
    if task == "seq2seq":
        pairs = read_training_pairs([path], PairFileOptions(), [])
        return pairs.sources, pairs.targets
    return recurra.read_labelled(path) if task == "classify" else recurra.read_tagged(path)


def main(task, train, test, path, options):
    figures = {}

    def timed(stage, job, *arguments):
        started = perf_counter()
        result = job(*arguments)
        figures[stage] = perf_counter() - started
        return result

    model = getattr(recurra, TASKS[task][1])(**json.loads(options))
    timed("fit", model.fit, *timed("read", read, task, Path(train)))
    timed("save", model.save, path)
    model = timed("load", recurra.load, path)
    if task == "lm":
        timed("predict", model.score, Path(test).read_text().splitlines())
    else:
        timed("predict", model.predict, read(task, Path(test))[0])
    print(json.dumps(figures | {"steps": model.history_.steps, "training": model.history_.seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
