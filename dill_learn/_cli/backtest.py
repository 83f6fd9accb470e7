"""`backtest`: a line of measures for each period. No model is saved."""

import json
import re
from argparse import Namespace
from typing import Any

import pandas as pd

from dill_learn import evaluate
from dill_learn._cli.cluster import connected
from dill_learn._cli.console import say
from dill_learn._cli.inputs import open_data
from dill_learn._cli.measures import finite, table_text
from dill_learn._cli.new_model import new_model
from dill_learn._core.printable import printable


def backtest(args: Namespace) -> None:
    with connected(args) as client:
        data = open_data(args, client)
        model, rows = new_model(args, data, say)
        X, y, weights = rows.arguments()
        if len(rows.targets) > 1:  # By name, each gets lines of its own.
            X = X.assign(**{name: y[name] for name in rows.targets})
            y = list(rows.targets)
        if args.drop_missing_target:
            model.set_params(missing_target="drop")
        periods = {name: getattr(args, name) for name in ("every", "start", "gap", "refit")}
        time = _time_column(args, data)
        try:
            results = evaluate.backtest(model, X, y, time=time, sample_weight=weights, **periods)
        except ValueError as error:
            error.args = (_with_flags(str(error)),)
            raise
    if len(rows.targets) == 1:
        _print(results, rows.targets[0], args.json)
        return
    for target in rows.targets:
        if not args.json:
            print(printable(target))
        _print(results.xs(target, level=1), target, args.json)


def _print(results: Any, target: str, as_json: bool) -> None:
    *lines, overall = results.to_dict("records")
    names = _names(results.index[:-1])
    if as_json:
        listing = [
            {"period": name, **finite(line)} for name, line in zip(names, lines, strict=True)
        ]
        print(json.dumps({"target": target, **finite(overall), "periods": listing}))
    else:
        groups = [{"period": name} for name in [*names, "all"]]
        print(table_text(list(zip(groups, [*lines, overall], strict=True))))


def _time_column(args: Namespace, data: Any) -> str | None:
    """The one that is named for the purpose, or else the only one that is named as times."""
    if args.order_by is not None:
        return data.find(args.order_by)
    declared = data.find_all(args.time)
    return declared[0] if len(declared) == 1 else None


def _with_flags(message: str) -> str:
    """The library's advice, in the command's terms."""
    message = message.replace("with time=", "with --order-by")
    message = message.replace("Convert it with pandas.to_datetime", "Name it in --time")
    message = message.replace("every or gap", "--every or --gap")
    return re.sub(r"\b(every|start|gap)(?= must| longer|=)", r"--\1", message)


def _names(beginnings: pd.Index) -> list[Any]:
    if not isinstance(beginnings[0], pd.Timestamp):
        return beginnings.tolist()
    days = all(time == time.normalize() for time in beginnings)
    return [time.date().isoformat() if days else time.isoformat() for time in beginnings]
