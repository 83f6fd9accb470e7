"""Judging an updated model against the live one, before it is saved."""

from argparse import Namespace
from typing import Any

from dill_learn._cli.labelled import labelled
from dill_learn._cli.measures import written
from dill_learn.evaluate import report


class Validation:
    """The rows of `--validate`, and the live model's loss on them."""

    def __init__(self, args: Namespace, live: Any, client: Any) -> None:
        reading = Namespace(**vars(args) | {"command": "score", "data": args.validate})
        self._rows, self._tolerance = labelled(reading, live, client), args.tolerance
        self._rows.table.require_rows()
        self._name, self._live = self._loss(live)

    def passes(self, challenger: Any) -> bool:
        """Print both losses, and tell whether the challenger does no worse."""
        loss = self._loss(challenger)[1]
        print(f"{self._name} {written(loss)}, against {written(self._live)} before the update.")
        return loss <= self._live * (1 + self._tolerance)

    def _loss(self, model: Any) -> tuple[str, float]:
        if hasattr(model, "classes_"):
            name = "log_loss"
        elif model.loss == "squared":
            name = "root_mean_squared_error"
        else:
            name = f"mean_{model.loss}_deviance"
        X, y, weights = self._rows.arguments(model)
        return name, float(report(model, X, y, sample_weight=weights)[name].iloc[0])
