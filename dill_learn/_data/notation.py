"""How a column was written in training. It belongs to the model, so every road reads it alike."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import blanked, on_distinct, only_matching
from dill_learn._data.categories import category_texts, text_of
from dill_learn._data.columns import NOUNS, NUMBER
from dill_learn._data.spelling.amounts import (
    GAPS,
    is_weak_gap,
    less_unit,
    parse_numbers,
    without_unit,
)
from dill_learn._data.spelling.trials import PARSERS, SPELLINGS, USUAL
from dill_learn._data.text import text_code

#: The key in a frame's `attrs` under which `read` says how its files wrote each column.
ATTRIBUTE = "dill_learn"

_MARKS = {".": "a decimal point", ",": "a decimal comma", "dmy": "the day first"}
_MARKS |= {"mdy": "the month first", "serial": "a spreadsheet's day numbers"}


@dataclass(frozen=True)
class Notation:
    """unit : such as "$" or "kg", or "" for bare numbers. None if it is not known.
    mark : the decimal mark or the order of dates, as `trials` names them, or "" if none was shown.
        It is "|" for lists of tags that `read` has joined.
    missing : the texts that stand for a gap. Among numbers and times the usual ones always do.
    literal : the usual marks for a gap that have been learned as categories.
    digits : of codes with leading zeros, which spreadsheets and pandas drop, how many each has.
    bits : the width of its floats. None takes each float as it comes.
    """

    unit: str | None = ""
    mark: str = ""
    missing: tuple[str, ...] = ()
    literal: tuple[str, ...] = ()
    digits: int = 0
    bits: int | None = 64

    @cached_property
    def missing_numbers(self) -> np.ndarray:
        return parse_numbers(pa.array(self.missing, pa.string()), ".").drop_null().to_numpy()

    @cached_property
    def missing_codes(self) -> frozenset[float]:
        return frozenset(text_code(text_of(mark)) for mark in self.missing)

    def including(self, other: "Notation") -> "Notation":
        """This notation, with what `other` adds. Raises ValueError for another unit."""
        if self.unit and other.unit and self.unit != other.unit:
            raise ValueError(_other_unit(self.unit, other.unit))
        literal = tuple(sorted({*self.literal, *other.literal}))
        missing = tuple(sorted({*self.missing, *other.missing} - set(literal)))
        unit = other.unit if self.unit is None else self.unit or other.unit or ""
        both = replace(
            self, unit=unit, mark=self.mark or other.mark, missing=missing, literal=literal
        )
        return self if both == self else interned(both)

    def plain_texts(self, column: pa.Array, kind: str) -> pa.Array:
        """Numbers or times as text that Arrow reads. One that does not fit is a ValueError."""
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        texts = blanked(category_texts(column).cast(pa.string()), (*GAPS, *self.missing))
        texts = pc.if_else(is_weak_gap(texts), None, texts)
        return on_distinct(lambda distinct: self._parsed(distinct, kind), texts)

    def _parsed(self, texts: pa.Array, kind: str) -> pa.Array:
        """Each text is judged alone, so that no row's meaning depends on the others."""
        bare = less_unit(texts, self.unit or "") if kind == NUMBER else texts
        one, other = (PARSERS[mark](bare).cast(pa.string()) for mark in SPELLINGS[kind][:2])
        if self.mark in SPELLINGS[kind][:2]:
            parsed = one if self.mark == SPELLINGS[kind][0] else other
        else:
            usual = pc.match_substring_regex(bare, USUAL[kind])
            unclear = pc.and_not(pc.not_equal(one, other), usual).fill_null(False)
            parsed = pc.if_else(unclear, None, pc.coalesce(one, other))
        if kind == NUMBER:  # Large integers keep their digits.
            clocks = PARSERS["clock"](texts).cast(pa.string())
            parsed = pc.coalesce(only_matching(bare, r"^-?\d+$"), parsed, clocks)
        elif self.mark == "serial":
            parsed = pc.coalesce(parsed, PARSERS["serial"](texts))
        if parsed.null_count:
            at = pc.index(parsed.is_null(), True).as_py()
            fits_other = one[at].is_valid or other[at].is_valid
            raise ValueError(self._misfit(texts[at : at + 1], kind, fits_other))
        return parsed

    def _misfit(self, text: pa.Array, kind: str, fits_other: bool) -> str:
        problem = f"held {NOUNS[kind]} before, and now holds text such as {text[0].as_py()!r:.60}"
        if fits_other and self.mark in _MARKS:
            return f"{problem}. The model learned them with {_MARKS[self.mark]}"
        if fits_other:
            first, second = (_MARKS[mark] for mark in SPELLINGS[kind][:2])
            return f"{problem}, which may have {first} or {second}. Convert the column first"
        if self.unit and without_unit(text)[1]:
            return f"{problem}. The model learned them in {self.unit!r}"
        return problem


@lru_cache(1024)
def interned(notation: Notation) -> Notation:
    """Equal notations are one object, which is stored and sent once."""
    return notation


PLAIN = interned(Notation())
GAP_CODES = {text_code(mark): mark for mark in GAPS}


def _other_unit(ours: str, theirs: str) -> str:
    ours, theirs = (f"in {unit!r}" if unit else "bare numbers" for unit in (ours, theirs))
    return (
        f"was {ours} before, and is now {theirs}. Convert the file; or in Python, read the column "
        "with text= and convert it"
    )


class Written(NamedTuple):
    """How files wrote a column.

    gaps : the usual marks that were found in it, and made missing values.
    fractions : whether it has bare numbers within 1, as a spreadsheet holds percentages.
    """

    notation: Notation
    gaps: tuple[str, ...] = ()
    fractions: bool = False

    def added_to(self, ours: Notation, has_learned: bool) -> Notation:
        """Raises ValueError if the files were read otherwise than the model's rows."""
        theirs = self.notation
        lost = [mark for mark in self.gaps if mark in ours.literal]
        if lost:
            raise ValueError(
                f"has {lost[0]!r} as a value in the model, and `read` has made it a missing one. "
                "Name the column in its text="
            )
        gained_percent = has_learned and ours.unit == "" and theirs.unit == "%"
        if gained_percent or (ours.unit == "%" and self.fractions):
            raise ValueError(_other_unit(ours.unit or "", theirs.unit or ""))
        return ours.including(theirs)


def as_attribute(columns: Mapping[str, Written]) -> str:
    """As text, since pandas copies `attrs` at each step, and writes them to Parquet as JSON."""
    groups = defaultdict(list)
    for name, written in columns.items():
        groups[written].append(name)
    return json.dumps(
        [[names, astuple(spelling.notation), *spelling[1:]] for spelling, names in groups.items()]
    )


def as_written(table: Any) -> dict[str, Written]:
    """By name, the columns of a frame that came from `read`."""
    text = getattr(table, "attrs", {}).get(ATTRIBUTE)
    return _from_attribute(text) if isinstance(text, str) else {}


@lru_cache(16)
def _from_attribute(text: str) -> dict[str, Written]:
    columns: dict[str, Written] = {}
    for names, (unit, mark, missing, *_), gaps, fractions in json.loads(text):
        notation = interned(replace(PLAIN, unit=unit, mark=mark, missing=tuple(missing)))
        columns |= dict.fromkeys(names, Written(notation, tuple(gaps), fractions))
    return columns
