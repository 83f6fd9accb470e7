"""`score`: the measures of `evaluate.report`, overall and by group."""

import json
import math
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import pandas as pd

from dill_learn._cli.cluster import connected
from dill_learn._cli.labelled import labelled
from dill_learn._cli.measures import finite, table_text, written
from dill_learn._cli.models import opened
from dill_learn._dask.files import frame_of
from dill_learn._data.frames import listed
from dill_learn.evaluate._report import reports

# Each period's frequency in pandas, and how the time that pandas labels it with is written.
_PERIODS: dict[str, tuple[str, Callable[[pd.Timestamp], str]]] = {
    "hour": ("h", lambda time: time.isoformat(timespec="minutes")),
    "day": ("D", "{:%Y-%m-%d}".format),
    "week": ("W", "{:%G-W%V}".format),
    "month": ("MS", "{:%Y-%m}".format),
    "quarter": ("QS", lambda time: f"{time.year}-Q{time.quarter}"),
    "year": ("YS", "{:%Y}".format),
}


def score(args: Namespace) -> None:
    with connected(args) as client:
        model = opened(args)
        rows = labelled(args, model, client, by=args.by)
        rows.table.require_rows()
        if args.drop_missing_target:
            model.set_params(missing_target="drop")
        by, frame = rows.data.find_all(args.by), frame_of(rows.table)
        X, y, weights = rows.arguments(model)
        keys = _keys(frame, by, args.period)
        grouped = frame if {*rows.targets, rows.weight} & set(by) else X
        several = len(rows.targets) > 1
        by = [*by, "target"] if several else by
        found = reports(model, grouped, y, keys or None, weights, bool(by), args.quantiles, several)
        metric = "accuracy" if hasattr(model, "classes_") else "r2"
        (measures,) = found[-1].to_dict("records")
        # One row has no R² in a report, but `score` is always a number.
        value = model.score(X, y, weights) if math.isnan(measures[metric]) else measures[metric]
    groups = _groups(found[0], by, args.period) if by else []
    if args.json:
        result = {
            "target": ",".join(rows.targets),
            "metric": metric,
            "score": value,
            **finite(measures),
        }
        listing = [{"group": group, **finite(figures)} for group, figures in groups]
        print(json.dumps(result | ({"groups": listing} if by else {}), default=str))
        return
    print(f"{metric} {value:.4f}")
    for name, number in measures.items():
        if name != metric:
            print(name, written(number))
    if by:
        print(f"\n{table_text(groups)}")


def _keys(frame: Any, by: list[str], period: str | None) -> list[Any]:
    if period is None:
        return list(by)
    times = [name for name in by if frame.dtypes[name].kind == "M"]
    if not times:
        found = f", and there is none in {listed(by)}" if by else ""
        raise ValueError(f"--period needs a column of dates or times in --by{found}.")
    return [
        pd.Grouper(key=name, freq=_PERIODS[period][0]) if name in times else name for name in by
    ]


def _groups(table: pd.DataFrame, by: list[str], period: str | None) -> list[tuple[dict, dict]]:
    """Each group's value in the columns `by`, or None where it has none, and its measures."""

    def plain(value: Any) -> Any:
        if pd.isna(value):
            return None
        if isinstance(value, pd.Timestamp):
            return _PERIODS[period][1](value) if period else value.isoformat()
        value = value.item() if hasattr(value, "item") else value
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        # The model's own columns of numbers are all read as floats.
        return int(value) if isinstance(value, float) and value.is_integer() else value

    keys = table.index if len(by) > 1 else zip(table.index)
    names = [dict(zip(by, map(plain, key), strict=True)) for key in keys]
    return list(zip(names, table.to_dict("records"), strict=True))
