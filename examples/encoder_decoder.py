"""The textbook encoder and decoder, and the same with attention, on a job that needs all of the input: reversing it.

Without attention, the encoder's last state is all that the decoder knows, so long inputs suffer.

usage: python examples/encoder_decoder.py
"""

import random
from string import ascii_lowercase

import recurra

rng = random.Random(0)


def reversals(count, shortest, longest):
    sources = ["".join(rng.choices(ascii_lowercase, k=rng.randint(shortest, longest))) for _ in range(count)]
    return sources, [source[::-1] for source in sources]


training = reversals(12_000, 1, 30)
tests = {f"{shortest}-{shortest + 4}": reversals(200, shortest, shortest + 4) for shortest in range(1, 30, 5)}

print(f"{'exact match by length':<22}", *(f"{lengths:>6}" for lengths in tests))
for attention in ("none", "dot"):
    model = recurra.Seq2Seq(attention=attention, hidden_size=96, num_layers=1, epochs=8, dropout=0).fit(*training)
    matches = (model.evaluate(*test)["exact_match"] for test in tests.values())
    print(f"{f'attention={attention}':<22}", *(f"{match:>6.0%}" for match in matches))
