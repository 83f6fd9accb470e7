"""From scores to probabilities, by held-out rows."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch

_FLOOR = 0.002
_FLOOR_SHARE = 0.1  # Of the rate of rare events, which a higher floor would swamp.
# A power also moves the rate of events below this one, and fewer than so many cannot settle it.
_RARE_RATE, _LEAST_EVENTS = 0.01, 100
_LEAST_SHARE = 1e-9
_POWER_STIFFNESS = 25.0  # Powers are expected to lie within about 0.2 of their mean.
_MOST_VALUES = 40_000


def _softmax(logits: Floats2) -> Floats2:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class PowerCalibrator:
    """odds = (score + floor)^power * exp(slope * score). It never changes the order of classes."""

    power: float = 1.0
    slope: float = 0.0
    floor: float = _FLOOR

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        return self.power * np.log(scores + self.floor) + self.slope * scores

    def __call__(self, scores: Floats2) -> Floats2:
        odds = np.exp(self.log_odds(scores))
        return odds / (odds @ np.ones(odds.shape[1]))[:, None]

    @classmethod
    def fit(cls, scores: Floats2, truth: Floats2, weight: Floats1) -> "PowerCalibrator":
        from scipy import optimize  # Slow to load, and predicting does not need it.

        events = truth[:, (weight @ truth).argmax()] == 0
        rate, floor = weight @ events / weight.sum(), _FLOOR
        if rate < _RARE_RATE:
            floor = float(f"{max(_FLOOR_SHARE * rate, _LEAST_SHARE):.3g}")
            if np.count_nonzero(events) < _LEAST_EVENTS:
                return cls(floor=floor)
        rows = slice(max(500, _MOST_VALUES // scores.shape[1]))
        scores = scores[rows]
        truth = truth[rows]
        weight = weight[rows] / weight[rows].mean()
        terms = np.stack([np.log(scores + floor), scores])
        start, stiffness = np.array([1.0, 0.0]), np.array([2.0, 0.1])

        def loss(theta: Floats1) -> tuple[float, Floats1]:
            p = _softmax(theta[0] * terms[0] + theta[1] * terms[1])
            value = -weight @ np.log((p * truth).sum(axis=1) + 1e-300)
            slope = (terms * ((p - truth) * weight[:, None])).sum(axis=(1, 2))
            pull = stiffness * (theta - start)
            return value + pull @ (theta - start) / 2, slope + pull

        best = optimize.minimize(loss, start, jac=True, bounds=[(0.1, 8), (0, 30)], tol=1e-6).x
        power, slope = best.round(3).tolist()
        return cls(power, slope, floor)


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


def fit_calibration(rows: Batch, probabilities: Floats2) -> Calibration:
    """From what a plan without a calibration said of rows that it had not learned."""
    return Calibration.fit(probabilities, rows.y[:, 0].astype(np.intp), rows.weight)


def log_shares(scores: Floats2) -> Floats2:
    """The logarithm of each score's share of its row."""
    scores = np.maximum(scores, 0.0) + 1e-300
    return np.log(scores / scores.sum(axis=1, keepdims=True) + _LEAST_SHARE)
