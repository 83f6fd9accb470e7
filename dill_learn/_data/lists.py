"""Columns of lists, which are vectors or tags, from any container.

A CSV file can hold a list only as text, and Dask makes text of one too, so that is read back.
"""

import ast
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import blanked, cast_all, is_text, to_numpy
from dill_learn._data.words import BAR

_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)
_CONTAINERS = (list, tuple, set, frozenset, np.ndarray)
_QUOTED = r"""'([^'\\]|\\.)*'|"([^"\\]|\\.)*\""""
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-?inf|nan|NaN|None|null|\.\.\."
_ITEM = rf"(np\.\w+\()?({_QUOTED}|{_NUMBER})\)?"
_ITEMS = rf"\s*({_ITEM}[,\s]+)*({_ITEM})?\s*"
# As Python, NumPy and JSON write lists. Without a comma, (1) is more likely a label.
_WRITTEN = rf"^(\[{_ITEMS}\]|\{{{_ITEMS}\}}|\(({_ITEM},{_ITEMS})?\)|set\(\))$"
_END = "\x1f"


def is_list(type_: Any) -> bool:
    return isinstance(type_, _TYPES) and not pa.types.is_map(type_)


def holds_lists(raw: Any) -> bool:
    """Whether a column, from any library, is of lists."""
    dtype = getattr(raw, "dtype", None)
    if isinstance(dtype, np.dtype):
        values = np.asarray(raw) if dtype.kind == "O" else ()
        first = next((v for v in values if v is not None and pd.isna(v) is not True), None)
        return isinstance(first, _CONTAINERS)
    type_ = raw.type if dtype is None else getattr(dtype, "pyarrow_dtype", None)
    return is_list(type_) or isinstance(type_, pa.FixedShapeTensorType)


def holds_texts(column: Any) -> bool:
    """Whether a column is of lists, as `as_lists` gives them, and has a text in one."""
    type_ = getattr(column, "type", pa.null())
    return is_list(type_) and is_text(type_.value_type) and len(column.flatten()) > 0


def as_lists(raw: Any) -> pa.Array:
    """A column that `holds_lists`, as one Arrow array of lists of text or of numbers."""
    try:
        lists = raw if hasattr(raw, "null_count") else _from_containers(raw)
    except OverflowError:
        raise ValueError("holds a list with an integer of more than 64 bits") from None
    except (pa.ArrowException, TypeError):
        raise ValueError("holds lists beside other values, or items of several types") from None
    if isinstance(lists, pa.ChunkedArray):
        lists = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    lists = getattr(lists, "storage", lists)
    items = lists.flatten()
    items = items.dictionary_decode() if pa.types.is_dictionary(items.type) else items
    if is_text(items.type) or pa.types.is_string_view(items.type) or not len(items):
        items = items.cast(pa.large_string()) if len(items) else pa.array([], pa.large_string())
    elif pa.types.is_boolean(items.type) or pa.types.is_decimal(items.type):
        items = items.cast(pa.float64())
    elif not (pa.types.is_integer(items.type) or pa.types.is_floating(items.type)):
        raise ValueError(
            f"holds nested values ({lists.type}), and a list must be of text or of numbers. Give "
            "each part a column of its own"
        )
    return _regrouped(items, lists)


def _from_containers(raw: Any) -> Any:
    try:
        return pa.array(raw, from_pandas=True)
    except pa.ArrowException:  # Arrow takes no frozen sets, nor arrays of several types.
        rows = [v.tolist() if isinstance(v, np.ndarray) else v for v in raw]
        return pa.array(
            [list(v) if isinstance(v, frozenset) else v for v in rows], from_pandas=True
        )


def _regrouped(items: pa.Array, lists: pa.Array) -> pa.Array:
    """Lists with the lengths and the gaps of `lists`."""
    offsets = np.append(0, np.cumsum(lengths(lists)))
    return pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null())


def lengths(lists: pa.Array) -> np.ndarray:
    return to_numpy(pc.list_value_length(lists).fill_null(0))


