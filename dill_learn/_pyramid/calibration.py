"""From scores to probabilities, and from predictions to intervals, by held-out rows."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2

_FLOOR = 0.002
_LEAST_SHARE = 1e-9
_POWER_STIFFNESS = 25.0  # Powers are expected to lie within about 0.2 of their mean.
_MOST_VALUES = 40_000
_SHARES = np.linspace(0, 1, 201)


def _softmax(logits: Floats2) -> Floats2:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class PowerCalibrator:
    """odds = (score + floor)^power * exp(slope * score). It never changes the order of classes."""

    power: float = 1.0
    slope: float = 0.0

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        return self.power * np.log(scores + _FLOOR) + self.slope * scores

    def __call__(self, scores: Floats2) -> Floats2:
        odds = np.exp(self.log_odds(scores))
        return odds / (odds @ np.ones(odds.shape[1]))[:, None]

    @classmethod
    def fit(cls, scores: Floats2, truth: Floats2, weight: Floats1) -> "PowerCalibrator":
        from scipy import optimize  # Slow to load, and predicting does not need it.

        rows = slice(max(500, _MOST_VALUES // scores.shape[1]))
        scores, truth, weight = scores[rows], truth[rows], weight[rows] / weight[rows].mean()
        terms = np.stack([np.log(scores + _FLOOR), scores])
        start, stiffness = np.array([1.0, 0.0]), np.array([2.0, 0.1])

        def loss(theta: Floats1) -> tuple[float, Floats1]:
            p = _softmax(theta[0] * terms[0] + theta[1] * terms[1])
            value = -weight @ np.log((p * truth).sum(axis=1) + 1e-300)
            slope = (terms * ((p - truth) * weight[:, None])).sum(axis=(1, 2))
            pull = stiffness * (theta - start)
            return value + pull @ (theta - start) / 2, slope + pull

        best = optimize.minimize(loss, start, jac=True, bounds=[(0.1, 8), (0, 30)], tol=1e-6).x
        return cls(*map(float, best.round(3)))


@dataclass(frozen=True)
class Calibration:
    """odds = probability^power * exp(shift), with a power and a shift for each class.

    For two classes this is beta calibration, and for more, vector scaling. A class that came
    later has the mean power and no shift.
    """

    power: Floats1
    shift: Floats1

    def of_classes(self, n: int) -> tuple[Floats1, Floats1]:
        more = max(n - len(self.power), 0)
        power = np.append(self.power, np.full(more, self.power.mean()))
        return power[:n], np.append(self.shift, np.zeros(more))[:n]

    def __call__(self, scores: Floats2) -> Floats2:
        power, shift = self.of_classes(scores.shape[1])
        return _softmax(power * log_shares(scores) + shift)

    @classmethod
    def fit(cls, scores: Floats2, classes: np.ndarray, weight: Floats1) -> "Calibration":
        """The most probable values, under a prior that leaves the scores as they are."""
        from scipy import optimize

        logs, (n, width) = log_shares(scores), scores.shape
        weight, rows = weight / weight.mean(), np.arange(n)

        def loss(theta: Floats1) -> tuple[float, Floats1]:
            power, shift = theta[:width], theta[width:]
            p = _softmax(power * logs + shift)
            value = -weight @ np.log(p[rows, classes] + 1e-300)
            p[rows, classes] -= 1
            apart = _POWER_STIFFNESS * (power - power.mean())
            pull = np.append(apart + (power.mean() - 1) / width, shift)
            slope = np.append(weight @ (p * logs), weight @ p)
            return (value + pull @ (theta - start) / 2) / n, (slope + pull) / n

        start = np.repeat([1.0, 0.0], width)
        bounds = [(0.05, 10)] * width + [(-20, 20)] * width
        best = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x.round(4)
        return cls(best[:width], best[width:])


def log_shares(scores: Floats2) -> Floats2:
    """The logarithm of each score's share of its row."""
    scores = np.maximum(scores, 0.0) + 1e-300
    return np.log(scores / scores.sum(axis=1, keepdims=True) + _LEAST_SHARE)


@dataclass(frozen=True)
class Spread:
    """Conformal intervals whose width follows the prediction. Each array has a row per output.
    A plan that has `Intervals` answers with those.

    The typical error is `errors` at the predictions `knots`. `quantiles` are those of the
    held-out errors, in units of their typical error, at evenly spaced shares.
    """

    knots: Floats2
    errors: Floats2
    quantiles: Floats2

    def __call__(self, predicted: Floats2, coverage: float) -> Floats2:
        """(n, outputs) -> (n, outputs, 2)."""
        bounds = np.empty((*predicted.shape, 2))
        for k, own in enumerate(predicted.T):
            reach = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], _SHARES, self.quantiles[k])
            reach = np.array([min(reach[0], 0.0), max(reach[1], 0.0)])
            typical = np.interp(own, self.knots[k], self.errors[k])
            bounds[:, k] = own[:, None] + typical[:, None] * reach
        return bounds

    @classmethod
    def fit(cls, predicted: Floats2, truth: Floats2, weight: Floats1) -> "Spread":
        n_groups = int(np.clip(len(truth) // 200, 1, 12))
        knots, errors, quantiles = [], [], []
        for own, error in zip(predicted.T, (truth - predicted).T, strict=True):
            groups = np.array_split(np.argsort(own, kind="stable"), n_groups)
            knots.append([own[rows].mean() for rows in groups])
            errors.append([np.abs(error[rows]).mean() + 1e-12 for rows in groups])
            scaled = error / np.interp(own, knots[-1], errors[-1])
            quantiles.append(np.quantile(scaled, _SHARES, weights=weight, method="inverted_cdf"))
        return cls(np.array(knots), np.array(errors), np.array(quantiles))
