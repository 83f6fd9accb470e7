"""Sizes: of text in memory, and of large numbers, written for people."""

import sys
from collections.abc import Iterable


def _scaled(number: float) -> tuple[str, int]:
    """Three digits, and the power of 1,000 that they count."""
    power = 0
    while abs(number) >= 999.5 and power < 4:
        number, power = number / 1000, power + 1
    return f"{number:.3g}", power


def count_text(count: float) -> str:
    """As in 950, 12.5k and 1.2M."""
    digits, power = _scaled(count)
    return digits + ("", "k", "M", "G", "T")[power]


def size_text(nbytes: float) -> str:
    """As in 950 B and 12.5 MB."""
    digits, power = _scaled(nbytes)
    return f"{digits} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def text_bytes(values: Iterable[object]) -> int:
    """The memory of those values that are text."""
    return sum(sys.getsizeof(value) for value in values if isinstance(value, str | bytes))
