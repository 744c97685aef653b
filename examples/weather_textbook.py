"""A plain RNN of 20 units: 30 days of three readings in, tomorrow's temperature and chance of rain out.

usage: python examples/weather_textbook.py PRSA_data_2010.1.1-2014.12.31.csv
The days are made from the hours of Beijing PM2.5 (Liang et al. 2015), from the UCI Machine Learning Repository.
"""

import sys

import pandas as pd

import recurra

hours = pd.read_csv(sys.argv[1])
by_day = hours.groupby(pd.to_datetime(hours[["year", "month", "day"]]).rename("date"))
days = by_day[["TEMP", "DEWP", "PRES"]].mean().assign(rain=by_day["Ir"].max() > 0).reset_index()

model = recurra.Forecaster(
    target=["TEMP", "rain"],  # a yes/no target is forecast as a probability
    past=["DEWP", "PRES"],
    recipe="textbook",
    cell="rnn",
    lookback=30,
    hidden_size=20,
    num_layers=1,
    batch_size=32,
    learning_rate=3e-3,
    calendar=False,
)
model.fit(days[: int(0.8 * len(days))])
print(model.evaluate(days).overall[["target", "model", "mae", "rmse"]].round(3).to_string(index=False))
print(model.predict(days).round({"forecast": 2, "q0.1": 2, "q0.9": 2}).to_string(index=False))
