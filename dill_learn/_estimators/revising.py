"""The methods that change a model without learning rows, and `empty_copy`, which serves `merge`."""

from typing import Any, Self

from sklearn.base import clone

from dill_learn._engine import arithmetic
from dill_learn._engine.transaction import Transaction, transact
from dill_learn._estimators.arguments import Arguments
from dill_learn._estimators.fitted import reading
from dill_learn._pyramid.planning.calibrating import calibrate


class Revising(Arguments):
    def replan(self) -> Self:
        """Plan again now, on the sample. Keyed cells go on, with all that they have learned.

        After `unlearn`, this also rids the plan of the rows that were taken out.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> log = LatticeRegressor().fit(X, y).replan().planning_log_
        >>> log.query("candidate == 'a new plan'")["reason"].iloc[-1]
        'replan() was called.'
        """
        settings = self._settings()

        def call(transaction: Transaction) -> None:
            self._required(transaction.before)
            arithmetic.replan(transaction, settings)
            transaction.commit()

        transact(self, call)
        return self

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the probabilities, or the intervals, again on recent rows that were not learned.

        The arguments are those of `fit`. The rows are read once and are not learned. The result
        replaces any earlier one, and lasts until learning makes a new plan or a new blend.

        Parameters
        ----------
        X, y, sample_weight
            The recent rows.

        Examples
        --------
        >>> from dill_learn import LatticeClassifier
        >>> X, y = [[1], [9]] * 100, ["low", "high"] * 100
        >>> model = LatticeClassifier().fit(X, y)
        >>> recent = ["low", "high"] * 80 + ["high", "low"] * 20  # A fifth now go the other way.
        >>> model.calibrate(X, recent).predict_proba([[9]]).round(1).tolist()
        [[0.8, 0.2]]
        """
        settings = self._settings()
        source, target = self._source(X, y, sample_weight)

        def call(transaction: Transaction) -> None:
            reader = self._reader(self._required(transaction.before), target)
            calibrate(transaction, reader, source, settings)
            transaction.commit()

        transact(self, call)
        return self

    def merge(self, other: Self) -> Self:
        """Add what `other` has learned under the same plan.

        Parameters
        ----------
        other : estimator
            Of the same class and plan, as from `empty_copy`. It is not changed. It is refused if
            it shares rows with this model, as two that were loaded from one checkpoint do.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> north = model.empty_copy().partial_fit(X[:2], y[:2])
        >>> south = model.empty_copy().partial_fit(X[2:], y[2:])
        >>> north.merge(south).n_samples_seen_
        4
        """
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        from dill_learn._dask import merged

        def call(transaction: Transaction) -> None:
            both = self._fitted, other._fitted
            transaction.model = arithmetic.merged(*both, merged, self._settings())
            transaction.commit()

        transact(self, call)
        return self

    @reading
    def empty_copy(self) -> Self:
        """A model with no rows, to `partial_fit` and `merge`. Until then it keeps this one's plan.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.empty_copy().partial_fit([[5]], [30]).n_samples_seen_
        1
        """
        twin = clone(self)
        twin._keep(arithmetic.emptied(self._fitted))
        return twin
