"""What a model knows of its columns. `schema.py` reads tables by it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dill_learn._core.units import text_bytes
from dill_learn._data import levels, sparse
from dill_learn._data.categories import SPELLS, Spell
from dill_learn._data.clues import Clues
from dill_learn._data.columns import (
    CATEGORY,
    EMPTY,
    NOUNS,
    TAGS,
    VECTOR,
    WORDS,
)
from dill_learn._data.notation import GAP_CODES, PLAIN, Notation, Written, interned

_GAP_CODES = np.array(list(GAP_CODES))


@dataclass(frozen=True)
class ColumnFacts:
    """The matrix's columns: names (None for arrays), and kinds: "number", "category", "tags",
    "time" or "empty". They are the user's columns, the *inputs*, except that a vector or a
    column of tags is several.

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
    target_unit : that of a target which came from a file, as in `Notation`.
    vectors : the first position and the width of each vector.
    tags : the position of each column of tags, and its common tags, each of which has a column of
        0 and 1 after it. The column is of the kind "category" unless those cover most of its tags.
    category_rule : the name in `SPELLS` of the text that a category is hashed by.
    rounds_integers : whether integers beyond 2^53 are rounded, and not told apart.
    sketches_levels : whether `levels` is kept. It must have seen every row.
    monotonic : pairs the position of each constrained input with its direction, 1 or -1.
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
    target_unit: str | None = None
    vectors: tuple[tuple[int, int], ...] = ()
    tags: tuple[tuple[int, tuple[str, ...]], ...] = ()
    category_rule: str = "tidy"
    rounds_integers: bool = False
    sketches_levels: bool = True
    monotonic: tuple[tuple[int, int], ...] = ()
    undecided: dict[int, Clues] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        lacking = len(self.kinds) - len(self.notations)
        if lacking:
            object.__setattr__(self, "notations", (*self.notations, *[PLAIN] * lacking))

    @cached_property
    def starts(self) -> list[int]:
        """The position of each input: of a vector, that of its first component."""
        inner = {j for start, width in self.vectors for j in range(start + 1, start + width)}
        inner |= {start + 1 + k for start, flagged in self.tags for k in range(len(flagged))}
        return [j for j in range(len(self.kinds)) if j not in inner]

    @cached_property
    def input_names(self) -> tuple[str, ...] | None:
        if self.names is None or not (self.vectors or self.tags):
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
            kinds[j] = WORDS
        for j, _ in self.tags:
            kinds[j] = TAGS
        for j, _ in self.vectors:
            kinds[j] = VECTOR
        names = self.labels if self.sparse else self.input_names or range(self.n_features)
        return {str(name): kinds[j] for name, j in zip(names, self.starts, strict=True)}

    def reads_like(self, final: "ColumnFacts") -> bool:
        """Whether rows that left this schema would be read alike by the one that a survey chose."""
        if any(clues.unread for clues in self.undecided.values()):
            return False
        fields = ("words", "ordinary", "vectors", "tags")
        if any(getattr(self, name) != getattr(final, name) for name in fields):
            return False
        return all(
            self.kinds[j] in (EMPTY, final.kinds[j])
            and self.notations[j].mark == final.notations[j].mark
            for j in self.undecided
        )

    @cached_property
    def nbytes(self) -> int:
        """Names, the sketch, and a few references or positions for each column."""
        names = text_bytes((*(self.names or ()), *(self.outputs or ())))
        return names + 32 * len(self.kinds) + (0 if self.levels is None else self.levels.nbytes)

    def having_learned(self, matrix: np.ndarray) -> Self:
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

    def union(self, other: Self) -> Self:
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
            target_unit=self.with_target(Written(Notation(other.target_unit))).target_unit,
            undecided=undecided,
        )

    def _joined_notations(self, other: "ColumnFacts") -> tuple[Notation, ...]:
        notations = list(self.notations)
        for j, theirs in enumerate(other.notations):
            if theirs is not notations[j]:
                with self.naming(j):
                    notations[j] = notations[j].including(theirs)
        return tuple(notations)

    def with_target(self, written: Written | None) -> Self:
        """With the unit of a target that came from files. Raises ValueError for another."""
        if written is None or written.notation.unit in (None, self.target_unit):
            return self
        try:
            unit = written.added_to(Notation(self.target_unit), has_learned=True).unit
        except ValueError as error:
            raise ValueError(f"The target {error}.") from None
        return replace(self, target_unit=unit)

    def with_notation(self, j: int, notation: Notation) -> Self:
        if notation == self.notations[j]:
            return self
        notations = (*self.notations[:j], interned(notation), *self.notations[j + 1 :])
        return replace(self, notations=notations)

    def with_kind(self, j: int, kind: str, zone: str | None = None) -> Self:
        """For a column that was left empty, or taken for categories, until it was decided."""
        if self.kinds[j] in (EMPTY, kind):
            return self._with({j: (kind, zone)}) if self.kinds[j] == EMPTY else self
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

    def _sketch(self, source: "ColumnFacts") -> np.ndarray:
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
            if j in self.declared and self.input_of(j) not in dict(self.monotonic):
                kind = self.kinds[j]
                said = f"is a {kind!r} in column_kinds, but"
                problem = problem.replace(f"held {NOUNS[kind]} before, and now", said)
            raise ValueError(f"{self._label(j)} {problem}.") from None

    def with_words(self, guessed: Sequence[int], sure: Sequence[int]) -> Self:
        worded, declared = {*self.words, *guessed, *sure}, {*self.declared, *sure}
        if (len(worded), len(declared)) == (len(self.words), len(self.declared)):
            return self
        return replace(self, words=tuple(sorted(worded)), declared=tuple(sorted(declared)))

    def _with(self, found: dict[int, tuple[str, str | None]]) -> Self:
        if all(kind == EMPTY for kind, _ in found.values()):
            return self
        kinds = tuple(found[j][0] if j in found else kind for j, kind in enumerate(self.kinds))
        zones = [(j, zone) for j, (_, zone) in found.items() if zone]
        settled = replace(
            self, kinds=kinds, zones=tuple(sorted([*self.zones, *zones])), levels=None
        )
        return settled.with_levels_of(self)

    def with_levels_of(self, source: "ColumnFacts") -> Self:
        """`source` has some of this schema's category columns, and no others."""
        return self if source.levels is None else replace(self, levels=self._sketch(source))
