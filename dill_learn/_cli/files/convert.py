"""One column of one part, converted to the kind that was settled for it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._cli.files import dates, values
from dill_learn._cli.files.base import BOOLEAN, INTEGER, NUMBER, TEXT, TIME
from dill_learn._cli.files.evidence import PARSERS
from dill_learn._data.columns import plain, to_floats

VERBATIM = "verbatim"


@dataclass(frozen=True)
class Column:
    """A column of the result: its kind, its time zone, and the user's marks for a gap.

    In a `literal` column the usual marks, such as NA, are values. `aliases` pairs
    texts with what they are read as.
    """

    name: str
    kind: str
    zone: str | None = None
    missing: tuple[str, ...] = ()
    literal: bool = False
    aliases: tuple[tuple[str, str], ...] = ()

    @property
    def gaps(self) -> tuple[str, ...]:
        return self.missing if self.literal else (*values.GAPS, *self.missing)

    @property
    def type(self) -> pa.DataType:
        types = {NUMBER: pa.float64(), INTEGER: pa.int64(), BOOLEAN: pa.bool_()}
        return (types | {TIME: pa.timestamp("us", self.zone)}).get(self.kind, pa.string())


def convert(raw: pa.Array, column: Column, spelling: str) -> pa.Array:
    if raw.null_count == len(raw):
        return pa.nulls(len(raw), column.type)
    if pa.types.is_dictionary(raw.type):
        raw = raw.dictionary_decode()
    if column.kind == TEXT:
        return _renamed(_as_text(raw, column, spelling), column.aliases)
    if values.is_text(raw.type):
        zoned = column.zone is not None and dates.has_zone(raw)
        raw = _parsed(raw.cast(pa.string()), column, spelling)
        raw = raw.cast(pa.timestamp("us", "UTC")) if zoned else raw
    if column.kind == TIME:
        return _as_time(raw, column)
    if column.kind == INTEGER and pa.types.is_integer(raw.type):
        return raw.cast(pa.int64())
    numbers = _as_numbers(raw, column)
    if column.kind == NUMBER:
        return pa.array(numbers)
    present = np.isfinite(numbers)
    if column.kind == INTEGER and (odd := present & (numbers != np.floor(numbers))).any():
        raise ValueError(
            f"the target {column.name!r} is continuous: it holds values such as "
            f"{numbers[odd][0]:g}, which are not classes. Learn it with --task regress."
        )
    return pa.array(numbers, mask=~present).cast(column.type)


def copied(raw: pa.Array, type_: pa.DataType | None, missing: tuple[str, ...]) -> pa.Array:
    """A column to be copied to the output: as it is, or as `type_`, which loses nothing."""
    if pa.types.is_dictionary(raw.type):
        raw = raw.dictionary_decode()
    if type_ is None or raw.type == type_:
        return raw
    if raw.null_count == len(raw):
        return pa.nulls(len(raw), type_)
    if values.is_text(type_):
        return as_strings(raw)
    return (
        values.blanked(raw, (*values.GAPS, *missing)) if values.is_text(raw.type) else raw
    ).cast(type_)


def as_strings(raw: pa.Array) -> pa.Array:
    if pa.types.is_floating(raw.type):
        raw = pc.if_else(pc.is_nan(raw), None, raw)
    try:
        return raw.cast(pa.string())
    except pa.ArrowException:
        return pa.array([None if v is None else str(v) for v in raw.to_pylist()], pa.string())


def _as_text(raw: pa.Array, column: Column, spelling: str) -> pa.Array:
    texts = as_strings(raw)
    if spelling == VERBATIM:
        return pc.if_else(pc.is_in(texts, pa.array(column.missing, pa.string())), None, texts)
    return values.normalized(values.blanked(texts, column.gaps), "NFC")


def _renamed(texts: pa.Array, aliases: tuple[tuple[str, str], ...]) -> pa.Array:
    if not aliases:
        return texts
    old, new = (pa.array(side, texts.type) for side in zip(*aliases, strict=True))
    return pc.coalesce(new.take(pc.index_in(texts, old)), texts)


def _as_numbers(raw: pa.Array, column: Column) -> np.ndarray:
    numbers = to_floats(plain(raw), NUMBER, None)
    if not column.missing:
        return numbers
    marks = values.parse_numbers(pa.array(column.missing), ".").drop_null()
    return np.where(np.isin(numbers, marks), np.nan, numbers)


def _as_time(raw: pa.Array, column: Column) -> pa.Array:
    zone = getattr(raw.type, "tz", None)
    times = raw.cast(pa.timestamp("us", zone), safe=False)
    if column.zone and not zone:
        times = pc.assume_timezone(times, column.zone, ambiguous="earliest", nonexistent="latest")
    return times.cast(column.type)


def _parsed(texts: pa.Array, column: Column, spelling: str) -> pa.Array:
    def quickly(texts: pa.Array) -> pa.Array | None:
        if column.kind == TIME:
            return dates.iso_times(texts)
        return values.cast_all(texts, column.type) if spelling == "." else None

    def slowly(distinct: pa.Array) -> pa.Array:
        given = values.without_unit(distinct)[0] if spelling in ".," else distinct
        parsed = PARSERS[spelling](given)
        if parsed.null_count:
            misfit = distinct.filter(parsed.is_null())[0].as_py()
            raise ValueError(f"column {column.name!r} has {misfit!r:.60} among its {column.kind}s.")
        return parsed

    if not column.missing and (parsed := quickly(texts)) is not None:
        return parsed
    texts = values.blanked(texts, column.gaps)
    texts = pc.if_else(values.is_weak_gap(texts), None, texts)
    parsed = quickly(texts)
    return values.on_distinct(slowly, texts) if parsed is None else parsed
