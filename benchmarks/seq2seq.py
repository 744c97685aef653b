"""Seq2Seq on Multi30k, German to English, or on Tatoeba, English to Chinese, through the command line.

Times and peak memory are those of whole commands, start-up included.

usage: python benchmarks/seq2seq.py DATA {multi30k,tatoeba} --time-limit SECONDS [--validation] [train's other flags]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from sacrebleu.metrics import BLEU, CHRF


def recurra(*words):
    """Runs a command, and describes its time and peak memory."""
    started = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "recurra", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"recurra {words[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{perf_counter() - started:.1f} s, peak {peak / 1e9:.2f} GB"


def lines(path):
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def multi30k(folder, scratch):
    part = "val" if arguments.validation else "test_2016_flickr"
    data = [folder / "train.de", folder / "train.en", "--valid", folder / "val.de"]
    return data, lines(folder / f"{part}.de"), lines(folder / f"{part}.en"), BLEU()


def tatoeba(folder, scratch):
    """There is no official split, so 1,000 sources are held out, with every line that has one of them."""
    rows = [line.split("\t")[:2] for line in lines(folder / "cmn.txt")]
    held = set(random.Random(0).sample(sorted({source.lower() for source, _ in rows}), 1_000))
    kept = "".join(f"{source}\t{target}\n" for source, target in rows if source.lower() not in held)
    (scratch / "cmn.txt").write_text(kept, encoding="utf-8")
    return (
        [scratch / "cmn.txt"],
        *zip(*(row for row in rows if row[0].lower() in held), strict=True),
        BLEU(tokenize="zh"),
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("corpus", choices=("multi30k", "tatoeba"))
parser.add_argument("--validation", action="store_true", help="score Multi30k's validation set, not test 2016")
parser.add_argument("--model", type=Path, help="keep the model here")
arguments, flags = parser.parse_known_args()

with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    prepare, folder = (multi30k, "multi30k") if arguments.corpus == "multi30k" else (tatoeba, "tatoeba_cmn")
    data, sources, references, bleu = prepare(arguments.data / folder, scratch)
    model = arguments.model or scratch / "model"
    (scratch / "sources").write_text("\n".join(sources), encoding="utf-8")
    print("train:", recurra("train", "seq2seq", *data, "-o", model, *flags), flush=True)
    for beam_size in (1, 5):
        cost = recurra("predict", model, scratch / "sources", "-o", scratch / "outputs", "--beam-size", beam_size)
        outputs = lines(scratch / "outputs")
        scores = (f"{metric.corpus_score(outputs, [references]).score:.1f}" for metric in (bleu, CHRF()))
        print(
            f"beam {beam_size}, {len(sources):,} sources: BLEU {next(scores)}, chrF {next(scores)}; {cost}", flush=True
        )

print(bleu.get_signature())
by_length = sorted(range(len(sources)), key=lambda row: len(sources[row].split()))
for quarter in range(4):
    rows = by_length[quarter * len(sources) // 4 : (quarter + 1) * len(sources) // 4]
    score = bleu.corpus_score([outputs[row] for row in rows], [[references[row] for row in rows]]).score
    print(f"sources of {len(sources[rows[0]].split())} to {len(sources[rows[-1]].split())} words: BLEU {score:.1f}")
for row in random.Random(0).sample(range(len(sources)), 5):
    print(sources[row], outputs[row], references[row], sep=" | ")
