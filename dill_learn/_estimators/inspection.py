"""Seeing into a fitted model: its history, its reasons, and how a notebook shows it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dill_learn._core.warn import warn
from dill_learn._data.columns import CATEGORY
from dill_learn._data.sparse import tokens_for
from dill_learn._engine.examples import ExampleRows, column_names, shares_of
from dill_learn._engine.explanation import Among, Exactly, Share, Word
from dill_learn._engine.model import ModelState
from dill_learn._estimators.fitted import ModelHolder, reading
from dill_learn._estimators.ranges import SUFFIXES, among_text, span_text, value_text
from dill_learn._estimators.view import html_view

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator as _Base
else:
    _Base = object

_MOST_IMPORTANCES = 2**22


class Inspectable(ModelHolder, _Base):
    """It must come before `BaseEstimator`, whose view it replaces once there is a model."""

    @property
    @reading
    def history_(self) -> pd.DataFrame:
        """How the model grew: a line each time that its rows rose by a quarter, and one for now.

        `seconds` is the time spent learning so far, and `rate` the rows per second since the line
        before. `score` is accuracy or R² on up to 1,000 rows, drawn from all that the call had yet
        to learn, so the last line has none.
        """
        model = self._fitted
        state = model.state
        lines = [*map(astuple, state.history), (state.n_rows, state.seconds, *model.size(), np.nan)]
        frame = pd.DataFrame(lines, columns=["rows", "seconds", "cells", "nbytes", "score"])
        rows, seconds = (np.diff(frame[name], prepend=0) for name in ("rows", "seconds"))
        frame.insert(2, "rate", np.where(rows > 0, rows, np.nan) / np.maximum(seconds, 1e-9))
        return frame

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of what the planner gained by cutting cells. They sum to 1."""
        model = self._fitted
        plan, schema = model.plan, model.state.reader.schema
        shares = plan.importances()
        if shares is None:
            raise AttributeError(
                "A Grid has no feature_importances_, since it does not choose among columns. A "
                "model that forgets has no feature_importances_, since they change as it learns. "
                "Use sklearn.inspection.permutation_importance."
            )
        if not schema.sparse:
            # Columns that came after the plan have none.
            shares = np.pad(shares, (0, len(schema.kinds) - len(shares)))
            return np.add.reduceat(shares, schema.starts)
        if schema.sparse > _MOST_IMPORTANCES:
            raise AttributeError(
                f"There are no feature_importances_ for over {_MOST_IMPORTANCES:,} columns."
            )
        gains = plan.token_importances(0, tokens_for(schema.sparse), model.store.fetch)
        importances = shares[0] * gains.reshape(-1, 2).sum(axis=1) / (gains.sum() or 1.0)
        importances[list(schema.ordinary)] = shares[1:]
        return importances

    @reading
    def explain(self, row: Any, *, examples: Any = None) -> pd.DataFrame:
        """The cells behind one prediction, the heaviest first.

        `why["weight"] @ why["output"]` is a regressor's prediction. For a classifier it is the
        score of each class, before calibration and `class_weight` make probabilities of it.

        Parameters
        ----------
        row : series, dict, vector, or table of one row
        examples : table, optional
            Rows from which to name categories. The model keeps only their hashes, so without
            this it names the row's own category and counts the rest.

        Returns
        -------
        DataFrame
            A line per cell: its `lattice`, `level` and `kind`, the `rows` that it has learned,
            its `weight`, its `output` (a column per class or target, if there are several), and
            under `range`, as text, its extent along each column that bounds it.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
        >>> model = LatticeRegressor().fit(X, y)
        >>> why = model.explain([8])
        >>> bool(abs(why["weight"] @ why["output"] - model.predict([[8]])[0]) < 1e-6)
        True
        """
        model = self._fitted
        reader = model.state.reader
        asked = ExampleRows.one(reader, row)
        for note in asked.notes:
            warn(note)
        named = [asked] if examples is None else [asked, ExampleRows.of(reader, examples)]
        shares = shares_of(model, asked)
        facts = ("lattice", "level", "kind", "rows", "weight")
        columns = [
            *(((fact, ""), [getattr(share, fact) for share in shares]) for fact in facts),
            *((("output", name), values) for name, values in _outputs(model.state, shares)),
            *((("range", name), texts) for name, texts in _ranges(shares, named)),
        ]
        frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))
        return frame.set_axis(pd.MultiIndex.from_tuples([key for key, _ in columns]), axis=1)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        # scikit-learn's raises AttributeError if its configuration asks for plain text.
        diagram = super()._repr_html_
        return (lambda: html_view(self)) if self.__sklearn_is_fitted__() else diagram

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if hasattr(self, "_repr_html_"):
            bundle["text/html"] = self._repr_html_()
        return bundle


def _outputs(state: ModelState, shares: Sequence[Share]) -> list[tuple[Hashable, np.ndarray]]:
    outputs = np.array([share.output for share in shares])
    if state.classes is None:
        return [("" if state.flat else k, column) for k, column in enumerate(outputs.T)]
    order = state.classes.order
    return list(zip(pd.Index(state.classes.labels[order]).tolist(), outputs.T[order], strict=True))


def _ranges(
    shares: Sequence[Share], named: Sequence[ExampleRows]
) -> list[tuple[Hashable, list[str]]]:
    """The model's columns in their order, and then the axes that are made from several."""
    reader = named[0].reader
    names = column_names(reader)
    categories = {
        j: {name: code for rows in named for name, code in rows.categories(j).items()}
        for j, kind in enumerate(reader.schema.kinds)
        if kind == CATEGORY
    }
    words = {j: named[0].words(j) for j in reader.schema.words}
    texts: dict[tuple[int | str, str], list[str]] = defaultdict(lambda: [""] * len(shares))
    for i, share in enumerate(shares):
        for extent in share.extents:
            if isinstance(extent, Among):
                texts[extent.column, ""][i] = among_text(extent, categories[extent.column])
            elif isinstance(extent, Word):
                name = (
                    "(other words)" if extent.token is None else words[extent.column][extent.token]
                )
                texts[extent.column, ""][i] = name
            elif isinstance(extent, Exactly):
                texts[extent.column, ""][i] = value_text(extent, categories.get(extent.column))
            else:
                texts[extent.column, SUFFIXES.get(extent.aspect, "")][i] = span_text(extent, names)

    def heading(column: int | str, suffix: str) -> Hashable:
        name = column if isinstance(column, str) else names[column]
        return f"{name} {suffix}" if suffix else name

    keys = sorted(texts, key=lambda key: (isinstance(key[0], str), key))
    return [(heading(*key), texts[key]) for key in keys]
