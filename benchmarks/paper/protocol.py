"""The paper's data, models and two experiments."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import minmax_scale

from benchmarks.paper.published import RADIUS, RBF_VARIANCES, Row
from dill_learn import AdaptiveRadius, Grid, KNearest, LatticeClassifier, LatticeRegressor
from dill_learn.cells import MLP, RBF, SGDLinear
from dill_learn.evaluate import retention_error
from dill_learn.projections import RandomProjection
from dill_learn.targets import Direct, LeastChange, NeuralField

_PER_CLASS = {"Iris": 30, "Cancer": 140, "USPS": 50, "PIE": 10}
_FILES = {"CalHousing": "calhousing", "USPS": "usps11000", "PIE": "pie"}


class AuthorsStep(LeastChange):
    """What the authors' one iteration of SLSQP comes to, when its line search accepts it.

    It corrects half of the error, as `LeastChange()` does, but shares it out by similarity
    rather than by its square.
    """

    def _gains(self, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        squares = np.repeat(np.add.reduceat(weights**2, starts[:-1]), np.diff(starts))
        return self.step * weights / squares


def _cell(row: Row, compiled: bool) -> object:
    linear = SGDLinear if compiled else SGDRegressor
    return {
        "MLP": lambda: MLP(row.size),
        "RBF": lambda: RBF(row.size, variance=RBF_VARIANCES.get(row.data)),
        "Lasso": lambda: linear(penalty="l1"),
        "SVM": lambda: linear(loss="epsilon_insensitive"),
        "RF": lambda: RandomForestRegressor(row.size),
        "KNN": lambda: KNeighborsRegressor(row.size),
        "NF": lambda: "vector",
    }[row.cell]()


def model_of(row: Row, max_rounds: int, tolerance: float, compiled: bool) -> LatticeRegressor:
    """A model on its own is a grid of one cell, so all 13 stop training by the same rule."""
    layout = Grid(batch_size=10, max_rounds=max_rounds, tolerance=tolerance, fallback="zero")
    if row.spacing:
        layout.set_params(
            spacing=row.spacing,
            neighborhood=AdaptiveRadius() if row.k == RADIUS else KNearest(row.k),
            projection=RandomProjection(row.dimensions) if row.dimensions else None,
            targets=NeuralField() if row.model == "NF" else LeastChange(),
        )
    else:
        rounds = 1 if row.cell in ("RF", "KNN") else max_rounds
        layout.set_params(
            spacing=1e6, neighborhood=KNearest(1), targets=Direct(), max_rounds=rounds
        )
    kind = LatticeClassifier if row.data in _PER_CLASS else LatticeRegressor
    return kind(
        cell=_cell(row, compiled), layout=layout, max_memory="4GB", n_jobs=1, progress=False
    )


@functools.cache
def data_set(name: str, folder: Path, mixed: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features and targets within -1 to 1, and which rows are for training."""
    if name in _FILES:
        frame = pd.read_parquet(folder / f"{_FILES[name]}.parquet")
        if name == "PIE":
            # The paper's cut: 67 people, in the 21 images of each with the room's light off.
            people = frame["target"].unique()[:67]
            frame = frame[frame["target"].isin(people)].groupby("target").head(21)
            frame = frame.sample(frac=1, random_state=0) if mixed else frame
        X = frame.drop(columns="target").to_numpy(float)
        y = frame["target"].to_numpy()
    else:
        X, y = (load_iris if name == "Iris" else load_breast_cancer)(return_X_y=True)
    X = minmax_scale(X, (-1, 1))
    if name not in _PER_CLASS:
        # At random: the file's first 500 rows all lie close together.
        training = np.random.default_rng(0).permutation(len(y)) < 500
        return X, minmax_scale(y.astype(float), (-1, 1)), training
    return X, y, pd.Series(y).groupby(y).cumcount().to_numpy() < _PER_CLASS[name]


def generalization(
    model: LatticeRegressor, name: str, folder: Path, mixed: bool, seed: int
) -> list[float]:
    """Test and training accuracy in percent, or mean squared error, for one shuffle."""
    X, y, training = data_set(name, folder, mixed)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(training))
    predicted = model.set_params(random_state=seed).fit(X[order], y[order]).predict(X)
    scores = 100.0 * (predicted == y) if name in _PER_CLASS else (predicted - y) ** 2
    return [scores[~training].mean(), scores[training].mean()]


def retention(model: LatticeRegressor, features: int, seed: int) -> list[float]:
    """The retention error on one set of 10 random rows. The grid itself trains to convergence."""
    rows = np.random.default_rng([features, seed]).uniform(-1, 1, (10, features + 1))
    model.set_params(random_state=seed)
    return [retention_error(model, rows[:, 1:], rows[:, 0], max_rounds=1)]
