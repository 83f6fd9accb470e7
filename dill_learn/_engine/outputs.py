"""From a plan's raw results to what users are given. This runs wherever the rows are."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dill_learn._engine.plan import Plan
from dill_learn._engine.reader import Reader
from dill_learn._engine.requests import Interval, Quantiles, Request


@dataclass(frozen=True)
class Threshold:
    """A row gets the class at `column` of the sorted ones if that has at least this probability,
    and else the most probable of the others."""

    column: int
    probability: float

    @classmethod
    def of(cls, probability: float | None, order: Any) -> "Threshold | None":
        """It was set for the second of a model's first two classes, and stays with that class."""
        if probability is None or len(order) < 2:  # Unlearning can take a class away.
            return None
        return cls(int(np.flatnonzero(order < 2)[1]), probability)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        flagged = probabilities[:, self.column] >= self.probability
        ranks = probabilities.copy()
        ranks[:, self.column] = np.where(flagged, np.inf, -np.inf)
        return ranks.argmax(axis=1)

    def choose_one(self, probabilities: list[float]) -> int:
        if probabilities[self.column] >= self.probability:
            return self.column
        others = (k for k in range(len(probabilities)) if k != self.column)
        return max(others, key=probabilities.__getitem__)


@dataclass(frozen=True)
class ResultSpec:
    """One kind of result, for any rows: the plan's answer to `request`, after `finish`.

    It holds no cells, and travels to workers.

    labels : the sorted classes, if the result is a label or a probability of each.
    order : the column of the raw result for each of `labels`.
    class_weight : what each of `labels` has its probability multiplied by.
    decide : whether the result is a label: by `threshold`, or else the most probable.
    flat : whether a result of one column loses that axis.
    columns : names for the result's columns, if it has a second axis. Any further ones are cut.
    """

    plan: Plan
    reader: Reader
    request: Request
    name: str
    labels: np.ndarray | None = None
    order: np.ndarray | None = None
    class_weight: np.ndarray | None = None
    decide: bool = False
    threshold: Threshold | None = None
    flat: bool = False
    columns: tuple[Any, ...] | None = None

    @property
    def dtype(self) -> np.dtype:
        return self.labels.dtype if self.decide and self.labels is not None else np.dtype(float)

    @property
    def width(self) -> int:
        """How many numbers a row's result takes on its way."""
        named = self.columns if self.labels is None else self.labels
        return 1 if named is None else len(named)

    def finish(self, raw: np.ndarray) -> np.ndarray:
        if self.labels is None or self.class_weight is None:
            if self.columns is not None:
                return np.ascontiguousarray(raw[:, : len(self.columns)])
            return raw.reshape(len(raw)) if self.flat else raw
        scores = self.scores(raw)
        if self.decide and self.threshold is None:
            return self.labels[scores.argmax(axis=1)]
        scores[~scores.any(axis=1)] = 1.0
        probabilities = scores / scores.sum(axis=1, keepdims=True)
        if self.decide and self.threshold is not None:
            return self.labels[self.threshold.choose(probabilities)]
        return probabilities

    def scores(self, raw: np.ndarray) -> np.ndarray:
        """Each of `labels`' probability, up to a factor for each row."""
        return np.maximum(raw[:, self.order], 0.0) * self.class_weight

    def nothing(self) -> np.ndarray:
        """The result for no rows."""
        return np.empty((0,) if self.columns is None else (0, len(self.columns)), self.dtype)


def interval_spec(prediction: ResultSpec, n_outputs: int, coverage: float) -> ResultSpec:
    """For the bounds of the regressor that `prediction` is put to."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ValueError(f"coverage must lie between 0 and 1, not {coverage!r}.")
    return _about_errors(
        prediction, n_outputs, Interval(float(coverage)), "interval", ("lower", "upper")
    )


def quantiles_spec(prediction: ResultSpec, n_outputs: int, quantiles: Any) -> ResultSpec:
    """For some quantiles of the regressor that `prediction` is put to."""
    levels = np.atleast_1d(np.array(quantiles, dtype=object)).tolist()
    if not (levels and all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels)):
        raise ValueError(
            "quantiles must be one or more numbers between 0 and 1, such as [0.1, 0.5, 0.9], "
            f"not {quantiles!r}."
        )
    request = Quantiles(tuple(map(float, levels)))
    if len(set(request.levels)) < len(levels):
        raise ValueError(f"quantiles must differ from one another, and these do not: {levels}.")
    names = [f"q{level!r}" for level in request.levels]
    return _about_errors(prediction, n_outputs, request, "quantiles", names)


def _about_errors(
    prediction: ResultSpec, n_outputs: int, request: Request, name: str, names: Sequence[str]
) -> ResultSpec:
    """The result has a column of each of `names` for each target in turn."""
    if not prediction.plan.answers(type(request)):
        raise ValueError(
            "This model cannot give an interval or a quantile. A Grid, or a pyramid of estimators, "
            "gives predictions and support only: its cells keep nothing of the spread of y. Use a "
            "Pyramid, the default layout, with 'auto', 'vector', 'linear' or 'rbf' cells. "
            "A pyramid of estimators gives intervals after calibrate."
        )
    suffixes = [""] if n_outputs == 1 else [f"_{k}" for k in range(n_outputs)]
    columns = tuple(column + suffix for suffix in suffixes for column in names)
    return ResultSpec(prediction.plan, prediction.reader, request, name, columns=columns)


def threshold_of(prediction: ResultSpec) -> float:
    """The attribute `threshold_` of the model whose `predict` asks this."""
    if prediction.threshold is not None:
        return prediction.threshold.probability
    if prediction.labels is None or len(prediction.labels) != 2:
        raise AttributeError("threshold_ needs a classifier of two classes.")
    return 0.5
