"""`export`: one small file that only predicts."""

from argparse import Namespace
from pathlib import Path

import dill_learn
from dill_learn._cli.cluster import connected
from dill_learn._cli.models import generation_of
from dill_learn._export.file import destination


def export(args: Namespace) -> None:
    target = destination(args.out)
    if Path(args.model).expanduser().resolve() in target.parents:
        raise ValueError(f"{args.out} is inside the checkpoint. Write the export somewhere else.")
    with connected(args):
        dill_learn.load(args.model, generation=generation_of(args.generation)).export(target)
    print(f"Wrote {target.stat().st_size:,} bytes to {args.out}.")
