"""One plain column as the floats that a model has learned it by."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data import doubts, lists
from dill_learn._data.categories import Spell, category_texts
from dill_learn._data.columns import CATEGORY, NUMBER, TAGS, TIME, as_arrow, stored_kind, to_floats
from dill_learn._data.notation import Notation
from dill_learn._data.numbers import distinct_numbers, is_float, is_large, to_numbers
from dill_learn._data.precision import float_bits, with_precision
from dill_learn._data.words import texts_of


def components(column: Any, width: int) -> list[np.ndarray]:
    """A plain column, or one of lists, as a column for each component of its vectors."""
    column = as_arrow(column)
    if column.null_count == len(column):
        return [np.full(len(column), np.nan)] * width
    if not (lists.is_list(column.type) or stored_kind(column) == CATEGORY):
        raise ValueError("held vectors before, and now holds single values")
    return list(lists.vectors(column if lists.is_list(column.type) else texts_of(column), width).T)


def with_flags(column: Any, tags: tuple[str, ...]) -> list[Any]:
    """A column of tags as their joined texts, and a column of 0 and 1 for each of `tags`."""
    column = as_arrow(column)
    joined = lists.tag_texts(column if lists.is_list(column.type) else texts_of(column))
    return [joined, *lists.tag_flags(joined, tags)]


def comparable(column: Any, kind: str, declared: bool) -> Any:
    """A plain column, or one of lists, with lists and declared categories as their texts."""
    holds_lists = lists.is_list(getattr(column, "type", None))
    if kind == CATEGORY and holds_lists:
        return lists.tag_texts(column)
    if holds_lists and column.null_count == len(column):
        return np.full(len(column), np.nan)
    if holds_lists:
        raise ValueError(f"held {kind}s before, and now holds nested values ({column.type})")
    if kind == CATEGORY and declared and stored_kind(column) == TIME:
        return category_texts(column)
    return column


def converted(
    column: Any, kind: str, notation: Notation, zone: str | None, spell: Spell
) -> tuple[np.ndarray, Any]:
    """The floats, (n,), and the column that they were made from: its texts may be respelled."""
    if kind in (CATEGORY, TAGS):
        if notation.digits and stored_kind(column) != TIME:
            column = _padded(texts_of(as_arrow(column)), notation.digits)
        codes = to_floats(column, CATEGORY, None, spell)
        return _without(codes, list(notation.missing_codes)) if notation.missing else codes, column
    values = None
    if stored_kind(column) == CATEGORY or (notation.mark, stored_kind(column)) == (
        "serial",
        NUMBER,
    ):
        values = None if notation.mark == "," else _if_plain(column, kind, zone)
        column = column if values is not None else notation.plain_texts(as_arrow(column), kind)
    values = to_floats(column, kind, zone, spell) if values is None else values
    if kind == NUMBER:
        given = float_bits(column.dtype if isinstance(column, np.ndarray) else column.type)
        if notation.missing:
            values = _without(values, with_precision(notation.missing_numbers, 64, given))
        values = with_precision(values, given, notation.bits)
    return values, column


def _padded(texts: pa.Array, digits: int) -> pa.Array:
    if not pc.ascii_is_decimal(texts).false_count:
        return pc.utf8_lpad(texts, digits, "0")
    bare = pc.replace_substring_regex(texts, r"^\s*(\d+)(\.0+)?\s*$", r"\1")
    return pc.if_else(pc.ascii_is_decimal(bare), pc.utf8_lpad(bare, digits, "0"), texts)


def _if_plain(column: Any, kind: str, zone: str | None) -> np.ndarray | None:
    try:
        return to_floats(column, kind, zone)
    except ValueError:
        return None


def _without(values: np.ndarray, gaps: Any) -> np.ndarray:
    missing = np.isin(values, gaps)
    return np.where(missing, np.nan, values) if missing.any() else values


class Exact(NamedTuple):
    """A column's floats with its IDs kept apart, whether it has such IDs, and any doubt."""

    values: np.ndarray
    wide: bool = False
    doubt: str | None = None


def exact(column: Any, values: np.ndarray, kind: str, was_wide: bool) -> Exact:
    if is_float(column):
        rounded = (kind == CATEGORY or was_wide) and is_large(to_numbers(column))
        return Exact(values, doubt=doubts.ROUNDED if rounded else None)
    if kind == CATEGORY:
        decimals = doubts.has_decimal_places(getattr(column, "type", pa.null()))
        return Exact(values, doubt=doubts.DECIMALS if decimals else None)
    if not is_large(values):
        return Exact(values)
    values, merged = distinct_numbers(column, values)
    return Exact(values, True, doubts.MERGED if merged else None)
