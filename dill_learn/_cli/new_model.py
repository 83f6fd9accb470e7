"""From the flags that `fit` and `backtest` share to a model that has learned nothing yet."""

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import dill_learn
from dill_learn._cli.console import tell_notes
from dill_learn._cli.labelled import Labelled, weight_column
from dill_learn._data.columns import CATEGORY, NUMBER, WORDS
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.first import first_request, guess_task, type_labels
from dill_learn._data.files.table import FileTable
from dill_learn._data.frames import listed


def new_model(args: Namespace, data: Dataset, tell: Callable[[str], None]) -> tuple[Any, Labelled]:
    """The model, and the rows to learn from. `tell` gets a line on the task."""
    targets = _targets(data, args.target)
    target, regresses = targets[0], args.loss is not None or len(targets) > 1
    if regresses and args.task == "classify":
        raise ValueError("--loss and several targets are for regression, and --task is classify.")
    task = "regress" if regresses else args.task
    reason = ""
    weight = weight_column(data, args.weight, targets)
    table = _table(data, targets, weight, task, args)
    if task is None:
        task, why = guess_task(data, table, target)
        reason = f" (a guess: {why}; --task overrides it)"
    tell(f"Task: {task} {listed(targets)}{reason}")
    sys.stdout.flush()
    if task == "classify":
        type_labels(data, table, target)
    given = dict.fromkeys(data.find_all(args.text), CATEGORY)
    given |= dict.fromkeys(data.find_all(args.words), WORDS)
    declared = {
        name: given[name] for name in table.columns if name in given and name not in targets
    }
    kind = dill_learn.LatticeClassifier if task == "classify" else dill_learn.LatticeRegressor
    model = kind(random_state=args.seed, column_kinds=declared or None)
    model.set_params(monotonic_cst=_constraints(data, args) or None)
    if args.effort != "auto":
        model.set_params(layout=dill_learn.Pyramid(effort=args.effort))
    model.set_params(time=_time(data, args), window=_window(args.window))
    if args.loss is not None:
        model.set_params(loss=args.loss)
    return model, Labelled(data, table, targets, weight)


def _constraints(data: Dataset, args: Namespace) -> dict[str, int]:
    rising = data.find_all(args.increasing)
    falling = data.find_all(args.decreasing)
    both = [name for name in rising if name in falling]
    if both:
        raise ValueError(f"--increasing and --decreasing both name {listed(both)}.")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)


def _time(data: Dataset, args: Namespace) -> str | None:
    if args.order_by is not None:
        return data.find(args.order_by)
    return None if args.no_order else "auto"


def _window(text: str | None) -> float | str | None:
    """A bare number is in the units of a column of numbers."""
    return float(text) if text is not None and text.replace(".", "", 1).isdecimal() else text


def _targets(data: Dataset, spec: str | None) -> list[str]:
    spec = data.usual_target if spec is None else spec
    if spec is None:
        raise ValueError(f"Name the column to predict with --target: {listed(data.names, 20)}.")
    targets = data.find_all([spec])
    for target in targets:
        data.require(target)
    return targets


def _table(
    data: Dataset, targets: list[str], weight: str | None, task: str | None, args: Namespace
) -> FileTable:
    request = first_request(data, targets[0], args.drop, args.text, args.time, args.words)
    if not request.kinds.keys() - {*targets, weight}:
        raise ValueError(
            f"There is no column to learn from, only the target {listed(targets)}. "
            "If there should be, see --delimiter."
        )
    if weight is not None:
        request.kinds[weight] = NUMBER
    if task == "regress":
        request.kinds.update(dict.fromkeys(targets, NUMBER))
    table = data.table(request)
    tell_notes(data.notes)
    table.require_rows()
    return table
