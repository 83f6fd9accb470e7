"""All the findings on a call's rows, and the profile that the model keeps of them."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._data.columns import CATEGORY, NUMBER, TIME
from dill_learn._data.frames import labels_of, raw_column
from dill_learn._engine.checking import categories, columns, targets
from dill_learn._engine.checking.profile import (
    MEDIAN,
    NOVEL,
    WIDTH,
    Profile,
    distance,
    stacked,
    summarised,
)
from dill_learn._engine.journal import checksum_of, journal_of
from dill_learn._engine.learning.planning import review_outliers
from dill_learn._engine.model import Model
from dill_learn._engine.preview import Preview
from dill_learn._engine.reader import Reader
from dill_learn._engine.requests import Output
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey

#: Fewer rows can be anything by chance.
LEAST_ROWS = 30

_PREDICTED_ROWS = 500
_ALIKE = 0.25
_MOST_PAIRED = 64


class ColumnFinding(NamedTuple):
    """`finding` goes on from the column's name, as in "is missing in 80% of the rows"."""

    column: Any
    finding: str


def with_outliers(
    findings: list[ColumnFinding], model: Model, found: Survey
) -> list[ColumnFinding]:
    """Adds the targets that have an outlier. One row of that kind can outweigh all the others, so
    it is sought in all of a call's rows, however few."""
    named = {one.column for one in findings}
    outliers = _named_targets(review_outliers(model.state, found).findings(), found.reader)
    return findings + [one for one in outliers if one.column not in named]


def _named_targets(texts: dict[int, str], reader: Reader) -> list[ColumnFinding]:
    names = reader.schema.outputs or ["y" if reader.target is None else reader.target]
    return [
        ColumnFinding(names[k] if k < len(names) else f"y[{k}]", text) for k, text in texts.items()
    ]


