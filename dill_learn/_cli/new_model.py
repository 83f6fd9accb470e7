"""From the flags that `fit` and `backtest` share to a model that has learned nothing yet."""

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import dill_learn
from dill_learn._cli.console import tell_notes
from dill_learn._data.columns import CATEGORY, NUMBER, WORDS
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.first import first_request, guess_task, type_labels
from dill_learn._data.files.table import Table
from dill_learn._data.frames import listed


def new_model(
    args: Namespace, data: Dataset, tell: Callable[[str], None]
) -> tuple[Any, Table, str]:
    """The model, the table to learn from, and its target. `tell` gets a line on the task."""
    target = _target(data, args.target)
    table = _table(data, target, args)
    task, reason = args.task, ""
    if task is None:
        task, why = guess_task(data, table, target)
        reason = f" (a guess: {why}; --task overrides it)"
    tell(f"Task: {task} {target!r}{reason}")
    sys.stdout.flush()
    if task == "classify":
        type_labels(data, table, target)
    given = dict.fromkeys(data.find_all(args.text), CATEGORY)
    given |= dict.fromkeys(data.find_all(args.words), WORDS)
    declared = {name: given[name] for name in table.columns if name in given and name != target}
    kind = dill_learn.LatticeClassifier if task == "classify" else dill_learn.LatticeRegressor
    model = kind(random_state=args.seed, column_kinds=declared or None)
    if args.effort != "auto":
        model.set_params(layout=dill_learn.Pyramid(effort=args.effort))
    return model, table, target


def _target(data: Dataset, spec: str | None) -> str:
    spec = data.usual_target if spec is None else spec
    if spec is None:
        raise ValueError(f"Name the column to predict with --target: {listed(data.names, 20)}.")
    target = data.find(spec)
    data.require(target)
    return target


def _table(data: Dataset, target: str, args: Namespace) -> Table:
    request = first_request(data, target, args.drop, args.text, args.time, args.words)
    if len(request.kinds) == 1:
        raise ValueError(
            f"There is no column to learn from, only the target {target!r}. "
            "If there should be, see --delimiter."
        )
    if args.task == "regress":
        request.kinds[target] = NUMBER
    table = data.table(request)
    tell_notes(data.notes)
    table.require_rows()
    return table
