"""Reading a table by a model's columns, as the matrix that kernels take."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._core.bags import with_bags
from dill_learn._data import conversion, doubts, levels, lists, matching, sparse, words
from dill_learn._data.clues import Clues, clues_of
from dill_learn._data.columns import (
    CATEGORY,
    EMPTY,
    NUMBER,
    NUMERIC,
    TAGS,
    TIME,
    WORDS,
    as_arrow,
    describe,
    plain,
    stored_kind,
)
from dill_learn._data.facts import ColumnFacts
from dill_learn._data.frames import column_types, is_sparse, names_of, raw_column
from dill_learn._data.matrix import checked, numeric_matrix, stack
from dill_learn._data.notation import Notation, as_written, interned
from dill_learn._data.precision import float_bits, with_precision

_GLANCE = 1000
_JOINED = Notation(mark=words.BAR)
_OF_BITS = {bits: interned(Notation(bits=bits)) for bits in (16, 32, 64)}


class MatrixReading(NamedTuple):
    """A table as a C-contiguous float64 matrix, the schema it leaves, and what to warn of."""

    matrix: np.ndarray
    schema: "Schema"
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Schema(ColumnFacts):
    """A model's columns, which decide how any later table is read."""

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
            entries = (_of_type(table.dtype),)
            return cls(None, (CATEGORY,), (), (0,), words=(0,), sparse=width, notations=entries)
        worded = tuple(j for j in given if given[j] in (WORDS, TAGS))
        if worded and not reads_words:
            raise ValueError(f"column_kinds asks for words, but {words.UNREAD}.")
        notations = list(map(_of_type, column_types(table)))
        for j in worded:
            notations[j] = _JOINED if given[j] == TAGS else notations[j]
            given[j] = CATEGORY
        blank = cls(
            names,
            tuple(given.get(j, EMPTY) for j in range(width)),
            declared=tuple(given),
            numbered=names is None and isinstance(table, pd.DataFrame),
            words=worded,
            finds_words=reads_words,
            notations=tuple(notations),
            undecided=dict.fromkeys(given, Clues()),
        )._as_written(table)
        if is_sparse(table):
            return blank._with(dict.fromkeys(blank._empty, (NUMBER, None)))
        if isinstance(table, np.ndarray) and table.dtype.kind in NUMERIC:
            filled = np.isfinite(table[:1]).any(axis=0)
            filled = filled if filled.all() else np.isfinite(table).any(axis=0)
            return blank._with({j: (NUMBER, None) for j in blank._empty if np.ravel(filled)[j]})
        columns = blank._plain_columns(table, range(width))
        for j in blank._empty:  # These wait for the clues of all rows.
            if _has_arrow_values(columns[j]) and (blank._joined(j) or _is_undecided(columns[j])):
                columns[j] = np.full(table.shape[0], np.nan)
        times = [j for j in given if given[j] == stored_kind(columns[j]) == TIME]
        schema = blank._with({j: (TIME, columns[j].type.tz) for j in times})._settled(columns)
        for note in blank._first_notes(columns, table, schema):
            warnings.warn(note, stacklevel=4)
        return schema

    def read(self, X: Any, *, owner: str = "the model", strict: bool = False) -> MatrixReading:
        """Convert `X`, which is never written to. The matrix may share its memory.

        strict : whether an added or absent column is refused.
        """
        table = checked(sparse.unpacked(X, self.sparse) if self.sparse else X)
        if self.sparse:
            matching.require_width(self.sparse, table, owner)
            return MatrixReading(sparse.read_sparse(table, self.ordinary), self, ())
        if self.input_names is None:
            positions, notes = matching.by_position(self.n_features, self.numbered, table, owner)
        else:
            positions, notes = matching.by_name(self.input_names, table, owner, strict)
        reading = self._as_written(table)._read(table, positions)
        return reading._replace(notes=notes + reading.notes) if notes else reading

    def _read(self, table: Any, positions: matching.Positions) -> MatrixReading:
        if is_sparse(table):
            table = table.toarray()
        quick = self._all_numbers and positions is None
        if quick and (matrix := numeric_matrix(table)) is not None:
            is_first = self._empty and isinstance(table, pd.DataFrame)
            notes = self._first_notes(matrix.T, table, self) if is_first else ()
            return MatrixReading(
                self._in_precision(matrix, table), self._settled_numbers(matrix), notes
            )
        columns = self._plain_columns(table, positions or range(self.n_features))
        schema = self._with_clues(columns)._settled(columns)
        reading = schema._converted(columns, table.shape[0])
        notes = self._first_notes(columns, table, schema)
        return reading._replace(notes=notes + reading.notes)

    def fitting_sparse(self, sample: np.ndarray) -> "Schema":
        """The schema that suits sparse input, given a sample of it as this one has read it."""
        found = sparse.ordinary_columns(sample, self.sparse)
        if found is None:
            return Schema(None, (NUMBER,) * self.sparse, notations=self.notations * self.sparse)
        kinds = (CATEGORY, *[NUMBER] * len(found))
        return replace(self, kinds=kinds, ordinary=found, levels=None) if found else self

    @cached_property
    def _all_numbers(self) -> bool:
        marked = any(notation.missing for notation in self.notations)
        return set(self.kinds) <= {NUMBER, EMPTY} and not (self.wide or self.vectors or marked)

    @cached_property
    def _bits(self) -> set[int]:
        return {notation.bits for notation in self.notations if notation.bits}

    def _as_written(self, table: Any) -> "Schema":
        """With the notations of the files that a frame was read from."""
        written = as_written(table)
        if not written:
            return self
        notations = list(self.notations)
        for j, name in enumerate(self.names or ()):
            if name in written:
                has_learned = self.kinds[j] != EMPTY and j not in self.undecided
                with self.naming(j):
                    notations[j] = written[name].added_to(notations[j], has_learned)
        return (
            self
            if tuple(notations) == self.notations
            else replace(self, notations=tuple(notations))
        )

    def _plain_columns(self, table: Any, positions: Sequence[int]) -> list[Any]:
        """One for each of `kinds`: a plain column, or one of lists."""
        columns: list[Any] = []
        absent = np.broadcast_to(np.nan, table.shape[:1])
        widths, tags = dict(self.vectors), dict(self.tags)
        for j, position in zip(self.starts, positions, strict=True):
            with self.naming(j):
                raw = absent if position < 0 else raw_column(table, position)
                column = lists.as_lists(raw) if lists.holds_lists(raw) else plain(raw, self.spell)
                if j in widths:
                    columns += conversion.components(column, widths[j])
                elif j in tags:
                    columns += conversion.with_flags(column, tags[j])
                else:
                    columns.append(column)
        return columns

    def _with_clues(self, columns: list[Any]) -> "Schema":
        """Lists whose kind is not yet known are replaced, in `columns`, with gaps."""
        found = {}
        for j in {*self._empty, *self.undecided}:
            if _has_arrow_values(columns[j]):
                with self.naming(j):
                    found[j] = clues_of(columns[j], self._joined(j))
                is_list = lists.is_list(columns[j].type)
                if is_list and self.kinds[j] != CATEGORY:
                    columns[j] = np.full(len(columns[j]), np.nan)
                    found[j] = replace(found[j], unread=True)
        return replace(self, undecided=self.undecided | found) if found else self

    def _joined(self, j: int) -> bool:
        return self.notations[j].mark == words.BAR

    def _converted(self, columns: list[Any], n_rows: int) -> MatrixReading:
        zones, floats, notes = dict(self.zones), [], []
        wide, undecided = set(self.wide), dict(self.undecided)
        for j, kind in enumerate(self.kinds):
            kind = NUMBER if kind == EMPTY else kind
            declared = j in self.declared
            with self.naming(j):
                column = conversion.comparable(columns[j], kind, declared)
                if j in self.words:
                    words.refuse_long(as_arrow(column))
                try:
                    values, columns[j] = conversion.converted(
                        column, kind, self.notations[j], zones.get(j), self.spell
                    )
                except ValueError:
                    if not (j in undecided and undecided[j].count and undecided[j].evidence):
                        raise
                    # It takes the other parts to know its unit or its mark.
                    values = columns[j] = np.full(n_rows, np.nan)
                    undecided[j] = replace(undecided[j], unread=True)
            if not self.rounds_integers and (kind == CATEGORY or (kind == NUMBER and not declared)):
                values, is_wide, doubt = conversion.exact(columns[j], values, kind, j in wide)
                wide |= {j} if is_wide else set()
                notes += [f"{self._label(j)} {doubt}."] if doubt else []
            floats.append(values)
        matrix = stack(floats, n_rows)
        if self.levels is not None:
            new = levels.all_new(self.levels, matrix, self._categories)
            notes += [f"{self._label(j)} {doubts.ALL_NEW}." for j in new if j not in self.words]
        if self.words:
            texts = {j: as_arrow(columns[j]) for j in self.words}
            matrix = with_bags(matrix, words.bags_for(texts, matrix))
        schema = self
        if len(wide) > len(self.wide) or undecided:
            schema = replace(self, wide=tuple(sorted(wide)), undecided=undecided)
        return MatrixReading(matrix, schema, tuple(notes))

    def _in_precision(self, matrix: np.ndarray, table: Any) -> np.ndarray:
        if isinstance(table, np.ndarray) and self._bits <= {float_bits(table.dtype)}:
            return matrix
        columns = defaultdict(list)
        for j, (type_, notation) in enumerate(
            zip(column_types(table), self.notations, strict=True)
        ):
            columns[float_bits(type_), notation.bits].append(j)
        for (given, wanted), positions in columns.items():
            if wanted not in (None, given):
                matrix = matrix.copy()
                matrix[:, positions] = with_precision(matrix[:, positions], given, wanted)
        return matrix

    def _settled(self, columns: list[Any]) -> "Schema":
        found: dict[int, tuple[str, str | None]] = {}
        for j in self._empty:
            with self.naming(j):
                found[j] = describe(columns[j])
        texts = [j for j in found if found[j][0] == CATEGORY and self.finds_words]
        guessed = [j for j in texts if words.may_hold_words(columns[j])]
        return self._with(found).with_words(guessed, [])

    def _first_notes(self, columns: Any, table: Any, settled: "Schema") -> tuple[str, ...]:
        """Doubts on the columns whose kinds these values have `settled`.

        There is none on text that is read as times, that fits a spelling and so is still to be
        decided, or that comes from files, whose reader has given its notes.
        """
        written, notes = as_written(table), []
        for j in self._empty:
            fits = j in settled.undecided and settled.undecided[j].evidence
            if settled.kinds[j] == TIME or fits or (self.names and self.names[j] in written):
                continue
            doubt = doubts.first_look(columns[j])
            if doubt:
                notes.append(f"{self._label(j)} {doubt}.")
        return tuple(notes)

    def _settled_numbers(self, matrix: np.ndarray) -> "Schema":
        if not self._empty:
            return self
        filled = ~np.isnan(matrix[:, self._empty]).all(axis=0)
        return self._with(dict.fromkeys(np.compress(filled, self._empty).tolist(), (NUMBER, None)))


def _of_type(type_: Any) -> Notation:
    return _OF_BITS[float_bits(type_)]


def _has_arrow_values(column: Any) -> bool:
    return not isinstance(column, np.ndarray) and column.null_count < len(column)


def _is_undecided(column: pa.Array) -> bool:
    """Whether a first table's column may be more than its type says."""
    if lists.is_list(column.type):
        return True
    if stored_kind(column) != CATEGORY:
        return False
    try:
        return clues_of(column[:_GLANCE]).lead_somewhere and describe(column)[0] == CATEGORY
    except ValueError:  # Reading will name the column.
        return True
