"""Data files as a Dask frame."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.dataframe.utils import clear_known_categories

from dill_learn._core.threads import in_threads
from dill_learn._dask.cluster import active_client
from dill_learn._data.files.convert import Column
from dill_learn._data.files.cursors import MAX_OPEN
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.first import first_request
from dill_learn._data.files.options import Options
from dill_learn._data.files.table import Cache, FilePart, FileTable

Names = str | int | Iterable[str | int]

_FLAG = re.compile(r"(?<![\w'-])--(no-)?([a-z][-a-z]+)")


def read(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    target: str | int | None = None,
    drop: Names = (),
    text: Names = (),
    time: Names = (),
    words: Names = (),
    missing: Any = (),
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quote: str | None = '"',
    escape: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    table_version: int | str | datetime | None = None,
    since_version: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> dd.DataFrame:
    """Data files as one lazy Dask frame, read as the `dill-learn` command reads them.

    Text files are looked through once now, on the workers if there is a `Client`, so that each
    column has one type in all of them. No rows are kept. What is skipped, or may have been meant
    otherwise, gets a warning, and a file that is ambiguous a `ValueError`.

    Parameters
    ----------
    paths : file, folder, glob or fsspec URL, or a list of them
        Parquet, CSV, TSV, JSON Lines, Excel, ARFF or LIBSVM files, or Delta or Iceberg tables.
    target : name or position, optional
        The column to be predicted. It helps to find the header, and every file must have it.
    drop, text, time : name or position, or a list of them
        Columns to leave out, to read as categories, and to read as times.
    words : name or position, or a list of them
        Columns to read as text. The estimator's `column_kinds` says which are words, if need be.
    missing : value, or a list of them
        More marks for a missing value.
    format, encoding, delimiter, quote, escape, header, skip_rows, skip_footer, decimal, date_order
        As the command's flags of those names. By default they are worked out from each file.
    sheet : str, optional
        The sheet to read, in a workbook that has several.
    table_version : int, str or datetime, optional
        Of a Delta table, a version or a time. Of an Iceberg table, a snapshot's ID, a tag, a branch
        or a time. By default the latest.
    since_version : int, optional
        Read only the rows that were appended to the table after this version or snapshot.
    storage_options : dict, optional
        For a URL's file system, such as credentials.

    Examples
    --------
    >>> from dill_learn import read
    >>> from pathlib import Path
    >>> _ = Path("orders.csv").write_text("shop;price\\n17;1,5\\n23;2,25\\n")
    >>> read("orders.csv", text="shop").compute().to_dict("list")
    {'shop': ['17', '23'], 'price': [1.5, 2.25]}
    """
    layout = format, encoding, delimiter, quote or "", escape, header, skip_rows, skip_footer
    version = None if table_version is None else str(table_version)
    spelling = decimal, date_order, tuple(_texts(missing))
    options = Options(*layout, *spelling, sheet, version, since_version)
    hints, run = _texts(target), partial(run_each, active_client())
    try:
        data = Dataset(_texts(paths), options, (), hints, run, storage_options)
        name = data.find(hints[0]) if hints else None
        if name is not None:
            data.require(name)
        table = data.table(first_request(data, name, *map(_texts, (drop, text, time, words))))
    except ValueError as error:
        raise ValueError(_for_python(str(error))) from None
    for note in dict.fromkeys(data.notes):
        warnings.warn(_for_python(note), stacklevel=2)
    return frame_of(table)


def _texts(given: Any) -> list[str]:
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = given if many else [] if given is None else [given]
    return [os.fspath(v) if isinstance(v, os.PathLike) else str(v) for v in values]


def _for_python(message: str) -> str:
    """A message in the command's terms, with the arguments that its flags are."""
    flags = _FLAG.findall(message)
    names = dict.fromkeys(f"{name.replace('-', '_')}={'False' if no else ''}" for no, name in flags)
    return f"{message} (In Python: {', '.join(names)})" if names else message


def frame_of(table: FileTable) -> dd.DataFrame:
    """A partition for each part."""
    meta = clear_known_categories(table.empty())
    if not table.parts:
        return dd.from_pandas(meta, npartitions=1)
    reader = _Reader(list(table.columns.values()), table.cache)
    return dd.from_map(reader, table.parts, meta=meta, label="read-part", enforce_metadata=False)


@dataclass(frozen=True)
class _Reader:
    """Reads a part. A plain function with a `columns` argument would mean more to Dask."""

    wanted: list[Column]
    cache: Cache

    def __call__(self, part: FilePart) -> pd.DataFrame:
        return self.cache.read(self.wanted, part)


def run_each(
    client: Any, function: Callable[[Any], Any], items: Sequence[Any], label: str = ""
) -> Iterator[Any]:
    """`function` of each item, in order: on the client's workers, or else on a few threads."""
    if client is None:
        threads = min(pa.cpu_count(), MAX_OPEN)
        for start in range(0, len(items), threads):
            yield from in_threads(function, items[start : start + threads], threads)
        return
    for future in client.map(partial(_catching, function), items, pure=False, key="read-files"):
        result = future.result()
        if isinstance(result, ValueError):
            raise result
        yield result


def _catching(function: Callable[[Any], Any], item: Any) -> Any:
    """A fault in the data is returned, since a worker would log its traceback."""
    try:
        return function(item)
    except ValueError as error:
        return error
