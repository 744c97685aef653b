"""Tasks: each a data encoding, a network, a loss and metrics."""
