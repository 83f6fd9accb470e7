"""What lets a pickle of a public class outlive the release that wrote it."""

import functools
import inspect
import pkgutil
import sys
from typing import Any, SupportsIndex


def blank(name: str) -> Any:
    """An object of the public class with this name, for a pickle to fill."""
    cls = pkgutil.resolve_name(name)
    return cls.__new__(cls)


# Pickles hold this name, so `dill_learn` must always have it.
blank.__module__, blank.__qualname__ = "dill_learn", "_blank"


@functools.cache
def _public_name(cls: type) -> str | None:
    parts = cls.__module__.split(".")
    if parts[0] == "dill_learn":
        for home in (parts[0], ".".join(parts[:2])):
            if "._" not in home and getattr(sys.modules[home], cls.__qualname__, None) is cls:
                return f"{home}:{cls.__qualname__}"
    return None


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    """Of the parameters that dill_learn's own classes take. A user's subclass may hide some."""
    return {
        name: parameter.default
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("dill_learn.") and "__init__" in vars(base)
        for name, parameter in inspect.signature(vars(base)["__init__"]).parameters.items()
        if parameter.default is not parameter.empty
    }


class Lasting:
    """Is pickled under its public name, and gets defaults for parameters that it has gained.

    It goes ahead of `BaseEstimator` among the bases.
    """

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        recipe = super().__reduce_ex__(protocol)
        cls: type = type(self)
        name = _public_name(cls)
        return recipe if name is None else (blank, (name,), *recipe[2:])

    def __setstate__(self, state: dict[str, Any]) -> None:
        cls: type = type(self)
        super().__setstate__(_defaults(cls) | state)  # type: ignore[misc]