def are_written_lists(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(blanked(texts), _WRITTEN)


def parsed_lists(texts: pa.Array) -> pa.Array:
    """Texts that `are_written_lists`, as lists."""
    texts = blanked(texts).cast(pa.large_string())
    if pc.match_substring(texts, "np.").true_count:
        texts = pc.replace_substring_regex(texts, rf"np\.\w+\(({_QUOTED}|[^)]*)\)", r"\1")
    texts = pc.utf8_slice_codeunits(pc.if_else(pc.equal(texts, "set()"), "[]", texts), 1, -1)
    if pc.match_substring_regex(texts, "['\"]").true_count:
        marked = pc.replace_substring_regex(
            texts, rf"[,\s]*({_QUOTED}|[^,\s]+)[,\s]*", rf"\1{_END}"
        )
        return _with_items(pc.split_pattern(marked, _END), _unquoted)
    return _with_items(pc.ascii_split_whitespace(pc.replace_substring(texts, ",", " ")), _numbers)


def _with_items(pieces: pa.Array, convert: Any) -> pa.Array:
    """The lists without their empty pieces, and with the others converted."""
    items = pieces.flatten()
    filled = to_numpy(pc.not_equal(items, ""))
    offsets = np.append(0, np.cumsum(filled))[np.append(0, np.cumsum(lengths(pieces)))]
    items = items.filter(filled)
    items = pc.if_else(pc.is_in(items, pa.array(["None", "null"], items.type)), None, items)
    return pa.LargeListArray.from_arrays(offsets, convert(items), mask=pieces.is_null())


def _unquoted(items: pa.Array) -> pa.Array:
    def text(item: str) -> str:
        if "\\" not in item:
            return item[1:-1] if item[0] in "'\"" else item
        # JSON writes an emoji as two halves.
        return ast.literal_eval(item).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    encoded = items.dictionary_encode()
    try:
        return pa.array(map(text, encoded.dictionary.to_pylist()), items.type).take(encoded.indices)
    except SyntaxError:
        raise ValueError("holds lists as text, with a backslash that escapes nothing") from None


def _numbers(items: pa.Array) -> pa.Array:
    for type_ in (pa.int64(), pa.float64()):
        numbers = cast_all(items, type_)
        if numbers is not None:
            return numbers
    raise ValueError(
        "holds lists as text, which cannot be read back: NumPy shortens long ones with '...'. "
        'Keep them in Parquet, or set Dask\'s "dataframe.convert-string" to False'
    )


def vectors(column: pa.Array, width: int) -> np.ndarray:
    """Lists or their texts as a matrix, (n, width). A gap or an empty list is a row of NaN."""
    if is_text(column.type):
        others = column.filter(pc.match_substring_regex(column, r"^\s*[^[({\s]"))
        if len(others):
            raise ValueError(f"held vectors before, and now holds {others[0].as_py()!r:.60}")
        column = parsed_lists(column)
    sizes, items = lengths(column), column.flatten()
    wrong = sizes[(sizes != width) & (sizes > 0)]
    if len(wrong):
        raise ValueError(
            f"held vectors of {width:,} numbers before, and now holds a list of {wrong[0]:,}. If "
            "they are tags, say so in column_kinds"
        )
    if len(items) and is_text(items.type):
        raise ValueError("held vectors before, and now holds lists of text")
    values = to_numpy(items if len(items) else pa.array([], pa.float64())).reshape(-1, width)
    if len(values) == len(column):
        return values
    matrix = np.full((len(column), width), np.nan, np.result_type(values, np.float32))
    matrix[sizes > 0] = values
    return matrix


def tag_texts(column: pa.Array) -> pa.Array:
    """Each row's tags as one text, sorted, such as "a|b|c": from lists, or from either text."""
    if not is_text(column.type):
        return _joined(column)
    column = column.cast(pa.large_string())
    written = are_written_lists(column)
    barred = _joined(pc.split_pattern(pc.if_else(written, None, blanked(column)), BAR))
    if not written.true_count:
        return barred
    return pc.if_else(written, _joined(parsed_lists(pc.if_else(written, column, None))), barred)


def tag_counts(joined: pa.Array, most: int) -> Counter[str]:
    """Of the commonest tags in `tag_texts`. The others are counted under ""."""
    tags = pc.split_pattern(joined.drop_null(), BAR).flatten()
    tags, counts = pc.value_counts(tags.filter(pc.not_equal(tags, ""))).flatten()
    order = pc.sort_indices(counts, [("", "descending")])[:most]
    found = Counter(
        dict(zip(*(array.take(order).to_pylist() for array in (tags, counts)), strict=True))
    )
    found[""] = pc.sum(counts, min_count=0).as_py() - found.total()
    return found


def tag_flags(joined: pa.Array, tags: tuple[str, ...]) -> np.ndarray:
    """Whether each of `tag_texts` has each of these tags, (tags, n)."""
    split = pc.split_pattern(joined, BAR)
    found = to_numpy(pc.index_in(split.flatten(), pa.array(tags, joined.type)).fill_null(-1))
    rows = np.repeat(np.arange(len(split)), lengths(split))
    flags = np.zeros((len(tags), len(split)))
    flags[found[found >= 0], rows[found >= 0]] = 1.0
    return flags


def _joined(lists: pa.Array) -> pa.Array:
    tags = lists.flatten()
    if pa.types.is_floating(tags.type) and (tags := cast_all(tags, pa.int64())) is None:
        raise ValueError("holds lists of fractions, and tags must be text or whole numbers")
    rows = np.repeat(np.arange(len(lists)), lengths(lists))[to_numpy(tags.is_valid())]
    table = pa.table({"row": rows, "tag": tags.drop_null().cast(pa.large_string())})
    tags = table.sort_by([("row", "ascending"), ("tag", "ascending")])["tag"].combine_chunks()
    offsets = np.searchsorted(rows, np.arange(len(lists) + 1))
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, tags), pa.scalar(BAR, tags.type))
