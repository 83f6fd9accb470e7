"""The Pyramid layout: several planned lattices of additive cells.

`plan` and what it imports are all that predicting needs, and load neither scikit-learn nor SciPy.
That is why this module imports nothing: `Pyramid` itself is in `layout`.
"""
