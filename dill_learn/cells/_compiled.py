"""Cell models whose state is a row of floats, worked on by kernels."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dill_learn._core.hashing import chain
from dill_learn._core.jit import Floats1, Floats2, Ints1, Keys1, OutFloats1, Rows1, inline
from dill_learn._core.plugin import Plugin

# A cell's row begins with the weight of the rows it has learned, which is 0 until its model
# has been set up, and with the batch that it last learned. The model's own numbers follow.
SUPPORT, STAMP, HEAD = 0, 1, 2

RUNAWAY = 1e8  # An output this many times the largest target, or 1, has diverged.

_PATIENCE = 20
_STALL_ROUNDS, _STALL = 5, 0.005  # The stall is a share of the tolerance.


class Lessons(NamedTuple):
    """Items grouped by cell. Cell `cells[c]` has items `order[bounds[c]:bounds[c + 1]]`.

    Item p is row `owners[p]` of `X` and of `weight`.
    """

    cells: Rows1
    seeds: Keys1
    bounds: Ints1
    order: Ints1
    owners: Ints1
    X: Floats2
    weight: Floats1


class CompiledCell(Plugin):
    """Numbers that belong to an output come last, so a new class only appends zeros."""

    @abstractmethod
    def _width(self, n_features: int, n_outputs: int) -> int:
        """How many numbers a model holds."""

    @abstractmethod
    def _answer(
        self, table: Floats2, rows: Rows1, owners: Ints1, X: Floats2, n_outputs: int
    ) -> Floats2:
        """The output of cell `rows[p]` for `X[owners[p]]`, or 0 if it is absent or untrained."""

    @abstractmethod
    def _teach(self, table: Floats2, lessons: Lessons, targets: Floats2) -> None:
        """One step for each cell, in place. The first two columns are the caller's to keep."""

    def _begin(self, table: Floats2, rows: Rows1) -> None:
        """These cells are about to be taught a new batch."""

    def _for_task(self, classify: bool) -> Self:
        return self


def converged(errors: Sequence[float], tolerance: float) -> bool:
    """Whether the error is within `tolerance`, has hardly moved in 5 rounds, or has set no record
    in 20 and is not falling."""
    last = errors[-1]
    if last <= tolerance:
        return True
    recent = errors[-_STALL_ROUNDS - 1 :]
    if len(errors) > _STALL_ROUNDS and max(recent) - min(recent) <= _STALL * tolerance:
        return True
    if len(errors) <= _PATIENCE or last < errors[-2]:
        return False
    return min(errors[-_PATIENCE:]) >= min(errors[:-_PATIENCE])


@inline
def is_trained(table: Floats2, row: int) -> bool:
    return row >= 0 and table[row, SUPPORT] > 0


@inline
def dot(a: Floats1, at: int, b: Floats1) -> float:
    """`a[at:at + len(b)] @ b`. Only reducing kernels may call this."""
    total, part = 0.0, a[at:]
    for j in range(len(b)):
        total += part[j] * b[j]
    return total


@inline
def add(a: OutFloats1, at: int, factor: float, b: Floats1) -> None:
    """`a[at:at + len(b)] += factor * b`. Only reducing kernels may call this."""
    part = a[at:]
    for j in range(len(b)):
        part[j] += factor * b[j]


@inline
def randomize(values: OutFloats1, seed: np.uint64, reach: float) -> None:
    """Fill `values` uniformly from -reach to reach."""
    for j in range(len(values)):
        values[j] = reach * ((chain(seed, j) >> np.uint64(11)) * 2.0**-52 - 1)


