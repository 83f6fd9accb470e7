"""Which column of a table is which column of a model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dill_learn._data.columns import CATEGORY, NUMBER, TAGS, TIME, WORDS
from dill_learn._data.frames import labels_of, listed, names_of, no_such_column

DECLARABLE = (NUMBER, CATEGORY, TIME, WORDS, TAGS)

#: Where each of a model's columns is in a table: -1 if absent, None if all are in place.
Positions = list[int] | None


def by_name(
    ours: tuple[str, ...], table: Any, owner: str, strict: bool = False
) -> tuple[Positions, tuple[str, ...]]:
    """The positions of a model's named columns, and notes on added and absent ones."""
    names = names_of(table)
    if names is None and isinstance(table, pd.DataFrame):
        numbered = tuple(map(str, table.columns))
        names = numbered if set(ours) <= set(numbered) else None
    if names is None or names == ours:
        require_width(len(ours), table, owner)
        return None, ()
    refuse_duplicates(names)
    found = {name: j for j, name in enumerate(names)}
    positions = [found.pop(name, -1) for name in ours]
    missing = [name for name, j in zip(ours, positions, strict=True) if j < 0]
    if len(missing) == len(ours):
        raise ValueError(
            f"X has none of the columns that {owner} learned from ({listed(missing)}). "
            f"Its columns are {listed(names)}."
        )
    if strict:
        refuse_changes(list(found), missing)
    notes = []
    if found:
        notes.append(f"Columns that {owner} did not learn are ignored: {listed(list(found))}.")
    if missing:
        notes.append(f"Absent columns are taken as missing values: {listed(missing)}.")
    return positions, tuple(notes)


def refuse_changes(added: Sequence[str], absent: Sequence[str]) -> None:
    changes = [
        f"{how}: {listed(names)}" for how, names in (("added", added), ("absent", absent)) if names
    ]
    if changes:
        raise ValueError(
            f"The columns have changed ({'; '.join(changes)}), and schema_changes is 'error'."
        )


def by_position(
    width: int, numbered: bool, table: Any, owner: str
) -> tuple[Positions, tuple[str, ...]]:
    """The same for columns without names. `numbered` says that a frame labelled them 0, 1, 2..."""
    require_width(width, table, owner)
    names = names_of(table)
    if names is None:
        return None, ()
    ours = tuple(map(str, range(width)))
    if names == ours or set(names) != set(ours):
        return None, ()
    if numbered:
        return by_name(ours, table, owner)
    return None, (
        f"The columns are labelled {listed(names)}, and are matched by position, since {owner} "
        "learned from columns without labels.",
    )


def require_width(width: int, table: Any, owner: str) -> None:
    if table.shape[1] != width:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {width} features as input."
        )


def output_order(ours: tuple[str, ...] | None, y: Any) -> Positions:
    """Where each of a model's named targets is in `y`. Renamed targets keep their positions."""
    names = output_names(y)
    if ours is None or names is None or names == ours or len(names) != len(ours):
        return None
    if sorted(names) == sorted(ours):
        return [names.index(name) for name in ours]
    if any(name in ours and name != known for name, known in zip(names, ours, strict=True)):
        raise ValueError(
            f"The columns of y are {listed(names)}, and the model predicts {listed(ours)}. "
            "Give them the same names."
        )
    return None


def output_names(y: Any) -> tuple[str, ...] | None:
    """The labels of a frame of several targets, if they tell them apart."""
    names = tuple(map(str, labels_of(y)))
    return names if 1 < len(names) == len(set(names)) else None


def declared_kinds(column_kinds: Any, names: Sequence[str] | None, width: int) -> dict[int, str]:
    """`column_kinds` by position, in order. A whole number that is a name counts as the name."""
    if column_kinds is None:
        return {}
    if not isinstance(column_kinds, Mapping):
        raise ValueError(
            "column_kinds must be None or a dict from a column's name or position to its kind, "
            f"such as {{'user': 'category'}}, not {column_kinds!r}."
        )
    given: dict[int, str] = {}
    for key, kind in column_kinds.items():
        if not (isinstance(kind, str) and kind in DECLARABLE):
            raise ValueError(
                f"column_kinds gives {key!r} the kind {kind!r}. The kinds are {listed(DECLARABLE)}."
            )
        j = position_of(key, names, width, "column_kinds")
        if given.setdefault(j, kind) != kind:
            raise ValueError(f"column_kinds gives the column {key!r} two kinds.")
    return dict(sorted(given.items()))


def position_of(key: Any, names: Sequence[str] | None, width: int, parameter: str) -> int:
    """Of the feature that a `parameter` means by a name or a position."""
    if names is not None and str(key) in names:
        return names.index(str(key))
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        if not -width <= key < width:
            raise ValueError(f"{parameter} has position {key}, but X has {width} features.")
        return int(key) % width
    if names is None:
        raise ValueError(f"{parameter} names {key!r}, but X has no names. Give positions.")
    raise ValueError(f"{parameter} must name features. {no_such_column(key, names)}")


def refuse_duplicates(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has duplicate column names: {listed(twice)}. Rename them.")
