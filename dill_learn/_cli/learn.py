"""`fit`, `update` and `unlearn`. Without --resume, the model is saved only at the end.

Each is the model's one writer while it works, so a second command is refused at once.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from typing import Any

import fsspec

from dill_learn._checkpoint import check_tag, open_folder
from dill_learn._cli.cluster import connected
from dill_learn._cli.console import counted, say
from dill_learn._cli.inputs import MEMORY, Known, open_data, remembered
from dill_learn._cli.new_model import new_model
from dill_learn._core.units import size_text
from dill_learn._dask.files import frame_of
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.first import FEW_CLASSES
from dill_learn._data.files.paths import with_data_suffix
from dill_learn._estimators.loading import loaded_for_update
from dill_learn._estimators.parameters import memory_bytes
from dill_learn._estimators.snapshots import writer_for


def fit(args: Namespace) -> None:
    settings = _settings(args)
    _check_destination(args.model)
    with connected(args) as client:
        data = open_data(args, client)
        model, table, target = new_model(args, data, print)
        model.set_params(**settings)
        first = {"columns": data.names, "target": target, "text": data.find_all(args.text)}
        model.metadata_ = {MEMORY: remembered(args, data, table, first)}
        with writer_for(open_folder(args.model)):
            _learn(model.fit, (frame_of(table), target), model, args)
        _report(model, args.model, model.n_samples_seen_, data)


def update(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        known, before = Known(model), model.n_samples_seen_
        data = known.open(args, client)
        target = known.find_target(data, args.target)
        model.set_params(**settings)
        table = known.table(data, target, learning=True)
        table.require_rows()
        memory = {"target": target} | known.memory
        if model.schema_changes == "learn" and set(memory.get("columns", [None])) < set(data.names):
            memory["columns"] = data.names
        model.metadata_[MEMORY] = remembered(args, data, table, memory)
        _learn(model.partial_fit, known.pair(frame_of(table), target), model, args)
        _report(model, args.model, model.n_samples_seen_ - before, data)


def unlearn(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        known, before = Known(model), model.n_samples_seen_
        data = known.open(args, client)
        target = known.find_target(data, args.target)
        table = known.table(data, target)
        table.require_rows()
        model.set_params(**settings)
        model.metadata_[MEMORY] = remembered(args, data, table, known.memory)
        _learn(model.unlearn, known.pair(frame_of(table), target), model, args)
        n_rows = before - model.n_samples_seen_
        print(f"Unlearned {counted(n_rows, 'row')} from {counted(len(data.files), 'file')}.")
        _report_saved(model, args.model)


def _learn(method: Callable[..., Any], rows: tuple[Any, Any], model: Any, args: Namespace) -> None:
    method(*rows, checkpoint=args.model if args.resume else None)
    if args.tag is not None or not args.resume:
        model.save(args.model, tag=args.tag)


def _settings(args: Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if args.tag is not None:
        check_tag(args.tag)
    if getattr(args, "max_memory", None) is not None:
        memory_bytes(args.max_memory)
        settings["max_memory"] = args.max_memory
    if getattr(args, "schema_changes", None):
        settings["schema_changes"] = args.schema_changes
    if args.drop_missing_target:
        settings["missing_target"] = "drop"
    return settings


def _check_destination(path: str) -> None:
    """Catch a forgotten MODEL argument before the work, not after it."""
    fs, root = fsspec.core.url_to_fs(path)
    names = (
        [name.rstrip("/").rpartition("/")[2] for name in fs.ls(root, detail=False)]
        if fs.isdir(root)
        else []
    )
    if fs.isfile(root) or (with_data_suffix(names) and "zarr.json" not in names):
        raise ValueError(
            f"{path} holds data, not a model. The model comes first: fit MODEL DATA..."
        )


def _report(model: Any, path: str, n_rows: int, data: Dataset) -> None:
    n_classes = len(getattr(model, "classes_", ()))
    if n_classes > max(FEW_CLASSES, 0.75 * model.n_samples_seen_):
        say(f"warning: The target has {n_classes:,} classes, so most have only one row.")
    kinds = Counter(model.describe()["columns"].values())
    summary = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
    print(
        f"Learned {counted(n_rows, 'row')} of {counted(kinds.total(), 'column')} ({summary}) "
        f"from {counted(len(data.files), 'file')}."
    )
    _report_saved(model, path)


def _report_saved(model: Any, path: str) -> None:
    print(
        f"Saved {path}: {counted(model.n_samples_seen_, 'row')} in all, "
        f"{counted(model.n_cells_, 'cell')}, {size_text(model.nbytes_)}."
    )
