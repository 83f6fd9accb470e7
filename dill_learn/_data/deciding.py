"""The kinds of a call's new columns of text and lists, from the clues of all its rows."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dill_learn._data import matching, words
from dill_learn._data.clues import SHORT_SCALE, Clues
from dill_learn._data.columns import CATEGORY, NUMBER, TAGS, TIME
from dill_learn._data.constraints import keeping_order
from dill_learn._data.matrix import MAX_COLUMNS
from dill_learn._data.notation import PLAIN, Notation, interned
from dill_learn._data.schema import Schema
from dill_learn._data.spelling.evidence import Evidence
from dill_learn._data.spelling.trials import SPELLINGS, usual_mark

_BARRED_SHARE = 0.25
_MOST_FLAGS, _LEAST_ROWS = 64, 10  # Of the tags that get a column, and of the rows that have one.
_COVERED_SHARE = 0.9


def decided(schema: Schema, n_fixed: int = 0) -> Schema:
    """The schema to read by from now on. The first `n_fixed` columns are a plan's, and stay put."""
    if not schema.undecided:
        return keeping_order(schema)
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
                schema = _as_tags(schema, j, clues, n_fixed) if schema.finds_words else schema
            elif clues.unread and clues.n_lists:
                raise ValueError("holds lists in one part of the data, and other values in another")
            elif clues.evidence and clues.evidence.count and not _is_declared_text(schema, j):
                schema = _of_texts(schema, j, clues, clues.evidence)
    return keeping_order(schema)


def schema_of(table: Any, column_kinds: Any = None) -> Schema:
    """The schema of a model that has seen just this table."""
    return decided(Schema.of(table, column_kinds).read(table).schema)


def _is_declared_text(schema: Schema, j: int) -> bool:
    return j in schema.declared and schema.kinds[j] == CATEGORY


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
    one_length = len(clues.lengths) == 1 and (fractions or max(clues.lengths) > 1)
    if numeric and declared != CATEGORY and (one_length or declared == NUMBER):
        return _as_vectors(schema, j, clues, n_fixed)
    if fractions and declared != CATEGORY:
        raise ValueError(_uneven(clues))
    if declared in (NUMBER, TIME):
        raise ValueError(f"is a {declared!r} in column_kinds, but holds tags")
    if schema.finds_words:
        return _as_tags(schema, j, clues, n_fixed)
    if clues.unread:
        raise ValueError(f"holds nested values, which are tags, but {words.UNREAD}")
    return schema


def _uneven(clues: Clues) -> str:
    lengths = " and ".join(map(str, sorted(clues.lengths)[:2]))
    return f"holds lists of {lengths} numbers, and vectors must all have one length"


def _as_tags(schema: Schema, j: int, clues: Clues, n_fixed: int) -> Schema:
    """Cells for words learn what each tag adds. A column for each common one lets it interact too.

    Where those columns say nearly all, the set of tags is not a category as well: a model would
    lean on that, and be lost on a new combination.
    """
    counts = [(-n, tag) for tag, n in clues.tags.items() if tag and n >= _LEAST_ROWS]
    room = 0 if j < n_fixed else min(_MOST_FLAGS, MAX_COLUMNS - len(schema.kinds))
    flagged = tuple(sorted(tag for _, tag in sorted(counts)[:room]))
    covered = sum(clues.tags[tag] for tag in flagged) > _COVERED_SHARE * clues.tags.total()
    schema = schema.with_kind(j, TAGS if covered else CATEGORY).with_words([], [j])
    schema = _with_columns_after(schema, j, flagged, PLAIN)
    return replace(schema, tags=tuple(sorted([*schema.tags, (j, flagged)])))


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
    notation = interned(replace(schema.notations[j], missing=(), literal=(), bits=clues.bits))
    schema = schema.with_kind(j, NUMBER).with_notation(j, notation)
    schema = _with_columns_after(schema, j, range(1, width), notation)
    names = schema.names and (*schema.names[:j], f"{schema.names[j]}[0]", *schema.names[j + 1 :])
    matching.refuse_duplicates(names or ())
    declared = {*schema.declared, *(range(j, j + width) if j in schema.declared else ())}
    vectors = tuple(sorted([*schema.vectors, (j, width)]))
    return replace(schema, names=names, declared=tuple(sorted(declared)), vectors=vectors)


def _with_columns_after(
    schema: Schema, j: int, labels: Sequence[Any], notation: Notation
) -> Schema:
    """With a column of numbers, named `name[label]`, for each label."""

    def inserted(values: tuple, new: list) -> tuple:
        return (*values[: j + 1], *new, *values[j + 1 :])

    def moved(k: int) -> int:
        return k + len(labels) if k > j else k

    names = schema.names
    if names is not None:
        names = inserted(names, [f"{names[j]}[{label}]" for label in labels])
    is_added = j >= len(schema.kinds) - schema.n_added
    return replace(
        schema,
        names=names,
        kinds=inserted(schema.kinds, [NUMBER] * len(labels)),
        notations=inserted(schema.notations, [notation] * len(labels)),
        vectors=tuple((moved(k), width) for k, width in schema.vectors),
        tags=tuple((moved(k), flagged) for k, flagged in schema.tags),
        zones=tuple((moved(k), zone) for k, zone in schema.zones),
        declared=tuple(map(moved, schema.declared)),
        wide=tuple(map(moved, schema.wide)),
        words=tuple(map(moved, schema.words)),
        n_added=schema.n_added + (len(labels) if is_added else 0),
    )
