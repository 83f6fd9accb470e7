"""The commands that change a model. Without --resume, it is saved only at the end.

Each is the model's one writer while it works, so a second command is refused at once.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import fsspec

from dill_learn._checkpoint import check_tag, open_folder
from dill_learn._cli.challenger import Validation
from dill_learn._cli.cluster import connected
from dill_learn._cli.console import REJECTED, counted, say
from dill_learn._cli.inputs import MEMORY, Known, open_data, remembered
from dill_learn._cli.labelled import Labelled, labelled
from dill_learn._cli.new_model import new_model
from dill_learn._core.units import size_text
from dill_learn._data.files.dataset import EmptyFilesError
from dill_learn._data.files.first import FEW_CLASSES
from dill_learn._data.files.paths import with_data_suffix
from dill_learn._engine.journal import journal_of
from dill_learn._estimators.loading import loaded_for_update
from dill_learn._estimators.parameters import batch_name, memory_bytes
from dill_learn._estimators.snapshots import writer_for


def fit(args: Namespace) -> None:
    settings = _settings(args)
    _check_destination(args.model)
    with connected(args) as client:
        data = open_data(args, client)
        model, rows = new_model(args, data, print)
        model.set_params(**settings)
        first = {"columns": data.names, "target": rows.target, "text": data.find_all(args.text)}
        if rows.weight is not None:
            first["weight"] = rows.weight
        model.metadata_ = {MEMORY: remembered(args, data, rows.table, first)}
        with writer_for(open_folder(args.model)):
            n_rows = _learn(model.fit, rows.arguments(), model, args)
            _report_learned(model, n_rows, rows)
            _save(model, args, bool(n_rows), written=args.resume)


def update(args: Namespace) -> int:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        model.set_params(**settings)
        rows, n_rows = _rows_if_any(args, model, client, learning=True), 0
        trial = Validation(args, model, client) if rows and args.validate else None
        if rows:
            memory = {"target": rows.target} | Known(model).memory
            names = rows.data.names
            if model.schema_changes == "learn" and set(memory.get("columns", [None])) < set(names):
                memory["columns"] = names
            model.metadata_[MEMORY] = remembered(args, rows.data, rows.table, memory)
            n_rows = _learn(model.partial_fit, rows.arguments(model), model, args)
        if n_rows and trial and not trial.passes(model):
            print(f"The update does worse, and is dropped. {args.model} is as it was.")
            return REJECTED
        _report_learned(model, n_rows, rows)
        _save(model, args, bool(n_rows), written=args.resume)
    return 0


def unlearn(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        model.set_params(**settings)
        rows, n_rows = _rows_if_any(args, model, client), 0
        if rows:
            model.metadata_[MEMORY] = remembered(args, rows.data, rows.table, Known(model).memory)
            n_rows = _learn(model.unlearn, rows.arguments(model), model, args)
        files = f" from {counted(len(rows.data.files), 'file')}" if rows else ""
        print(f"Unlearned {counted(n_rows, 'row')}{files}.")
        _save(model, args, bool(n_rows), written=args.resume)


def calibrate(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        rows = labelled(args, model.set_params(**settings), client)
        rows.table.require_rows()
        model.calibrate(*rows.arguments(model))
        print(f"Calibrated on {counted(len(rows.data.files), 'file')}.")
        _save(model, args, changed=True, written=False)


def tune(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        if not hasattr(model, "classes_"):
            raise ValueError(f"A threshold needs a classifier, and {args.model} is a regressor.")
        rows = labelled(args, model.set_params(**settings), client)
        rows.table.require_rows()
        X, y, weights = rows.arguments(model)
        aim = {"precision": args.precision, "recall": args.recall}
        model.tune_threshold(X, y, sample_weight=weights, **aim)
        print(f"The threshold for {model.classes_.tolist()[1]!r} is {model.threshold_:.4g}.")
        _save(model, args, changed=True, written=False)


def replan(args: Namespace) -> None:
    if args.tag is not None:
        check_tag(args.tag)
    with connected(args), loaded_for_update(args.model) as model:
        _save(model.replan(), args, changed=True, written=False)


def _rows_if_any(
    args: Namespace, model: Any, client: Any, learning: bool = False
) -> Labelled | None:
    """A day on which nothing happened is no failure."""
    rows = None
    with suppress(EmptyFilesError):
        rows = labelled(args, model, client, learning)
    if rows is None or not rows.table.parts:
        say("note: The data has no rows.")
        return None
    return rows


def _learn(
    method: Callable[..., Any], rows: tuple[Any, Any, Any], model: Any, args: Namespace
) -> int:
    """Returns how many of the rows were new."""
    X, y, weights = rows
    checkpoint = args.model if args.resume else None
    method(X, y, sample_weight=weights, checkpoint=checkpoint, batch_id=args.batch_id)
    return int(model.batches_["rows"].iloc[-1]) if journal_of(model._model).changed else 0


def _save(model: Any, args: Namespace, changed: bool, written: bool) -> None:
    """`written` is whether the call has saved its changes itself."""
    rows = counted(model.n_samples_seen_, "row")
    if changed:
        if args.tag is not None or not written:
            model.save(args.model, tag=args.tag)
        print(
            f"Saved {args.model}: {rows} in all, {counted(model.n_cells_, 'cell')}, "
            f"{size_text(model.nbytes_)}."
        )
        return
    print(f"Nothing was new. {args.model} is as it was: {rows} in all.")
    with writer_for(open_folder(args.model)) as writer:
        # A later step of the job may ask for the tag. One that is in use is from an earlier run.
        if args.tag is not None and args.tag not in writer.tags:
            writer.add_tag(args.tag)
            print(f"Tagged it {args.tag!r}.")


def _settings(args: Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if args.tag is not None:
        check_tag(args.tag)
    batch_name(getattr(args, "batch_id", None))
    if getattr(args, "max_memory", None) is not None:
        memory_bytes(args.max_memory)
        settings["max_memory"] = args.max_memory
    for name in ("schema_changes", "data_changes"):
        if getattr(args, name, None):
            settings[name] = getattr(args, name)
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


def _report_learned(model: Any, n_rows: int, rows: Labelled | None) -> None:
    if not (rows and n_rows):
        print("Learned 0 rows.")
        return
    n_classes = len(getattr(model, "classes_", ()))
    if n_classes > max(FEW_CLASSES, 0.75 * model.n_samples_seen_):
        say(f"warning: The target has {n_classes:,} classes, so most have only one row.")
    kinds = Counter(model.describe()["columns"].values())
    summary = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
    print(
        f"Learned {counted(n_rows, 'row')} of {counted(kinds.total(), 'column')} ({summary}) "
        f"from {counted(len(rows.data.files), 'file')}."
    )
