"""The losses: a class for each, on the contract in `base`."""

from dill_learn._pyramid.losses.base import Loss
from dill_learn._pyramid.losses.log import BinaryLogLoss, LogLoss
from dill_learn._pyramid.losses.squared import SquaredError
from dill_learn._pyramid.losses.tweedie import Gamma, Poisson, Tweedie

__all__ = ["LOG", "Loss", "loss_named"]

LOG = LogLoss.name
_LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (LogLoss, SquaredError, Poisson, Tweedie, Gamma)
}


def loss_named(name: str, n_outputs: int) -> Loss:
    """`name` is a regressor's `loss`, or `LOG` for classes."""
    if name == LOG and n_outputs == 2:
        return BinaryLogLoss(n_outputs)
    return _LOSSES[name](n_outputs)
