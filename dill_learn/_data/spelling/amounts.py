"""Cells as text: gaps, and the spellings of numbers.

A parser takes an array of texts and gives an array with null wherever a text does not fit.
"""

import re
import unicodedata
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import cast_all, on_distinct, only_matching
from dill_learn._data.numbers import PLAIN_NUMBER, parse_booleans

INTEGER, BOOLEAN = "integer", "boolean"  # Numbers that keep their type, as labels must.

GAPS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "<null>")
# These are gaps among numbers or times, but may well be values among texts.
WEAK_GAPS = ["-", "--", "\u2013", "\u2014", ".", "..", "none", "nil", "na", "n/a", "n.a.", "nan"]
WEAK_GAPS += ["nat", "null", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"]

_EXPONENT = r"([eE][-+]?\d+)?"
_UNIT = re.compile(r"(?<=\d)( ?[%°]\w?| [^\W\d][^\d\s]{0,9}|[a-z]{2,3})$")
_CURRENCY = r"(?P<unit>[A-Z]{0,3}\p{Sc}|USD|EUR|GBP)"
# An amount of money in brackets is negative. (1) and (1,2) are more likely labels.
_BRACKETED = r"^(\p{Sc} ?)?\((\p{Sc} ?[\d.,]+|[\d.,]+ ?\p{Sc}|\d[\d,]*\.\d+)\)$"


def is_gap(cell: str) -> bool:
    return not cell or cell in GAPS or cell.lower() in WEAK_GAPS


def is_weak_gap(texts: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(texts), pa.array(WEAK_GAPS, texts.type))


def normalized(texts: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    if pc.string_is_ascii(texts).false_count == 0:
        return texts

    def each(distinct: pa.Array) -> pa.Array:
        return pa.array([unicodedata.normalize(form, t) for t in distinct.to_pylist()], texts.type)

    return on_distinct(each, texts)


def without_unit(texts: pa.Array) -> tuple[pa.Array, str]:
    """The texts in plain characters, less their one currency or a unit that all carry; and that."""
    texts = _plain_signs(texts)
    currencies = pc.struct_field(pc.extract_regex(texts, _CURRENCY), "unit").drop_null().unique()
    if len(currencies) == 1:
        unit = currencies[0].as_py()
    else:
        found = _UNIT.search(texts[0].as_py()[:64]) if len(texts) else None
        unit = found[0].strip() if found else ""
        if not unit or pc.match_substring(texts, unit).false_count:
            return texts, ""
    return _stripped(texts, unit), unit


def less_unit(texts: pa.Array, unit: str) -> pa.Array:
    """As `without_unit`, for a unit that is known."""
    return _stripped(_plain_signs(texts), unit) if unit else _plain_signs(texts)


def _plain_signs(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring(normalized(texts, "NFKC"), "\u2212", "-")
    texts = pc.replace_substring_regex(texts, _BRACKETED, r"-\1\2")
    return pc.replace_substring_regex(texts, r"^(\d[\d.,]*[.,]\d+)-$", r"-\1")  # As SAP writes.


def _stripped(texts: pa.Array, unit: str) -> pa.Array:
    bare = pc.utf8_trim_whitespace(pc.replace_substring(texts, unit, "", max_replacements=1))
    # A unit on its own, such as a price range of $, is a word and not a blank.
    bare = pc.if_else(pc.equal(bare, ""), texts, bare)
    return pc.replace_substring_regex(bare, r"^- +", "-")


def parse_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    """Numbers with this decimal mark, and perhaps marks between thousands; or booleans."""
    other = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}([{other} '\x{{2019}}]\d{{3}})+|[1-9]\d?(,\d\d)+[{other}]\d{{3}}"
    pattern = rf"^[-+]?(({grouped}|\d+)([{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}$"
    bare = only_matching(texts, pattern + r"|^[-+]?(?i:inf|infinity)$")
    bare = pc.replace_substring_regex(bare, rf"[{other} '\x{{2019}}]", "")
    numbers = pc.replace_substring(bare, decimal, ".").cast(pa.float64())
    return pc.coalesce(numbers, parse_booleans(texts))


def exact_type(texts: pa.Array) -> pa.DataType:
    """The narrowest type that holds these texts without loss: 007 and +44 stay text."""
    whole = not pc.match_substring_regex(texts, r"^(0|-?[1-9]\d*)$").false_count
    if whole and cast_all(texts, pa.int64()) is not None:
        return pa.int64()
    lossy = pc.match_substring_regex(texts, r"^\+|^-?0\d|^-?\d{16,}$").true_count
    plain = not pc.match_substring_regex(texts, f"^{PLAIN_NUMBER}$").false_count
    return pa.float64() if plain and not lossy else pa.string()
