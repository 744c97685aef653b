"""The textbook forecaster: 72 hours of three readings into two LSTM layers, and the temperature out.

usage: python examples/beijing_textbook.py PRSA_data_2010.1.1-2014.12.31.csv [HORIZON] [EPOCHS]
The data is Beijing PM2.5 (Liang et al. 2015), from the UCI Machine Learning Repository.
"""

import sys

import pandas as pd

import recurra

table = pd.read_csv(sys.argv[1])
model = recurra.Forecaster(
    target="TEMP",
    past=["PRES", "DEWP"],
    horizon=int(sys.argv[2]) if len(sys.argv) > 2 else 1,
    recipe="textbook",  # z-scores, a sliding window, many to one, mean squared error, Adam at 1e-3, batches of 64
    cell="lstm",
    lookback=72,
    hidden_size=128,
    num_layers=2,
    dropout=0.2,
    epochs=int(sys.argv[3]) if len(sys.argv) > 3 else 20,
    patience=5,
)
model.fit(table[: int(0.8 * len(table))])
print(model.evaluate(table).overall.round(3).to_string(index=False))
