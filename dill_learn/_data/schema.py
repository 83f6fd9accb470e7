"""A model's columns, which decide how any later table is read."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._core.bags import with_bags
from dill_learn._core.units import text_bytes
from dill_learn._data import doubts, levels, matching, sparse, words
from dill_learn._data.categories import Spell, category_texts, printed, text_of
from dill_learn._data.columns import (
    CATEGORY,
    EMPTY,
    NOUNS,
    NUMBER,
    NUMERIC,
    TIME,
    WORDS,
    as_arrow,
    describe,
    plain,
    stored_kind,
    to_floats,
)
from dill_learn._data.frames import is_sparse, names_of, raw_column
from dill_learn._data.matrix import checked, numeric_matrix, stack
from dill_learn._data.numbers import distinct_numbers, is_float, is_large, to_numbers

VERSION = 2


class Reading(NamedTuple):
    """A table as a C-contiguous float64 matrix, the schema it leaves, and what to warn of."""

    matrix: np.ndarray
    schema: "Schema"
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Schema:
    """Column names (None for arrays) and kinds: "number", "category", "time" or "empty".

    zones : pairs the position of each zone-aware column with the zone that it is read in.
    declared : the positions of the columns whose kind the user gave.
    version : how values become floats. In 1, text is hashed as it is and integers are rounded.
    wide : the positions of the columns that have held integers beyond 2^53.
    numbered : whether columns without names came from a frame, labelled 0, 1, 2...
    outputs : the names of the targets, if there are several and they came in a frame.
    levels : the sketch of the categories that were learned, as `levels` describes it.
    words : the positions of the category columns whose words are read too.
    finds_words : whether a column that settles is looked at for words.
    sparse : the width of sparse input that is read as `sparse.py` describes, or 0.
    ordinary : the columns of such input that are read as numbers.
    n_added : how many of the last columns joined the model after its first rows.
    """

    names: tuple[str, ...] | None
    kinds: tuple[str, ...]
    zones: tuple[tuple[int, str], ...] = ()
    declared: tuple[int, ...] = ()
    version: int = 1
    wide: tuple[int, ...] = ()
    numbered: bool = False
    outputs: tuple[str, ...] | None = None
    levels: np.ndarray | None = field(default=None, compare=False, repr=False)
    words: tuple[int, ...] = ()
    finds_words: bool = False
    sparse: int = 0
    ordinary: tuple[int, ...] = ()
    n_added: int = 0

    @classmethod
    def of(cls, X: Any, column_kinds: Any = None, reads_words: bool = True) -> "Schema":
        """The schema of a first table. `column_kinds` maps names or positions to kinds.

        reads_words : whether the model can learn from words and from wide sparse input.
        """
        table = checked(sparse.unpacked(X))
        names, width = names_of(table), table.shape[1]
        matching.refuse_duplicates(names or ())
        given = matching.declared_kinds(column_kinds, names, width)
        if is_sparse(table) and sparse.stays_sparse(width, bool(given), reads_words):
            return cls(None, (CATEGORY,), (), (0,), VERSION, words=(0,), sparse=width)
        worded = tuple(j for j in given if given[j] == WORDS)
        if worded and not reads_words:
            raise ValueError(f"column_kinds asks for words, but {words.UNREAD}.")
        given |= dict.fromkeys(worded, CATEGORY)
        kinds = tuple(given.get(j, EMPTY) for j in range(width))
        numbered = names is None and isinstance(table, pd.DataFrame)
        blank = cls(names, kinds, (), tuple(given), VERSION, numbered=numbered)
        blank = replace(blank, words=worded, finds_words=reads_words)
        if is_sparse(table):
            return blank._with(dict.fromkeys(blank._empty, (NUMBER, None)))
        if isinstance(table, np.ndarray) and table.dtype.kind in NUMERIC:
            filled = np.isfinite(table[:1]).any(axis=0)
            filled = filled if filled.all() else np.isfinite(table).any(axis=0)
            return blank._with({j: (NUMBER, None) for j in blank._empty if np.ravel(filled)[j]})
        columns = blank._plain_columns(table, range(width))
        for note in blank._first_notes(columns):
            warnings.warn(note, stacklevel=4)
        times = [j for j in given if given[j] == stored_kind(columns[j]) == TIME]
        return blank._with({j: (TIME, columns[j].type.tz) for j in times})._settled(columns, table)

    def read(self, X: Any, *, owner: str = "the model", strict: bool = False) -> Reading:
        """Convert `X`, which is never written to. The matrix may share its memory.

        strict : whether an added or absent column is refused.
        """
        table = checked(sparse.unpacked(X, self.sparse) if self.sparse else X)
        if self.sparse:
            matching.require_width(self.sparse, table, owner)
            return Reading(sparse.read_sparse(table, self.ordinary), self, ())
        if self.names is None:
            positions, notes = matching.by_position(len(self.kinds), self.numbered, table, owner)
        else:
            positions, notes = matching.by_name(self.names, table, owner, strict)
        if is_sparse(table):
            table = table.toarray()
        quick = self._all_numbers and positions is None
        if quick and (matrix := numeric_matrix(table)) is not None:
            if self._empty and isinstance(table, pd.DataFrame):
                notes += self._first_notes(matrix.T)
            return Reading(matrix, self._settled_numbers(matrix), notes)
        columns = self._plain_columns(table, positions or range(len(self.kinds)))
        reading = self._settled(columns, table, positions)._converted(columns, table.shape[0])
        return reading._replace(notes=notes + self._first_notes(columns) + reading.notes)

    @property
    def n_features(self) -> int:
        """The columns of the user's table. The matrix has one for each of `kinds`."""
        return self.sparse or len(self.kinds)

    @property
    def first_names(self) -> tuple[str, ...]:
        """Of the columns that the model began with."""
        return (self.names or ())[: len(self.kinds) - self.n_added]

    @property
    def labels(self) -> list[Any]:
        """What users call each column of the matrix: a name, or a position."""
        if self.sparse:
            return [sparse.SPARSE, *self.ordinary]
        return list(self.names or range(len(self.kinds)))

    def described(self) -> dict[str, str]:
        """Each column's kind, as users name them."""
        kinds = [WORDS if j in self.words else kind for j, kind in enumerate(self.kinds)]
        return dict(zip(map(str, self.labels), kinds, strict=True))

    def fitting_sparse(self, sample: np.ndarray) -> "Schema":
        """The schema that suits sparse input, given a sample of it as this one has read it."""
        found = sparse.ordinary_columns(sample, self.sparse)
        if found is None:
            return Schema(None, (NUMBER,) * self.sparse, version=VERSION)
        kinds = (CATEGORY, *[NUMBER] * len(found))
        return replace(self, kinds=kinds, ordinary=found, levels=None) if found else self

    @cached_property
    def nbytes(self) -> int:
        """Names, the sketch, and a few references or positions for each column."""
        names = text_bytes((*(self.names or ()), *(self.outputs or ())))
        return names + 24 * len(self.kinds) + (0 if self.levels is None else self.levels.nbytes)

    def having_learned(self, matrix: np.ndarray) -> "Schema":
        """This schema, with the categories of a matrix that it has read added to its sketch."""
        if self.version == 1 or not len(self._categories):
            return self
        sketch = levels.including(self._sketch(self), matrix, self._categories)
        return self if sketch is self.levels else replace(self, levels=sketch)

    def union(self, other: "Schema") -> "Schema":
        """This schema, with what `other` has settled and seen."""
        if other is self:
            return self
        if self.names != other.names or len(self.kinds) != len(other.kinds):
            raise ValueError("The parts of the data do not have the same columns.")
        for j, (ours, theirs) in enumerate(zip(self.kinds, other.kinds, strict=True)):
            if ours != theirs and EMPTY not in (ours, theirs):
                raise ValueError(
                    f"{self._label(j)} holds {NOUNS[ours]} in one part of the data and "
                    f"{NOUNS[theirs]} in another. Give it one type throughout."
                )
        zones = dict(other.zones)
        both = self._with({j: (other.kinds[j], zones.get(j)) for j in self._empty})
        sketch = both.levels
        if other.levels is not None:
            sketch = levels.joined(both._sketch(both), both._sketch(other))
        wide = tuple(sorted({*self.wide, *other.wide}))
        both = both._with_words(other.words, [j for j in other.words if j in other.declared])
        return replace(both, wide=wide, outputs=self.outputs or other.outputs, levels=sketch)

    @property
    def spell(self) -> Spell:
        """The text that a Python value stands for as a category."""
        return printed if self.version == 1 else text_of

    @cached_property
    def _all_numbers(self) -> bool:
        return set(self.kinds) <= {NUMBER, EMPTY} and not self.wide

    @cached_property
    def _empty(self) -> list[int]:
        return [j for j, kind in enumerate(self.kinds) if kind == EMPTY]

    @cached_property
    def _categories(self) -> np.ndarray:
        return np.array([j for j, kind in enumerate(self.kinds) if kind == CATEGORY], np.int64)

    def _sketch(self, source: "Schema") -> np.ndarray:
        """The sketch of `source`, with a row for each of our category columns."""
        if source.levels is not None and len(source.levels) == len(self._categories):
            return source.levels
        sketch = levels.blank(len(self._categories), len(self.kinds))
        if source.levels is not None:
            sketch = np.full((len(sketch), source.levels.shape[1]), np.inf)
            sketch[np.searchsorted(self._categories, source._categories)] = source.levels
        return sketch

    def _label(self, j: int) -> str:
        return f"Column {j if self.names is None else self.names[j]!r}"

    @contextmanager
    def _naming(self, j: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError) as error:
            problem = str(error)
            if j in self.declared:
                kind = self.kinds[j]
                said = f"is a {kind!r} in column_kinds, but"
                problem = problem.replace(f"held {NOUNS[kind]} before, and now", said)
            raise ValueError(f"{self._label(j)} {problem}.") from None

    def _plain_columns(self, table: Any, positions: Sequence[int]) -> list[Any]:
        columns, absent = [], np.broadcast_to(np.nan, table.shape[:1])
        for j, position in enumerate(positions):
            with self._naming(j):
                raw = absent if position < 0 else raw_column(table, position)
                may_list = j in self.words or (self.finds_words and self.kinds[j] == EMPTY)
                if may_list and words.holds_lists(raw):
                    raw = words.joined_tags(raw)
                columns.append(plain(raw, self.spell))
        return columns

    def _converted(self, columns: list[Any], n_rows: int) -> Reading:
        zones, floats, notes, wide = dict(self.zones), [], [], set(self.wide)
        for j, (column, kind) in enumerate(zip(columns, self.kinds, strict=True)):
            kind = NUMBER if kind == EMPTY else kind
            if kind == CATEGORY and j in self.declared and stored_kind(column) == TIME:
                column = category_texts(column)
            with self._naming(j):
                if j in self.words:
                    words.refuse_long(as_arrow(column))
                values = to_floats(column, kind, zones.get(j), self.spell)
            values, doubt = self._exact(j, column, values, wide)
            floats.append(values)
            notes += [f"{self._label(j)} {doubt}."] if doubt else []
        matrix = stack(floats, n_rows)
        if self.levels is not None:
            new = levels.all_new(self.levels, matrix, self._categories)
            notes += [f"{self._label(j)} {doubts.ALL_NEW}." for j in new if j not in self.words]
        if self.words:
            texts = {j: as_arrow(columns[j]) for j in self.words}
            matrix = with_bags(matrix, words.bags_for(texts, matrix))
        schema = self if len(wide) == len(self.wide) else replace(self, wide=tuple(sorted(wide)))
        return Reading(matrix, schema, tuple(notes))

    def _exact(self, j: int, column: Any, values: Any, wide: set[int]) -> tuple[Any, str | None]:
        """A column's floats with its IDs kept apart, and any doubt of that. Adds to `wide`."""
        kind = self.kinds[j]
        if self.version == 1 or kind == TIME or (kind == NUMBER and j in self.declared):
            return values, None
        if is_float(column):
            rounded = (kind == CATEGORY or j in wide) and is_large(to_numbers(column))
            return values, doubts.ROUNDED if rounded else None
        if kind == CATEGORY:
            decimals = doubts.has_decimal_places(getattr(column, "type", pa.null()))
            return values, doubts.DECIMALS if decimals else None
        if not is_large(values):
            return values, None
        wide.add(j)
        values, merged = distinct_numbers(column, values)
        return values, doubts.MERGED if merged else None

    def _settled(self, columns: list[Any], table: Any, positions: Any = None) -> "Schema":
        found = {}
        for j in self._empty:
            with self._naming(j):
                found[j] = describe(columns[j])
        texts = [j for j in found if found[j][0] == CATEGORY and self.finds_words]
        tags = [j for j in texts if words.holds_lists(raw_column(table, (positions or {j: j})[j]))]
        guessed = [j for j in texts if words.may_hold_words(columns[j])]
        return self._with(found)._with_words(guessed, tags)

    def _with_words(self, guessed: Sequence[int], sure: Sequence[int]) -> "Schema":
        worded, declared = {*self.words, *guessed, *sure}, {*self.declared, *sure}
        if (len(worded), len(declared)) == (len(self.words), len(self.declared)):
            return self
        return replace(self, words=tuple(sorted(worded)), declared=tuple(sorted(declared)))

    def _first_notes(self, columns: Any) -> tuple[str, ...]:
        found = {j: doubts.first_look(columns[j]) for j in self._empty}
        return tuple(f"{self._label(j)} {doubt}." for j, doubt in found.items() if doubt)

    def _settled_numbers(self, matrix: np.ndarray) -> "Schema":
        if not self._empty:
            return self
        filled = ~np.isnan(matrix[:, self._empty]).all(axis=0)
        return self._with(dict.fromkeys(np.compress(filled, self._empty).tolist(), (NUMBER, None)))

    def _with(self, found: dict[int, tuple[str, str | None]]) -> "Schema":
        if all(kind == EMPTY for kind, _ in found.values()):
            return self
        kinds = tuple(found[j][0] if j in found else kind for j, kind in enumerate(self.kinds))
        zones = [(j, zone) for j, (_, zone) in found.items() if zone]
        settled = replace(
            self, kinds=kinds, zones=tuple(sorted([*self.zones, *zones])), levels=None
        )
        return settled.with_levels_of(self)

    def with_levels_of(self, source: "Schema") -> "Schema":
        """`source` has some of this schema's category columns, and no others."""
        return self if source.levels is None else replace(self, levels=self._sketch(source))
