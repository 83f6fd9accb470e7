"""One breakdown from those of a pyramid's parts, joined as their predictions are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._engine.requests import Contributions
from dill_learn._pyramid.blend import Stages
from dill_learn._pyramid.calibration import Calibration, PowerCalibrator
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.explain.blend_cells import Blended
from dill_learn._pyramid.explain.boosted import boosted
from dill_learn._pyramid.explain.breakdown import Breakdown, chosen
from dill_learn._pyramid.explain.nested_credits import Credits
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble, Mixture, row_shares
from dill_learn._pyramid.lattices.part import Outputs, Tables


class Blending(NamedTuple):
    """A blend at work on some rows. `weights`, (n, 2), are those of `blend.pooled`."""

    blended: Blended
    stages: Stages
    weights: Floats2


@dataclass(frozen=True)
class Attribution:
    """The parts of a plan, as `PyramidPlan` names them, and their cells."""

    ensembles: tuple[Ensemble, ...]
    blending: Blending | None
    floor: Floats1 | None
    recalibration: Calibration | None
    tables: Tables
    outputs: Outputs

    def __call__(self, X: Floats2, answer: Floats2, request: Contributions) -> Floats2:
        """As `Contributions` has it. `answer` is the output before recalibration."""
        explain = self._of_classes if self.outputs.classify else self._of_amounts
        whole = explain(X, answer, np.array(request.preference))
        return np.column_stack([whole.moves, whole.base])

    def _of_amounts(self, X: Floats2, answer: Floats2, preference: Floats1) -> Breakdown:
        k = int(preference.argmax())
        outputs = np.full(len(X), k)
        if self.blending is None:
            whole = self._nested(X, outputs)[0]
        else:
            blended, stages, weights = self.blending
            response, (first, second) = blended.blend.response, weights.T
            whole = boosted(blended, stages, X, outputs)[0].through(response.loss.mean)
            whole = whole.scaled(second * response.scale[k], second * response.centre[k])
            if first.any():
                whole += self._nested(X, outputs)[0].scaled(first)
        whole = whole.settled(answer[:, k])
        if self.floor is None:
            return whole
        floor = self.floor[k]
        return whole.through(lambda means: np.log(means.clip(floor))).settled(np.log(answer[:, k]))

    def _of_classes(self, X: Floats2, answer: Floats2, preference: Floats1) -> Breakdown:
        """Parts are pooled as scores, whose softmax is close to the answer. What is missing, from
        clipping and from averaging probabilities, is settled at the end."""
        shares = (self.recalibration(answer) if self.recalibration else answer).clip(1e-300)
        outputs, n = (shares * preference).argmax(axis=1), self.outputs.n
        whole, scores = self._pooled(X, outputs) if self.blending else self._nested(X, outputs)
        if self.recalibration:
            power, shift = self.recalibration.of_classes(n)
            shift = shift - shift.mean()
            whole = whole.scaled(np.full(len(X), power.mean()), shift[outputs])
            scores = scores * power.mean() + shift
        logs = np.log(shares)
        if n == 2:
            return whole.scaled(np.full(len(X), 2.0)).settled(
                2 * chosen(logs, outputs) - logs.sum(1)
            )
        return whole.settled(chosen(logs, outputs) + _log_total(scores))

    def _pooled(self, X: Floats2, outputs: Ints1) -> tuple[Breakdown, Floats2]:
        assert self.blending is not None
        blended, stages, weights = self.blending
        (first, second), covered = weights.T, blended.blend.response.outputs
        whole, scores = boosted(blended, stages, X, outputs)
        whole, scores = whole.scaled(second), second[:, None] * scores
        if len(covered) == self.outputs.n and not first.any():
            return whole, scores
        nested, theirs = self._nested(X, outputs)
        scores += first[:, None] * theirs
        if len(covered) == self.outputs.n:
            return whole + nested.scaled(first), scores
        # Other classes keep the share that the nested lattices give them.
        lift = _log_total(scores[:, covered]) - _log_total(theirs[:, covered])
        others, ours = np.setdiff1d(np.arange(self.outputs.n), covered), np.isin(outputs, covered)
        scores[:, others] = theirs[:, others] + lift[:, None]
        return whole + nested.scaled(np.where(ours, first, 1.0), lift * ~ours), scores

    def _nested(self, X: Floats2, outputs: Ints1) -> tuple[Breakdown, Floats2]:
        """In the units of y or, for classes, as scores: the chosen one's, and those of all."""
        views = [ensemble.encoding.view(X) for ensemble in self.ensembles]
        whole = Breakdown(np.zeros(len(X)), np.zeros(X.shape))
        scores = np.zeros((len(X), self.outputs.n))
        for ensemble, view, shares in zip(
            self.ensembles, views, row_shares(self.ensembles, views), strict=True
        ):
            dated = ensemble.on_learned_dates(self.tables, view)
            for mixture, share in (
                (ensemble.mixture, shares * ~dated),
                (ensemble.dated, shares * dated),
            ):
                if mixture and share.any():
                    own, theirs = self._mixed(ensemble, mixture, view, outputs, X.shape[1])
                    whole, scores = whole + own.scaled(share), scores + share[:, None] * theirs
        return whole, scores

    def _mixed(
        self, ensemble: Ensemble, mixture: Mixture, view: View, outputs: Ints1, n_columns: int
    ) -> tuple[Breakdown, Floats2]:
        own = Credits(ensemble, view, outputs, self.outputs.n).of(mixture, self.tables, n_columns)
        if not isinstance(mixture.calibration, PowerCalibrator):
            return own.scaled(ensemble.scale[outputs], ensemble.centre[outputs]), np.zeros((1, 1))
        raw = mixture.raw(self.tables, view, self.outputs.n)
        score = _scoring(mixture.calibration, self.outputs.n)
        return own.settled(chosen(raw, outputs)).through(score), score(raw)


def _scoring(sharpening: PowerCalibrator, n_classes: int) -> Callable[[np.ndarray], np.ndarray]:
    """From a class's share to its score. Two classes have half the log odds each."""

    def score(shares: np.ndarray) -> np.ndarray:
        return sharpening.log_odds(shares.clip(0))

    return score if n_classes != 2 else lambda shares: (score(shares) - score(1 - shares)) / 2


def _log_total(scores: Floats2) -> Floats1:
    top = scores.max(axis=1)
    return top + np.log(np.exp(scores - top[:, None]).sum(axis=1))
