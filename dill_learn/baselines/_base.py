"""What the five learners share: input checks, and labels that may grow at any time."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from dill_learn._core.lasting import Lasting

# Squares of larger values overflow in sums, and CART works in single precision.
_LARGEST = 1e37
_ROWS_FOR_SCALE = 256


class IncrementalClassifier(ClassifierMixin, Lasting, BaseEstimator):
    """A learner supplies `_check_parameters`, `_start`, `_learn` and `_scores`.

    It sees labels as codes 0, 1, ... in order of first appearance, so a new class only ever
    appends to its state. `codes_` holds the code of each of `classes_`, or -1 for a class that
    was declared and has had no row.
    """

    # Parameters that shape the state, and so cannot change between calls of partial_fit.
    _fixed: ClassVar[tuple[str, ...]] = ()

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn the rows in one pass, in the order given.

        Parameters
        ----------
        X : array, (n, features)
        y : array, (n,)

        Examples
        --------
        >>> from dill_learn.baselines import IncrementalELM
        >>> X, y = [[0.1], [0.9]], ["low", "high"]
        >>> IncrementalELM().fit(X, y).classes_.tolist()
        ['high', 'low']
        """
        return self._update(X, y, None, reset=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows. They may bring new classes: `classes` is accepted, never needed.

        Parameters
        ----------
        X : array, (n, features)
        y : array, (n,)
        classes : array, optional

        Examples
        --------
        >>> from dill_learn.baselines import IncrementalELM
        >>> X, y = [[0.1], [0.9]], ["low", "high"]
        >>> model = IncrementalELM(random_state=0).fit(X, y)
        >>> model.partial_fit([[0.5]], ["middle"]).classes_.tolist()
        ['high', 'low', 'middle']
        """
        return self._update(X, y, classes, reset=not self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row. A class that has had no row is never predicted.

        Parameters
        ----------
        X : array, (n, features)

        Examples
        --------
        >>> from dill_learn.baselines import IncrementalELM
        >>> X, y = [[0.1], [0.9]], ["low", "high"]
        >>> model = IncrementalELM(random_state=0).fit(X, y)
        >>> model.predict(X).tolist()
        ['low', 'high']
        """
        scores = self._scores(self._rows(X))
        seen = self.codes_ >= 0
        return self.classes_[seen][scores[:, self.codes_[seen]].argmax(axis=1)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_seen_")

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _start(self, X: np.ndarray) -> None:
        """Make an empty state. `X` gives the width and the scale, and is not learned."""
        raise NotImplementedError

    def _learn(self, X: np.ndarray, codes: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, X: np.ndarray) -> np.ndarray:
        """(n, features) -> (n, codes), the largest for the predicted class."""
        raise NotImplementedError

    def _needs_scale(self) -> bool:
        return False

    @property
    def _n_codes(self) -> int:
        return int(self.codes_.max()) + 1

    def _update(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        self._check_parameters()
        before = dict(vars(self))
        try:
            X, y = validate_data(self, X, y, reset=reset, dtype=np.float64, order="C")
            _check_size(X)
            if reset:
                self._reset(X, y)
            self._check_fixed()
            self._absorb(X, self._encode(y, classes))
        except (ValueError, TypeError):
            # Enough to undo: nothing is changed in place before the last check has passed.
            self.__dict__ = before
            raise
        self.n_samples_seen_ += len(X)
        return self

    def _reset(self, X: np.ndarray, y: np.ndarray) -> None:
        self.n_samples_seen_: int = 0
        self.classes_: np.ndarray = y[:0].copy()
        self.codes_: np.ndarray = np.empty(0, np.int64)
        self.fixed_ = {name: getattr(self, name) for name in self._fixed}
        self.first_rows_: np.ndarray = X[:0].copy()
        self.first_codes_: np.ndarray = np.empty(0, np.int64)
        self.n_scale_rows_ = 0
        if hasattr(self, "random_state"):
            self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))

    def _check_fixed(self) -> None:
        for name, value in self.fixed_.items():
            if getattr(self, name) != value:
                raise ValueError(
                    f"{name} changed from {value!r} to {getattr(self, name)!r} between calls of "
                    "partial_fit. Set it back, or call fit to start again."
                )

    def _encode(self, y: np.ndarray, declared: Any) -> np.ndarray:
        try:
            labels, first, inverse = np.unique(y, return_index=True, return_inverse=True)
        except TypeError as error:
            raise ValueError(
                "Unknown label type: y has missing values, or mixes text and numbers."
            ) from error
        self._add_classes(labels)
        if declared is not None:
            self._add_classes(np.unique(declared))
        places = np.searchsorted(self.classes_, labels)
        arrivals = places[np.argsort(first)]
        new = arrivals[self.codes_[arrivals] < 0]
        codes = self.codes_.copy()
        codes[new] = self._n_codes + np.arange(len(new))
        self.codes_ = codes
        return codes[places][inverse]

    def _add_classes(self, labels: np.ndarray) -> None:
        if set(labels.tolist()) <= set(self.classes_.tolist()):
            return
        # Repeated, because scikit-learn warns of labels that are mostly distinct.
        labels = np.repeat(labels, 3)
        check_classification_targets(labels)
        if len(self.classes_):
            unique_labels(np.repeat(self.classes_, 3), labels)  # Refuses text among numbers.
        classes = np.union1d(self.classes_, labels)
        codes = np.full(len(classes), -1, np.int64)
        codes[np.searchsorted(classes, self.classes_)] = self.codes_
        self.classes_, self.codes_ = classes, codes

    def _absorb(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Learn the rows. A scale needs a few hundred, so start again as the first ones double."""
        if self._needs_scale() and self.n_scale_rows_ < _ROWS_FOR_SCALE:
            all_rows = np.concatenate([self.first_rows_, X])
            all_codes = np.concatenate([self.first_codes_, codes])
            kept = len(all_rows) if len(all_rows) < _ROWS_FOR_SCALE else 0
            self.first_rows_, self.first_codes_ = all_rows[:kept].copy(), all_codes[:kept].copy()
            if len(all_rows) >= min(2 * self.n_scale_rows_, _ROWS_FOR_SCALE):
                X, codes, self.n_scale_rows_ = all_rows, all_codes, len(all_rows)
                self._start(X)
        elif self.n_samples_seen_ == 0:
            self._start(X)
        self._learn(X, codes)

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64, order="C")
        _check_size(X)
        return X


class ScoringClassifier(IncrementalClassifier):
    """A learner whose scores rank the classes and are not probabilities."""

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each of `classes_`; with two classes, the second's lead over the first.

        Parameters
        ----------
        X : array, (n, features)

        Examples
        --------
        >>> from dill_learn.baselines import IncrementalELM
        >>> X, y = [[0.1], [0.9]], ["low", "high"]
        >>> model = IncrementalELM(random_state=0).fit(X, y)
        >>> (model.decision_function(X) > 0).tolist()
        [True, False]
        """
        scores = self._scores(self._rows(X))
        unseen = scores.min(axis=1) - 1
        scores = np.column_stack([scores, unseen])[:, self.codes_]
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


class VotingClassifier(IncrementalClassifier):
    """A learner whose scores are shares of a vote."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """The share of the vote for each of `classes_`.

        Parameters
        ----------
        X : array, (n, features)

        Examples
        --------
        >>> from dill_learn.baselines import OnlineRandomForest
        >>> X, y = [[0.1], [0.2], [0.8], [0.9]] * 20, ["low", "low", "high", "high"] * 20
        >>> OnlineRandomForest(random_state=0).fit(X, y).predict_proba([[0.9]]).round().tolist()
        [[1.0, 0.0]]
        """
        scores = self._scores(self._rows(X))
        return np.column_stack([scores, np.zeros(len(scores))])[:, self.codes_]


def _check_size(X: np.ndarray) -> None:
    largest = max(X.max(), -X.min())
    if largest > _LARGEST:
        raise ValueError(f"X holds a value of size {largest:.3g}; the limit is {_LARGEST:g}.")


def check_count(model: Any, name: str, least: int = 1, *, optional: bool = False) -> None:
    value = getattr(model, name)
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        allowed = f"an integer of at least {least}" + (", or None" if optional else "")
        raise ValueError(f"{name} must be {allowed}, got {value!r}.")


def check_number(model: Any, name: str, least: float, most: float = np.inf) -> None:
    value = getattr(model, name)
    if not (isinstance(value, Real) and least <= float(value) <= most and float(value) < np.inf):
        allowed = f"from {least:g} to {most:g}" if most < np.inf else f"of at least {least:g}"
        raise ValueError(f"{name} must be a finite number {allowed}, got {value!r}.")


def writable(array: np.ndarray) -> np.ndarray:
    """The array, or a copy if it was loaded into read-only memory."""
    return array if array.flags.writeable else array.copy()


def enlarged(array: np.ndarray, *lengths: int) -> np.ndarray:
    """A copy, padded with zeros so that its leading axes have these lengths."""
    larger = np.zeros(lengths + array.shape[len(lengths) :], array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def runs_by_new_class(codes: np.ndarray, n_known: int, longest: int) -> list[slice]:
    """Cut the rows into runs, so that the first row of each new class starts one."""
    labels, first = np.unique(codes, return_index=True)
    starts = sorted({*first[labels >= n_known].tolist(), *range(0, len(codes), longest)})
    return list(map(slice, starts, [*starts[1:], len(codes)]))
