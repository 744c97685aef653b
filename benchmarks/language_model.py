"""LanguageModel with default options but for the unit and the time limit.

usage: python benchmarks/language_model.py DATA {ptb,shakespeare} [--time-limit SECONDS] [--save MODEL]
"""

import argparse
import resource
from pathlib import Path
from time import perf_counter

import recurra

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("corpus", choices=["ptb", "shakespeare"])
parser.add_argument("--time-limit", type=float, default=300)
parser.add_argument("--save", type=Path)
arguments = parser.parse_args()

if arguments.corpus == "ptb":
    unit = "word"
    train, valid, test = (arguments.data / "ptb" / f"ptb.{part}.txt" for part in ("train", "valid", "test"))
else:
    text = (arguments.data / "tinyshakespeare" / "input.txt").read_text()
    cut = len(text) * 9 // 10
    unit, train, valid, test = "char", text[:cut], None, text[cut:]  # the last tenth chooses nothing

model = recurra.LanguageModel(unit=unit, time_limit=arguments.time_limit)
started = perf_counter()
model.fit(train, valid)
seconds = perf_counter() - started
if arguments.save:
    model.save(arguments.save)

history = model.history_
print(model.network_.shape, model.network_.dropouts, sep="\n")
for check in history.checks:
    print(f"{check.seconds:6.0f} s  pass {check.epoch:5.2f}  train {check.train_loss}  held-out {check.valid_loss}")
print(f"fit {seconds:.1f} s, of which {history.startup_seconds:.1f} s in the first step, which may compile kernels")
for name, scores in ("validation", model.held_out_), ("test", model.evaluate(test)):
    print(f"{name}: perplexity {scores['perplexity']:.2f}, {scores['nats']:.4f} nats, {scores['tokens']:,} tokens")
print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
