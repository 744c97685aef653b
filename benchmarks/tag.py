"""Tagger on UD English EWT, with default options.

usage: python benchmarks/tag.py DATA
"""

import argparse
import resource
from pathlib import Path
from time import perf_counter

import recurra

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
folder = parser.parse_args().data / "ud_ewt"
train, test = (recurra.read_tagged(folder / f"en_ewt-ud-{part}.conllu") for part in ("train", "test"))
recurra.Tagger(epochs=1).fit(train[0][:500], train[1][:500])  # compiles the kernels, which happens once a machine

started = perf_counter()
model = recurra.Tagger().fit(*train)
fitted = perf_counter()
scores = model.evaluate(*test)
speed, peak = scores["tokens"] / (perf_counter() - fitted), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"UPOS {scores['accuracy']:.2%}, fit {fitted - started:.1f} s, {speed:,.0f} tokens a second, peak {peak:.2f} GB")
