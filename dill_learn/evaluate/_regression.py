"""A report's measures of regression and intervals, from means for each group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from dill_learn._core.jit import Floats1, Floats2, Ints1

MAX_GROUP_TARGETS = 1_000_000


def _poisson(y: Floats2, p: Floats2) -> Floats2:
    return np.where((y >= 0) & (p > 0), 2 * (xlogy(y, y / p) - y + p), np.nan)


def _tweedie(y: Floats2, p: Floats2) -> Floats2:
    """At power 1.5."""
    return np.where(p > 0, 4 * (np.sqrt(y) - np.sqrt(p)) ** 2 / np.sqrt(p), np.nan)


def _gamma(y: Floats2, p: Floats2) -> Floats2:
    return np.where((y > 0) & (p > 0), 2 * (np.log(p / y) + y / p - 1), np.nan)


#: Each row's deviance under a loss: NaN where its target or prediction is outside the domain.
DEVIANCES: dict[str, Callable[[Floats2, Floats2], Floats2]] = {
    "poisson": _poisson,
    "tweedie": _tweedie,
    "gamma": _gamma,
}


def check_shapes(y: Floats2, predicted: Floats2) -> None:
    if predicted.shape != y.shape:
        raise ValueError(f"y has {y.shape[1]} column(s), but the model has {predicted.shape[1]}.")


def interval_errors(y: Floats2, bounds: Floats2) -> dict[str, np.ndarray]:
    """`bounds` has two columns for each target: lower, upper."""
    lower, upper = bounds[:, 0::2], bounds[:, 1::2]
    return {"interval_coverage": (lower <= y) & (y <= upper), "interval_width": upper - lower}


@dataclass(frozen=True)
class Levels:
    """The quantiles that are measured. `apart` says that each gets measures of its own."""

    values: tuple[float, ...]
    apart: bool

    def errors(self, y: Floats2, quantiles: Floats2) -> dict[str, Floats2]:
        """`quantiles` has a run of columns for each target."""
        above = y[:, :, None] - quantiles.reshape(*y.shape, -1)
        levels = np.array(self.values)
        pinball = np.maximum(levels * above, (levels - 1) * above)
        errors = {"pinball_loss": pinball.mean(axis=2)}
        for k, level in enumerate(self.values if self.apart else ()):
            errors[f"pinball_loss_q{level!r}"] = pinball[:, :, k]
            errors[f"coverage_q{level!r}"] = above[:, :, k] <= 0
        return errors


def _check_size(n_groups: int, n_targets: int) -> None:
    if n_groups * n_targets > MAX_GROUP_TARGETS:
        raise ValueError(
            f"There are {n_targets:,} targets in each of at least {n_groups:,} groups, and the "
            f"limit on their product is {MAX_GROUP_TARGETS:,}. Make fewer groups."
        )


@dataclass(frozen=True)
class TargetMeans:
    """What a regressor's measures are made from. All means are weighted, and (groups, targets).

    weight : (groups, 1)
    mean, variance : of the targets.
    errors : the mean of each kind of error, under the name of its measure.
    """

    weight: Floats2
    mean: Floats2
    variance: Floats2
    errors: dict[str, Floats2]

    @classmethod
    def of(
        cls,
        y: Floats2,
        predicted: Floats2,
        further: dict[str, Floats2],
        loss: str | None,
        weight: Floats1,
        group: Ints1,
    ) -> "TargetMeans":
        """`y`, `predicted` and the `further` errors to average are each (n, targets)."""
        total = np.bincount(group, weight).astype(float)
        check_shapes(y, predicted)
        _check_size(len(total), y.shape[1])
        errors = {
            "mean_absolute_error": np.abs(y - predicted),
            "mean_squared_error": (y - predicted) ** 2,
        }
        if loss is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                errors[f"mean_{loss}_deviance"] = DEVIANCES[loss](y, predicted)
        errors |= further
        averaging = sparse.csc_array((weight / total[group], group, np.arange(len(y) + 1)))
        # Measured from one of its own rows, a group with a constant target has no variance at all.
        origin = np.empty((len(total), y.shape[1]))
        origin[group] = y
        mean = origin + averaging @ (y - origin[group])
        means = {name: averaging @ values for name, values in errors.items()}
        return cls(total[:, None], mean, averaging @ (y - mean[group]) ** 2, means)

    def join(
        self, other: "TargetMeans", ours: Ints1, theirs: Ints1, n_groups: int
    ) -> "TargetMeans":
        """Both, with the groups of each moved to these positions."""
        _check_size(n_groups, self.mean.shape[1])
        a, b = self._moved(ours, n_groups), other._moved(theirs, n_groups)
        weight = a.weight + b.weight
        p, q, gap = a.weight / weight, b.weight / weight, b.mean - a.mean
        variance = p * a.variance + q * b.variance + p * q * gap * gap
        errors = {name: p * a.errors[name] + q * b.errors[name] for name in a.errors}
        return TargetMeans(weight, a.mean + q * gap, variance, errors)

    def _moved(self, lines: Ints1, n_groups: int) -> "TargetMeans":
        def moved(values: Floats2) -> Floats2:
            result = np.zeros((n_groups, values.shape[1]))
            result[lines] = values
            return result

        errors = {name: moved(values) for name, values in self.errors.items()}
        return TargetMeans(moved(self.weight), moved(self.mean), moved(self.variance), errors)

    def measures(self, target: int | None = None) -> dict[str, Floats1]:
        """Of one target, or averaged over all. For a constant one, R² is 1 if it is hit, or 0."""
        squared, variance = self.errors["mean_squared_error"], self.variance
        missed = np.divide(squared, variance, out=(squared > 0).astype(float), where=variance > 0)
        measures = {"r2": 1 - missed, "root_mean_squared_error": np.sqrt(squared), **self.errors}
        chosen = slice(None) if target is None else [target]
        return {name: values[:, chosen].mean(axis=1) for name, values in measures.items()}
