"""Forecasts of many places and variables, by a vector autoregression of low Tucker rank.

Inside this package, readings have shape (variable, location, time), so that lags are slices of one row.
"""

from tensoratoms.tasks.forecast.forecaster import Forecaster

__all__ = ["Forecaster"]
