"""Projections that the user chooses: some columns, or a transformer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dill_learn._core.estimators import seeded_clone
from dill_learn.projections.base import Projection


@dataclass(repr=False, eq=False)
class Columns(Projection):
    """Locate rows by these columns alone: a list of names or positions.

    Parameters
    ----------
    columns : list of names or positions

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.projections import Columns
    >>> X, y = [[1, 0], [2, 1], [8, 0], [9, 1]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(projection=Columns([0])))
    >>> model.fit(X, y).predict([[1, 0], [9, 1]]).tolist()
    ['low', 'high']
    """

    columns: Sequence[str | int]

    def freeze(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> np.ndarray:
        chosen = self._positions(None, X.shape[1])
        return np.equal.outer(np.arange(X.shape[1]), chosen).astype(np.float64)

    def _positions(self, names: Sequence[str] | None, width: int) -> list[int]:
        positions = []
        for column in self.columns:
            if isinstance(column, Integral) and -width <= int(column) < width:
                positions.append(int(column) % width)
            elif names is not None and column in names:
                positions.append(names.index(column))
            else:
                has = f"{width} unnamed columns" if names is None else f"{list(names[:20])}"
                raise ValueError(f"Columns names {column!r}, which X does not have. It has {has}.")
        return list(dict.fromkeys(positions))

    def _check(self) -> None:
        if np.ndim(self.columns) != 1 or not len(self.columns):
            raise ValueError(f"Columns takes a list of names or positions, not {self.columns!r}.")


@dataclass(repr=False, eq=False)
class TransformerProjection(Projection):
    """A clone of a scikit-learn transformer, fitted on the first `n_rows` rows.

    To use one that is fitted already, wrap it in `sklearn.frozen.FrozenEstimator`.

    Parameters
    ----------
    transformer : scikit-learn transformer
    n_rows : int
        The rows that it is fitted on.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> from dill_learn.projections import TransformerProjection
    >>> from sklearn.decomposition import PCA
    >>> X, y = [[1, 0], [2, 1], [8, 0], [9, 1]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(projection=TransformerProjection(PCA(1))))
    >>> model.fit(X, y).predict([[1, 0], [9, 1]]).tolist()
    ['low', 'high']
    """

    transformer: Any
    _: KW_ONLY
    n_rows: int = 1000

    def freeze(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray, seed: int) -> Any:
        transformer = seeded_clone(self.transformer, seed)
        transformer.fit(X, y[:, 0] if y.shape[1:] == (1,) else y)
        return transformer

    def _check(self) -> None:
        super()._check()
        if not (hasattr(self.transformer, "fit") and hasattr(self.transformer, "transform")):
            raise ValueError(f"A transformer needs fit and transform, unlike {self.transformer!r}.")
