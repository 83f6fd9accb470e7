"""Trying every spelling of numbers, times and booleans on a column's distinct texts."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import only_matching, to_numpy
from dill_learn._data.columns import NUMBER, TIME
from dill_learn._data.numbers import parse_booleans
from dill_learn._data.spelling.amounts import BOOLEAN, parse_numbers, without_unit
from dill_learn._data.spelling.dates import parse_clocks, parse_serials, parse_times
from dill_learn._data.times import parse_iso

PARSERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(parse_numbers, decimal="."),
    ",": partial(parse_numbers, decimal=","),
    "clock": parse_clocks,
    "dmy": partial(parse_times, order="dmy"),
    "mdy": partial(parse_times, order="mdy"),
    "serial": parse_serials,
    BOOLEAN: parse_booleans,
}
# The first two spellings of a kind are rivals: some texts fit both, with different meanings.
SPELLINGS = {NUMBER: (".", ",", "clock"), TIME: ("dmy", "mdy", "serial"), BOOLEAN: (BOOLEAN,)}

# Unclear texts that usually have a kind's first spelling: 1.234 and 01.02.2024.
USUAL = {NUMBER: r"\.", TIME: r"^\d\d?\."}

_FEW_BYTES = 1024
_SHAPES = {
    NUMBER: r"^[-+.,]*\d|^[-+]?((?i:inf|true|false)|PT?\d)",
    TIME: r"\d.*[-/. 年년].*\d|^\d\d\w{3}|[- ]\d{4}$",
}
# A number with a short affix, or a date, a month or a time of day in any spelling.
_NEARLY = (
    r"^[-+(<>~\p{Sc} ]*\d[\d.,]*([dD][-+]\d+|\D{0,8})$|^\D{1,5}\d[\d., ]*[.,]\d\d$"
    r"|^\d{4}[-/]\d\d$|^.{0,20}\d:[0-5]\d.{0,20}$"
    r"|^\d\d?\D{1,16}(19|20)\d\d\D{0,3}$|^(19|20)\d\d\D{1,3}\d\d?\D{1,3}\d\d?\D{0,3}$"
)


class Trial(NamedTuple):
    """As in `Evidence`, but `fitting` has masks of the texts. It may be shared."""

    unit: str
    fitting: Mapping[str, np.ndarray]
    unclear: Mapping[str, str]
    zone: str | None


def usual_mark(kind: str, text: str) -> str | None:
    return SPELLINGS[kind][0] if re.search(USUAL[kind], text) else None


def resembles_values(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, _NEARLY)


def trial_of(texts: pa.Array) -> Trial:
    """A trial takes milliseconds however few its texts, so short ones are remembered: the columns
    of a wide table often have the same few values."""
    if texts.nbytes > _FEW_BYTES:
        return _tried(texts)
    return _remembered(tuple(texts.to_pylist()), texts.type)


@lru_cache(1024)
def _remembered(texts: tuple[str, ...], type_: pa.DataType) -> Trial:
    return _tried(pa.array(texts, type_))


def _tried(texts: pa.Array) -> Trial:
    bare, unit = without_unit(texts)
    fitting, unclear, zone = dict[str, np.ndarray](), dict[str, str](), None
    for kind, spellings in SPELLINGS.items():
        parsed = []
        for spelling in spellings:
            given = bare if spelling in ".," else texts
            given = only_matching(given, _SHAPES[kind]) if kind in _SHAPES else given
            parsed.append(PARSERS[spelling](given) if given.null_count < len(given) else given)
            fitting[spelling] = to_numpy(parsed[-1].is_valid())
        if kind == BOOLEAN or parsed[0].type != parsed[1].type:
            continue
        fitting[kind] = fitting[spellings[0]] | fitting[spellings[1]]
        differing = texts.filter(pc.not_equal(parsed[0], parsed[1]))
        if len(differing):
            unclear[kind] = differing[0].as_py()
        timed = kind == TIME and fitting[TIME].any()
        if timed and parse_iso(pc.coalesce(*parsed[:2]))[1] is not None:
            zone = "UTC"
    return Trial(unit, fitting, unclear, zone)
