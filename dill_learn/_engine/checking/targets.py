"""What the model's own predictions show of new rows: their targets, and columns that look sound."""

from collections.abc import Callable

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.checking.columns import number_text

_SURE = 4.0  # Standard errors.
_WORSE = 3.0  # Times the largest error on an earlier batch.
_TRIAL_ROWS = 200
_MOST_TRIALS = 28
_EXPECTED_ROWS = 15  # Of other classes, for their absence to be no chance.
CLASS_SHIFT = 0.55

#: The model's error on each row, for these features of the first rows.
Errors = Callable[[Floats2], Floats1]


def errors(y: Floats2, output: Floats2, classify: bool) -> Floats1:
    """Each row's absolute error, or for the position of a class its Brier score."""
    if not classify:
        return np.abs(y - output).mean(axis=1)
    shares = probabilities(output)
    return (shares**2).sum(axis=1) - 2 * shares[np.arange(len(y)), y[:, 0].astype(np.intp)] + 1


def probabilities(output: Floats2) -> Floats2:
    scores = np.maximum(output, 0.0) + 1e-12
    return scores / scores.sum(axis=1, keepdims=True)


def _surely_positive(values: Floats1) -> bool:
    values = values / (np.abs(values).max() or 1.0)
    return bool(values.mean() * np.sqrt(len(values)) > _SURE * values.std())


def other_shares(
    now: Floats1, before: Floats1, labels: list[object], n_rows: int, usual: float
) -> str | None:
    """`now` and `before` are the classes' shares, and `usual` the largest earlier shift."""
    k = int(np.argmax(now - before))
    if np.count_nonzero(now) == 1 and n_rows * (1 - before[k]) >= _EXPECTED_ROWS:
        return f"has only the class {labels[k]!r}, which was {before[k]:.1%} of the rows"
    if shift(now, before) > max(CLASS_SHIFT, 2 * usual) and n_rows >= 10 * len(labels):
        return f"has the class {labels[k]!r} in {now[k]:.1%} of the rows, and had {before[k]:.1%}"
    return None


def shift(now: Floats1, before: Floats1) -> float:
    """The share of the rows that would have to change class."""
    return float(np.abs(now - before).sum() / 2)


def reversed_classes(y: Floats2, output: Floats2, labels: list[object]) -> str | None:
    if len(labels) != 2:
        return None
    second, said = y[:, 0] == 1, probabilities(output)[:, 1]
    if min(second.sum(), (~second).sum()) < 5:
        return None
    if not _surely_positive((said.mean() - said) * (second - second.mean())):
        return None
    return (
        f"seems to have its labels reversed: the model gives {labels[1]!r} a probability of "
        f"{said[second].mean():.2f} where that is the label, and "
        f"{said[~second].mean():.2f} elsewhere"
    )


def other_unit(y: Floats1, said: Floats1) -> str | None:
    """A factor on the predictions that takes away much of their error, and beats any constant."""
    if not (said.any() and np.ptp(y) > 0):
        return None
    factor = np.abs(y).sum() / np.abs(said).sum()
    corrected, plain = np.abs(y - factor * said), np.abs(y - said)
    if 1 / 1.4 < factor < 1.4 or not _surely_positive(0.6 * plain - corrected):
        return None
    if not _surely_positive(np.abs(y - np.median(y)) - corrected):
        return None
    return (
        f"is about {factor:.3g} times what the model predicts, as if in another unit: "
        f"typically {number_text(np.median(y))}, against {number_text(np.median(said))}"
    )


def poor_fit(error: Floats1, guess: Floats1, before: float, classify: bool) -> str | None:
    """`guess` is the error of a constant, and `before` the largest error on an earlier batch."""
    name = "Brier score" if classify else "mean absolute error"
    ours = f"is predicted badly: the {name} is {number_text(error.mean())}"
    if _surely_positive(error - _WORSE * before) and before > 0:
        return f"{ours}, and was at most {number_text(before)}"
    if not error.mean() < 1.5 * before and _surely_positive(error - 1.3 * guess):
        return f"{ours}, where a constant gets {number_text(guess.mean())}"
    return None


def swap_that_mends(
    X: Floats2, errors_of: Errors, pairs: list[tuple[int, int]]
) -> tuple[int, int] | None:
    """The pair of columns that the model predicts much better from when they change places."""
    X = X[:_TRIAL_ROWS]
    error, best = errors_of(X), None
    for i, j in pairs[:_MOST_TRIALS]:
        trial = X.copy()
        trial[:, [i, j]] = X[:, [j, i]]
        corrected = errors_of(trial)
        if _surely_positive(0.85 * error - corrected) and (
            best is None or corrected.mean() < best[0]
        ):
            best = corrected.mean(), i, j
    return None if best is None else best[1:]
