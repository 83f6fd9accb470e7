"""Changing frozen records quickly, for the calls that bring one row."""

from typing import Any, TypeVar

T = TypeVar("T")


def changed(record: T, **fields: Any) -> T:
    """`dataclasses.replace`, several times as fast, for classes that neither check nor cache."""
    twin = object.__new__(type(record))
    twin.__dict__.update(record.__dict__, **fields)
    return twin
