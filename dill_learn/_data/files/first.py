"""What a new model asks of the files: its columns, and its task if that is left to a guess."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dill_learn._data.columns import CATEGORY, NUMBER, TIME
from dill_learn._data.files.dataset import ColumnRequest, Dataset
from dill_learn._data.files.settle import arrow_type, label_aliases
from dill_learn._data.files.table import FileTable
from dill_learn._data.spelling.amounts import INTEGER

FEW_CLASSES = 20
_MANY_CLASSES = 1000


def first_request(
    data: Dataset,
    target: str | None,
    drop: Sequence[str],
    text: Sequence[str],
    time: Sequence[str],
    words: Sequence[str] = (),
) -> ColumnRequest:
    dropped, literal = data.find_all(drop), data.find_all(text)
    if target in dropped:
        raise ValueError(f"{target!r} is the target, so it cannot be dropped.")
    worded = data.find_all(words)
    both = [name for name in worded if name in (*literal, target)]
    if both:
        raise ValueError(f"{both[0]!r} is in --words, so it cannot be the target or in --text.")
    given = dict.fromkeys([*literal, *worded], CATEGORY) | dict.fromkeys(data.find_all(time), TIME)
    kinds = {name: given.get(name) for name in data.names if name not in dropped}
    return ColumnRequest(kinds, target, literal)


def guess_task(data: Dataset, table: FileTable, target: str) -> tuple[str, str]:
    """The task, "classify" or "regress", and why."""
    if data.is_nominal(target):
        return "classify", "the file lists its classes"
    if table.columns[target].kind != NUMBER:
        return "classify", "it does not hold numbers"
    distinct, counts = np.unique(table.sample(target), return_counts=True)
    if (distinct != np.floor(distinct)).any():
        return "regress", "it holds fractions"
    why = f"it holds {len(distinct):,} distinct whole number{'' if len(distinct) == 1 else 's'}"
    if len(distinct) <= max(2, min(FEW_CLASSES, counts.sum() // 2)):
        return "classify", why
    if len(distinct) <= _MANY_CLASSES and counts.min() >= max(10, counts.max() / 2):
        return "classify", f"{why}, all about as common"
    return "regress", why


def type_labels(data: Dataset, table: FileTable, target: str) -> None:
    """Make integers of labels that look like numbers, or text if integers would not hold them."""
    column = table.columns[target]
    if column.kind != NUMBER:
        return
    found = data.found(target)
    words = any(e.units - {""} or e.padded or e.spellings(NUMBER) == ["clock"] for _, e in found)
    words |= not pa.types.is_integer(arrow_type(found, INTEGER))
    if data.is_nominal(target) and not words:
        words = bool((table.sample(target) % 1).any())
    kind = CATEGORY if words else INTEGER
    aliases = tuple(label_aliases(found, ()).items()) if words else ()
    table.columns[target] = replace(
        column, kind=kind, type=arrow_type(found, kind), aliases=aliases
    )
    if not (words or all(e.whole for _, e in found)):
        table.sample(target, 1)  # A continuous target is refused before any other reading.
