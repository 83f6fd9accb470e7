"""The stored schema, which checkpoints and pickles share. See docs/format.md.

Nothing here imports Dask, Zarr or scikit-learn, and a stored class is imported only when met.
"""
