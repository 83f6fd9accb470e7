"""The generations of a checkpoint: listing them, and removing a tag."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from dill_learn._format.errors import CheckpointError, parsing
from dill_learn._format.names import Trust


def generations(
    path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """A line for each generation that a checkpoint keeps, oldest first. No cells are read.

    Parameters
    ----------
    path : path or URL
    storage_options : dict, optional
        For the fsspec file system.

    Returns
    -------
    DataFrame
        `generation`, the number that `load` takes; `time`, in UTC; the `rows` learned; `tag`,
        which is None, or has commas between several; `notes`, the model's `metadata_` as plain
        values; and `partial`, whether it was saved in the middle of a call.

    Examples
    --------
    >>> from dill_learn import LatticeRegressor, generations
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> LatticeRegressor().fit(X, y).save("model.zarr", tag="first")
    >>> generations("model.zarr")[["generation", "rows", "tag"]].to_dict("records")
    [{'generation': 1, 'rows': 4, 'tag': 'first'}]
    """
    from dill_learn._checkpoint import kept, open_folder
    from dill_learn._estimators.snapshots import plain_notes

    lines = []
    for generation, tags in kept(open_folder(path, storage_options)):
        rows = generation.summary.get("rows")
        notes = generation.summary.get("notes", {})
        if rows is None:  # A manifest of format 1 does not say.
            with suppress(CheckpointError), parsing("The checkpoint's predictor"):
                saved = generation.read(Trust(), ("predictor",))
                rows, notes = saved["predictor"]["n_rows"], plain_notes(saved["metadata"])
        tag = ", ".join(tags) or None
        lines.append((generation.number, generation.time, rows, tag, notes, generation.partial))
    columns = ["generation", "time", "rows", "tag", "notes", "partial"]
    frame = pd.DataFrame(lines, columns=columns, dtype=object)
    with parsing("A manifest of the checkpoint"):
        frame["time"], frame["rows"] = pd.to_datetime(frame["time"]), pd.to_numeric(frame["rows"])
        return frame.astype({"generation": "int64", "partial": bool})


def remove_tag(
    path: str | os.PathLike[str], tag: str, *, storage_options: Mapping[str, Any] | None = None
) -> None:
    """Remove a tag. Its generation is deleted, unless it is recent or has another tag.

    Parameters
    ----------
    path : path or URL
    tag : str
    storage_options : dict, optional
        For the fsspec file system.

    Examples
    --------
    >>> from dill_learn import LatticeRegressor, generations, remove_tag
    >>> X, y = [[1], [2], [8], [9]], [10, 10, 50, 50]
    >>> LatticeRegressor().fit(X, y).save("model.zarr", tag="first")
    >>> remove_tag("model.zarr", "first")
    >>> generations("model.zarr")["tag"].tolist()
    [None]
    """
    from dill_learn._checkpoint import open_folder, open_generation
    from dill_learn._estimators.snapshots import writer_for

    folder = open_folder(path, storage_options)
    open_generation(folder)  # So that a wrong path gets the same error as from `load`.
    with writer_for(folder) as writer:
        writer.remove_tag(tag)
