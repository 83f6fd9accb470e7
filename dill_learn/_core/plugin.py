"""What the plug-in families of a `Grid` share: parameters, checks, and batching."""

import math
from abc import ABC
from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

from dill_learn._core.lasting import Lasting


class Plugin(Lasting, BaseEstimator, ABC):
    """A part of a layout. Its constructor only stores, so that it can be cloned and searched.

    A family has a method for one row, which users write, and one for many rows, which calls it
    and which the built-in members replace with a kernel.
    """

    _one_and_many: ClassVar[tuple[str, str] | None] = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls._one_and_many is None:
            return
        one, many = cls._one_and_many
        if one in vars(cls) and many not in vars(cls):
            # An inherited kernel would pass the new method by.
            family = next(base for base in reversed(cls.__mro__) if many in vars(base))
            setattr(cls, many, vars(family)[many])

    def _check(self) -> None:
        """Raise ValueError if a parameter is not valid."""


def check_count(owner: Any, name: str, most: float = math.inf) -> None:
    value = getattr(owner, name)
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = "of 1 or more" if most == math.inf else f"from 1 to {most:,}"
        raise _refusal(owner, name, f"a whole number {limit}")


def check_number(
    owner: Any, name: str, low: float = 0, high: float = math.inf, *, closed: bool = False
) -> None:
    """The parameter is finite, above `low` (or equal to it, if `closed`) and at most `high`."""
    value = getattr(owner, name)
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (
        math.isfinite(number) and (low <= number if closed else low < number) and number <= high
    ):
        lower = f"of {low} or more" if closed else f"above {low}"
        upper = "" if high == math.inf else f" and at most {high}"
        raise _refusal(owner, name, f"a finite number {lower}{upper}")


def check_choice(owner: Any, name: str, *choices: Any) -> None:
    if getattr(owner, name) not in choices:
        raise _refusal(owner, name, " or ".join(map(repr, choices)))


def _refusal(owner: Any, name: str, allowed: str) -> ValueError:
    return ValueError(
        f"{name} of {type(owner).__name__} must be {allowed}, not {getattr(owner, name)!r}."
    )
