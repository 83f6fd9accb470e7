"""From a command's arguments to its data."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dill_learn
from dill_learn._cli.console import tell_notes, watched
from dill_learn._dask.files import run_each
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.known import KnownColumns
from dill_learn._data.files.options import Options
from dill_learn._data.files.table import Table

#: The key in `metadata_` of what `fit` remembers, which `KnownColumns` describes.
MEMORY = "command"

_CACHE_BYTES = 2**28
_FLAGS = ["format", "encoding", "delimiter", "quote", "escape", "header", "skip_rows"]
_FLAGS += ["skip_footer", "decimal", "date_order"]


def open_data(
    args: Namespace, client: Any, layouts: Sequence[Sequence[str]] = (), missing: Sequence[str] = ()
) -> Dataset:
    def run(function: Any, items: Sequence[Any], label: str) -> Any:
        return watched(run_each(client, function, items), len(items), label)

    flags = {flag: getattr(args, flag) for flag in _FLAGS}
    flags["keep_empty"] = args.command == "predict"
    flags["cache_bytes"] = _CACHE_BYTES if client is None and args.command != "predict" else 0
    options = Options(missing=(*missing, *args.missing), **flags)
    hints = [args.target] if getattr(args, "target", None) else []
    data = Dataset(args.data, options, layouts, hints, run)
    tell_notes(data.notes)
    return data


def opened(path: str) -> Any:
    """The model in a checkpoint or in an export, to predict with."""
    if not Path(path).expanduser().is_file():
        return dill_learn.load(path)
    from dill_learn._estimators.exported import estimator_of

    return estimator_of(path)


class Known(KnownColumns):
    """A model, and the data of a command in its terms."""

    def __init__(self, model: Any) -> None:
        classes, memory = getattr(model, "classes_", None), dict(model.metadata_.get(MEMORY, {}))
        super().__init__(model._head.reader.schema, classes, model.target_name_, memory)
        self.model = model

    def open(self, args: Namespace, client: Any) -> Dataset:
        return open_data(args, client, self.layouts, self.memory.get("missing", ()))

    def table(self, data: Dataset, *columns: Any, learning: bool = False, **more: Any) -> Table:
        changes = self.model.schema_changes
        more["changes"] = "warn" if changes == "learn" and not learning else changes
        table = super().table(data, *columns, **more)
        tell_notes(data.notes)
        return table

    def pair(self, frame: Any, target: str) -> tuple[Any, Any]:
        """X and y for the model. A target under a new name must not replace the one it knows."""
        if target == self.model.target_name_:
            return frame, target
        return frame.drop(columns=target), frame[target]
