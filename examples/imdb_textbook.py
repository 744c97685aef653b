"""The textbook sentiment model: an embedding, a bidirectional LSTM, mean pooling and one logit.

usage: python examples/imdb_textbook.py aclImdb/train aclImdb/test [glove.6B.50d.txt [--freeze]]
"""

import argparse

import recurra

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("test")
parser.add_argument("glove", nargs="?")
parser.add_argument("--freeze", action="store_true", help="keep the GloVe vectors as they are")
arguments = parser.parse_args()

model = recurra.TextClassifier(
    ngrams=0,  # the recurrent network alone
    vocab_size=20_000,
    max_length=256,
    embedding_size=None if arguments.glove else 128,
    vectors=arguments.glove,
    freeze_vectors=arguments.freeze,
    cell="lstm",
    hidden_size=64,
    pooling="mean",
    dropout=0.5,
    word_dropout=0,
    optimizer="adam",
    learning_rate=1e-3,
    weight_decay=0,
    schedule="constant",
    batch_size=64,
    epochs=10,
    patience=2,
    track_pairs=["amazing excellent", "bad terrible", "amazing terrible", "excellent bad"],
)
model.fit(*recurra.read_labelled(arguments.train))

print(*model.notes_, sep="\n")
print(f"Test accuracy {model.score(*recurra.read_labelled(arguments.test)):.1%}")
print("Cosines at the start and after each epoch:")
for (first, second), cosines in model.pair_history_.items():
    print(f"{first:>10} {second:<10}", *(f"{cosine:5.2f}" for cosine in cosines))
print("Nearest to 'terrible':", *(word for word, _ in model.nearest("terrible", 6)))
