"""Regression with several outputs: a number for each of several label columns."""
