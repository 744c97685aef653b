"""Text to arrays: tokens, vocabularies, n-grams, word vectors, and the files that hold labelled text."""
