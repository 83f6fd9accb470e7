"""The usual measures of a fitted model, overall or by group, in one pass over the rows."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from dill_learn import _data as tables
from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._engine.classes import Classes
from dill_learn._engine.outputs import Threshold, quantiles_spec
from dill_learn._engine.reader import Part, Reader
from dill_learn._engine.requests import Interval
from dill_learn._engine.tally import Tally, narrowed
from dill_learn._estimators.fitted import reading
from dill_learn.evaluate._classification import ClassSums
from dill_learn.evaluate._groups import Grouping, distinct, indexed, united
from dill_learn.evaluate._regression import (
    DEVIANCES,
    Levels,
    TargetMeans,
    check_shapes,
    interval_errors,
)
from dill_learn.evaluate._rows import column_labels, partitions, where

_COVERAGE = 0.9
_USUAL_QUANTILES = (0.1, 0.5, 0.9)


def report(
    model: Any, X: Any, y: Any, *, by: Any = None, sample_weight: Any = None, quantiles: Any = None
) -> pd.DataFrame:
    """The usual measures of a fitted model on these rows, in one pass and bounded memory.

    Parameters
    ----------
    model : fitted classifier or regressor
        With a `Client`, a lattice model is scored on the workers. For any other estimator, a Dask
        collection is read into this process one partition at a time.
    X : array, frame or Dask collection
    y : array, series, Dask collection, or the name of a column of `X`
        For a regressor, a list of names gives a line for each of those targets.
    by : column, pandas.Grouper, list of those, or a value for each row, optional
        What to group the rows by. A column need not be one that the model learned from.
        `Grouper(key="sent", freq="MS")` groups by month. There may be up to 10,000 groups.
    sample_weight : array, series or Dask collection, optional
        Weight 2 is a repeated row, and weight 0 an absent one.
    quantiles : list of float, optional
        Those of a lattice regressor to measure, each in columns of its own, such as
        `pinball_loss_q0.9` and `coverage_q0.9`.

    Returns
    -------
    DataFrame
        One line, "all", or one for each group that has rows. The columns are `rows`, and then
        measures as scikit-learn defines them; NaN where a group leaves one undefined.

        For a classifier: `accuracy`, `balanced_accuracy`, `precision`, `recall`, `f1`, `log_loss`,
        `brier_score`, `roc_auc` and `average_precision`. Of two classes, `classes_[1]` is the
        positive one. Of more, each is taken against the rest, and they are averaged.

        For a regressor, averaged over targets: `r2`, `root_mean_squared_error`,
        `mean_absolute_error`, `mean_squared_error`, the mean deviance of its `loss`, the
        `interval_coverage` and `interval_width` of its 90% intervals, and the mean `pinball_loss`
        of `quantiles`, or else of 0.1, 0.5 and 0.9.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, evaluate
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier().fit(X, y)
    >>> evaluate.report(model, X, y)[["rows", "roc_auc"]].to_dict("index")
    {'all': {'rows': 4, 'roc_auc': 1.0}}
    """
    return reports(model, X, y, by, sample_weight, quantiles=quantiles)[0]


def reports(
    model: Any,
    X: Any,
    y: Any,
    by: Any,
    weight: Any = None,
    overall: bool = False,
    quantiles: Any = None,
    apart: bool = False,
) -> list[pd.DataFrame]:
    """The report by group and, with `overall`, one of all rows and targets from the same pass.

    apart : whether several targets get a line each, even if `y` does not name them.
    """
    if not is_predictor(model):
        raise TypeError(f"Expected a fitted classifier or regressor, got {model!r}.")
    check_is_fitted(model)
    found = summaries(model, X, y, weight, by, overall, quantiles=quantiles, apart=apart)
    found[0].warn(stacklevel=3)
    return [found[0].frame(), *(replace(total, targets=()).frame() for total in found[1:])]


def is_predictor(model: Any) -> bool:
    known = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    return known and (is_classifier(model) or is_regressor(model))


def is_lattice(model: Any) -> bool:
    return hasattr(type(model), "_tally")


def summaries(
    model: Any,
    X: Any,
    y: Any,
    weight: Any = None,
    by: Any = None,
    overall: bool = False,
    classes: Classes | None = None,
    quantiles: Any = None,
    apart: bool = False,
) -> list["Summary"]:
    """What `reports` are made from.

    classes : those to measure a classifier on, if not its own. Any that it lacks has probability 0.
    """
    grouping, beside = Grouping.of(by, X)
    loss = getattr(model, "loss", "squared")
    tally = _Reporting(
        grouping, overall, loss if isinstance(loss, str) and loss in DEVIANCES else None
    )
    if is_classifier(model):
        learned = np.asarray(model.classes_)
        classes = classes or Classes(learned)
        tally = replace(tally, classes=classes, positions=classes.positions_of(learned))
    if quantiles is not None and (is_classifier(model) or not is_lattice(model)):
        raise ValueError(f"quantiles need a LatticeRegressor, not a {type(model).__name__}.")
    target = tables.named_target(y, X, several=not is_classifier(model))
    if isinstance(target, tuple) or apart:
        outputs = model._state.reader.schema.outputs if is_lattice(model) else None
        tally = replace(tally, targets=outputs or target or ())
    if is_lattice(model):
        return _of_lattice(model, tally, quantiles, X, y, weight, beside)
    return _of_other(model, tally, target, Part(X, y, weight, beside))


@dataclass(frozen=True)
class Summary:
    """`groups` has a line for each group, as have `rows` and the arrays in `sums`.

    targets : the names of a regressor's, if each is to have lines of its own.
    """

    groups: pd.DataFrame
    rows: Ints1
    sums: Any
    notes: tuple[str, ...]
    targets: tuple[str, ...] = ()

    def join(self, other: "Summary") -> "Summary":
        groups, ours, theirs = united(self.groups, other.groups)
        rows = np.zeros(len(groups), np.int64)
        rows[ours] += self.rows
        rows[theirs] += other.rows
        sums = self.sums.join(other.sums, ours, theirs, len(groups))
        return Summary(groups, rows, sums, self.notes or other.notes, self.targets)

    def warn(self, stacklevel: int) -> None:
        for note in self.notes:
            warnings.warn(note, stacklevel=stacklevel + 1)
        if isinstance(self.sums, ClassSums):
            self.sums.warn(stacklevel=stacklevel + 1)

    def frame(self) -> pd.DataFrame:
        if not self.targets:
            return self._frame(self.sums.measures())
        frames = {name: self._frame(self.sums.measures(k)) for k, name in enumerate(self.targets)}
        table = pd.concat(frames, names=["target"])
        if not self.groups.shape[1]:
            return table.droplevel(1)
        by_group = np.arange(len(table)).reshape(len(frames), -1).T.ravel()
        return table.iloc[by_group].reorder_levels([*range(1, table.index.nlevels), 0])

    def _frame(self, measures: dict[str, Floats1]) -> pd.DataFrame:
        table = pd.DataFrame({"rows": self.rows, **measures})
        if "r2" in table:
            table["r2"] = table["r2"].where(self.rows > 1)
        return indexed(table, self.groups)


class _Scored(NamedTuple):
    """The rows of a slice that count.

    y, labels : as in a `Batch` and its `Rows`: the targets, or the codes of these labels.
    groupings : for each summary, what `distinct` gives.
    """

    y: Floats2
    labels: Any
    weight: Floats1
    groupings: list[tuple[pd.DataFrame, Ints1]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Reporting(Tally[list[Summary]]):
    """How a report's sums are made.

    positions : where among `classes` each column of a classifier's probabilities belongs.
    threshold : how a classifier decides, if not for the most probable class.
    levels : if there are any, a regressor's answer is that to an `Interval`, and then to these.
    targets : as in a `Summary`.
    """

    grouping: Grouping
    overall: bool
    loss: str | None
    classes: Classes | None = None
    positions: Ints1 | None = None
    threshold: Threshold | None = None
    levels: Levels | None = None
    targets: tuple[str, ...] = ()

    def open(self, reader: Reader, part: Part) -> tuple[Floats2, _Scored]:
        values = self.grouping.values(part.X, part.by)
        y = tables.pop_column(part.X, reader.target)[1] if part.y is None else part.y
        y = reader.in_order(y)
        X = _without(part.X, reader.target)
        X = self.features(X, reader.schema.input_names, len(reader.schema.starts))
        rows = reader.scored(Part(X, y, part.weight))
        batch = rows.batch
        if len(batch) < (n := tables.n_rows(X)):
            kept = (tables.read_weights(part.weight, n) > 0) & ~tables.missing_targets(y)
            values = [column[kept] for column in values]
        groupings = self.groupings(values, len(batch))
        notes = rows.notes
        if self.classes is not None and rows.labels is not None:
            notes += tuple(self.classes.doubts(rows.labels))
        return batch.X, _Scored(batch.y, rows.labels, batch.weight, groupings, notes)

    def features(self, X: Any, names: Any, width: int | None) -> Any:
        """X without the columns that are only there to group by."""
        for column in reversed(
            [name for name in column_labels(X) if name in self.grouping.columns]
        ):
            # Without names to go by, the last columns are taken to be those that were added.
            spare = X.shape[1] > (width or np.inf) if names is None else str(column) not in names
            X = _without(X, column) if spare else X
        return X

    def groupings(self, values: list[pd.Series], n_rows: int) -> list[tuple[pd.DataFrame, Ints1]]:
        return [
            distinct(columns, n_rows) for columns in ([values, []] if self.overall else [values])
        ]

    def of(self, context: _Scored, answer: np.ndarray) -> list[Summary]:
        return [
            Summary(
                groups,
                np.bincount(lines),
                self._sums(context, answer, lines),
                context.notes,
                self.targets,
            )
            for groups, lines in context.groupings
        ]

    def _sums(self, rows: _Scored, answer: np.ndarray, group: Ints1) -> ClassSums | TargetMeans:
        if self.classes is not None:
            if answer.ndim == 2 and answer.shape[1] < len(self.classes):
                given, answer = answer, np.zeros((len(answer), len(self.classes)))
                answer[:, self.positions] = given
            chosen = None if self.threshold is None else self.threshold.choose(answer)
            return ClassSums.of(
                self.classes, rows.labels, rows.y, answer, rows.weight, group, chosen
            )
        answer, further = answer.reshape(len(group), -1), {}
        if self.levels is not None:
            n_targets = answer.shape[1] // (3 + len(self.levels.values))
            bounds, answer, quantiles = np.hsplit(answer, [2 * n_targets, 3 * n_targets])
            check_shapes(rows.y, answer)
            further = interval_errors(rows.y, bounds) | self.levels.errors(rows.y, quantiles)
        return TargetMeans.of(rows.y, answer, further, self.loss, rows.weight, group)

    def join(self, first: list[Summary], second: list[Summary]) -> list[Summary]:
        return list(map(Summary.join, first, second))


def _without(X: Any, column: Hashable | None) -> Any:
    return (
        tables.pop_column(X, column)[0] if column is not None and column in column_labels(X) else X
    )


@reading
def _of_lattice(model: Any, tally: _Reporting, quantiles: Any, *rows: Any) -> list[Summary]:
    spec = model._prediction()
    if tally.classes is not None:
        tally = replace(tally, threshold=spec.threshold)
        spec = model._class_spec("probability", decide=False)
    elif quantiles is not None or spec.plan.answers(Interval):
        wanted = _USUAL_QUANTILES if quantiles is None else quantiles
        request: Any = quantiles_spec(spec, spec.width, wanted).request
        tally = replace(tally, levels=Levels(request.levels, apart=quantiles is not None))
        columns = tuple(range((3 + len(request.levels)) * spec.width))
        spec = model._spec(Interval(_COVERAGE, request), "report", columns=columns)
    return model._tally(spec, tally, *rows)


def _of_other(model: Any, tally: _Reporting, target: Any, rows: Part) -> list[Summary]:
    if rows.y is None:
        raise ValueError("y is None. Pass the targets, or the name of their column in X.")
    rows = rows if target is None else rows._replace(y=None)
    ask = getattr(model, "predict_proba", model.predict)
    learned = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)

    def summarise(part: Part) -> list[Summary] | None:
        values = tally.grouping.values(part.X, part.by)
        table, truth = (part.X, part.y) if target is None else tables.pop_column(part.X, target)
        weight = tables.read_weights(part.weight, tables.n_rows(table))
        kept = weight > 0
        if not kept.any():
            return None
        table = where(tally.features(table, *learned), kept)
        truth = where(truth, kept)
        missing = int(tables.missing_targets(truth).sum())
        if missing:
            raise ValueError(f"Found {missing} missing values in y. Drop those rows first.")
        if tally.classes is None:
            labels, truth = None, tables.read_targets(truth)
        else:
            labels, inverse = tables.read_labels(truth)
            truth = tables.label_codes(labels)[inverse, None]
        groupings = tally.groupings([column[kept] for column in values], len(truth))
        answer = ask(table.to_pandas() if hasattr(table, "to_pandas") else table)
        return tally.of(_Scored(truth, labels, weight[kept], groupings), np.asarray(answer))

    total = tally.total(
        summarise(part.slice(*span))
        for part in partitions(*rows)
        for span in narrowed([(0, tables.n_rows(part.X))], len(tally.classes or [0]))
    )
    if total is None:
        raise ValueError("There are no rows to score.")
    return total
