"""The migrations of the kinds in `kinds/engine.py`."""

from typing import Any

import numpy as np

from dill_learn._format.tree import Migration, StoredRecord

# The states of a line of the journal, and the columns that are read back here.
_HELD, _REMOVED, _STOPPED, _DOUBTFUL = range(4)
_STATE, _WHOLE = 1, 7


def _journal(fields: dict[str, Any]) -> StoredRecord:
    """Format 2 had a line for each call, with a checksum of it and none of its parts."""
    content, calls = fields["content"], fields["calls"].fields
    lines: list[list[int]] = []
    parts, done, origin = calls["parts"].tolist(), 0, content
    for batch, call in enumerate(calls["lines"].tolist()):
        before, rows_before, checksum, _, rows_done, n_parts, _, unlearns, stopped = call
        call_parts, parts = parts[:n_parts], parts[n_parts:]
        state = _REMOVED if unlearns else _HELD
        if stopped and batch == len(calls["lines"]) - 1 and content == (before + checksum) % 2**64:
            state, done, content = _STOPPED, rows_done, before
        elif stopped or (state == _HELD and batch < fields.get("unlearned", 0)):
            state = _DOUBTFUL
        # A call undoes those that did the opposite with the same rows.
        lines = [
            line
            for line in lines
            if line[_WHOLE] != checksum or (line[_STATE] == _REMOVED) == bool(unlearns)
        ]
        for index, (digest, n_rows) in enumerate(call_parts):
            share = 0 if index else checksum
            lines.append([batch, state, n_rows, share, digest, 0, before, checksum, 1])
        if not batch:
            origin = before if rows_before else checksum
    table = np.array(lines, np.uint64).reshape(-1, 9)
    kept = {"content": content, "lines": table, "done": done, "origins": (origin,)}
    return StoredRecord("journal", kept | {"saves": tuple(fields.get("saves", ()))})


def _save(fields: dict[str, Any]) -> StoredRecord:
    return StoredRecord("save", {name: value for name, value in fields.items() if name != "sha256"})


MIGRATIONS: dict[str, Migration] = {"journal": _journal, "save": _save}
