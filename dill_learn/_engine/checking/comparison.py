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
from dill_learn._engine.model import Model
from dill_learn._engine.preview import Preview
from dill_learn._engine.requests import Output
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey

#: Fewer rows can be anything by chance.
LEAST_ROWS = 30

_PREDICTED_ROWS = 500
_EXPECTED_ROWS = 15  # Of other classes, for their absence to be no chance.
_CLASS_SHIFT = 0.55
_ALIKE = 0.25
_MOST_PAIRED = 16


class Finding(NamedTuple):
    """`finding` goes on from the column's name, as in "is missing in 80% of the rows"."""

    column: Any
    finding: str


class Comparison:
    """A sample of a call's rows beside a model. Without `labelled`, their targets mean nothing."""

    def __init__(
        self, model: Model, source: Source, found: Survey, threads: int, labelled: bool = True
    ) -> None:
        self._model, self._source, self._found, self._threads = model, source, found, threads
        self._labelled, self._schema = labelled, found.reader.schema
        preview = found.preview or Preview.of(source.rows(0, found.reader).batch)
        self._rows = preview.rows.take(np.argsort(preview.draws))
        self._X = np.asarray(self._rows.X)
        self._categories, self._times = self._of_kind(CATEGORY), self._of_kind(TIME)
        self._profile = self._summary(self._X, self._rows.y, checksum_of(found.receipts))

    @property
    def profile(self) -> Profile:
        """It has the model's error once `findings` has been called."""
        return self._profile

    def findings(self) -> list[Finding]:
        if self._model.head.plan is None:
            return []
        found = self._of_columns()
        of_targets = self._of_targets(found) if self._labelled else {}
        names, reader = self._schema.labels, self._found.reader
        outputs = self._schema.outputs or ["y" if reader.target is None else reader.target]
        return [Finding(names[j], found[j]) for j in sorted(found)] + [
            Finding(outputs[k] if k < len(outputs) else f"y[{k}]", text)
            for k, text in of_targets.items()
        ]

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
        if (
            profiles
            or (rows := self._model.head.planner.every_row()) is None
            or len(rows) < LEAST_ROWS
        ):
            return profiles
        X = np.full((min(len(rows), 1000), self._X.shape[1]), np.nan)
        X[:, : rows.X.shape[1]] = rows.X[: len(X)]
        profile = self._summary(X, rows.y[: len(X)], 0)
        return (replace(profile, n_classes=len(self._model.head.totals)),)

    @cached_property
    def _before(self) -> np.ndarray:
        return stacked([one.columns for one in self._earlier], self._X.shape[1])

    def _of_columns(self) -> dict[int, str]:
        X, now, before, kinds = self._X, self._profile.columns, self._before, self._schema.kinds
        found = {
            j: text
            for j, text in columns.numbers(now, before, len(X)).items()
            if kinds[j] == NUMBER
        }
        if self._times:
            of_times = columns.times(now[self._times], before[:, self._times])
            found |= {self._times[k]: text for k, text in of_times.items()}
        found |= self._of_categories() | columns.gaps(now, before, len(X))
        far = columns.moved(X, before, now, self._categories)
        for pair in columns.swapped(X, before, far, kinds, self._categories):
            found |= self._swap(pair, "each has the values that the other had")
        return found

    def _swap(self, pair: tuple[int, int], why: str) -> dict[int, str]:
        names = self._schema.labels
        return {i: f"seems to be swapped with {names[j]!r}: {why}" for i, j in (pair, pair[::-1])}

    def _of_categories(self) -> dict[int, str]:
        learned, now, found = self._model.head.reader.schema, self._profile.columns, {}
        positions = [j for j, kind in enumerate(learned.kinds) if kind == CATEGORY]
        for j, sketch in zip(
            positions, () if learned.levels is None else learned.levels, strict=False
        ):
            if not learned.sparse:
                now[j, NOVEL] = categories.novel_share(self._X[:, j], sketch)
                if text := categories.finding(
                    now[j], self._before[:, j], sketch, partial(self._given, j)
                ):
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
            return raw_column(table, j + (isinstance(target, int) and target <= j))
        labels = [str(label) for label in labels_of(table)]
        return raw_column(table, labels.index(names[j])) if names[j] in labels else np.empty(0)

    def _of_targets(self, of_columns: dict[int, str]) -> dict[int, str]:
        """A swap that only the model's error shows is added to `of_columns`."""
        head, y = self._model.head, self._rows.y
        if head.classes is None:
            before = stacked([one.targets for one in self._earlier], y.shape[1])
            found = columns.numbers(self._profile.targets, before, len(y))
            constant = before[-1:, :, MEDIAN]
        else:
            found = self._of_classes()
            y, constant = head.classes.positions(y).astype(float), head.totals[None]
        known = np.flatnonzero(y[:, 0] >= 0 if head.classes else np.ones(len(y)))[:_PREDICTED_ROWS]
        # Estimators in cells would have to be fitted to answer.
        if len(known) < LEAST_ROWS or head.n_rows < LEAST_ROWS or self._model.plan.cache_headroom:
            return found
        X, y, classify = self._rows.take(known).X, y[known], head.classes is not None
        output = self._predicted(X)
        error = targets.errors(y, output, classify)
        if found or of_columns:
            return found
        self._profile = replace(self._profile, error=float(error.mean()))
        if head.classes is None:
            texts = {k: targets.other_unit(y[:, k], output[:, k]) for k in range(y.shape[1])}
        else:
            texts = {0: targets.reversed_classes(y, output, head.classes.labels.tolist())}
        if any(texts.values()):
            return {k: text for k, text in texts.items() if text}
        worst = float(columns.most(np.array([np.nan, *(one.error for one in self._earlier)])))
        if not error.mean() < 1.25 * worst and (pair := self._swap_that_mends(X, y)):
            of_columns |= self._swap(pair, "the model predicts far better the other way round")
            return {}
        guess = targets.errors(y, constant.repeat(len(y), axis=0), classify)
        text = targets.poor_fit(error, guess, worst, classify)
        return {0: text} if text else {}

    def _predicted(self, X: Floats2) -> Floats2:
        return self._model.store.query(self._model.plan, X, Output(), self._threads)

    def _swap_that_mends(self, X: Floats2, y: Floats2) -> tuple[int, int] | None:
        """Only columns with much the same values can have changed places unseen."""
        schema, before = self._schema, self._before
        if len(schema.kinds) - len(schema.words) > 4 * _MOST_PAIRED:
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
        head, found = self._model.head, self._found
        assert head.classes is not None and found.classes is not None
        classes = head.classes.including(found.classes.labels)
        now, before = np.zeros(len(classes)), np.zeros(len(classes))
        for receipt in found.receipts:
            if receipt.n_rows and receipt.labels is not None:
                now[classes.positions_of(receipt.labels)] += receipt.totals
        before[: len(head.totals)] = head.totals
        if not (before.any() and head.n_rows >= LEAST_ROWS):
            return {}
        now, before = now / now.sum(), before / before.sum()
        shift, k = float(np.abs(now - before).sum() / 2), int(np.argmax(now - before))
        self._profile = replace(self._profile, class_shift=shift)
        label, usual = (
            classes.labels.tolist()[k],
            columns.most(np.array([0.0, *(one.class_shift for one in self._earlier)])),
        )
        if any(one.n_classes == 1 for one in self._earlier):  # The rows come class by class.
            return {}
        if len(found.classes) == 1 and found.n_rows * (1 - before[k]) >= _EXPECTED_ROWS:
            return {0: f"has only the class {label!r}, which was {before[k]:.1%} of the rows"}
        if shift > max(_CLASS_SHIFT, 2 * usual) and found.n_rows >= 10 * len(classes):
            return {
                0: f"has the class {label!r} in {now[k]:.1%} of the rows, "
                f"and had it in {before[k]:.1%}"
            }
        return {}
