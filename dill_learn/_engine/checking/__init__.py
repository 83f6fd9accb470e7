"""Comparing new rows with what a model has learned, before it learns them."""
