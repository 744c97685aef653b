import random
from contextlib import suppress

import pytest

from fuzz import changed_bytes, rounds
from fuzz.files import READERS, as_file, spoil
from recurra import InputError


def read_spoilt_file(reader, seed, folder):
    rng = random.Random(seed)
    suffix, content = as_file(spoil(READERS[reader](rng), rng), rng)
    (path := folder / f"file{suffix}").write_bytes(changed_bytes(content, rng) if rng.random() < 0.25 else content)
    with suppress(InputError):
        reader(path, rng)


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader.__name__)
@rounds(60, 5_000)
def test_a_spoilt_file_is_read_or_refused(reader, rounds, tmp_path):
    for seed in range(rounds):
        print(seed)
        read_spoilt_file(reader, seed, tmp_path)
