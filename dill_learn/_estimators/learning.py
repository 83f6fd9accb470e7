"""The methods that take rows in or out: `fit`, `partial_fit` and `unlearn`."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from dill_learn import _data as tables
from dill_learn._core import precompile
from dill_learn._data.labels import count_targets
from dill_learn._engine import arithmetic
from dill_learn._engine.calls import Call
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.reader import Reader
from dill_learn._engine.source import Source
from dill_learn._engine.store import LocalStore
from dill_learn._engine.transaction import Transaction, transact
from dill_learn._estimators import columns, parameters
from dill_learn._estimators.arguments import Arguments
from dill_learn._estimators.persistence import Persistent
from dill_learn._estimators.progress import progress_bar, reading_notice


class Learning(Arguments, Persistent):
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

        The model plans again if these rows did much to its plan. If not, the plan still owes
        something to them, until `replan`.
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
        settings = self._settings(streaming, classes)
        name = parameters.batch_name(batch_id)
        changes = parameters.on_data_changes(self.data_changes)
        if not self._classify:
            settings = replace(settings, n_targets=count_targets(y))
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
                notice = partial(reading_notice, self.progress)
                bar = partial(progress_bar, self.progress)
                if model.state.plan is None:
                    precompile.expect(planner.kernels, settings.threads)
                Call(
                    transaction, source, reader, settings, name, saver, changes, notice, bar
                ).learn()

        transact(self, call)
        return self

    def _new_model(self, source: Source, target: Hashable | None) -> Model:
        seed = parameters.seed_of(self.random_state)
        planner = parameters.first_planner(self.layout, self.cell, self.forgetting, seed)
        timing = parameters.first_timing(self.time, self.window, planner, self.cell)
        table = source.prototype()
        features = table if target is None else tables.pop_column(table, target)[0]
        kinds = self.column_kinds
        if self._learns_columns:
            kinds = columns.kinds_at_hand(kinds, features)
        schema = tables.Schema.of(features, kinds, planner.reads_words)
        schema = columns.constrained(schema, self.monotonic_cst, planner)
        reader = Reader(
            schema, self._classify, target, False, seed, type(self).__name__, self._loss()
        )
        return Model(ModelState(reader, planner, timing=timing), LocalStore())

    def _loss(self) -> str:
        """The loss that sets the range of the targets. Labels have none."""
        return "squared"

    @property
    def _learns_columns(self) -> bool:
        return columns.checked_choice(self.schema_changes) == "learn"
