"""Every limit on what a user may pass in. docs/limits.md has the same table.

A limit is checked before the memory or time that it guards is spent.
"""

from recurra.errors import InputError

# Files
FILE_BYTES = 4_000_000_000  # of a file that is read whole, after decompression
FREE_EXPANSION_BYTES = 200_000_000  # beyond this, a compressed file may hold at most EXPANSION times its own size
EXPANSION = 200
LINE_LENGTH = 10_000_000  # in characters; in a delimited table, in bytes
VECTOR_LINE_BYTES = 1 << 20
DESCRIPTION_BYTES = 90_000_000  # of a model; safetensors reads no header over 100 MB

# Tables and time grids
COLUMNS = 20_000
TABLE_CELLS = 1_000_000_000
GRID_VALUES = 250_000_000
FREE_SPARSE_CELLS = 20_000_000  # a larger table, or a grid of more rows than the next, must be 1 / SPARSITY full
FREE_SPARSE_ROWS = 2_000_000
SPARSITY = 20
CATEGORIES = 1_000

# Forecasts
HORIZON = 10_000
LOOKBACK = 50_000
SEASON = 20_000
SEASONS = 8
LOOKBACK_SEASONS = 5_000  # a forecast weighs each season of its look-back against each other
QUANTILES = 99
FORECAST_VALUES = 250_000_000

# Text
CLASSES = 5_000
TAGS = 1_000  # the CRF's work for each word is the square of this
SENTENCE_WORDS = 20_000
SOURCE_TOKENS = 10_000
PAIR_TOKENS = 4_096
VOCABULARY = 10_000_000
NGRAM = 6
BEAM_SIZE = 256
GENERATED_TOKENS = 100_000_000

# Networks and training
WIDTH = 16_384
LAYERS = 64
LAYER_AREA = WIDTH**2  # hidden_size squared, times num_layers
TRUNCATION = 16_384
BATCH_SIZE = 1_000_000
EPOCHS = 1_000_000
WHOLE_NUMBER = 2**62 - 1  # any other option


def refuse_over(count: float, limit: float, what: str, advice: str = "") -> None:
    """`what` is a clause with {} for the count, such as "There are {} labels". It may also hold a user's braces."""
    if count > limit:
        before, _, after = what.rpartition("{}")
        raise InputError(f"{before}{count:,.0f}{after}; the limit is {limit:,}. {advice}".rstrip())
