"""Numbered items from streams that cannot seek, such as compressed files."""

import threading
from collections.abc import Callable, Generator, Hashable
from itertools import islice
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

MAX_OPEN = 4


class _Cursor(NamedTuple):
    key: Hashable
    position: int
    items: Generator[Any, None, None]


_open: list[_Cursor] = []
_lock = threading.Lock()


def nth(key: Hashable, start: Callable[[], Generator[T, None, None]], index: int, last: bool) -> T:
    """Item `index` of `start()`.

    The stream is left open for a later item, so that reading a file's parts in roughly their
    order costs about one pass over it, not one for each part.
    """
    with _lock:
        behind = [c for c in _open if c.key == key and c.position <= index]
        cursor = max(behind, key=lambda c: c.position) if behind else _Cursor(key, 0, start())
        if behind:
            _open.remove(cursor)
    item = next(islice(cursor.items, index - cursor.position, None), None)
    if item is None:
        raise ValueError("it changed while it was being read.")
    if last:
        cursor.items.close()
        return item
    with _lock:
        _open.append(_Cursor(key, index + 1, cursor.items))
        if len(_open) > MAX_OPEN:
            _open.pop(0).items.close()
    return item
