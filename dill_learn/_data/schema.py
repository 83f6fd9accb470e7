"""A model's columns, which decide how any later table is read."""

import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._core.bags import with_bags
from dill_learn._core.units import text_bytes
from dill_learn._data import conversion, doubts, levels, lists, matching, sparse, words
from dill_learn._data.categories import SPELLS, Spell
from dill_learn._data.clues import Clues, clues_of
from dill_learn._data.columns import (
    CATEGORY,
    EMPTY,
    NOUNS,
    NUMBER,
    NUMERIC,
    TAGS,
    TIME,
    VECTOR,
    WORDS,
    as_arrow,
    describe,
    plain,
    stored_kind,
)
from dill_learn._data.frames import column_types, is_sparse, names_of, raw_column
from dill_learn._data.matrix import checked, numeric_matrix, stack
from dill_learn._data.notation import GAP_CODES, PLAIN, Notation, as_written, interned
from dill_learn._data.precision import float_bits, with_precision

_GLANCE = 1000
_OF_BITS = {bits: interned(Notation(bits=bits)) for bits in (16, 32, 64)}
_GAP_CODES = np.array(list(GAP_CODES))


class Reading(NamedTuple):
    """A table as a C-contiguous float64 matrix, the schema it leaves, and what to warn of."""

    matrix: np.ndarray
    schema: "Schema"
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Schema:
    """The matrix's columns: names (None for arrays), and kinds: "number", "category", "tags",
    "time" or "empty". They are the user's columns, the *inputs*, except that a vector is several.

    zones : pairs the position of each zone-aware column with the zone that it is read in.
    declared : the positions of the columns whose kind the user gave.
    wide : the positions of the columns that have held integers beyond 2^53.
    numbered : whether columns without names came from a frame, labelled 0, 1, 2...
    outputs : the names of the targets, if there are several and they came in a frame.
    levels : the sketch of the categories that were learned, as `levels` describes it.
    words : the positions of the columns of tags, and of categories whose words are read too.
    finds_words : whether a column that settles is looked at for words.
    sparse : the width of sparse input that is read as `sparse.py` describes, or 0.
    ordinary : the columns of such input that are read as numbers.
    n_added : how many of the last columns joined the model after its first rows.
    notations : how each column was written.
    vectors : the first position and the width of each vector.
    category_rule : the name in `SPELLS` of the text that a category is hashed by.
    rounds_integers : whether integers beyond 2^53 are rounded, and not told apart.
    sketches_levels : whether `levels` is kept. It must have seen every row.
    undecided : during a call's first read, by position, the clues to what its new columns hold.
    """

    names: tuple[str, ...] | None
    kinds: tuple[str, ...]
    zones: tuple[tuple[int, str], ...] = ()
    declared: tuple[int, ...] = ()
    wide: tuple[int, ...] = ()
    numbered: bool = False
    outputs: tuple[str, ...] | None = None
    levels: np.ndarray | None = field(default=None, compare=False, repr=False)
    words: tuple[int, ...] = ()
    finds_words: bool = False
    sparse: int = 0
    ordinary: tuple[int, ...] = ()
    n_added: int = 0
    notations: tuple[Notation, ...] = field(default=(), repr=False)
    vectors: tuple[tuple[int, int], ...] = ()
    category_rule: str = "tidy"
    rounds_integers: bool = False
    sketches_levels: bool = True
    undecided: dict[int, Clues] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if lacking := len(self.kinds) - len(self.notations):
            object.__setattr__(self, "notations", (*self.notations, *[PLAIN] * lacking))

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
            notations = (_of_type(table.dtype),)
            return cls(None, (CATEGORY,), (), (0,), words=(0,), sparse=width, notations=notations)
        worded = tuple(j for j in given if given[j] in (WORDS, TAGS))
        if worded and not reads_words:
            raise ValueError(f"column_kinds asks for words, but {words.UNREAD}.")
        given |= {j: CATEGORY for j in worded if given[j] == WORDS}
        blank = cls(
            names,
            tuple(given.get(j, EMPTY) for j in range(width)),
            declared=tuple(given),
            numbered=names is None and isinstance(table, pd.DataFrame),
            words=worded,
            finds_words=reads_words,
            notations=tuple(map(_of_type, column_types(table))),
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
            if _has_arrow_values(columns[j]) and _is_undecided(columns[j]):
                columns[j] = np.full(table.shape[0], np.nan)
        for note in blank._first_notes(columns, table):
            warnings.warn(note, stacklevel=4)
        times = [j for j in given if given[j] == stored_kind(columns[j]) == TIME]
        return blank._with({j: (TIME, columns[j].type.tz) for j in times})._settled(columns)

    def read(self, X: Any, *, owner: str = "the model", strict: bool = False) -> Reading:
        """Convert `X`, which is never written to. The matrix may share its memory.

        strict : whether an added or absent column is refused.
        """
        table = checked(sparse.unpacked(X, self.sparse) if self.sparse else X)
        if self.sparse:
            matching.require_width(self.sparse, table, owner)
            return Reading(sparse.read_sparse(table, self.ordinary), self, ())
        if self.input_names is None:
            positions, notes = matching.by_position(self.n_features, self.numbered, table, owner)
        else:
            positions, notes = matching.by_name(self.input_names, table, owner, strict)
        reading = self._as_written(table)._read(table, positions)
        return reading._replace(notes=notes + reading.notes) if notes else reading

    def _read(self, table: Any, positions: matching.Positions) -> Reading:
        if is_sparse(table):
            table = table.toarray()
        quick = self._all_numbers and positions is None
        if quick and (matrix := numeric_matrix(table)) is not None:
            is_first = self._empty and isinstance(table, pd.DataFrame)
            notes = self._first_notes(matrix.T, table) if is_first else ()
            return Reading(self._in_precision(matrix, table), self._settled_numbers(matrix), notes)
        columns = self._plain_columns(table, positions or range(self.n_features))
        schema = self._with_clues(columns)._settled(columns)
        reading = schema._converted(columns, table.shape[0])
        notes = self._first_notes(columns, table, schema.undecided)
        return reading._replace(notes=notes + reading.notes)

    @cached_property
    def starts(self) -> list[int]:
        """The position of each input: of a vector, that of its first component."""
        inner = {j for start, width in self.vectors for j in range(start + 1, start + width)}
        return [j for j in range(len(self.kinds)) if j not in inner]

    @cached_property
    def input_names(self) -> tuple[str, ...] | None:
        if self.names is None or not self.vectors:
            return self.names
        names, vectors = self.names, dict(self.vectors)
        return tuple(
            names[j].removesuffix("[0]") if j in vectors else names[j] for j in self.starts
        )

    def input_of(self, j: int) -> int:
        """The input that a column of the matrix comes from."""
        return bisect_right(self.starts, j) - 1

    @property
    def n_features(self) -> int:
        """The columns of the user's table. The matrix has one for each of `kinds`."""
        return self.sparse or len(self.starts)

    @property
    def first_names(self) -> tuple[str, ...]:
        """Of the inputs that the model began with."""
        return (self.input_names or ())[: self.input_of(len(self.kinds) - self.n_added - 1) + 1]

    @property
    def labels(self) -> list[Any]:
        """What users call each column of the matrix: a name, or a position."""
        if self.sparse:
            return [sparse.SPARSE, *self.ordinary]
        return list(self.names or range(len(self.kinds)))

    def described(self) -> dict[str, str]:
        """Each input's kind, as users name them."""
        kinds = list(self.kinds)
        for j in self.words:
            kinds[j] = WORDS if kinds[j] == CATEGORY else TAGS
        for j, _ in self.vectors:
            kinds[j] = VECTOR
        names = self.labels if self.sparse else self.input_names or range(self.n_features)
        return {str(name): kinds[j] for name, j in zip(names, self.starts, strict=True)}

    def reads_like(self, final: "Schema") -> bool:
        """Whether rows that left this schema would be read alike by the one that a survey chose."""
        if any(clues.unread for clues in self.undecided.values()):
            return False
        if (self.words, self.ordinary, self.vectors) != (
            final.words,
            final.ordinary,
            final.vectors,
        ):
            return False
        return all(
            self.kinds[j] in (EMPTY, final.kinds[j])
            and self.notations[j].mark == final.notations[j].mark
            for j in self.undecided
        )

    def fitting_sparse(self, sample: np.ndarray) -> "Schema":
        """The schema that suits sparse input, given a sample of it as this one has read it."""
        found = sparse.ordinary_columns(sample, self.sparse)
        if found is None:
            return Schema(None, (NUMBER,) * self.sparse, notations=self.notations * self.sparse)
        kinds = (CATEGORY, *[NUMBER] * len(found))
        return replace(self, kinds=kinds, ordinary=found, levels=None) if found else self

    @cached_property
    def nbytes(self) -> int:
        """Names, the sketch, and a few references or positions for each column."""
        names = text_bytes((*(self.names or ()), *(self.outputs or ())))
        return names + 32 * len(self.kinds) + (0 if self.levels is None else self.levels.nbytes)

    def having_learned(self, matrix: np.ndarray) -> "Schema":
        """This schema, with the categories of a matrix that it has read added to its sketch."""
        if not (self.sketches_levels and len(self._categories)):
            return self
        sketch = levels.including(self._sketch(self), matrix, self._categories)
        schema = self if sketch is self.levels else replace(self, levels=sketch)
        codes = np.asarray(matrix)[:, self._unmarked]
        marked = np.isin(codes, _GAP_CODES)
        for c in np.flatnonzero(marked.any(axis=0)):
            j, found = self._unmarked[c], np.unique(codes[marked[:, c], c])
            literal = Notation(literal=tuple(GAP_CODES[code] for code in found))
            schema = schema.with_notation(j, schema.notations[j].including(literal))
        return schema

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
        both = both.with_words(other.words, [j for j in other.words if j in other.declared])
        undecided = dict(self.undecided)
        for j, clues in other.undecided.items():
            undecided[j] = undecided[j] + clues if j in undecided else clues
        return replace(
            both,
            wide=wide,
            outputs=self.outputs or other.outputs,
            levels=sketch,
            notations=self._joined_notations(other),
            undecided=undecided,
        )

    def _joined_notations(self, other: "Schema") -> tuple[Notation, ...]:
        notations = list(self.notations)
        for j, theirs in enumerate(other.notations):
            if theirs is not notations[j]:
                with self.naming(j):
                    notations[j] = notations[j].including(theirs)
        return tuple(notations)

    def with_notation(self, j: int, notation: Notation) -> "Schema":
        if notation == self.notations[j]:
            return self
        notations = (*self.notations[:j], interned(notation), *self.notations[j + 1 :])
        return replace(self, notations=notations)

    def with_kind(self, j: int, kind: str, zone: str | None = None) -> "Schema":
        """For a column that was taken for categories until it was decided."""
        sketch = self.levels
        if sketch is not None and j in self._categories:
            sketch = sketch[self._categories != j]
        return replace(
            self,
            kinds=(*self.kinds[:j], kind, *self.kinds[j + 1 :]),
            zones=tuple(sorted([*self.zones, (j, zone)])) if zone else self.zones,
            words=tuple(k for k in self.words if k != j),
            levels=sketch,
        ).with_notation(j, replace(self.notations[j], literal=()))

    @property
    def spell(self) -> Spell:
        """The text that a Python value stands for as a category."""
        return SPELLS[self.category_rule]

    @cached_property
    def _all_numbers(self) -> bool:
        marked = any(notation.missing for notation in self.notations)
        return set(self.kinds) <= {NUMBER, EMPTY} and not (self.wide or self.vectors or marked)

    @cached_property
    def _bits(self) -> set[int]:
        return {notation.bits for notation in self.notations if notation.bits}

    @cached_property
    def _unmarked(self) -> list[int]:
        """The columns of categories in which a usual mark for a gap, such as NA, is a value."""
        marks = set(GAP_CODES.values())
        return [j for j in self._categories.tolist() if marks - set(self.notations[j].missing)]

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
        at = self.input_of(j)
        return f"Column {at if self.input_names is None else self.input_names[at]!r}"

    @contextmanager
    def naming(self, j: int) -> Iterator[None]:
        """Make a sentence of what is wrong with a column."""
        try:
            yield
        except (ValueError, LookupError) as error:
            problem = str(error)
            if j in self.declared:
                kind = self.kinds[j]
                said = f"is a {kind!r} in column_kinds, but"
                problem = problem.replace(f"held {NOUNS[kind]} before, and now", said)
            raise ValueError(f"{self._label(j)} {problem}.") from None

    def _as_written(self, table: Any) -> "Schema":
        """With the notations of the files that a frame was read from."""
        if not (written := as_written(table)):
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
        columns, absent = [], np.broadcast_to(np.nan, table.shape[:1])
        widths = dict(self.vectors)
        for j, position in zip(self.starts, positions, strict=True):
            with self.naming(j):
                raw = absent if position < 0 else raw_column(table, position)
                column = lists.as_lists(raw) if lists.holds_lists(raw) else plain(raw, self.spell)
                columns += conversion.components(column, widths[j]) if j in widths else [column]
        return columns

    def _with_clues(self, columns: list[Any]) -> "Schema":
        """Lists whose kind is not yet known are replaced, in `columns`, with gaps."""
        found = {}
        for j in {*self._empty, *self.undecided}:
            if _has_arrow_values(columns[j]) and not self._are_tags(j, columns[j]):
                with self.naming(j):
                    found[j] = clues_of(columns[j])
                is_list = lists.is_list(columns[j].type)
                if is_list and self.kinds[j] not in (CATEGORY, TAGS):
                    columns[j] = np.full(len(columns[j]), np.nan)
                    found[j] = replace(found[j], unread=True)
        return replace(self, undecided=self.undecided | found) if found else self

    def _are_tags(self, j: int, column: Any) -> bool:
        return self.kinds[j] == EMPTY and self.finds_words and lists.holds_texts(column)

    def _converted(self, columns: list[Any], n_rows: int) -> Reading:
        zones, floats, notes = dict(self.zones), [], []
        wide, undecided = set(self.wide), dict(self.undecided)
        for j, kind in enumerate(self.kinds):
            kind, declared = NUMBER if kind == EMPTY else kind, j in self.declared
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
        return Reading(matrix, schema, tuple(notes))

    def _in_precision(self, matrix: np.ndarray, table: Any) -> np.ndarray:
        if isinstance(table, np.ndarray) and self._bits <= {float_bits(table.dtype)}:
            return matrix
        columns = defaultdict(list)
        for j, (type_, notation) in enumerate(
            zip(column_types(table), self.notations, strict=True)
        ):
            columns[float_bits(type_), notation.bits].append(j)
        for (given, wanted), own in columns.items():
            if wanted not in (None, given):
                matrix = matrix.copy()
                matrix[:, own] = with_precision(matrix[:, own], given, wanted)
        return matrix

    def _settled(self, columns: list[Any]) -> "Schema":
        found: dict[int, tuple[str, str | None]] = {}
        for j in self._empty:
            with self.naming(j):
                found[j] = (TAGS, None) if self._are_tags(j, columns[j]) else describe(columns[j])
        texts = [j for j in found if found[j][0] == CATEGORY and self.finds_words]
        guessed = [j for j in texts if words.may_hold_words(columns[j])]
        return self._with(found).with_words(guessed, [j for j in found if found[j][0] == TAGS])

    def with_words(self, guessed: Sequence[int], sure: Sequence[int]) -> "Schema":
        worded, declared = {*self.words, *guessed, *sure}, {*self.declared, *sure}
        if (len(worded), len(declared)) == (len(self.words), len(self.declared)):
            return self
        return replace(self, words=tuple(sorted(worded)), declared=tuple(sorted(declared)))

    def _first_notes(
        self, columns: Any, table: Any, undecided: Mapping[int, Clues] | None = None
    ) -> tuple[str, ...]:
        """`read` has given its own notes, and text that fits a spelling will be decided."""
        written, notes = as_written(table), []
        for j in self._empty:
            fits = undecided and j in undecided and undecided[j].evidence
            if fits or (self.names and self.names[j] in written):
                continue
            if doubt := doubts.first_look(columns[j]):
                notes.append(f"{self._label(j)} {doubt}.")
        return tuple(notes)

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
