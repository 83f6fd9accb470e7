"""Predicting one row in microseconds.

NumPy costs about a microsecond a call, and a plan makes hundreds. So when an export is loaded, its
plan is run once on a traced row, which records a flat list of instructions. One kernel runs them.
"""
