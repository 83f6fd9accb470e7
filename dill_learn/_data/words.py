"""From texts to tokens. Models hold the tokens' hashes, so none of these rules may ever change.

Python normalises, and Arrow lowers and splits. Which characters part words is listed here, and
not left to Unicode's categories, whose tables differ from one version of a library to the next.
"""

import unicodedata
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._core.bags import Bags, Tokens
from dill_learn._core.hashing import chain
from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Ints1, Keys1, inline, kernel
from dill_learn._data.arrays import is_text, to_numpy
from dill_learn._data.categories import category_texts
from dill_learn._data.text import Bytes1, span_codes, text_code, text_codes

MAX_TEXT_BYTES = 10_000_000

#: Punctuation and spaces. "_", "+" and "#" are parts of words. The second branch drops what a
#: category's hash ignores, since texts with one hash must have the same tokens.
_SEPARATORS = (
    r'\.0+\s*$|[\x00-\x1f"$-*,-/:->@\[-^`{}~\x7f-\xbf\x{37e}\x{589}\x{5be}\x{60c}\x{61b}\x{61f}'
    r"\x{6d4}\x{964}\x{965}\x{f0b}-\x{f14}\x{104a}\x{104b}\x{1361}-\x{1368}\x{1680}\x{17d4}"
    r"\x{2000}-\x{206f}\x{3000}-\x{3003}\x{3008}-\x{3020}\x{30fb}\x{fe00}-\x{fe0f}\x{feff}]+"
)
#: Characters that are words by themselves: "!" and "?", symbols and emoji, and the scripts that
#: are written without spaces (Thai, Lao, Myanmar, Khmer, kana, Han), with Hangul, whose words take
#: endings. Pairs of words are then pairs of characters.
_SINGLES = (
    r"[!?|\x{e00}-\x{eff}\x{1000}-\x{109f}\x{1780}-\x{17ff}\x{2190}-\x{2bff}\x{3040}-\x{30ff}"
    r"\x{3400}-\x{9fff}\x{ac00}-\x{d7a3}\x{f900}-\x{faff}\x{1f000}-\x{1faff}\x{20000}-\x{3ffff}]"
)
UNREAD = (
    "a Grid, a model that forgets and one with an estimator in its cells have no cells for words "
    "or sparse columns. Use the default layout, cell and forgetting"
)
BAR = "|"  # It parts tags. It is no word, and no pair reaches across it.
_BAR_CODE = text_code(BAR)
_CHUNK_BYTES = 2**21
_GLANCE, _MANY_VALUES, _SENTENCE = 1000, 50, 8


def split_words(texts: pa.Array) -> pa.Array:
    """The words of each text, as a list that may also hold "" and `BAR`."""
    beyond_ascii = pc.invert(pc.string_is_ascii(texts))
    if beyond_ascii.true_count:
        # Arrow's own `utf8_normalize` leaves accents apart in some versions.
        normal = [unicodedata.normalize("NFKC", t) for t in texts.filter(beyond_ascii).to_pylist()]
        texts = pc.replace_with_mask(texts, beyond_ascii, pa.array(normal, texts.type))
    texts = pc.utf8_lower(texts)
    texts = pc.replace_substring_regex(texts, _SEPARATORS, " ")
    return pc.ascii_split_whitespace(pc.replace_substring_regex(texts, _SINGLES, r" \0 "))


@inline
def _word_key(code: float) -> np.uint64:
    return np.uint64(code) << np.uint64(1)


@inline
def _pair_key(first: float, second: float) -> np.uint64:
    return chain(np.uint64(first), int(second)) | np.uint64(1)


@kernel
def _distinct_tokens(offsets: Ints1, codes: Floats1, bar: float) -> tuple[Ints1, Keys1]:
    """The `starts` and `keys` of `Tokens`, from the hash of each word: NaN for "".

    Text i has the words offsets[i] to offsets[i + 1]. Its tokens come in the order in which they
    are first met, each word before the pair that it ends.
    """
    starts = np.zeros(len(offsets), np.int64)
    keys = np.empty(2 * len(codes), np.uint64)
    size, n = 16, 0
    while size < 8 * np.diff(offsets).max():
        size *= 2
    slots = np.full(size, -1)  # Positions in `keys`. Those of earlier texts count as free.
    for i in range(len(offsets) - 1):
        previous = np.nan
        for code in codes[offsets[i] : offsets[i + 1]]:
            if code != code or code == bar:
                previous = previous if code != code else np.nan
                continue
            for k in range(1 if previous != previous else 2):
                key = _pair_key(previous, code) if k else _word_key(code)
                slot = np.int64(key >> np.uint64(1)) & (size - 1)
                while slots[slot] >= starts[i] and keys[slots[slot]] != key:
                    slot = (slot + 1) & (size - 1)
                if slots[slot] < starts[i]:
                    slots[slot], keys[n] = n, key
                    n += 1
            previous = code
        starts[i + 1] = n
    return starts, keys[:n].copy()


