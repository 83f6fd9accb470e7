"""Learn++: an ensemble of ensembles, one for each chunk of rows."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

from dill_learn.baselines._base import VotingClassifier, check_count

# A fitted classifier, and the weight of its vote.
Member = tuple[Any, float]
_DRAWS_PER_MEMBER = 3
_REFRESH = 1.25


class LearnPlusPlus(VotingClassifier):
    """Boost a few classifiers on each chunk of rows, and let all vote (Polikar et al., 2001).

    A member is fitted on rows drawn with weights that favour what the chunk's members so far get
    wrong together. It votes with log((1 - error) / error), and is discarded if its error is half
    or more. Rows short of a chunk wait in the model, and vote through provisional members, which
    are refitted when those rows have grown by a quarter or gained a class.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The base classifier, which needs only `fit` and `predict`. None is a CART tree.
    chunk_size : int, default=1000
        Rows in a chunk, however they are batched.
    n_estimators : int, default=10
        Members for each chunk.
    max_members : int or None, default=200
        Beyond this, the members that do worst on the newest chunk are removed, earlier chunks'
        first. Provisional members vote only while there is room for them.
    random_state : int, RandomState or None, default=None
        Draws the rows, and seeds the members.

    Attributes
    ----------
    estimators_ : list of classifiers
        The voting members. They know the classes as 0, 1, ... in order of first appearance.
    estimator_weights_ : ndarray
        Their votes.

    Examples
    --------
    >>> from dill_learn.baselines import LearnPlusPlus
    >>> X, y = [[0.1], [0.2], [0.8], [0.9]] * 20, ["low", "low", "high", "high"] * 20
    >>> LearnPlusPlus(random_state=0).partial_fit(X, y).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """

    _fixed = ("chunk_size",)

    def __init__(
        self,
        estimator: Any = None,
        *,
        chunk_size: int = 1000,
        n_estimators: int = 10,
        max_members: int | None = 200,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.chunk_size = chunk_size
        self.n_estimators = n_estimators
        self.max_members = max_members
        self.random_state = random_state

    @property
    def estimators_(self) -> list[Any]:
        return [model for model, _ in self._voters()]

    @property
    def estimator_weights_(self) -> np.ndarray:
        return np.array([vote for _, vote in self._voters()])

    def _check_parameters(self) -> None:
        check_count(self, "chunk_size")
        check_count(self, "n_estimators")
        check_count(self, "max_members", optional=True)
        base = self.estimator
        if base is not None and not (hasattr(base, "__sklearn_tags__") and is_classifier(base)):
            raise ValueError(f"estimator must be a classifier or None, got {base!r}.")

    def _start(self, X: np.ndarray) -> None:
        self.members_: list[Member] = []
        self.provisional_: list[Member] = []
        self.waiting_: np.ndarray = X[:0].copy()
        self.waiting_codes_: np.ndarray = np.empty(0, np.int64)
        self.n_provisional_rows_ = 0
        self.n_chunks_ = 0

    def _learn(self, X: np.ndarray, codes: np.ndarray) -> None:
        X = np.vstack([self.waiting_, X])
        codes = np.append(self.waiting_codes_, codes)
        while len(X) >= self.chunk_size:
            chunk = X[: self.chunk_size], codes[: self.chunk_size]
            self.members_ = self._pruned(self._boost(*chunk), *chunk)
            self.provisional_, self.n_provisional_rows_ = [], 0
            self.n_chunks_ += 1
            X, codes = X[self.chunk_size :], codes[self.chunk_size :]
        self.waiting_, self.waiting_codes_ = X.copy(), codes.copy()
        known = self.n_provisional_rows_
        if len(X) > _REFRESH * known or not np.isin(codes[known:], codes[:known]).all():
            share = len(X) / self.chunk_size
            self.provisional_ = [(model, share * vote) for model, vote in self._boost(X, codes)]
            self.n_provisional_rows_ = len(X)

    def _boost(self, X: np.ndarray, codes: np.ndarray) -> list[Member]:
        random = np.random.default_rng([self.seed_, self.n_chunks_])
        n = len(X)
        weights, votes = np.full(n, 1 / n), np.zeros((n, codes.max() + 1))
        members: list[Member] = []
        discarded = []
        for _ in range(_DRAWS_PER_MEMBER * self.n_estimators):
            model, predicted = self._draw_member(X, codes, weights, random)
            error = weights @ (predicted != codes)
            if error >= 0.5:
                discarded.append((error, model))
                continue
            members.append((model, float(-np.log(_odds(error, n)))))
            if len(members) == self.n_estimators:
                break
            votes[np.arange(n), predicted] += members[-1][1]
            right = votes.argmax(axis=1) == codes
            if weights @ ~right > 0.5:
                votes[np.arange(n), predicted] -= members.pop()[1]
            elif right.all():
                weights = np.full(n, 1 / n)
            else:
                weights[right] *= _odds(weights @ ~right, n)
                weights /= weights.sum()
        # A base too weak for this many classes still leaves its best try, with a faint vote.
        return members or [(min(discarded, key=lambda pair: pair[0])[1], 1 / n)]

    def _draw_member(
        self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray, random: np.random.Generator
    ) -> tuple[Any, np.ndarray]:
        rows = random.choice(len(X), len(X), p=weights)
        model = DecisionTreeClassifier() if self.estimator is None else clone(self.estimator)
        seeds = [name for name in model.get_params() if name.split("__")[-1] == "random_state"]
        model.set_params(**{name: int(random.integers(2**31)) for name in seeds})
        if np.ptp(codes[rows]):
            try:
                return model, _predict(model.fit(X[rows], codes[rows]), X)
            except ValueError as error:
                # Part of a chunk may be too few rows for the base. A bad parameter is not that.
                if len(X) == self.chunk_size or isinstance(error, TypeError):
                    raise
        model = DummyClassifier().fit(X[rows], codes[rows])
        return model, model.predict(X)

    def _pruned(self, new: list[Member], X: np.ndarray, codes: np.ndarray) -> list[Member]:
        """Earlier members, the worst on this chunk first, then the new; the cap cuts the front."""
        earlier = self.members_
        if len(earlier) + len(new) > (self.max_members or np.inf):
            earlier = sorted(earlier, key=lambda member: (_predict(member[0], X) == codes).sum())
        return [*earlier, *new][-(self.max_members or 0) :]

    def _voters(self) -> list[Member]:
        room = None if self.max_members is None else max(self.max_members - len(self.members_), 0)
        return self.members_ + self.provisional_[:room]

    def _scores(self, X: np.ndarray) -> np.ndarray:
        votes = np.zeros((len(X), self._n_codes))
        rows = np.arange(len(X))
        single = None
        for model, vote in self._voters():
            if type(model) is DecisionTreeClassifier:
                # For a few rows, a tree's input checks cost many times its prediction.
                single = X.astype(np.float32) if single is None else single
                votes[rows, model.predict(single, check_input=False)] += vote
            else:
                votes[rows, _predict(model, X)] += vote
        return votes / votes.sum(axis=1, keepdims=True)


def _predict(model: Any, X: np.ndarray) -> np.ndarray:
    return np.asarray(model.predict(X), np.int64)


def _odds(error: float, n_rows: int) -> float:
    """error / (1 - error). No error on n rows shows only that it is below about 1 / n."""
    error = max(error, 1 / (n_rows + 2))
    return error / (1 - error)
