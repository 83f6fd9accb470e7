"""The online random forest."""

from typing import Any

import numpy as np

import dill_learn.baselines._forest_growth as growth
from dill_learn.baselines._base import (
    VotingClassifier,
    check_count,
    check_number,
    enlarged,
    writable,
)


class OnlineRandomForest(VotingClassifier):
    """Extremely randomised trees that grow as rows arrive (Saffari et al., 2009).

    Each tree sees each row a Poisson(1) number of times. A leaf counts the classes on either
    side of its random tests, and splits on the best once it has enough rows and gain. The forest
    keeps no rows, needs no scaling, and does not depend on how the rows are batched. It grows for
    as long as its leaves are impure, unless `max_depth` stops it.

    Parameters
    ----------
    n_estimators : int, default=50
        Trees.
    n_tests : int or None, default=None
        Random tests in each leaf. None is 10 plus twice the root of the number of features.
    min_samples_split : int, default=10
        Rows that a leaf must see before it splits.
    min_gain : float, default=0.1
        The information gain, in bits a row, that a split must exceed.
    max_depth : int or None, default=None
        The most tests between a root and a leaf.
    random_state : int, RandomState or None, default=None
        Draws the bagging weights and the tests.

    Attributes
    ----------
    n_parameters_ : int
        A feature and a threshold for each split, and a count for each class in each leaf.

    Examples
    --------
    >>> from dill_learn.baselines import OnlineRandomForest
    >>> X, y = [[0.1], [0.2], [0.8], [0.9]] * 20, ["low", "low", "high", "high"] * 20
    >>> OnlineRandomForest(random_state=0).partial_fit(X, y).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """

    _fixed = ("n_estimators", "n_tests")

    def __init__(
        self,
        *,
        n_estimators: int = 50,
        n_tests: int | None = None,
        min_samples_split: int = 10,
        min_gain: float = 0.1,
        max_depth: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_tests = n_tests
        self.min_samples_split = min_samples_split
        self.min_gain = min_gain
        self.max_depth = max_depth
        self.random_state = random_state

    @property
    def n_parameters_(self) -> int:
        tallies, counts = self.trees_["tallies"], self.trees_["counts"]
        n_splits = counts[growth.N_NODES] - counts[growth.N_LEAVES]
        return int(2 * n_splits + tallies[:, [growth.INHERITED, growth.SEEN]].any(axis=1).sum())

    def _check_parameters(self) -> None:
        check_count(self, "n_estimators")
        check_count(self, "n_tests", optional=True)
        check_count(self, "min_samples_split", 2)
        check_number(self, "min_gain", 0)
        check_count(self, "max_depth", optional=True)

    def _start(self, X: np.ndarray) -> None:
        n_trees = self.n_estimators
        n_tests = self.n_tests or 10 + int(2 * np.sqrt(X.shape[1]))
        nodes = np.zeros((2 * n_trees, growth.DEPTH + 1), np.int64)
        nodes[:n_trees, [growth.FEATURE, growth.HEAD]] = -1
        nodes[:n_trees, growth.LINK] = np.arange(n_trees)
        self.trees_: dict[str, np.ndarray] = {
            "nodes": nodes,
            "cuts": np.zeros(len(nodes)),
            "features": np.zeros((n_trees, n_tests), np.int32),
            "thresholds": np.zeros((n_trees, n_tests)),
            "tallies": np.zeros((n_trees, growth.LEFT + n_tests), np.int32),
            "counts": np.array([n_trees, n_trees, 0, -1], np.int64),
        }

    @property
    def _n_trees(self) -> int:
        return int(self.fixed_["n_estimators"])

    def _learn(self, X: np.ndarray, codes: np.ndarray) -> None:
        self.trees_ = {name: writable(array) for name, array in self.trees_.items()}
        stream = self._n_trees, self._n_codes, self.seed_, self.n_samples_seen_
        rules = int(self.min_samples_split), float(self.min_gain), int(self.max_depth or 2**62)
        step = 0
        while step >= 0:
            self._make_room()
            state = (self.trees_[name] for name in growth.Forest._fields)
            step = growth.grow(X, codes, step, *stream, *rules, *state)

    def _make_room(self) -> None:
        trees = self.trees_
        n_leaves = trees["counts"][growth.N_LEAVES]
        if n_leaves == len(trees["features"]):
            size = n_leaves * 3 // 2 + 1
            lengths = {"nodes": 2 * size, "cuts": 2 * size, "features": size, "thresholds": size}
            trees.update({name: enlarged(trees[name], n) for name, n in lengths.items()})
        needed = trees["counts"][growth.N_TALLIES] + self._n_codes
        if needed >= len(trees["tallies"]):
            trees["tallies"] = enlarged(trees["tallies"], needed * 3 // 2 + 1)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        tables = (self.trees_[name] for name in ("nodes", "cuts", "tallies"))
        votes = growth.vote(X, self._n_trees, self._n_codes, *tables)
        votes[~votes.any(axis=1)] = 1  # Bagging has hidden every row so far from every tree.
        return votes / votes.sum(axis=1, keepdims=True)
