"""Loads 30,000 words from made-up vector files of 800 MB, which it writes to a temporary folder.

usage: python benchmarks/word_vectors.py
"""

import resource
import tempfile
import zipfile
from pathlib import Path
from time import perf_counter

import numpy as np

from recurra import WordVectors

SIZE, WANTED = 800_000_000, 30_000


def write(file, width, binary):
    """Returns the number of words. Rows repeat, but too far apart for zip to notice."""
    matrix = np.random.default_rng(0).normal(0, 0.4, (1000, width)).astype("<f4")
    rows = [row.tobytes() if binary else " ".join(f"{value:.5g}" for value in row).encode() for row in matrix]
    count = SIZE // (len(rows[0]) + 12)
    if binary:
        file.write(f"{count} {width}\n".encode())
    for start in range(0, count, len(rows)):
        file.write(b"".join(b"word%d %s\n" % pair for pair in zip(range(start, count), rows, strict=False)))
    return count


with tempfile.TemporaryDirectory() as folder:
    for name, width in [("glove.txt", 300), ("glove.txt", 50), ("word2vec.bin", 300), ("glove.zip", 300)]:
        path = Path(folder, name)
        if path.suffix == ".zip":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # noqa: SIM117
                with archive.open("glove.txt", "w") as file:
                    count = write(file, width, binary=False)
        else:
            with path.open("wb") as file:
                count = write(file, width, binary=path.suffix == ".bin")
        words = [f"word{number}" for number in np.linspace(0, count - 1, WANTED, dtype=int)]
        started = perf_counter()
        assert len(WordVectors.load(path, words)) == WANTED
        seconds, peak = perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{name}, {count:,} words of {width}: {seconds:.2f} s, peak so far {peak:.0f} MB", flush=True)
        path.unlink()
