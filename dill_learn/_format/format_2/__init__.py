"""The migration from format 2 to format 3.

A field that has been added since needs nothing, if its default gives release 2's behaviour.
"""

from typing import Any

from dill_learn._format.format_2 import data, engine, planning, pyramid
from dill_learn._format.tree import StoredRecord

_MIGRATIONS = {
    kind: migration
    for area in (data, pyramid, planning, engine)
    for kind, migration in area.MIGRATIONS.items()
}


def migrate(kind: str, fields: dict[str, Any]) -> Any:
    """A record of format 2 in format 3, given fields that are in format 3 already."""
    if kind in _MIGRATIONS:
        return _MIGRATIONS[kind](fields)
    return StoredRecord(kind, fields)
