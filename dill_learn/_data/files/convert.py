"""One column of one part, converted to the type that was settled for it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data import lists
from dill_learn._data.arrays import blanked, cast_all, is_text, on_distinct, only_matching, to_numpy
from dill_learn._data.categories import SPELLS, category_texts, printed
from dill_learn._data.columns import CATEGORY, TIME, plain
from dill_learn._data.notation import PLAIN, Written
from dill_learn._data.numbers import is_large, to_numbers
from dill_learn._data.precision import float_bits, with_precision
from dill_learn._data.sparse import ENTRIES
from dill_learn._data.spelling.amounts import (
    GAPS,
    is_weak_gap,
    normalized,
    parse_numbers,
    without_unit,
)
from dill_learn._data.spelling.trials import PARSERS
from dill_learn._data.times import in_zone

VERBATIM = "verbatim"

_AS_IT_IS = Written(PLAIN)


@dataclass(frozen=True)
class Column:
    """A column of the result, and the user's marks for a gap.

    literal : whether the usual marks, such as NA, are values.
    aliases : pairs texts with what they are read as.
    values : the usual marks that a model has learned as values.
    category_rule : the model's, by which values that are not text are written.
    tags : whether it holds lists, each of which becomes one text, such as "a|b".
    written : what a model is told of how the files had it.
    """

    name: str
    kind: str
    type: pa.DataType
    missing: tuple[str, ...] = ()
    literal: bool = False
    aliases: tuple[tuple[str, str], ...] = ()
    values: tuple[str, ...] = ()
    category_rule: str = "tidy"
    tags: bool = False
    written: Written = _AS_IT_IS

    @property
    def gaps(self) -> tuple[str, ...]:
        usual = () if self.literal else [mark for mark in GAPS if mark not in self.values]
        return (*usual, *self.missing)


def convert(raw: pa.Array, column: Column, spelling: str) -> pa.Array:
    if raw.null_count == len(raw):
        return pa.nulls(len(raw), column.type)
    if column.type == ENTRIES:
        return raw
    if lists.is_list(column.type):
        return _as_lists(raw, column)
    if column.tags:
        raw = lists.tag_texts(
            blanked(raw, column.gaps) if is_text(raw.type) else lists.as_lists(raw)
        )
    if column.kind == CATEGORY:
        return _renamed(_as_text(raw, column, spelling), column.aliases)
    if column.kind == TIME:
        return _as_times(raw, column, spelling)
    numbers = to_numbers(_parsed(raw, column, spelling) if is_text(raw.type) else plain(raw))
    if column.missing:
        marks = to_numpy(parse_numbers(pa.array(column.missing), ".").drop_null())
        marks = with_precision(marks, 64, float_bits(raw.type))
        numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
    if pa.types.is_floating(column.type):
        numbers = with_precision(numbers, float_bits(raw.type), float_bits(column.type))
        return pa.array(numbers.astype(column.type.to_pandas_dtype(), copy=False))
    present = np.isfinite(numbers)
    odd = present & (numbers != np.floor(numbers))
    if odd.any():
        raise ValueError(
            f"the target {column.name!r} is continuous: it holds values such as "
            f"{numbers[odd][0]:g}, which are not classes. Learn it with --task regress."
        )
    if not is_large(numbers[present]):
        return pa.array(numbers, mask=~present).cast(column.type)
    digits = pc.if_else(present, category_texts(raw), None)
    digits = pc.coalesce(
        only_matching(pc.ascii_ltrim(blanked(digits), "+"), r"^-?\d+$"),
        category_texts(pa.array(numbers)),
    )
    return digits.cast(column.type)


def _as_lists(raw: pa.Array, column: Column) -> pa.Array:
    if is_text(raw.type):
        texts = blanked(raw, column.gaps)
        found = None if lists.are_written_lists(texts).false_count else lists.parsed_lists(texts)
    else:
        found = lists.as_lists(raw) if lists.is_list(raw.type) else None
    if found is None or lists.holds_texts(found):
        raise ValueError(
            f"column {column.name!r} does not hold lists of numbers, as in other files."
        )
    return found.cast(column.type, safe=False)


def copied(raw: pa.Array, type_: pa.DataType | None, missing: tuple[str, ...]) -> pa.Array:
    """A column to be copied to the output: as it is, or as `type_`, which loses nothing."""
    if type_ is None or raw.type == type_:
        return raw
    if raw.null_count == len(raw):
        return pa.nulls(len(raw), type_)
    if is_text(type_):
        return as_strings(raw)
    return (blanked(raw, (*GAPS, *missing)) if is_text(raw.type) else raw).cast(type_)


def as_strings(raw: pa.Array) -> pa.Array:
    if pa.types.is_floating(raw.type):
        raw = pc.if_else(pc.is_nan(raw), None, raw)
    try:
        return raw.cast(pa.string())
    except pa.ArrowException:
        return pa.array([None if v is None else str(v) for v in raw.to_pylist()], pa.string())


def _as_text(raw: pa.Array, column: Column, spelling: str) -> pa.Array:
    spell = SPELLS[column.category_rule]
    texts = as_strings(raw) if spell is printed else category_texts(plain(raw), spell)
    texts = texts.cast(pa.string())
    if spelling == VERBATIM:
        return pc.if_else(pc.is_in(texts, pa.array(column.missing, pa.string())), None, texts)
    return normalized(blanked(texts, column.gaps), "NFC")


def _renamed(texts: pa.Array, aliases: tuple[tuple[str, str], ...]) -> pa.Array:
    if not aliases:
        return texts
    old, new = (pa.array(side, texts.type) for side in zip(*aliases, strict=True))
    return pc.coalesce(new.take(pc.index_in(texts, old)), texts)


def _as_times(raw: pa.Array, column: Column, spelling: str) -> pa.Array:
    if not is_text(raw.type):
        return in_zone(plain(raw), column.type.tz)
    if not column.missing and (times := cast_all(raw, column.type)) is not None:
        return times
    return on_distinct(lambda t: in_zone(_parsed(t, column, spelling), column.type.tz), raw)


def _parsed(texts: pa.Array, column: Column, spelling: str) -> pa.Array:
    """Floats, or ISO 8601 texts for times."""

    def slowly(distinct: pa.Array) -> pa.Array:
        parsed = PARSERS[spelling](without_unit(distinct)[0] if spelling in ".," else distinct)
        misfits = distinct.filter(parsed.is_null())
        if len(misfits):
            raise ValueError(
                f"column {column.name!r} has {misfits[0].as_py()!r:.60} among its {column.kind}s."
            )
        return parsed

    quick = spelling == "." and column.kind != TIME
    if quick and not column.missing and (parsed := cast_all(texts, pa.float64())) is not None:
        return parsed
    texts = blanked(texts.cast(pa.string()), column.gaps)
    texts = pc.if_else(is_weak_gap(texts), None, texts)
    parsed = cast_all(texts, pa.float64()) if quick else None
    return on_distinct(slowly, texts) if parsed is None else parsed
