"""From a tree of Python values to msgpack, and the large arrays that are kept beside it.

None, booleans, 64-bit integers, floats, text and bytes are msgpack's own. Anything else is a list
that starts with a tag. docs/format.md has the table of tags.
"""

import copyreg
import functools
import hashlib
import inspect
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from dill_learn._core.lasting import blank
from dill_learn._format.errors import CheckpointError
from dill_learn._format.kinds import BY_PATH
from dill_learn._format.names import name_of

FORMAT = 3
INLINE_BYTES = 4096
_NATIVE = frozenset({type(None), bool, float, str, bytes})
_NEW = copyreg.__newobj__  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Encoded:
    """`pools` holds the large arrays, flat, by dtype. `named` is the code that loading needs."""

    tree: bytes
    pools: dict[str, list[np.ndarray]]
    named: dict[str, Any]

    def digest(self) -> str:
        content = hashlib.sha256(self.tree)
        for arrays in self.pools.values():
            for array in arrays:
                content.update(array.data)
        return content.hexdigest()


def encode(value: Any, objects: list[Any] | None = None) -> Encoded:
    """The result refers to the value's arrays, which must not change until it has been written.

    objects : for a pickle. Whatever is not a plain value or a record is added to it as it is.
    """
    encoder = _Encoder(objects)
    try:
        root = encoder.node(value)
        lengths = {name: list(map(len, arrays)) for name, arrays in encoder.pools.items()}
        tree = msgpack.packb([lengths, list(encoder.named), root], unicode_errors="surrogatepass")
    except RecursionError:
        raise CheckpointError("The model holds objects too deeply nested to be saved.") from None
    return Encoded(tree, encoder.pools, encoder.named)


def value_kinds() -> dict[str, Any]:
    from dill_learn._format.values import KINDS  # Slow to load, and few models hold such values.

    return KINDS


@functools.cache
def _kind_of(cls: type) -> str | None:
    return next((name for name, kind in value_kinds().items() if issubclass(cls, kind.types)), None)


def _path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _is_ours(value: Any, cls: type) -> bool:
    """Whether a pickle keeps this value in the tree."""
    if cls is np.ndarray or cls is np.memmap:
        return value.dtype.kind in "biuf"
    if cls is list or cls is dict or _path_of(cls) in BY_PATH:
        return True
    if cls.__module__.startswith("dill_learn._"):
        _public(name_of(cls))
    return False


def _public(name: str) -> str:
    if name.startswith("dill_learn._"):
        raise NotImplementedError(f"{name} is private, and has no entry in _format/kinds/.")
    return name


class _Encoder:
    def __init__(self, objects: list[Any] | None) -> None:
        self._objects = objects
        self.pools: dict[str, list[np.ndarray]] = {}
        self.named: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        # By id. The value is held too, so that a temporary one's id is not used again.
        self._seen: dict[int, tuple[int, Any]] = {}

    def node(self, value: Any) -> Any:
        cls = type(value)
        if cls in _NATIVE:
            return value
        if cls is int:
            return value if -(2**63) <= value < 2**64 else ["int", hex(value)]
        if cls is tuple:
            return ["tuple", *map(self.node, value)]
        if self._objects is not None and not _is_ours(value, cls):
            self._objects.append(value)
            return ["object", len(self._objects) - 1]
        if isinstance(value, np.generic):
            array = np.asarray(value)
            return ["scalar", self._dtype(array.dtype), array.tobytes()]
        if isinstance(value, np.dtype):
            return ["dtype", self._dtype(value)]
        if isinstance(value, type | np.ufunc) or inspect.isroutine(value):
            return ["name", self._name(value)]
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        return self._shared(value, cls)

    def _shared(self, value: Any, cls: type) -> list:
        """A value whose identity is kept: it may be referred to again."""
        if cls is list:
            return ["list", *map(self.node, value)]
        if cls is dict:
            return ["dict", *(self.node(item) for pair in value.items() for item in pair)]
        if cls is set or cls is frozenset:
            return [cls.__name__, *map(self.node, sorted(value, key=repr))]
        record = BY_PATH.get(_path_of(cls))
        if record:
            fields = record.fields_of(value, pickling=self._objects is not None)
            return ["stored", record.name, {name: self.node(v) for name, v in fields.items()}]
        kind = _kind_of(cls)
        if kind:
            return ["value", kind, *map(self.node, value_kinds()[kind].parts(value))]
        if isinstance(value, np.ndarray):
            return self._array(np.asarray(value))
        return self._object(value)

    def _dtype(self, dtype: np.dtype) -> Any:
        if dtype.names is None:
            return "T" if dtype.kind == "T" else dtype.str
        fields = [dtype.fields[name] for name in dtype.names]  # type: ignore[index]
        columns = [[self._dtype(f[0].base), list(f[0].shape), f[1]] for f in fields]
        return [list(dtype.names), columns, dtype.itemsize, dtype.isalignedstruct]

    def _array(self, array: np.ndarray) -> list:
        dtype, shape = self._dtype(array.dtype), list(array.shape)
        if array.dtype.hasobject or array.dtype.kind == "T":
            return ["objects", dtype, shape, *map(self.node, array.ravel().tolist())]
        order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        if array.nbytes <= INLINE_BYTES:
            return ["array", dtype, shape, order, array.tobytes(order)]
        flat = array.ravel(order)
        if not (array.dtype.kind in "iuf" and array.dtype.isnative and array.itemsize <= 8):
            flat = flat.view(np.uint8)
        pool = self.pools.setdefault(flat.dtype.name, [])
        pool.append(flat)
        return ["array", dtype, shape, order, [flat.dtype.name, len(pool) - 1]]

    def _object(self, value: Any) -> list:
        """An object as `copy` sees it: how it is made, and the state that it is then given."""
        try:
            recipe = value.__reduce_ex__(2)
        except TypeError as error:
            raise _unsavable(value) from error
        if isinstance(recipe, str):
            return self._singleton(value)
        maker, arguments = recipe[:2]
        state, items, pairs = (*recipe[2:], None, None, None)[:3]
        if maker is blank:
            maker, arguments = _NEW, (type(value),)
        tag = "new" if maker is _NEW else "call"
        if maker is _NEW:
            maker, *arguments = arguments
        return [
            tag,
            self._name(maker),
            self.node(tuple(arguments)),
            self.node(state),
            self.node(tuple(items or ())),
            self.node(tuple(pairs or ())),
        ]

    def _singleton(self, value: Any) -> list:
        if not hasattr(value, "__name__"):
            raise _unsavable(value)
        return ["singleton", self._name(value)]

    def _name(self, thing: Any) -> str:
        if thing not in self._names:
            if inspect.ismethod(thing) and not isinstance(thing.__self__, type):
                raise _unsavable(thing)
            self._names[thing] = _public(name_of(thing))
            self.named[self._names[thing]] = thing
        return self._names[thing]


def _unsavable(value: Any) -> CheckpointError:
    return CheckpointError(
        f"The model holds a {type(value).__qualname__} ({value!r:.80}), which cannot be saved. "
        "Leave it out of its owner's state, with __getstate__."
    )
