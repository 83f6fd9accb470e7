"""`fit`, `update` and `unlearn`. Without --resume, the model is saved only at the end.

Each is the model's one writer while it works, so a second command is refused at once.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import fsspec
import numpy as np

import dill_learn
from dill_learn._checkpoint import check_tag, open_folder
from dill_learn._cli.cluster import connected
from dill_learn._cli.console import counted, say, tell_notes
from dill_learn._cli.files import Dataset, Table
from dill_learn._cli.files.base import INTEGER, NUMBER, TEXT, TIME
from dill_learn._cli.files.paths import with_data_suffix
from dill_learn._cli.inputs import MEMORY, Known, find_all, open_data, require_rows
from dill_learn._core.units import size_text
from dill_learn._data.frames import listed
from dill_learn._estimators.loading import loaded_for_update
from dill_learn._estimators.parameters import memory_bytes
from dill_learn._estimators.snapshots import writer_for

_FEW_CLASSES = 20
_MANY_CLASSES = 1000


def fit(args: Namespace) -> None:
    settings = _settings(args)
    _check_destination(args.model)
    with connected(args) as client:
        data = open_data(args, client)
        target, text = _target(data, args.target), find_all(data, args.text)
        table = _table(data, target, text, args)
        task = _settle_task(data, table, target, args.task)
        kind = dill_learn.LatticeClassifier if task == "classify" else dill_learn.LatticeRegressor
        model = kind(random_state=args.seed, **settings)
        remembered = {
            "columns": data.names,
            "target": target,
            "text": text,
            "missing": list(data.options.missing),
            "habits": table.habits,
        }
        model.metadata_ = {MEMORY: remembered}
        with writer_for(open_folder(args.model)):
            _learn(model.fit, (table.frame(), target), model, args)
        _report(model, args.model, model.n_samples_seen_, data)


def update(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        known, before = Known(model), model.n_samples_seen_
        data = known.open(args, client)
        target = known.find_target(data, args.target)
        table = known.table(data, target)
        require_rows(table)
        model.set_params(**settings)
        remembered = {"missing": list(data.options.missing), "habits": table.habits}
        model.metadata_[MEMORY] = {"target": target} | known.memory | remembered
        _learn(model.partial_fit, known.pair(table.frame(), target), model, args)
        _report(model, args.model, model.n_samples_seen_ - before, data)


def unlearn(args: Namespace) -> None:
    settings = _settings(args)
    with connected(args) as client, loaded_for_update(args.model) as model:
        known, before = Known(model), model.n_samples_seen_
        data = known.open(args, client)
        target = known.find_target(data, args.target)
        table = known.table(data, target)
        require_rows(table)
        model.set_params(**settings)
        _learn(model.unlearn, known.pair(table.frame(), target), model, args)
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


def _target(data: Dataset, spec: str | None) -> str:
    spec = data.usual_target if spec is None else spec
    if spec is None:
        raise ValueError(f"Name the column to predict with --target: {listed(data.names, 20)}.")
    target = data.find(spec)
    data.require(target)
    return target


def _table(data: Dataset, target: str, text: list[str], args: Namespace) -> Table:
    dropped = find_all(data, args.drop)
    if target in dropped:
        raise ValueError(f"{target!r} is the target, so it cannot be dropped.")
    kinds = {name: TEXT if name in text else None for name in data.names if name not in dropped}
    if len(kinds) == 1:
        raise ValueError(
            f"There is no column to learn from, only the target {target!r}. "
            "If there should be, see --delimiter."
        )
    kinds |= {name: TIME for name in find_all(data, args.time) if name in kinds}
    if args.task == "regress":
        kinds[target] = NUMBER
    data.survey(kinds, [target])
    table = data.settle(kinds, text, {}, target)
    tell_notes(data.notes)
    require_rows(table)
    return table


def _settle_task(data: Dataset, table: Table, target: str, task: str | None) -> str:
    """Print the task, guessed if need be, and give a numeric label its type."""
    column, reason = table.columns[target], ""
    if task is None:
        task, why = _guess(data, table, target)
        reason = f" (a guess: {why}; --task overrides it)"
    print(f"Task: {task} {target!r}{reason}", flush=True)
    if task == "classify" and column.kind == NUMBER:
        table.columns[target] = replace(column, kind=_label_kind(data, table, target))
        table.sample(target, 1)  # A continuous target is refused before any other reading.
    return task


def _label_kind(data: Dataset, table: Table, target: str) -> str:
    """Labels that look like numbers stay as written if integers would not hold them."""
    if data.reads_as_words(target):
        return TEXT
    values = table.sample(target).to_numpy()
    values = values[np.isfinite(values)]
    listed_fractions = data.is_nominal(target) and (values != np.floor(values)).any()
    return TEXT if listed_fractions or (np.abs(values) >= 2.0**63).any() else INTEGER


def _guess(data: Dataset, table: Table, target: str) -> tuple[str, str]:
    if data.is_nominal(target):
        return "classify", "the file lists its classes"
    if table.columns[target].kind != NUMBER:
        return "classify", "it does not hold numbers"
    values = table.sample(target).to_numpy()
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if (distinct != np.floor(distinct)).any():
        return "regress", "it holds fractions"
    why = f"it holds {counted(len(distinct), 'distinct whole number')}"
    if len(distinct) <= max(2, min(_FEW_CLASSES, counts.sum() // 2)):
        return "classify", why
    if len(distinct) <= _MANY_CLASSES and counts.min() >= max(10, counts.max() / 2):
        return "classify", f"{why}, all about as common"
    return "regress", why


def _report(model: Any, path: str, n_rows: int, data: Dataset) -> None:
    n_classes = len(getattr(model, "classes_", ()))
    if n_classes > max(_FEW_CLASSES, 0.75 * model.n_samples_seen_):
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
