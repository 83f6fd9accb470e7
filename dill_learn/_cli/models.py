"""From a command's MODEL to an estimator."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from dill_learn._estimators.exported import estimator_of
from dill_learn._estimators.loading import load


def generation_of(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.isdecimal() else text


def opened(args: Namespace) -> Any:
    """The model in a checkpoint or in an export, to predict with."""
    if not Path(args.model).expanduser().is_file():
        return load(args.model, generation=generation_of(args.generation))
    if args.generation is not None:
        raise ValueError(f"{args.model} is an export, which has no generations or tags.")
    return estimator_of(args.model)