def tokenise(texts: pa.Array) -> Tokens:
    """The distinct words and pairs of neighbouring words of each text. None may be null."""
    ends = np.cumsum(to_numpy(pc.binary_length(texts)))
    cuts = [0, *(1 + np.flatnonzero(np.diff(ends // _CHUNK_BYTES))).tolist(), len(texts)]
    parts = []
    for start, stop in zip(cuts, cuts[1:] if len(texts) else (), strict=False):
        words = split_words(texts[start:stop])
        offsets = to_numpy(words.offsets).astype(np.int64)
        found = _distinct_tokens(offsets, text_codes(words.values), _BAR_CODE)
        parts.append(Tokens(*found, np.empty(0)))
    return Tokens.join(parts)


@cache
def _ascii_roles() -> Bytes1:
    """What `split_words` makes of each ASCII character: 0 if it parts words, or else its lower
    case, plus 128 if it is a word by itself."""
    found = split_words(pa.array([f"a{chr(code)}a" for code in range(128)])).to_pylist()
    roles = [
        0 if len(token) == 2 else ord("".join(token)[1]) + 128 * (len(token) == 3)
        for token in found
    ]
    return np.array(roles, np.uint8)


@kernel
def _ascii_words(text: Bytes1, roles: Bytes1) -> tuple[Ints1, Bytes1]:
    """The offsets of a text's words, and their bytes end to end."""
    offsets = np.zeros(len(text) + 1, np.int64)
    letters = np.empty(len(text), np.uint8)
    n_words, size, within = 0, 0, False
    for byte in text:
        role = np.int64(roles[byte])
        if role:
            n_words += 0 if within and role < 128 else 1
            letters[size] = role & 127
            size += 1
            offsets[n_words] = size
        within = bool((role > 0) & (role < 128))
    return offsets[: n_words + 1], letters[:size]


def tokenise_one(text: str) -> Tokens:
    """`tokenise` of one text. Arrow compiles its patterns in every call, which ASCII can avoid."""
    if not text.isascii() or (".0" in text and text.rstrip().endswith("0")):
        return tokenise(pa.array([text], pa.large_string()))
    codes = span_codes(*_ascii_words(np.frombuffer(text.encode(), np.uint8), _ascii_roles()))
    return Tokens(*_distinct_tokens(np.array([0, len(codes)]), codes, _BAR_CODE), np.empty(0))


def token_names(text: str) -> dict[int, str]:
    """The word or the pair that each token of a text stands for."""
    words = [word for word in split_words(pa.array([text]))[0].as_py() if word]
    names = [*words, *map(" ".join, pairwise(words))]
    names = [name for name in dict.fromkeys(names) if BAR not in name]
    tokens = tokenise(pa.array(names, pa.string()))
    return dict(zip(tokens.keys[tokens.starts[1:] - 1].tolist(), names, strict=True))


def texts_of(column: pa.Array) -> pa.Array:
    """A plain column's values as text."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return category_texts(column)


def may_hold_words(column: Any) -> bool:
    """Whether a plain column's values are of several words, and are long or varied.

    Names and addresses pass too. The planner tells those apart, by what their words predict.
    """
    if isinstance(column, np.ndarray) or not is_text(
        getattr(column.type, "value_type", column.type)
    ):
        return False
    column = column.drop_null() if column.null_count else column
    texts = texts_of(column.take(np.arange(0, len(column), 1 + len(column) // _GLANCE)))
    distinct = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(texts.unique(), 0, 200))
    gaps = to_numpy(pc.count_substring_regex(distinct, r"[ ,;]+|" + _SINGLES))
    if not len(gaps) or np.mean(gaps > 0) < 0.25:
        return False
    return bool(len(distinct) >= min(_MANY_VALUES, len(texts) / 2) or gaps.mean() >= _SENTENCE)


def refuse_long(column: pa.Array) -> None:
    texts = column.dictionary if pa.types.is_dictionary(column.type) else column
    if texts.nbytes > MAX_TEXT_BYTES and is_text(texts.type):
        longest = pc.max(pc.binary_length(texts)).as_py() or 0
        if longest > MAX_TEXT_BYTES:
            raise ValueError(
                f"holds a text of {longest:,} bytes, and the limit for one text is "
                f"{MAX_TEXT_BYTES:,}. Cut it short, or split it into several rows"
            )


def bags_for(columns: Mapping[int, pa.Array], matrix: np.ndarray) -> Bags:
    """The bags of these plain columns, by position, whose codes are in `matrix`."""
    index, parts = Index(), []
    for j, column in columns.items():
        rows, before = np.flatnonzero(~np.isnan(matrix[:, j])), len(index)
        found, first = np.unique(index.insert(matrix[rows, j].astype(np.uint64)), return_index=True)
        new = rows[first[found >= before]]
        parts.append(tokenise(texts_of(column if len(new) == len(column) else column.take(new))))
    return Bags(tuple(columns), index.keys, Tokens.join(parts))
