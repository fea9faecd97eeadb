"""Lasso, nonnegative least squares and constrained factor updates."""
