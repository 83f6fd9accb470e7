"""`score` and `info`."""

import json
from argparse import Namespace
from typing import Any

import pandas as pd

import dill_learn
from dill_learn._cli.cluster import connected
from dill_learn._cli.console import say
from dill_learn._cli.inputs import Known, require_rows
from dill_learn._core.units import size_text
from dill_learn._data.frames import listed


def score(args: Namespace) -> None:
    with connected(args) as client:
        model = dill_learn.load(args.model)
        known = Known(model)
        data = known.open(args, client)
        target = known.find_target(data, args.target)
        table = known.table(data, target)
        require_rows(table)
        if hasattr(model, "classes_"):
            _warn_of_new_labels(model, table.sample(target, 2))
        if args.drop_missing_target:
            model.set_params(missing_target="drop")
        value = model.score(*known.pair(table.frame(), target))
    metric = "accuracy" if hasattr(model, "classes_") else "r2"
    if args.json:
        print(json.dumps({"target": target, "metric": metric, "score": value}))
    else:
        print(f"{metric} {value:.4f}")


def _warn_of_new_labels(model: Any, labels: pd.Series) -> None:
    if new := labels[labels.notna() & ~labels.isin(model.classes_)].unique().tolist():
        say(
            f"warning: Labels that the model never learned count as wrong: {listed(new, 5)}. "
            f"It knows {listed(model.classes_.tolist(), 5)}."
        )


def info(args: Namespace) -> None:
    model = dill_learn.load(args.model)
    facts = model.describe() | {"target": Known(model).target}
    facts["task"] = "classify" if hasattr(model, "classes_") else "regress"
    if hasattr(model, "classes_"):
        facts["classes"] = model.classes_.tolist()
    print(json.dumps(facts, default=_plain) if args.json else "\n".join(_lines(facts)))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _lines(facts: dict[str, Any]) -> list[str]:
    shown = {"task": facts["task"], "target": repr(facts["target"])}
    if "classes" in facts:
        shown["classes"] = f"{len(facts['classes']):,}: {listed(facts['classes'])}"
    shown["rows"], shown["cells"] = f"{facts['rows']:,}", f"{facts['cells']:,}"
    shown["memory"] = f"{size_text(facts['nbytes'])} of {size_text(facts['max_memory'])}"
    if facts["coarsened"]:
        shown["coarsened"] = facts["coarsened"][-1]
    shown["columns"] = f"{len(facts['columns']):,}"
    for kind in sorted(set(facts["columns"].values())):
        shown[f"  {kind}"] = listed([n for n, k in facts["columns"].items() if k == kind], 30)
    return [f"{name:<11}{value}" for name, value in shown.items()]
