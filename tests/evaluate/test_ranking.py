"""AUC and average precision from digests, on scores that defeat a histogram."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from dill_learn.evaluate import _ranking
from dill_learn.evaluate._ranking import Curves

N = 100_000
SCORES = {
    "spread": lambda z: z,
    "tied": lambda z: z.round(),
    "lightly tied": lambda z: z.round(3),
    "clustered": lambda z: 0.5 + 1e-13 * z,
    "two clusters": lambda z: np.where(z > 0.3, 0.9, 0.1) + 1e-12 * z,
    "tiny": lambda z: np.exp(40 * z - 400),
    "floored": lambda z: np.maximum(z, 1),
}


def digested(scores, truth, weight, group, n_slices):
    n_groups, total = group.max() + 1, None
    for rows in np.array_split(np.arange(len(truth)), n_slices):
        curves = Curves.of(scores[rows], truth[rows], weight[rows], group[rows])
        everyone, present = np.arange(n_groups), np.arange(group[rows].max() + 1)
        total = curves if total is None else total.join(curves, everyone, present, n_groups)
    return total


def exact(y, score, weight):
    return [f(y, score, sample_weight=weight) for f in (roc_auc_score, average_precision_score)]


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize(("n_positive", "order"), [(3, 0), (300, 1), (N // 2, -1), (N - 3, 0)])
def test_areas_are_near_the_exact_ones(kind, n_positive, order):
    rng = np.random.default_rng(n_positive)
    y = rng.permutation(N) < n_positive
    score, weight = SCORES[kind](rng.normal(size=N) + 2 * y), rng.lognormal(size=N)
    rows = np.argsort(order * score, kind="stable")
    curves = digested(score[rows, None], y[rows] - 1, weight[rows], np.zeros(N, int), 7)
    assert len(curves.entries) < N / 5
    assert curves.areas()[0, 0] == pytest.approx(exact(y, score, weight), abs=3e-4)


def test_the_size_is_bounded_with_many_classes(monkeypatch):
    monkeypatch.setattr(_ranking, "_MOST_ENTRIES", 60_000)
    rng = np.random.default_rng(0)
    truth, weight = rng.integers(0, 40, 20_000), np.ones(20_000)
    scores = rng.normal(size=(20_000, 40)) + 2 * np.eye(40)[truth]
    curves = digested(scores, truth, weight, np.zeros(20_000, int), 5)
    wanted = np.mean([exact(truth == k, scores[:, k], weight) for k in range(40)], axis=0)
    assert len(curves.entries) <= 60_000
    assert curves.areas()[0].mean(axis=0) == pytest.approx(wanted, abs=3e-4)