class Comparison:
    """A sample of a call's rows beside a model. Without `labelled`, their targets mean nothing."""

    def __init__(
        self, model: Model, source: Source, found: Survey, threads: int, labelled: bool = True
    ) -> None:
        self._model, self._source, self._found, self._threads = model, source, found, threads
        self._labelled, self._schema = labelled, found.reader.schema
        self._drifting = model.state.planner.forgets
        preview = found.preview or Preview.of(source.rows(0, found.reader).batch)
        self._rows = preview.rows.take(np.argsort(preview.draws))
        self._X = np.asarray(self._rows.X)
        self._categories, self._times = self._of_kind(CATEGORY), self._of_kind(TIME)
        self._profile = self._summary(self._X, self._rows.y, checksum_of(found.receipts))

    @property
    def profiles(self) -> tuple[Profile, ...]:
        """The model's, and that of these rows, which has the error once `findings` has run."""
        return *self._earlier, self._profile

    def findings(self) -> list[ColumnFinding]:
        if self._model.state.plan is None:
            return []
        of_targets = self._of_targets() if self._labelled else {}
        found = self._of_categories() | self._of_times() | self._of_gaps()
        # Rows of other classes have other values, and a model that forgets expects new errors.
        other_classes = self._profile.class_shift > targets.CLASS_SHIFT
        if not other_classes:
            found = self._of_numbers() | found | self._of_swaps()
        if self._labelled and not (found or of_targets or other_classes or self._drifting):
            found, of_targets = self._of_errors()
        features = [ColumnFinding(self._schema.labels[j], found[j]) for j in sorted(found)]
        return features + _named_targets(of_targets, self._found.reader)

    def _of_kind(self, kind: str) -> list[int]:
        return [j for j, one in enumerate(self._schema.kinds) if one == kind]

    def _summary(self, X: Floats2, y: Floats2, checksum: int) -> Profile:
        stats = summarised(X, self._categories, self._times)
        if self._found.classes is None:
            return Profile(checksum, stats, summarised(y, [], []))
        return Profile(checksum, stats, np.empty((0, WIDTH)), len(self._found.classes))

    @cached_property
    def _earlier(self) -> tuple[Profile, ...]:
        """A model that has seen only single rows, or is from release 2, has just its sample."""
        profiles = journal_of(self._model).profiles
        rows = None if profiles else self._model.state.planner.sampled_rows(even=True)
        if rows is None or len(rows) < LEAST_ROWS:
            return profiles
        X = np.full((min(len(rows), 1000), self._X.shape[1]), np.nan)
        X[:, : rows.X.shape[1]] = rows.X[: len(X)]
        profile = self._summary(X, rows.y[: len(X)], 0)
        return (replace(profile, n_classes=len(self._model.state.totals)),)

    @cached_property
    def _before(self) -> np.ndarray:
        return stacked([one.columns for one in self._earlier], self._X.shape[1])

    def _of_numbers(self) -> dict[int, str]:
        found = columns.numbers(self._profile.columns, self._before, len(self._X), self._drifting)
        return {j: text for j, text in found.items() if self._schema.kinds[j] == NUMBER}

    def _of_times(self) -> dict[int, str]:
        if not self._times:
            return {}
        found = columns.times(self._profile.columns[self._times], self._before[:, self._times])
        return {self._times[k]: text for k, text in found.items()}

    def _of_gaps(self) -> dict[int, str]:
        return columns.gaps(self._profile.columns, self._before, len(self._X))

    def _of_swaps(self) -> dict[int, str]:
        X, before = self._X, self._before
        found: dict[int, str] = {}
        far = columns.moved(X, before, self._profile.columns, self._categories)
        for pair in columns.swapped(X, before, far, self._schema.kinds, self._categories):
            found |= self._swap(pair, "each has the values that the other had")
        return found

    def _swap(self, pair: tuple[int, int], why: str) -> dict[int, str]:
        names = self._schema.labels
        return {i: f"seems to be swapped with {names[j]!r}: {why}" for i, j in (pair, pair[::-1])}

    def _of_categories(self) -> dict[int, str]:
        learned = self._model.state.reader.schema
        now = self._profile.columns
        found = {}
        positions = [j for j, kind in enumerate(learned.kinds) if kind == CATEGORY]
        for j, sketch in zip(
            positions, () if learned.levels is None else learned.levels, strict=False
        ):
            if not learned.sparse:
                now[j, NOVEL] = categories.novel_share(self._X[:, j], sketch)
                text = categories.finding(
                    now[j], self._before[:, j], sketch, partial(self._given, j)
                )
                if text:
                    found[j] = text
        return found

    @cached_property
    def _first_rows(self) -> Any:
        """The user's own values, which a batch has only as hashes."""
        index = int(np.argmax([receipt.n_rows for receipt in self._found.receipts]))
        return self._source.head(index, 0, 2000).X

    def _given(self, j: int) -> Any:
        table, names = self._first_rows, self._schema.names
        if names is None:
            target = self._found.reader.target
            j = self._schema.input_of(j)
            return raw_column(table, j + (isinstance(target, int) and target <= j))
        labels = [str(label) for label in labels_of(table)]
        return raw_column(table, labels.index(names[j])) if names[j] in labels else np.empty(0)

    def _of_targets(self) -> dict[int, str]:
        if self._model.state.classes is not None:
            return self._of_classes()
        now, before = self._profile.targets, self._targets_before
        return columns.numbers(now, before, len(self._X), self._drifting)

    @cached_property
    def _targets_before(self) -> np.ndarray:
        return stacked([one.targets for one in self._earlier], self._rows.y.shape[1])

    def _of_errors(self) -> tuple[dict[int, str], dict[int, str]]:
        """The findings on features and on targets that only the model's predictions show."""
        classes, answered = self._model.state.classes, self._answered()
        if answered is None:
            return {}, {}
        X, y, output = answered
        error = targets.errors(y, output, classes is not None)
        self._profile = replace(self._profile, error=float(error.mean()))
        if classes is None:
            texts = [targets.other_unit(*pair) for pair in zip(y.T, output.T, strict=True)]
            constant = self._targets_before[:1, :, MEDIAN]
        else:
            texts = [targets.reversed_classes(y, output, classes.labels.tolist())]
            constant = self._model.state.totals[None]
        worst = float(columns.most(np.array([np.nan, *(one.error for one in self._earlier)])))
        if not any(texts) and not error.mean() < 1.25 * worst:
            pair = self._swap_that_mends(X, y)
            if pair:
                return self._swap(pair, "the model predicts far better the other way round"), {}
            guess = targets.errors(y, constant.repeat(len(y), axis=0), classes is not None)
            texts = [targets.poor_fit(error, guess, worst, classes is not None)]
        return {}, {k: text for k, text in enumerate(texts) if text}

    def _answered(self) -> tuple[Floats2, Floats2, Floats2] | None:
        """The features, targets and predictions of some rows, if the model can give those."""
        state, rows = self._model.state, self._rows
        # Estimators in cells would have to be fitted first, and new columns need a new plan.
        if self._model.plan.cache_headroom or state.reader.schema.kinds != self._schema.kinds:
            return None
        if state.classes is not None:
            rows = replace(rows, y=state.classes.positions(rows.y).astype(float))
            rows = rows.take(rows.y[:, 0] >= 0)
        if min(len(rows), state.n_rows) < LEAST_ROWS:
            return None
        rows = rows.slice(0, _PREDICTED_ROWS)
        try:
            return rows.X, rows.y, self._predicted(rows.X)
        except ValueError:  # The rows are outside a grid. Learning them widens it, or says why not.
            return None

    def _predicted(self, X: Floats2) -> Floats2:
        return self._model.store.query(self._model.plan, X, Output(), self._threads)

    def _swap_that_mends(self, X: Floats2, y: Floats2) -> tuple[int, int] | None:
        """Only columns with much the same values can have changed places unseen."""
        schema, before = self._schema, self._before
        if len(schema.kinds) - len(schema.words) > _MOST_PAIRED:
            return None
        pairs = []
        for i, j in combinations(sorted(set(range(len(schema.kinds))) - set(schema.words)), 2):
            if schema.kinds[i] == schema.kinds[j]:
                category = schema.kinds[i] == CATEGORY
                if distance(self._X[:, i], before[:, j], category) < _ALIKE:
                    pairs.append((i, j))

        def errors(trial: Floats2) -> Floats1:
            return targets.errors(
                y[: len(trial)], self._predicted(trial), self._found.classes is not None
            )

        return targets.swap_that_mends(X, errors, pairs) if pairs else None

    def _of_classes(self) -> dict[int, str]:
        state, found = self._model.state, self._found
        assert state.classes is not None and found.classes is not None
        classes = state.classes.including(found.classes.labels)
        now, before = np.zeros(len(classes)), np.zeros(len(classes))
        for receipt in found.receipts:
            if receipt.n_rows and receipt.labels is not None:
                now[classes.positions_of(receipt.labels)] += receipt.totals
        before[: len(state.totals)] = state.totals
        if not (before.any() and state.n_rows >= LEAST_ROWS):
            return {}
        now, before = now / now.sum(), before / before.sum()
        self._profile = replace(self._profile, class_shift=targets.shift(now, before))
        class_by_class = any(one.n_classes == 1 for one in self._earlier)
        if class_by_class or self._drifting:
            return {}
        usual = float(np.nanmax([0.0, *(one.class_shift for one in self._earlier)]))
        text = targets.other_shares(now, before, classes.labels.tolist(), found.n_rows, usual)
        return {0: text} if text else {}
