"""TextClassifier beside fastText and a tf-idf SVM, from raw text, each in a process of its own.

usage: python benchmarks/classify.py DATA [--sets imdb trec ...] [--systems recurra svm ...]
docs/classification.md says where to get the data.
"""

import argparse
import csv
import json
import multiprocessing
import os
import re
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

# The peers get punctuation and single Chinese characters as tokens too: both raise their accuracy.
TOKEN = r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+|[^\w\s]"


def imdb(data):
    def read(name):
        with (data / "imdb" / f"{name}.jsonl").open(encoding="utf-8") as lines:
            return [(row["text"], row["label"]) for row in map(json.loads, lines)]

    return read("train"), read("test")


def trec(data):
    def read(name):
        lines = (data / "trec" / f"TREC.{name}").read_text("latin-1").splitlines()
        return [(line.partition(" ")[2], line.partition(":")[0]) for line in lines]

    return read("train"), read("test")


def without_split(path, encoding, data):
    """A random fifth is the test set."""
    with (data / path).open(encoding=encoding, newline="") as file:
        rows = shuffled([(row[1], row[0]) for row in csv.reader(file)][1:])
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def shuffled(rows):
    return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]


def recurra_system(data, **options):
    from recurra import TextClassifier

    if "vectors" in options:
        options["vectors"] = next((data / "glove").glob("*50d*"))
    warm_up = ["a b", "a c", "d b", "d c"] * 8, [0, 0, 1, 1] * 8  # compiles the kernels, which happens once a machine
    TextClassifier(hidden_size=16, epochs=1, ngrams=options.get("ngrams", 3)).fit(*warm_up).predict(["a"])
    return lambda texts, labels: TextClassifier(**options).fit(texts, labels).predict


def svm_system(data, **options):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, **options), LinearSVC())
    return lambda texts, labels: model.fit(texts, labels).predict


def fasttext_system(data, **options):
    import fasttext

    def spaced(text):
        return " ".join(re.findall(TOKEN, text.lower()))

    def fit(texts, labels):
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.writelines(f"__label__{label} {spaced(text)}\n" for text, label in zip(texts, labels, strict=True))
            file.flush()
            model = fasttext.train_supervised(file.name, thread=os.cpu_count(), verbose=0, **options)
        return lambda texts: [best.removeprefix("__label__") for (best,) in model.predict(list(map(spaced, texts)))[0]]

    return fit


SETS = {
    "imdb": imdb,
    "trec": trec,
    "waimai_10k": partial(without_split, "waimai_10k/waimai_10k.csv", "utf-8"),
    "sms_spam": partial(without_split, "sms_spam/spam.csv", "latin-1"),
}
SYSTEMS = {
    "recurra": recurra_system,
    "svm": partial(svm_system, token_pattern=TOKEN),
    "svm-stock-tokens": svm_system,
    "fasttext": fasttext_system,
    "fasttext-bigrams": partial(fasttext_system, wordNgrams=2, epoch=25, lr=0.5, dim=50),
}
ON_REQUEST = {
    "recurra-glove": partial(recurra_system, vectors=True, time_limit=300),
    "recurra-plain": partial(recurra_system, ngrams=0),
}


def measure(data, set_name, system):
    train, test = SETS[set_name](data)
    fit = (SYSTEMS | ON_REQUEST)[system](data)
    train_texts, train_labels = map(list, zip(*shuffled(train), strict=True))  # fastText needs them shuffled
    test_texts, test_labels = map(list, zip(*test, strict=True))
    started = perf_counter()
    predict = fit(train_texts, train_labels)
    fitted = perf_counter()
    accuracy = np.mean(np.array(predict(test_texts)) == np.array(test_labels))
    scoring, peak = perf_counter() - fitted, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"| {set_name} | {system} | {accuracy:.2%} | {fitted - started:.2f} | {scoring:.2f} | {peak:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS | ON_REQUEST, default=list(SYSTEMS))
    arguments = parser.parse_args()
    print("| data | system | accuracy | fit, s | scoring, s | peak GB |\n" + "| --- " * 6 + "|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for set_name in arguments.sets:
            for system in arguments.systems:
                print(pool.submit(measure, arguments.data, set_name, system).result(), flush=True)


if __name__ == "__main__":
    main()
