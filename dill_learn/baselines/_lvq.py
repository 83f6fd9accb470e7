"""Incremental learning vector quantisation."""

from typing import Any

import numpy as np

from dill_learn.baselines._base import (
    ScoringClassifier,
    check_count,
    check_number,
    enlarged,
    runs_by_new_class,
    writable,
)
from dill_learn.baselines._lvq_steps import class_distances, descend, savings

_N_CANDIDATES = 100
_BLOCK = 4096


class IncrementalLVQ(ScoringClassifier):
    """Nearest-prototype classification that adds prototypes where it errs (Losing et al., 2015).

    Each row moves the closest right and wrong prototypes down the GLVQ loss. After every few
    errors, up to 100 rows of a recent window are tried as a new prototype, and the one that lowers
    the window's loss most is added. A new class starts with its first row as a prototype.

    Parameters
    ----------
    window_size : int, default=500
        Recent rows kept for placing prototypes.
    errors_per_prototype : int, default=3
        Misclassified rows between insertions.
    max_prototypes : int or None, default=1000
        Beyond this, the prototype with the fewest right minus wrong answers per row of its life
        is removed. Each class keeps one, whatever the cap.
    learning_rate : float, default=0.1
        The largest part of the way to a row that a prototype moves, from 0 to 1.
    metric_learning_rate : float, default=0.0
        Above 0, a full relevance matrix is learned too (GMLVQ, Schneider et al., 2009), and a row
        costs features² more steps. Try 0.05. At most 0.5.
    steepness : float, default=10.0
        Of the sigmoid in the loss. Higher attends more to rows near a boundary.
    random_state : int, RandomState or None, default=None
        Draws the rows to try.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
    prototype_labels_ : ndarray of shape (n_prototypes,)
    metric_ : ndarray of shape (n_features, n_features), or (0, 0) with no metric learning
        The distance from x to w is the length of `metric_ @ (x - w)`.
    n_parameters_ : int
        The prototypes and the metric.

    Examples
    --------
    >>> from dill_learn.baselines import IncrementalLVQ
    >>> X, y = [[0.1], [0.2], [0.8], [0.9]] * 20, ["low", "low", "high", "high"] * 20
    >>> IncrementalLVQ(random_state=0).partial_fit(X, y).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """

    _fixed = ("window_size", "metric_learning_rate")

    def __init__(
        self,
        *,
        window_size: int = 500,
        errors_per_prototype: int = 3,
        max_prototypes: int | None = 1000,
        learning_rate: float = 0.1,
        metric_learning_rate: float = 0.0,
        steepness: float = 10.0,
        random_state: Any = None,
    ) -> None:
        self.window_size = window_size
        self.errors_per_prototype = errors_per_prototype
        self.max_prototypes = max_prototypes
        self.learning_rate = learning_rate
        self.metric_learning_rate = metric_learning_rate
        self.steepness = steepness
        self.random_state = random_state

    @property
    def prototype_labels_(self) -> np.ndarray:
        return self.classes_[np.argsort(self.codes_)[-self._n_codes :]][self.prototype_codes_]

    @property
    def n_parameters_(self) -> int:
        return self.prototypes_.size + self.metric_.size

    def _check_parameters(self) -> None:
        check_count(self, "window_size")
        check_count(self, "errors_per_prototype")
        check_count(self, "max_prototypes", optional=True)
        check_number(self, "learning_rate", 0, 1)
        check_number(self, "metric_learning_rate", 0, 0.5)
        check_number(self, "steepness", 1e-3, 100)

    def _start(self, X: np.ndarray) -> None:
        self.prototypes_: np.ndarray = X[:0].copy()
        self.prototype_codes_: np.ndarray = np.empty(0, np.int64)
        self.merits_: np.ndarray = np.empty(0, np.int64)
        self.births_: np.ndarray = np.empty(0, np.int64)
        self.metric_: np.ndarray = np.eye(X.shape[1] if self.metric_learning_rate else 0)
        # A ring: row number t is at t modulo its size.
        self.window_: np.ndarray = X[:0].copy()
        self.window_codes_: np.ndarray = np.empty(0, np.int64)
        self.clock_ = 0
        self.n_errors_ = 0

    def _image(self, X: np.ndarray) -> np.ndarray:
        return X @ self.metric_.T if len(self.metric_) else X

    def _learn(self, X: np.ndarray, codes: np.ndarray) -> None:
        for name in ("prototypes_", "merits_", "metric_", "window_", "window_codes_"):
            setattr(self, name, writable(getattr(self, name)))
        n_known = self.prototype_codes_.max(initial=-1) + 1
        for run in runs_by_new_class(codes, n_known, _BLOCK):
            start = run.start
            if codes[start] == n_known:
                self._insert(X[start], n_known, merit=0, age=0)
                n_known += 1
            while start < run.stop:
                start += self._descend(X[start : run.stop], codes[start : run.stop])

    def _descend(self, X: np.ndarray, codes: np.ndarray) -> int:
        """Learn rows up to the next insertion, and return how many."""
        rates = float(self.learning_rate), float(self.metric_learning_rate), float(self.steepness)
        used, errors = descend(
            X,
            codes,
            max(int(self.errors_per_prototype) - self.n_errors_, 1),
            *rates,
            self.prototypes_,
            self._image(self.prototypes_),
            self.prototype_codes_,
            self.merits_,
            self.metric_,
        )
        self._remember(X[:used], codes[:used])
        self.n_errors_ += errors
        if self.n_errors_ >= self.errors_per_prototype:
            self.n_errors_ = 0
            self._place()
        return used

    def _remember(self, X: np.ndarray, codes: np.ndarray) -> None:
        self.clock_ += len(X)
        size = min(self.clock_, self.window_size)
        if size > len(self.window_):
            self.window_ = enlarged(self.window_, size)
            self.window_codes_ = enlarged(self.window_codes_, size)
        places = np.arange(self.clock_ - min(len(X), size), self.clock_) % size
        self.window_[places], self.window_codes_[places] = X[-size:], codes[-size:]

    def _place(self) -> None:
        """Insert the candidate that lowers the window's loss most, unless all of them raise it."""
        random = np.random.default_rng([self.seed_, self.clock_])
        candidates = random.permutation(len(self.window_))[:_N_CANDIDATES]
        # Centred, so that distances by matrix product keep their digits far from the origin.
        rows = self._image(self.window_ - self.window_[0])
        prototypes = self._image(self.prototypes_ - self.window_[0])
        saved, merits = savings(
            _squared_distances(rows, prototypes),
            self.prototype_codes_,
            _squared_distances(rows, rows[candidates]),
            candidates,
            self.window_codes_,
            float(self.steepness),
        )
        best = saved.argmax()
        if saved[best] >= 0:
            row = candidates[best]
            self._insert(self.window_[row], self.window_codes_[row], merits[best], len(rows))

    def _insert(self, x: np.ndarray, code: int, merit: int, age: int) -> None:
        self.prototypes_ = np.vstack([self.prototypes_, x])
        self.prototype_codes_ = np.append(self.prototype_codes_, code)
        self.merits_ = np.append(self.merits_, merit)
        self.births_ = np.append(self.births_, self.clock_ - age)
        while len(self.prototypes_) > (self.max_prototypes or np.inf):
            spare = np.flatnonzero(np.bincount(self.prototype_codes_)[self.prototype_codes_] > 1)
            if not len(spare):
                return
            worth = self.merits_ / (self.clock_ - self.births_ + 1)
            worst = spare[worth[spare].argmin()]
            for name in ("prototypes_", "prototype_codes_", "merits_", "births_"):
                setattr(self, name, np.delete(getattr(self, name), worst, axis=0))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        """(far - near) / (far + near) for each class: in [-1, 1], and positive for the winner."""
        if self._n_codes == 1:
            return np.ones((len(X), 1))
        images = self._image(self.prototypes_)
        near = class_distances(self._image(X), images, self.prototype_codes_, self._n_codes)
        first, second = np.hsplit(np.partition(near, 1, axis=1)[:, :2], 2)
        far = np.where(near == first, second, first)
        return (far - near) / np.maximum(far + near, 1e-300)


def _squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    distances = A @ (-2 * B.T)
    distances += np.einsum("ij,ij->i", A, A)[:, None]
    distances += np.einsum("ij,ij->i", B, B)
    return np.maximum(distances, 0, out=distances)
