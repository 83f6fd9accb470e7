"""`log`, `rollback` and `untag`."""

import json
from argparse import Namespace
from typing import Any

import pandas as pd

import dill_learn
from dill_learn._cli.console import counted
from dill_learn._cli.inputs import MEMORY
from dill_learn._cli.models import generation_of
from dill_learn._core.printable import printable
from dill_learn._estimators.loading import loaded_for_update


def log(args: Namespace) -> None:
    lines = dill_learn.generations(args.model).to_dict("records")
    for line in lines:
        line["notes"].pop(MEMORY, None)
        line["rows"] = None if pd.isna(line["rows"]) else int(line["rows"])
    if args.json:
        print(json.dumps({"generations": lines}, default=pd.Timestamp.isoformat))
        return
    table = [["generation", "time (UTC)", "rows", "tag", "notes"], *map(_cells, lines)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        padded = (f"{c:{a}{w}}" for c, a, w in zip(cells, "><><<", widths, strict=True))
        print("  ".join(padded).rstrip())


def _cells(line: dict[Any, Any]) -> list[str]:
    notes = [f"{name}={value}" for name, value in line["notes"].items()]
    return [
        str(line["generation"]),
        f"{line['time']:%Y-%m-%d %H:%M:%S}",
        "?" if line["rows"] is None else f"{line['rows']:,}",
        printable(line["tag"] or ""),
        printable(", ".join(["(in the middle of a call)"] * line["partial"] + notes)),
    ]


def rollback(args: Namespace) -> None:
    generation = generation_of(args.generation)
    with loaded_for_update(args.model, generation) as model:
        model.save(args.model)
    rows = counted(model.n_samples_seen_, "row")
    print(f"Saved {args.model}: generation {generation!r}, of {rows}, is the latest again.")


def untag(args: Namespace) -> None:
    dill_learn.remove_tag(args.model, args.tag)
    print(f"Removed the tag {args.tag!r} from {args.model}.")
