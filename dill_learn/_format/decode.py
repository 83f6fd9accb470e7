"""From msgpack and arrays back to Python values: the reverse of `encode`."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import msgpack
import numpy as np

from dill_learn._format.encode import FORMAT, INLINE_BYTES, value_kinds
from dill_learn._format.errors import CheckpointError, mismatch
from dill_learn._format.names import Trust
from dill_learn._format.tree import StoredRecord, build
from dill_learn._format.upgrade import Upgrade

#: Given a pool's name and the lengths of its arrays, reads them.
PoolReader = Callable[[str, list[int]], list[np.ndarray]]

_UNFINISHED = object()
_NAMED = ("stored", "new", "call", "value")  # Tags that the name of a class follows.


def decode(
    tree: Any,
    read_pool: PoolReader,
    trust: Trust | None = None,
    *,
    version: int = FORMAT,
    objects: Sequence[Any] = (),
) -> Any:
    """The value, in the current format's terms. `version` is the format that it was written in."""
    lengths, names, root = msgpack.unpackb(tree, unicode_errors="surrogatepass")
    named = (trust or Trust()).resolve(names)
    pools = {name: read_pool(name, n) for name, n in lengths.items()}
    upgrade = Upgrade(version) if version < FORMAT else None
    return _Decoder(pools, named, objects, upgrade).whole(root)


def _dtype(spec: Any) -> np.dtype:
    if isinstance(spec, str):
        return np.dtype(spec)
    names, columns, itemsize, aligned = spec
    formats = [(_dtype(base), tuple(shape)) for base, shape, _ in columns]
    offsets = [offset for _, _, offset in columns]
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize}
    return np.dtype(layout, align=aligned)


def _object_dtype(spec: Any) -> np.dtype:
    dtype = _dtype(spec)
    if not (dtype.hasobject or dtype.kind == "T") or dtype.itemsize > 2**16:
        raise ValueError(f"{dtype} is not a dtype of objects")
    return dtype


def _from_bytes(data: bytes, dtype: np.dtype, shape: Any, order: Any = "C") -> np.ndarray:
    size = math.prod(map(operator.index, shape))
    if dtype.hasobject or size * dtype.itemsize != len(data) or size > max(len(data), INLINE_BYTES):
        raise ValueError(f"{len(data)} bytes are not an array of {dtype} with the shape {shape}")
    if not data:
        return np.zeros(shape, dtype)
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy(order)


def _check_arguments(name: str, arguments: tuple) -> None:
    # scikit-learn's Tree(n_features, n_classes, n_outputs) allocates before it compares the two.
    if name == "sklearn.tree._tree.Tree" and arguments[2] != len(arguments[1]):
        raise ValueError(f"it has {arguments[2]} outputs, and classes for {len(arguments[1])}")


def _give_state(target: Any, state: Any) -> None:
    if hasattr(target, "__setstate__"):
        target.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(target).update(attributes)
    for name, value in slots.items():
        object.__setattr__(target, name, value)


class _Decoder:
    """With `upgrade`, records are read as nodes, and become objects only once they are migrated."""

    def __init__(
        self,
        pools: dict[str, list[np.ndarray]],
        named: dict[str, Any],
        objects: Sequence[Any],
        upgrade: Upgrade | None,
    ) -> None:
        self._pools, self._named, self._objects, self._upgrade = pools, named, objects, upgrade
        self._seen: list[Any] = []

    def whole(self, node: Any) -> Any:
        """A value with no `StoredRecord` left in it, as code other than a migration needs."""
        value = self.value(node)
        return self._upgrade(value) if self._upgrade else value

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        match node:
            case ["tuple", *items]:
                return tuple(map(self.value, items))
            case ["scalar", dtype, data]:
                return _from_bytes(data, _dtype(dtype), ())[()]
            case ["int", digits]:
                return int(digits, 16)
            case ["dtype", dtype]:
                return _dtype(dtype)
            case ["name", name]:
                return self._named[name]
            case ["object", position]:
                return self._objects[position]
            case ["same", number]:
                if self._seen[number] is _UNFINISHED:
                    raise CheckpointError("The checkpoint holds a value that is made of itself.")
                return self._seen[number]
        number = len(self._seen)
        self._seen.append(_UNFINISHED)
        try:
            self._seen[number] = value = self._shared(node, number)
        except CheckpointError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise mismatch(str(node[1] if node[0] in _NAMED else node[0]), error) from error
        node.clear()  # A table of many estimators is then never held twice.
        return value

    def _shared(self, node: list, number: int) -> Any:
        # Containers and objects are numbered before they are filled, so cycles come back whole.
        result: Any
        match node:
            case ["array", dtype, shape, order, bytes(data)]:
                return _from_bytes(data, _dtype(dtype), shape, order)
            case ["array", dtype, shape, order, [pool, position]]:
                return self._pools[pool][position].view(_dtype(dtype)).reshape(shape, order=order)
            case ["list", *items]:
                self._seen[number] = result = []
                result.extend(map(self.value, items))
                return result
            case ["dict", *items]:
                self._seen[number] = result = {}
                values = map(self.value, items)
                result.update(zip(values, values, strict=True))
                return result
            case ["new" | "call" as tag, name, arguments, *rest]:
                maker, arguments = self._named[name], self.whole(arguments)
                _check_arguments(name, arguments)
                result = maker.__new__(maker, *arguments) if tag == "new" else maker(*arguments)
                self._seen[number] = result
                return self._filled(result, *map(self.whole, rest))
            case ["stored", name, fields]:
                fields = {key: self.value(item) for key, item in fields.items()}
                return StoredRecord(name, fields) if self._upgrade else build(name, fields)
            case ["value", kind, *parts] if kind in value_kinds():
                return value_kinds()[kind].build(*map(self.value, parts))
            case ["objects", dtype, shape, *items]:
                return np.fromiter(map(self.whole, items), _object_dtype(dtype)).reshape(shape)
            case ["set", *items]:
                return set(map(self.value, items))
            case ["frozenset", *items]:
                return frozenset(map(self.value, items))
            case ["singleton", name]:
                return self._named[name]
        raise CheckpointError(
            f"The checkpoint holds a {node[:2]!r:.60}, which this version does not have. "
            "Upgrade dill_learn."
        )

    @staticmethod
    def _filled(target: Any, state: Any, items: tuple, pairs: tuple) -> Any:
        if type(items) is not tuple or type(pairs) is not tuple:
            raise TypeError("its items are not listed")
        if state is not None:
            _give_state(target, state)
        for item in items:
            target.append(item)
        for key, item in pairs:
            target[key] = item
        return target
