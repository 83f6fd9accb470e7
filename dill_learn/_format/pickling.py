"""A model inside a pickle: the tree and arrays of a checkpoint, and users' objects beside them."""

from typing import Any

from dill_learn._format.decode import decode
from dill_learn._format.encode import FORMAT, encode
from dill_learn._format.errors import CheckpointError


def pack(value: Any) -> dict[str, Any]:
    """Plain values and arrays, which refer to the value's own, and `objects` for `pickle`."""
    objects: list[Any] = []
    encoded = encode(value, objects)
    return {"format": FORMAT, "tree": encoded.tree, "arrays": encoded.pools, "objects": objects}


def unpack(packed: dict[str, Any]) -> Any:
    if packed["format"] > FORMAT:
        raise CheckpointError(
            f"The model was pickled in the newer format {packed['format']}, and this version "
            f"reads formats up to {FORMAT}. Upgrade dill_learn."
        )
    arrays, version = packed["arrays"], packed["format"]
    return decode(
        packed["tree"], lambda pool, _: arrays[pool], version=version, objects=packed["objects"]
    )
