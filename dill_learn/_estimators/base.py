"""What both estimators do: learn and answer."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from dill_learn import _data as tables
from dill_learn._core.threads import thread_count
from dill_learn._data.labels import count_targets
from dill_learn._engine import arithmetic, learner
from dill_learn._engine.calls import Call
from dill_learn._engine.contributions import contributions_frame, contributions_question
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.outputs import Question
from dill_learn._engine.reader import Part, Reader
from dill_learn._engine.requests import Request, Support
from dill_learn._engine.source import MemorySource, Source, answer_here, is_lazy
from dill_learn._engine.store import LocalStore
from dill_learn._engine.tally import T, Tally
from dill_learn._engine.transaction import Transaction, transact
from dill_learn._estimators import columns, parameters
from dill_learn._estimators.attributes import Attributes
from dill_learn._estimators.checking import findings_frame
from dill_learn._estimators.fitted import reading
from dill_learn._estimators.inspection import Inspectable
from dill_learn._estimators.persistence import Persistent
from dill_learn._estimators.pickling import Picklable
from dill_learn._estimators.progress import progress_bar, reading_notice
from dill_learn._pyramid.planning.calibrating import calibrate


def _apart(X: Any, names: list[str]) -> tuple[Any, Any]:
    """The features and the targets."""
    table = X if is_lazy(X) else tables.as_table(X)
    if isinstance(table, pa.Table):
        return table.drop_columns(names), table.select(names)
    return table.drop(columns=names), table[names]


class LatticeEstimator(Attributes, Persistent, Picklable, Inspectable, BaseEstimator, ABC):
    _classify: ClassVar[bool]
    column_kinds: Mapping[Any, str] | None = None  # Pickles from release 1 have none.
    monotonic_cst: Mapping[Any, int] | None = None  # Nor do those from release 2.

    def __init__(
        self,
        *,
        cell: Any = "auto",
        layout: Any = "auto",
        max_memory: int | str = "1GB",
        time: Any = "auto",
        window: Any = None,
        forgetting: float | str | None = None,
        column_kinds: Mapping[Any, str] | None = None,
        monotonic_cst: Mapping[Any, int] | None = None,
        missing_target: str = "error",
        schema_changes: str = "warn",
        data_changes: str = "warn",
        n_jobs: int | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.cell = cell
        self.layout = layout
        self.max_memory = max_memory
        self.time = time
        self.window = window
        self.forgetting = forgetting
        self.column_kinds = column_kinds
        self.monotonic_cst = monotonic_cst
        self.missing_target = missing_target
        self.schema_changes = schema_changes
        self.data_changes = data_changes
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: Any = None,
        batch_id: Any = None,
    ) -> Self:
        """Forget everything, and learn these rows.

        Parameters
        ----------
        X : array, frame or Dask collection
            With an active `Client`, a Dask collection is learned on that cluster.
        y : array, series, Dask collection, or the name of a column of `X`
            A regressor also takes a list of names.
        sample_weight : array, series or Dask collection, optional
            Weight 2 is a repeated row, and weight 0 an absent one.
        checkpoint : path or URL, optional
            Save here while learning. The same call, run again, goes on where it stopped.
        batch_id : str, int or date, optional
            Your name for these rows, in `batches_`. It is learned once, and never with other rows.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> LatticeRegressor().fit(X, y).n_samples_seen_
        4
        """
        return self._learn(X, y, sample_weight, checkpoint, streaming=False, batch_id=batch_id)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: Any = None,
        batch_id: Any = None,
    ) -> Self:
        """Learn these rows as well. A model that was saved or loaded skips batches that it holds.

        Parameters
        ----------
        X, y, sample_weight, checkpoint, batch_id
            As for `fit`.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.partial_fit([[5]], [30]).n_samples_seen_
        5
        """
        return self._learn(X, y, sample_weight, checkpoint, streaming=True, batch_id=batch_id)

    @reading
    def check(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Compare new rows with those learned, column by column and by the model's error on them.

        Nothing is learned. `partial_fit` makes the same check, and acts as `data_changes` says.

        Parameters
        ----------
        X : array, frame or Dask collection
            Of fewer than 30 rows, nothing can be said.
        y : array, series, Dask collection, or the name of a column of `X`, optional
            Without it, only the features are looked at.

        Returns
        -------
        DataFrame
            A line for each finding, with its `column` and the `finding`. Empty for sound rows.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> model = LatticeRegressor().fit({"km": range(100), "minutes": range(100)}, "minutes")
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

        target, fitted, asked = file.destination(path), self._fitted, self._prediction()
        row_weight = fitted.state.totals.sum() / max(fitted.state.n_rows, 1)
        plan, cells = shrinking.shrunk(fitted.plan, fitted.store, row_weight)
        command = vars(self).get("metadata_", {}).get("command")
        file.write(model.Export.of(asked, plan, cells, fitted.state.n_outputs, command), target)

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
        return self._answer(X, self._question(Support(), "support"))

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
        question = contributions_question(self._prediction(), self._state.n_outputs, output)
        return contributions_frame(self._answer(X, question), X, question)

    def unlearn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        checkpoint: Any = None,
        batch_id: Any = None,
    ) -> Self:
        """Take rows back out of the cells and the sample. The arguments are those they came with.

        The plan stays as it is, and so still owes something to rows that it was made from.
        Rows that were taken out before are skipped, with a warning.

        Parameters
        ----------
        X, y, sample_weight
            As they were learned.
        checkpoint : path or URL, optional
            Save the result here.
        batch_id : str, int or date, optional
            Your name for this removal. It is carried out once, and never with other rows.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> model.unlearn([[9]], [50]).n_samples_seen_
        3
        """
        settings, name = self._settings(), parameters.batch_name(batch_id)
        source, target = self._source(X, y, sample_weight)

        def call(transaction: Transaction) -> None:
            arithmetic.additive_plan(self._required(transaction.before), "unlearn")
            with self._saver(checkpoint, transaction, source, settings) as saver:
                reader = self._reader(transaction.model, target)
                Call(transaction, source, reader, settings, name, saver).unlearn()

        transact(self, call)
        return self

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
        """Add what `other` has learned under the same plan, which is final from then on.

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
        """A model with this one's plan, for good, and no rows: to `partial_fit`, then `merge`.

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _settings(self, streaming: bool = True, declared: Any = None) -> learner.Settings:
        return learner.Settings(
            parameters.memory_bytes(self.max_memory),
            thread_count(self.n_jobs),
            streaming,
            None if declared is None else tables.read_labels(declared)[0],
        )

    def _source(
        self, X: Any, y: Any, sample_weight: Any, by: Any = None
    ) -> tuple[Source, Hashable | None]:
        """The rows of a call, and the name of the target's column if `y` is one."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if isinstance(sample_weight, str):
            raise ValueError(
                f"sample_weight takes the weights, not a column's name. Pass X[{sample_weight!r}], "
                "and drop that column from X."
            )
        target = tables.named_target(y, X, several=not self._classify)
        if isinstance(target, tuple):
            (X, y), target = _apart(X, list(target)), None
        elif target is not None:
            y = None
        if any(map(is_lazy, (X, y, sample_weight, by))):
            from dill_learn._dask import source_of

            return source_of(X, y, sample_weight, by), target
        return MemorySource(Part.of(X, y, sample_weight, by)), target

    def _loss(self) -> str:
        """The loss that sets the range of the targets. Labels have none."""
        return "squared"

    def _new_model(self, source: Source, target: Hashable | None) -> Model:
        seed = parameters.seed_of(self.random_state)
        planner = parameters.first_planner(self.layout, self.cell, self.forgetting, seed)
        timing = parameters.first_timing(self.time, self.window, planner, self.cell)
        table = source.prototype()
        features = table if target is None else tables.pop_column(table, target)[0]
        kinds = self.column_kinds
        kinds = columns.kinds_at_hand(kinds, features) if self._learns_columns else kinds
        schema = tables.Schema.of(features, kinds, planner.reads_words)
        schema = columns.constrained(schema, self.monotonic_cst, planner)
        reader = Reader(
            schema, self._classify, target, False, seed, type(self).__name__, self._loss()
        )
        return Model(ModelState(reader, planner, timing=timing), LocalStore())

    def _reader(self, model: Model, target: Hashable | None) -> Reader:
        reader, drop = model.state.reader, parameters.drops_missing(self.missing_target)
        target = reader.target if target is None else target
        strict = columns.checked_choice(self.schema_changes) == "error"
        if (target, drop, strict) == (reader.target, reader.drop_missing, reader.strict):
            return reader
        return replace(reader, target=target, drop_missing=drop, strict=strict)

    @property
    def _learns_columns(self) -> bool:
        return columns.checked_choice(self.schema_changes) == "learn"

    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        checkpoint: Any,
        streaming: bool,
        classes: Any = None,
        batch_id: Any = None,
    ) -> Self:
        settings, name = self._settings(streaming, classes), parameters.batch_name(batch_id)
        changes = parameters.on_data_changes(self.data_changes)
        settings = settings if self._classify else replace(settings, n_targets=count_targets(y))
        source, target = self._source(X, y, sample_weight)

        def call(transaction: Transaction) -> None:
            if not (streaming and transaction.before):
                transaction.model = self._new_model(source, target)
            parameters.refuse_other_timing(self.time, self.window, transaction.model.state.timing)
            with self._saver(checkpoint, transaction, source, settings) as saver:
                model = transaction.model
                reader, planner = self._reader(model, target), model.state.planner
                columns.require_same_constraints(reader.schema, self.monotonic_cst)
                if self._learns_columns and model.state.plan is not None:
                    table = source.prototype()
                    reader = columns.with_new_columns(reader, planner, table, self.column_kinds)
                notice, bar = (
                    partial(reading_notice, self.progress),
                    partial(progress_bar, self.progress),
                )
                Call(
                    transaction, source, reader, settings, name, saver, changes, notice, bar
                ).learn()

        transact(self, call)
        return self

    def _question(self, request: Request, name: str, **details: Any) -> Question:
        model = self._fitted
        return Question(model.plan, self._reader(model, None), request, name, **details)

    @abstractmethod
    def _prediction(self) -> Question:
        """The question that `predict` asks."""

    def _answer(self, X: Any, question: Question) -> Any:
        store = self._fitted.store
        if is_lazy(X):
            from dill_learn._dask import lazy_answer

            return lazy_answer(store, question, X)
        return answer_here(store, question, X, thread_count(self.n_jobs))

    def _tally(
        self, question: Question, tally: Tally[T], X: Any, y: Any, weight: Any, by: Any = None
    ) -> T:
        """The summary of the answers to a question, on rows that come as they do to `fit`."""
        source, target = self._source(X, y, weight, by)
        question = replace(question, reader=self._reader(self._fitted, target))
        threads = thread_count(self.n_jobs)
        if (total := source.tally(self._fitted.store, question, tally, threads)) is None:
            raise ValueError("There are no rows to score.")
        return total
