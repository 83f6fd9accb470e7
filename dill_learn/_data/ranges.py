"""The targets that each of a regressor's losses allows."""

from typing import Any

import numpy as np

LOSSES = ("squared", "poisson", "tweedie", "gamma")


def checked_loss(loss: Any) -> str:
    if not (isinstance(loss, str) and loss in LOSSES):
        raise ValueError(f"loss must be {' or '.join(map(repr, LOSSES))}, not {loss!r}.")
    return loss


def count_outside(y: np.ndarray, loss: str) -> int:
    """How many rows of y, (n, targets), the loss does not allow."""
    if loss == "squared":
        return 0
    return int(np.count_nonzero((y <= 0 if loss == "gamma" else y < 0).any(axis=1)))


def refuse_outside(count: int, n_rows: int, loss: str) -> None:
    if count:
        found, other = ("0 or less", "tweedie") if loss == "gamma" else ("negative", "squared")
        raise ValueError(
            f"The target is {found} in {count:,} of {n_rows:,} rows, which loss={loss!r} does not "
            f"allow. Remove those rows, or see whether loss={other!r} suits them."
        )
