"""Tables to time series on a regular grid."""

from recurra.data.series.calendar import Calendar
from recurra.data.series.layout import Columns, Layout
from recurra.data.series.panel import Covariates, Panel
from recurra.data.series.reader import read_panel, with_future

__all__ = ["Calendar", "Columns", "Covariates", "Layout", "Panel", "read_panel", "with_future"]
