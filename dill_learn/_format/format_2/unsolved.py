"""Summed lattices as format 2 had them, between being read and `completion`."""

from dataclasses import dataclass

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Keys1
from dill_learn._pyramid.lattices.summed import KEY, Summed


@dataclass(frozen=True)
class UnsolvedSummed(Summed):
    """Summed lattices with the rows for their Hessian, from which their step is yet to be
    solved."""

    reference: Bytes2
    weight: Floats1
    deferring: bool

    @property
    def learns(self) -> bool:
        return True

    def rekeyed(self, name: str, keys: Keys1) -> Keys1:
        return np.full_like(keys, KEY[0])