class StandaloneCell(RegressorMixin, CompiledCell):
    """A compiled cell that is also a scikit-learn regressor, as the paper's baselines are."""

    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, and take up to 1,000 steps, until the error converges.

        Parameters
        ----------
        X : array, (n, features)
        y : array, (n,) or (n, outputs)
        sample_weight : array, (n,), optional

        Examples
        --------
        >>> from dill_learn.cells import MLP
        >>> X, y = [[0.0], [1.0]], [0.0, 1.0]
        >>> MLP(4, random_state=0).fit(X, y).score(X, y) > 0.5
        True
        """
        return self._steps(X, y, sample_weight, reset=True, most=1000)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one step.

        Parameters
        ----------
        X : array, (n, features)
        y : array, (n,) or (n, outputs)
        sample_weight : array, (n,), optional

        Examples
        --------
        >>> from dill_learn.cells import MLP
        >>> X, y = [[0.0], [1.0]], [0.0, 1.0]
        >>> MLP(4, random_state=0).partial_fit(X, y).n_features_in_
        1
        """
        return self._steps(X, y, sample_weight, reset=not hasattr(self, "state_"), most=1)

    def predict(self, X: Any) -> np.ndarray:
        """A prediction for each row, shaped like `y`.

        Parameters
        ----------
        X : array, (n, features)

        Examples
        --------
        >>> from dill_learn.cells import MLP
        >>> X, y = [[0.0], [1.0]], [0.0, 1.0]
        >>> MLP(4, random_state=0).fit(X, y).predict([[0.5]]).shape
        (1,)
        """
        check_is_fitted(self, "state_")
        X = validate_data(self, X, reset=False, dtype=np.float64, order="C")
        outputs = self._outputs(self.state_, X, int(np.prod(self.target_shape_)))
        return outputs.reshape(len(X), *self.target_shape_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _begin(self, table: Floats2, rows: Rows1) -> None:
        # A line search starts afresh: the long steps that end one batch would wreck the next.
        table[rows, HEAD] = 0.0

    def _outputs(self, state: Floats2, X: Floats2, n_outputs: int) -> Floats2:
        return self._answer(state, np.zeros(len(X), np.int32), np.arange(len(X)), X, n_outputs)

    def _steps(self, X: Any, y: Any, sample_weight: Any, reset: bool, most: int) -> Self:
        self._check()
        X, y = validate_data(
            self, X, y, reset=reset, dtype=np.float64, order="C", multi_output=True, y_numeric=True
        )
        targets = np.ascontiguousarray(y, np.float64).reshape(len(y), -1)
        width = HEAD + self._width(X.shape[1], targets.shape[1])
        state = np.zeros((1, width)) if reset else self.state_.copy()
        if state.shape[1] != width:
            raise ValueError("y has other columns than before, or a parameter has changed.")
        lessons = self._lessons(X, _weights(sample_weight, len(X)))
        errors = list[float]()
        self._begin(state, lessons.cells)
        for _ in range(most):
            if state[0, SUPPORT] and most > 1:
                squares = (self._outputs(state, X, targets.shape[1]) - targets) ** 2
                errors.append(float(np.average(squares.mean(axis=1), weights=lessons.weight)))
                if converged(errors, 0.002):
                    break
            self._teach(state, lessons, targets)
            state[0, SUPPORT] = 1
        if not np.isfinite(state).all():
            raise FloatingPointError(f"{self!r} diverged. Scale the features and targets.")
        self.state_: Floats2 = state
        self.target_shape_: tuple[int, ...] = y.shape[1:]
        return self

    def _lessons(self, X: Floats2, weight: Floats1) -> Lessons:
        seed = check_random_state(self.random_state or 0).randint(2**31)
        items = np.flatnonzero(weight)
        one, bounds = np.zeros(1, np.int32), np.array([0, len(items)])
        return Lessons(
            one, np.array([seed], np.uint64), bounds, items, np.arange(len(X)), X, weight
        )


def _weights(sample_weight: Any, n_rows: int) -> Floats1:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, order="C")
    if weight.shape != (n_rows,) or (weight < 0).any() or not weight.any():
        raise ValueError(f"sample_weight must be {n_rows} weights, none negative and not all zero.")
    return weight
