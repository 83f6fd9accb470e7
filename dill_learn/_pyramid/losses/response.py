"""The target as keyed and summed lattices and the blend see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.losses import LOG, Loss, loss_named


@dataclass(frozen=True)
class Response:
    """loss_name : as for `loss_named`.
    outputs : the model's outputs that are covered: all targets, or the classes that had rows.
    centre, scale : a regressor learns (y - centre) / scale.
    """

    loss_name: str
    outputs: Ints1
    centre: Floats1
    scale: Floats1

    @cached_property
    def loss(self) -> Loss:
        return loss_named(self.loss_name, len(self.outputs))

    @property
    def classify(self) -> bool:
        return self.loss_name == LOG

    def of(self, batch: Batch) -> tuple[Floats2, Floats1]:
        """The targets, (n, outputs), and the weights, which are 0 for a class not covered."""
        if not self.classify:
            return self.scaled(batch.y), batch.weight
        y = (batch.y == self.outputs).astype(np.float64)
        return y, batch.weight * (y @ np.ones(len(self.outputs)))

    def scaled(self, values: Floats2) -> Floats2:
        return (values - self.centre) / self.scale

    def covered(self, means: Floats2, prior: Floats1 | None = None) -> Floats2:
        """From predictions in the model's own terms, (n, all outputs), to those of the loss. With
        a `prior`, a class that has 0 gets that, and no other changes."""
        if not self.classify:
            return self.scaled(means)
        shares = means[:, self.outputs]
        if prior is not None:
            return np.where(shares > 0, shares, prior)
        shares = shares + 1e-300
        return shares / shares.sum(axis=1, keepdims=True)

    def spread_over(self, means: Floats2, n_outputs: int) -> Floats2:
        """The reverse of `covered`. A class that is not covered gets 0."""
        if not self.classify:
            return means * self.scale + self.centre
        if len(self.outputs) == n_outputs:
            return means
        places = np.full(n_outputs, -1)
        places[self.outputs] = np.arange(len(self.outputs))
        return np.where(places >= 0, means[:, places], 0.0)
