"""Arrays that record what NumPy is asked to do with them, as a program for `machine.run`."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dill_learn._core.jit import Floats1, Floats2, Ints2
from dill_learn._export.one_row.machine import ARITHMETIC, Op, run

_MOST_REGISTERS = 2**18  # Beyond this the batch path is as quick.


class UntraceableError(Exception):
    """The plan does something that has no instruction. Its rows then go the way of batches."""


class Buffer(NamedTuple):
    """Registers that routines use as an array of bytes or keys. `start` counts bytes."""

    start: int
    shape: tuple[int, ...]

    def part(self, offset: int, *shape: int) -> "Buffer":
        return Buffer(self.start + offset, shape)


class Program(NamedTuple):
    """`arrays` keeps alive those whose addresses are among the operands."""

    instructions: Ints2
    operands: Ints2
    registers: Floats1
    result: slice
    arrays: tuple[np.ndarray, ...]

    def __call__(self, row: Floats2, registers: Floats1 | None = None) -> Floats1:
        start = self.registers if registers is None else registers
        return run(row, self.instructions, self.operands, start)[self.result]


class Recorder:
    def __init__(self) -> None:
        self._registers: list[float] = []
        self._instructions: list[Any] = []
        self._operands: list[tuple[int, ...]] = []
        self._arrays: list[np.ndarray] = []

    def zeros(self, *shape: int) -> "Traced":
        first, size = len(self._registers), math.prod(shape)
        if first + size > _MOST_REGISTERS:
            raise UntraceableError("The program is too long.")
        self._registers += [0.0] * size
        return Traced(self, np.arange(first, first + size).reshape(shape))

    def space(self, itemsize: int, *shape: int) -> Buffer:
        start = 8 * len(self._registers)
        self.zeros(-(-itemsize * math.prod(shape) // 8))
        return Buffer(start, shape)

    def traced(self, value: Any) -> "Traced":
        if isinstance(value, Traced):
            return value
        numbers, first = np.asarray(value, np.float64), len(self._registers)
        constant = self.zeros(*numbers.shape)
        self._registers[first:] = numbers.ravel().tolist()
        return constant

    def apply(self, name: str, *values: Any) -> "Traced":
        """One instruction for each element."""
        inputs = [self.traced(value).places for value in values]
        result = self.zeros(*np.broadcast_shapes(*(places.shape for places in inputs)))
        block = np.zeros((*result.shape, 5), np.int64)
        block[..., 0], block[..., 4] = Op[name], result.places
        for k, places in enumerate(inputs, 1):
            block[..., k] = places
        self._instructions.append(block.reshape(-1, 5))
        return result

    def _whole(self, value: "Traced") -> Buffer:
        """The value in registers that follow one another."""
        places = value.places.ravel()
        if (places[1:] != places[:-1] + 1).any():
            places = self.apply("positive", value).places.ravel()
        return Buffer(8 * int(places[0]) if len(places) else 0, value.shape)

    def call(self, routine: str, *operands: Any) -> None:
        """Operands are traced, or spaces, or else constant arrays of the type that it reads."""
        described = []
        for operand in operands:
            place = self._whole(operand) if isinstance(operand, Traced) else operand
            if isinstance(place, Buffer):
                described.append((place.start, 1, *place.shape, 1, 1, 1)[:5])
            else:
                array = np.ascontiguousarray(place)
                self._arrays.append(array)
                described.append((array.ctypes.data, 0, *array.shape, 1, 1)[:5])
        self._instructions.append([[Op[routine], len(self._operands), 0, 0, 0]])
        self._operands += described

    def program(self, result: "Traced") -> Program:
        first = self._whole(result).start // 8
        return Program(
            np.concatenate(self._instructions, dtype=np.int64),
            np.array(self._operands, np.int64).reshape(-1, 5),
            np.array(self._registers),
            slice(first, first + result.places.size),
            tuple(self._arrays),
        )


class Traced(NDArrayOperatorsMixin):
    """An array whose elements are the registers `places`. Code may not branch on their values."""

    def __init__(self, recorder: Recorder, places: Any) -> None:
        self.recorder, self.places = recorder, np.asarray(places)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator["Traced"]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(self.recorder, self.places[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.places = self.places.copy()
        self.places[index] = self.recorder.traced(value).places

    def __bool__(self) -> bool:
        raise UntraceableError("It branches on a value.")

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise UntraceableError("It needs the values themselves.")

    def __getattr__(self, name: str) -> Any:
        raise (AttributeError if name.startswith("_") else UntraceableError)(name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Traced":
        (out,), name = options.pop("out", (None,)), ufunc.__name__
        operation = partial(self.recorder.apply, name) if name in ARITHMETIC else _DERIVED.get(name)
        if (
            operation is None
            or method != "__call__"
            or options
            or not isinstance(out, Traced | None)
        ):
            raise UntraceableError(name)
        result = operation(*inputs)
        if out is not None:
            out.places = result.places
        return result if out is None else out

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "Traced":
        name, recorder = function.__name__, self.recorder
        if name in ("hstack", "column_stack", "stack", "concatenate"):
            places = [recorder.traced(value).places for value in args[0]]
            return Traced(recorder, function(places, *args[1:], **options))
        if name == "where":
            return recorder.apply(name, *args)
        if name == "nan_to_num" and not options:  # Rows hold no infinities.
            return recorder.apply("where", self == self, self, 0.0)
        raise UntraceableError(name)

    def reshape(self, *shape: int) -> "Traced":
        return Traced(self.recorder, self.places.reshape(*shape))

    def clip(self, low: Any = None, high: Any = None) -> Any:
        above = self if low is None else np.maximum(self, low)
        return above if high is None else np.minimum(above, high)

    def _reduced(self, ufunc: Any, axis: int, keepdims: bool) -> "Traced":
        terms = Traced(self.recorder, np.moveaxis(self.places, axis, 0))
        total = reduce(ufunc, terms) if len(terms) else self.recorder.zeros(*terms.shape[1:])
        return Traced(self.recorder, np.expand_dims(total.places, axis)) if keepdims else total

    def sum(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced(np.add, axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Traced":
        return self._reduced(np.maximum, axis, keepdims)


def _matmul(left: Any, right: Any) -> Any:
    return (left * right).sum(-1) if len(right.shape) == 1 else (left[..., None] * right).sum(-2)


_DERIVED: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "bitwise_or": np.maximum,
    "bitwise_and": np.minimum,
    "invert": lambda a: 1 - a,
    "isnan": lambda a: 1 - np.equal(a, a),
    "negative": lambda a: 0 - a,
    "matmul": _matmul,
}
