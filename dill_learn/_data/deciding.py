"""The kinds of a call's new columns of text and lists, from the clues of all its rows."""

import unicodedata
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dill_learn._data import matching, words
from dill_learn._data.clues import SHORT_SCALE, Clues
from dill_learn._data.columns import CATEGORY, NUMBER, TAGS, TIME
from dill_learn._data.matrix import MAX_COLUMNS
from dill_learn._data.notation import Notation, interned
from dill_learn._data.schema import Schema
from dill_learn._data.spelling.evidence import Evidence
from dill_learn._data.spelling.trials import SPELLINGS, usual_mark

_BARRED_SHARE = 0.25


def decided(schema: Schema, n_fixed: int = 0) -> Schema:
    """The schema to read by from now on. The first `n_fixed` columns are a plan's, and stay put."""
    if not schema.undecided:
        return schema
    undecided, schema = schema.undecided, replace(schema, undecided={})
    for j in sorted(undecided, reverse=True):  # A vector moves the columns after it.
        clues = undecided[j]
        with schema.naming(j):
            if clues.padded and clues.width and schema.kinds[j] == CATEGORY:
                schema = schema.with_notation(j, replace(schema.notations[j], digits=clues.width))
            elif _is_declared_text(schema, j) and j not in schema.words:
                continue
            elif clues.count and clues.n_lists == clues.count:
                schema = _of_lists(schema, j, clues, n_fixed)
            elif clues.n_barred > _BARRED_SHARE * clues.count:
                schema = _as_tags(schema, j) if schema.finds_words else schema
            elif clues.unread and clues.n_lists:
                raise ValueError("holds lists in one part of the data, and other values in another")
            elif clues.evidence and clues.evidence.count and not _is_declared_text(schema, j):
                schema = _of_texts(schema, j, clues, clues.evidence)
    return schema


def schema_of(table: Any, column_kinds: Any = None) -> Schema:
    """The schema of a model that has seen just this table."""
    return decided(Schema.of(table, column_kinds).read(table).schema)


def _is_declared_text(schema: Schema, j: int) -> bool:
    return j in schema.declared and schema.kinds[j] in (CATEGORY, TAGS)


def _of_texts(schema: Schema, j: int, clues: Clues, evidence: Evidence) -> Schema:
    kind = schema.kinds[j]
    if kind == CATEGORY:
        kind = NUMBER if evidence.spellings(NUMBER) else TIME
        if not (_are_amounts(clues, evidence) if kind == NUMBER else evidence.spellings(TIME)):
            return schema
    unit = max(evidence.units, default="") if kind == NUMBER else ""
    notation = schema.notations[j].including(Notation(unit, _mark(evidence, kind)))
    if j in schema.declared:
        return schema.with_notation(j, notation)
    return schema.with_kind(j, kind, evidence.zone).with_notation(j, notation)


def _are_amounts(clues: Clues, evidence: Evidence) -> bool:
    """Whole numbers alone may well be codes, and a few values with a word a scale: "3 rooms"."""
    units = evidence.units - {""}
    if clues.padded or len(units) > 1:
        return False
    if any(unit == "%" or unicodedata.category(unit[-1]) == "Sc" for unit in units):
        return True
    measured = not evidence.whole or evidence.gaps or evidence.weak_gaps
    return bool(measured) and len(clues.examples) > SHORT_SCALE


def _mark(evidence: Evidence, kind: str) -> str:
    fitting = evidence.spellings(kind)
    if len(fitting) == 1:
        return "" if fitting[0] == "clock" else fitting[0]
    if not fitting or kind not in evidence.unclear:
        return ""
    value = evidence.unclear[kind]
    if usual_mark(kind, value):
        return SPELLINGS[kind][0]
    doubt, function = "the day or the month first", "to_datetime"
    if kind == NUMBER:
        doubt, function = "a decimal mark or a mark between thousands", "to_numeric"
    raise ValueError(
        f"holds text such as {value!r}, which may have {doubt}. Convert it first, as with "
        f'pandas.{function}, or make it a "category" in column_kinds'
    )


def _of_lists(schema: Schema, j: int, clues: Clues, n_fixed: int) -> Schema:
    numeric = clues.items and not any(map(pa.types.is_large_string, clues.items))
    fractions = any(map(pa.types.is_floating, clues.items))
    declared = schema.kinds[j] if j in schema.declared else None
    declared = CATEGORY if declared == TAGS else declared
    one_length = len(clues.lengths) == 1 and (fractions or max(clues.lengths) > 1)
    if numeric and declared != CATEGORY and (one_length or declared == NUMBER):
        return _as_vectors(schema, j, clues, n_fixed)
    if fractions and declared != CATEGORY:
        raise ValueError(_uneven(clues))
    if declared in (NUMBER, TIME):
        raise ValueError(f"is a {declared!r} in column_kinds, but holds tags")
    if schema.finds_words:
        return _as_tags(schema, j)
    if clues.unread:
        raise ValueError(f"holds nested values, which are tags, but {words.UNREAD}")
    return schema


def _uneven(clues: Clues) -> str:
    lengths = " and ".join(map(str, sorted(clues.lengths)[:2]))
    return f"holds lists of {lengths} numbers, and vectors must all have one length"


def _as_tags(schema: Schema, j: int) -> Schema:
    return schema.with_kind(j, TAGS).with_words([], [j])


def _as_vectors(schema: Schema, j: int, clues: Clues, n_fixed: int) -> Schema:
    """The column becomes one for each component, in its place."""
    if len(clues.lengths) > 1:
        raise ValueError(_uneven(clues))
    if j < n_fixed:
        raise ValueError(
            "was empty at first, and now holds vectors, for which the model has no room. Fit "
            "again, or bring them under a new name with schema_changes='learn'"
        )
    (width,) = clues.lengths
    if len(schema.kinds) + width - 1 > MAX_COLUMNS:
        raise ValueError(
            f"holds vectors of {width:,} numbers, and the limit is {MAX_COLUMNS:,} columns in all"
        )
    schema = schema.with_kind(j, NUMBER)

    def spread(values: tuple, own: list) -> tuple:
        return (*values[:j], *own, *values[j + 1 :])

    def moved(k: int) -> int:
        return k + width - 1 if k > j else k

    names = schema.names and spread(schema.names, [f"{schema.names[j]}[{k}]" for k in range(width)])
    matching.refuse_duplicates(names or ())
    notation = interned(replace(schema.notations[j], missing=(), literal=(), bits=clues.bits))
    components = range(j, j + width) if j in schema.declared else ()
    is_added = j >= len(schema.kinds) - schema.n_added
    return replace(
        schema,
        names=names,
        kinds=spread(schema.kinds, [NUMBER] * width),
        notations=spread(schema.notations, [notation] * width),
        vectors=tuple(sorted([(j, width), *((moved(k), own) for k, own in schema.vectors)])),
        zones=tuple((moved(k), zone) for k, zone in schema.zones),
        declared=tuple(sorted({*map(moved, schema.declared), *components})),
        wide=tuple(map(moved, schema.wide)),
        words=tuple(map(moved, schema.words)),
        n_added=schema.n_added + (width - 1 if is_added else 0),
    )
