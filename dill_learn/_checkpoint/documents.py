"""The `zarr.json` of a checkpoint's groups, each sealed with its own SHA-256."""

import hashlib
import json
from typing import Any

from dill_learn._checkpoint.folder import Folder
from dill_learn._format.encode import FORMAT
from dill_learn._format.errors import CheckpointError, DamageError, parsing

METADATA = "zarr.json"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _text(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _group(body: dict[str, Any]) -> bytes:
    attributes = {"dill_learn": body, "sha256": sha256(_text(body))}
    return _text({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def seal(body: dict[str, Any]) -> bytes:
    return _group(body | {"format": FORMAT})


def unseal(data: bytes, name: str) -> dict[str, Any]:
    try:
        document = json.loads(data)
        body = document["attributes"]["dill_learn"]
        newer = body["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamageError(f"{name} is truncated, corrupted or not a checkpoint's") from None
    if newer:
        raise CheckpointError(
            f"The checkpoint has the newer format {body['format']} (says {name}), and this "
            f"version reads formats up to {FORMAT}. Upgrade dill_learn."
        )
    # `zarr.consolidate_metadata` adds this to the root, and lays the rest out in its own way.
    document.pop("consolidated_metadata", None)
    with parsing(name):
        if _text(document) != _group(body):
            raise DamageError(f"{name} is corrupted: it does not match its SHA-256 checksum")
        _check_lists(body)
    return body


def _check_lists(body: dict[str, Any]) -> None:
    """What is used to find other files."""
    if body["format"] not in range(1, FORMAT + 1):
        raise ValueError(f"there is no format {body['format']!r}")
    if not body.get("shards", True):
        raise ValueError("it lists no shards")
    entries = body.get("generations", [])
    if type(entries) is not list:
        raise TypeError("its generations are not a list")
    for entry in entries:
        if [type(entry[key]) for key in ("number", "size", "sha256")] != [int, int, str]:
            raise TypeError("it lists a generation wrongly")


def verified(folder: Folder, name: str, size: int, digest: str) -> bytes:
    """A file's content, if it is what was written."""
    data = folder.read(name)
    if data is None:
        raise DamageError(f"{name} is missing")
    if len(data) != size:
        cause = "truncated or swapped" if len(data) < size else "extended or swapped"
        raise DamageError(f"{name} is {cause}: it has {len(data):,} bytes, not {size:,}")
    if sha256(data) != digest:
        raise DamageError(f"{name} is corrupted or swapped: its SHA-256 checksum has changed")
    return data
