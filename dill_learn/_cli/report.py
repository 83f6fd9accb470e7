"""`info`."""

import json
from argparse import Namespace
from typing import Any

from dill_learn._cli.inputs import Known
from dill_learn._core.printable import printable
from dill_learn._core.units import size_text
from dill_learn._data.frames import listed
from dill_learn._estimators.loading import load_to_describe


def info(args: Namespace) -> None:
    model = load_to_describe(args.model)
    facts = model.describe() | {"target": Known(model).target}
    outputs = model._state.reader.schema.outputs
    if outputs:
        facts["target"] = ",".join(outputs)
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
    choices = {name: found for name, found in facts["planning"].items() if found}
    if choices:
        shown["planning"] = "planning_log_, in Python, has the reasons"
    for name, candidates in choices.items():
        shown[f"  {name}"] = printable("; ".join(candidates))
    return [f"{name:<11}{value}" for name, value in shown.items()]
