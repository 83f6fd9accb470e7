"""Categories that the model has never learned, and whether they are old ones in another case."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._data.categories import category_codes, category_texts
from dill_learn._data.columns import as_arrow, plain
from dill_learn._engine.checking.columns import least, most
from dill_learn._engine.checking.profile import DEFAULT, DISTINCT, NOVEL

_LEAST_ROWS = 8
_RISE = 0.5
_CASES = (str.lower, str.upper, str.title, str.capitalize)


def _learned(codes: Floats1, sketch: Floats1) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the codes that a sketch of `_data.levels` can speak for, and that it holds."""
    return codes <= sketch[-1], sketch[
        np.minimum(np.searchsorted(sketch, codes), len(sketch) - 1)
    ] == codes


def novel_share(codes: Floats1, sketch: Floats1) -> float:
    """The share of the values that were never learned, or NaN if the sketch cannot tell."""
    covered, learned = _learned(codes, sketch)
    if covered.sum() < _LEAST_ROWS or np.isinf(sketch[0]):
        return np.nan
    return float(1 - learned[covered].mean())


def finding(
    now: Floats1, earlier: Floats2, sketch: Floats1, given: Callable[[], Any]
) -> str | None:
    """`given` reads some of the column's values as the user has them."""
    share, before = now[NOVEL], np.nan_to_num(most(earlier[:, NOVEL]))
    if not share > 2 * before + 0.01:
        return None
    texts = category_texts(as_arrow(plain(given()))).drop_null().to_pylist()
    covered, learned = _learned(_codes(texts), sketch)
    for case in _CASES:
        known = _learned(_codes([case(text) for text in texts]), sketch)[1] & ~learned
        if known.sum() > 0.5 * max((covered & ~learned).sum(), 1):
            text = texts[known.argmax()]
            return f"is written in another case: {text!r:.60} was learned as {case(text)!r:.60}"
    # Values that came once foretell new ones. A few new values are such things as a new month.
    usual = max(before, np.nan_to_num(most(earlier[:, DEFAULT])))
    if share > usual + _RISE and now[DISTINCT] > 0.75 * least(earlier[:, DISTINCT]) > 1:
        new = [texts[i] for i in np.flatnonzero(covered & ~learned)[:1]]
        example = f", such as {new[0]!r:.60}" if new else ""
        return f"has values that were never learned in {share:.0%} of the rows{example}"
    return None


def _codes(texts: list[str]) -> Floats1:
    return category_codes(pa.array(texts, pa.large_string()))
