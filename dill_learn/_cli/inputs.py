"""From a command's arguments to its data."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from dill_learn._cli.console import tell_notes, watched
from dill_learn._dask.files import run_each
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.known import KnownColumns
from dill_learn._data.files.options import Options
from dill_learn._data.files.table import FileTable

#: The key in `metadata_` of what `fit` remembers, which `KnownColumns` describes.
MEMORY = "command"

_CACHE_BYTES = 2**28
# How the files are laid out. The model remembers those that `fit` is given.
_LAYOUT = ["format", "encoding", "delimiter", "quote", "escape", "header", "skip_rows"]
_LAYOUT += ["skip_footer", "sheet"]
_OTHER_FLAGS = ["decimal", "date_order", "table_version", "since_version"]


def open_data(
    args: Namespace,
    client: Any,
    layouts: Sequence[Sequence[str]] = (),
    memory: dict[str, Any] | None = None,
) -> Dataset:
    def run(function: Any, items: Sequence[Any], label: str) -> Any:
        return watched(run_each(client, function, items), len(items), label)

    memory, flags = memory or {}, _given(args, _LAYOUT + _OTHER_FLAGS)
    earlier = {flag: value for flag, value in memory.get("flags", {}).items() if flag not in flags}
    options = Options(
        missing=(*memory.get("missing", ()), *args.missing),
        remembered=tuple(earlier),
        keep_empty=args.command == "predict",
        cache_bytes=_CACHE_BYTES if client is None and args.command != "predict" else 0,
        **(earlier | flags),
    )
    if earlier:
        shown = ", ".join(f"{flag.replace('_', '-')} {value!r}" for flag, value in earlier.items())
        tell_notes([f"The files are read with the flags that fit was given: {shown}."])
    hints = [args.target] if getattr(args, "target", None) else []
    learned = memory.get("tables") if args.command in ("update", "check") else None
    data = Dataset(args.data, options, layouts, hints, run, learned=learned)
    tell_notes(data.notes)
    return data


def _given(args: Namespace, flags: Sequence[str]) -> dict[str, Any]:
    return {flag: getattr(args, flag) for flag in flags if getattr(args, flag) is not None}


def remembered(args: Namespace, data: Dataset, table: FileTable, before: dict[str, Any]) -> dict:
    """What a model is to remember of its files after this command, given what it did `before`."""
    tables = {key: v for key, v in before.get("tables", {}).items() if key not in data.versions}
    if args.command == "unlearn":
        return before | {"tables": tables}
    # With --resume the model is saved before it has learned all of a version.
    tables = before.get("tables", {}) if args.resume else tables | data.versions
    first = {"flags": _given(args, _LAYOUT)} if args.command == "fit" else {}
    latest = {"missing": list(data.options.missing), "habits": table.habits, "tables": tables}
    return before | first | latest


class Known(KnownColumns):
    """A model, and the data of a command in its terms."""

    def __init__(self, model: Any) -> None:
        classes = getattr(model, "classes_", None)
        memory = dict(model.metadata_.get(MEMORY, {}))
        super().__init__(model._state.reader.schema, classes, model.target_name_, memory)
        self.model = model

    def open(self, args: Namespace, client: Any) -> Dataset:
        return open_data(args, client, self.layouts, self.memory)

    def table(self, data: Dataset, *columns: Any, learning: bool = False, **more: Any) -> FileTable:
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
