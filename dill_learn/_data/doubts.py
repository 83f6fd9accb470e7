"""Signs that input is very likely a mistake, though it can be read. Each becomes a warning."""

import sys
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import is_text
from dill_learn._data.numbers import DURATION, EXACT, PLAIN_NUMBER
from dill_learn._data.spelling.trials import resembles_values

_GLANCE, _SHORT_SCALE = 10_000, 12


def tell(notes: Iterable[str]) -> None:
    """Warn of each note. Dask's own function passes a worker's warning on to the user."""
    for note in notes:
        getattr(sys.modules.get("distributed"), "warn", warnings.warn)(note, stacklevel=2)


def first_look(column: Any) -> str | None:
    """What may be wrong with a plain column whose first values are about to settle its kind."""
    if isinstance(column, np.ndarray):
        return ROUNDED if _were_integers(column[:_GLANCE]) else None
    if is_text(column.type) and (example := _unread_value(column[:_GLANCE].drop_null())):
        return (
            f"holds text such as {example!r:.60}, which is read as categories, since not all of it "
            "is in a known spelling of numbers or times. Say which it holds in column_kinds, or "
            'convert it, as with pandas.to_numeric(errors="coerce")'
        )
    return None


ROUNDED = (
    "holds floats beyond 2^53. If they are IDs, they have been rounded, as pandas does to "
    "integers with gaps. Give it the dtype Int64 or UInt64 where it is first read"
)
MERGED = (
    "holds large integers, some of which a number cannot tell apart. If they are IDs, make it a "
    '"category" in column_kinds'
)
DECIMALS = (
    "has decimals, which are categories without their trailing zeros. Text such as '1.10', as a "
    "CSV file would have it, is another category than 1.1"
)
ALL_NEW = (
    "has, in a batch of rows, only values that the model never learned. See whether they are "
    "spelled as before: letter case and leading zeros matter"
)


def has_decimal_places(type_: Any) -> bool:
    return pa.types.is_decimal(type_) and type_.scale > 0


def _were_integers(values: np.ndarray) -> bool:
    if values.dtype != np.float64 or not np.isnan(values).any():
        return False
    sizes = np.abs(values[~np.isnan(values)])
    return bool(len(sizes) and sizes.max() <= 2.0**64 and np.median(sizes) > EXACT)


def _unread_value(texts: Any) -> str | None:
    """One of many texts that resemble numbers or times. Whole numbers alone may well be codes."""
    distinct = pc.utf8_trim_whitespace(texts.unique())
    plain = pc.match_substring_regex(distinct, rf"^({PLAIN_NUMBER}|{DURATION})$")
    values = distinct.filter(pc.or_(plain, resembles_values(distinct)))
    if len(values) <= max(_SHORT_SCALE, 0.8 * len(distinct)):
        return None
    measured = pc.match_substring_regex(values, r"\d[.,:]\d|\d\D+\d{4}$|^\d{4}\D+\d|\d [^\d\s]")
    if measured.true_count:
        return values.filter(measured)[0].as_py()
    return values[0].as_py() if pc.is_in(distinct, pa.array(["", "-", "?"])).true_count else None


def look_alike(known: Iterable[Any], new: Iterable[Any]) -> tuple[str, str] | None:
    """Two texts, the second new, that differ only in case, spaces, width or a final full stop."""
    first = {_loosely(text): text for text in known if isinstance(text, str)}
    for text in new:
        if isinstance(text, str) and len(text) > 1:
            other = first.setdefault(_loosely(text), text)
            if other != text:
                return str(other), str(text)
    return None


def _loosely(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def mispairing(X: Any, other: Any, name: str) -> str | None:
    """Why the indexes of two pandas objects of one length suggest that their rows do not pair."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame)):
        return None
    ours, theirs = X.index, other.index
    if len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return None
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        return reordered(name)
    # A series that was made afresh is numbered from 0, whatever rows it stands for.
    if any(index.equals(pd.RangeIndex(len(index))) for index in (ours, theirs)):
        return None
    if not ours.isin(theirs).any():
        return None
    return (
        f"X and {name} share only some of their index labels, and rows are paired by position. "
        f"Filter the frame first, and then take X and {name} from it."
    )


def reordered(name: str) -> str:
    return (
        f"X and {name} have the same index labels in another order, and rows are paired by "
        f"position. Sort or shuffle the frame first, and then take X and {name} from it."
    )
