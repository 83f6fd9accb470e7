"""Exports: a model's predictor, with its cells solved, pruned and quantised. See docs/serving.md.

An export predicts with the plan's own code, on smaller tables. Nothing here imports Dask, Zarr or
scikit-learn.
"""
