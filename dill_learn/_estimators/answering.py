"""The methods that read a model, and what `predict` and `score` are built on."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import pandas as pd

from dill_learn._core.threads import thread_count
from dill_learn._engine.contributions import contributions_frame, contributions_spec
from dill_learn._engine.outputs import ResultSpec
from dill_learn._engine.requests import Request, Support
from dill_learn._engine.source import answer_here, is_lazy
from dill_learn._engine.tally import T, Tally
from dill_learn._estimators.arguments import Arguments
from dill_learn._estimators.checking import findings_frame
from dill_learn._estimators.fitted import reading


class Answering(Arguments, ABC):
    @reading
    def check(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Compare new rows with those learned, column by column and by the model's error on them.

        Nothing is learned. `partial_fit` makes the same check, and acts as `data_changes` says.

        Parameters
        ----------
        X : array, frame or Dask collection
            In fewer than 30 rows, only an outlier in the target is found.
        y : array, series, Dask collection, or the name of a column of `X`, optional
            Without it, only the features are looked at.

        Returns
        -------
        DataFrame
            A line for each finding, with its `column` and the `finding`. Empty for sound rows.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> trips = {"km": range(100), "minutes": range(0, 300, 3)}
        >>> model = LatticeRegressor().fit(trips, "minutes")
        >>> model.check({"km": range(0, 100_000, 1000)})["column"].tolist()
        ['km']
        """
        model, labelled = self._fitted, y is not None
        source, target = self._source(X, y if labelled else "", None)
        reader = self._reader(model, target if labelled else None)
        return findings_frame(model, reader, source, thread_count(self.n_jobs), labelled)

    @reading
    def export(self, path: str | os.PathLike[str]) -> None:
        """Write one small file that predicts and cannot learn, for `dill_learn.serving.load`.

        Its cells are solved, pruned and rounded, so its answers differ slightly from the model's.
        An export that is there already is replaced in one step. Any other file is refused.

        Parameters
        ----------
        path : path
            A file on this machine.

        Examples
        --------
        >>> from dill_learn import LatticeClassifier, serving
        >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
        >>> LatticeClassifier().fit(X, y).export("model.lattice")
        >>> serving.load("model.lattice").predict_one([9])
        'high'
        """
        from dill_learn._export import file, model, shrinking

        target = file.destination(path)
        fitted, prediction = self._fitted, self._prediction()
        row_weight = fitted.state.totals.sum() / max(fitted.state.n_rows, 1)
        plan, cells = shrinking.shrunk(fitted.plan, fitted.store, row_weight)
        command = vars(self).get("metadata_", {}).get("command")
        file.write(
            model.Export.of(prediction, plan, cells, fitted.state.n_outputs, command), target
        )

    @reading
    def support(self, X: Any) -> Any:
        """How many training rows stand behind each prediction. Near 0, the model is guessing.

        Parameters
        ----------
        X : array, frame or Dask collection

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> (model.support([[2], [5000]]) > 0).tolist()
        [True, False]
        """
        return self._answer(X, self._spec(Support(), "support"))

    @reading
    def contributions(self, X: Any, *, output: Any = None) -> Any:
        """How far each column moved each prediction. Dask input gives a lazy result.

        Parameters
        ----------
        X : array, frame or Dask collection
        output : label, name or position, optional
            The class or the target to explain. By default the second of two classes, and of more,
            the one that `predict` gives each row. With several targets it is required.

        Returns
        -------
        DataFrame
            A column for each of the model's, and `(base)`. A line adds up to a regressor's
            prediction, or to its logarithm under a `loss` with a log link. For two classes it adds
            up to the log odds, and for more to a score whose softmax over the classes is the
            probability. Those are before `class_weight`.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> trips = {"km": range(100), "minutes": range(0, 300, 3)}
        >>> found = LatticeRegressor().fit(trips, "minutes").contributions({"km": [20]})
        >>> sorted(found.columns), found.sum(axis=1).round().tolist()
        (['(base)', 'km'], [60.0])
        """
        spec = contributions_spec(self._prediction(), self._state.n_outputs, output)
        return contributions_frame(self._answer(X, spec), X, spec)

    def _spec(self, request: Request, name: str, **details: Any) -> ResultSpec:
        model = self._fitted
        return ResultSpec(model.plan, self._reader(model, None), request, name, **details)

    @abstractmethod
    def _prediction(self) -> ResultSpec:
        """What `predict` gives."""

    def _answer(self, X: Any, spec: ResultSpec) -> Any:
        store = self._fitted.store
        if is_lazy(X):
            from dill_learn._dask import lazy_answer

            return lazy_answer(store, spec, X)
        return answer_here(store, spec, X, thread_count(self.n_jobs))

    def _tally(
        self, spec: ResultSpec, tally: Tally[T], X: Any, y: Any, weight: Any, by: Any = None
    ) -> T:
        """The summary of the results, on rows that come as they do to `fit`."""
        source, target = self._source(X, y, weight, by)
        spec = replace(spec, reader=self._reader(self._fitted, target))
        threads = thread_count(self.n_jobs)
        total = source.tally(self._fitted.store, spec, tally, threads)
        if total is None:
            raise ValueError("There are no rows to score.")
        return total
