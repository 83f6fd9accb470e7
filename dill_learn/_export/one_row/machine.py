"""The kernel that runs a program on one row.

An instruction is [operation, a, b, c, result]. In arithmetic these are registers. In a routine,
`a` is the first of its operands, each of which describes an array: [address, whether that counts
from the first register, three dimensions]. Routines call the kernels that batches use.
"""

from enum import IntEnum
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from dill_learn._core.hashing import chain
from dill_learn._core.jit import Floats1, Floats2, Ints2, inline, reducing_kernel, within_kernel
from dill_learn._export.coded import coded_row
from dill_learn._export.slots import slot_of
from dill_learn._export.solved import add_estimates
from dill_learn._pyramid.encoding import pairs, scores, view
from dill_learn._pyramid.lattices.keyed import means as keyed
from dill_learn._pyramid.lattices.nested import geometry

ARITHMETIC = (
    "positive", "add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "less_equal",
    "equal", "power", "log", "exp", "sqrt", "floor", "absolute", "where",
)  # fmt: skip
ROUTINES = (
    "bins", "scores", "pairs", "features", "code_key", "value_key", "lookup", "newcomer", "keys",
    "estimate", "cell", "narrow_cell", "signals", "trees", "oblivious_trees", "gaussians", "dot",
)  # fmt: skip
Op = cast(Any, IntEnum)("Op", ARITHMETIC + ROUTINES, module=__name__)

_keys, _scaled = within_kernel(geometry._keys), within_kernel(view._scaled)
_sum_terms, _add_pair_terms = within_kernel(scores._sum_terms), within_kernel(pairs._add_pair_terms)
_value_keys, _folded = within_kernel(keyed.value_keys), within_kernel(keyed.folded)
_signals, _estimate = within_kernel(keyed._signals), within_kernel(add_estimates)


def _as_pointer(_: Any, address: Any) -> Any:
    def convert(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return numba.types.voidptr(numba.int64), convert


_pointer: Any = intrinsic(_as_pointer)


def _reader(dtype: type, ndim: int) -> Any:
    """A function that gives operand k as an array of this type."""

    def read(operands: Any, k: int) -> Any:
        table, base = operands
        entry = numba.carray(_pointer(table + 40 * k), 5, np.int64)
        address = _pointer(entry[0] + entry[1] * base)
        if ndim == 1:
            return numba.carray(address, entry[2], dtype)
        if ndim == 2:
            return numba.carray(address, (entry[2], entry[3]), dtype)
        return numba.carray(address, (entry[2], entry[3], entry[4]), dtype)

    return inline(read)


_f1, _f2, _f3 = (_reader(np.float64, ndim) for ndim in (1, 2, 3))
_i1, _i2, _k1, _k2 = (_reader(dtype, ndim) for dtype in (np.int64, np.uint64) for ndim in (1, 2))
_b1, _b2, _pilots = _reader(np.uint8, 1), _reader(np.uint8, 2), _reader(np.uint16, 1)
_narrow, _nodes = _reader(np.float32, 2), _reader(np.int32, 3)


@inline
def _put(source: np.ndarray, target: np.ndarray) -> None:
    flat = source.reshape(-1)
    for j in range(len(target)):
        target[j] = flat[j]


@inline
def _below(ordered: np.ndarray, first: int, size: int, value: Any) -> int:
    """How many of ordered[first : first + size] are less than `value`, without a branch."""
    at = first
    while size > 1:
        at += (size // 2) * (ordered[np.uint64(at + size // 2 - 1)] < value)
        size -= size // 2
    return at - first + (size > 0 and ordered[np.uint64(at)] < value)


@inline
def _moves(bins: np.ndarray, nodes: np.ndarray, t: Any, s: Any) -> Any:
    rule = nodes[t, s, 1]
    return np.uint8(bins[np.uint32(nodes[t, s, 0])] - (rule >> 8)) > np.uint8(rule)


@inline
def _encode(op: int, p: Any) -> None:
    if op == Op.bins:
        values = _f1(p, 0)
        sources = _i1(p, 1)
        edges = _f1(p, 2)
        starts = _i1(p, 3)
        bins = _b1(p, 4)
        for a in range(len(sources)):
            bins[a] = _below(edges, starts[a], starts[a + 1] - starts[a], values[sources[a]])
    elif op == Op.scores:
        _put(_sum_terms(_b2(p, 0), _i1(p, 1), _f3(p, 2)), _f1(p, 3))
    elif op == Op.pairs:
        _add_pair_terms(_b2(p, 0), _i2(p, 1), _b2(p, 2), _f3(p, 3), _f2(p, 4))
    elif op == Op.features:
        _put(_scaled(_f2(p, 0), _f2(p, 1), _i1(p, 2), _f2(p, 3), _f2(p, 4)), _f1(p, 5))
    elif op == Op.code_key:
        code = _f1(p, 0)[0]
        _k1(p, 1)[0] = chain(np.uint64(0), int(code) if code == code else -1)
    elif op == Op.value_key:
        keys, bits = _value_keys(_f2(p, 0), _i1(p, 1)), _i1(p, 2)[0]
        _put(_folded(keys, bits) if 0 < bits < keyed.KEY_BITS else keys, _k1(p, 3))
    elif op == Op.lookup:  # Keys are in order, and the last row of values is for any other key.
        key, known = _k1(p, 0)[0], _k1(p, 1)
        row = _below(known, 0, len(known), key)
        row = row if row < len(known) and known[row] == key else len(known)
        _put(_f2(p, 2)[row], _f1(p, 3))
        _f1(p, 4)[0] = row == len(known)
    elif op == Op.newcomer:
        _k1(p, 3)[0] += _k1(p, 0)[0] * np.uint64(_f1(p, 1)[0] * (2 * _i1(p, 2)[0] + 1))
    else:
        shape, newcomers, epochs = _i1(p, 4), _k1(p, 5), _k1(p, 6)
        found = _keys(
            _b2(p, 0), _i1(p, 1), _k2(p, 2), _i1(p, 3), shape[0], newcomers, shape[1], epochs
        )
        _put(found, _k1(p, 7))


@inline
def _read_cells(op: int, p: Any) -> None:
    if op == Op.estimate:
        root = _f2(p, 0)
        pilots = _pilots(p, 1)
        records = _b2(p, 2)
        slots = _i1(p, 3)
        unsolved, penalties, keys, x = _f2(p, 4), _f2(p, 5), _k2(p, 6), _f2(p, 7)
        weight, clip, out = _f1(p, 8)[0], _i1(p, 9)[0] > 0, _f2(p, 10)
        _estimate(root, pilots, records, slots, unsolved, penalties, keys, x, weight, clip, out)
    elif op == Op.signals:
        prior, shrinkage, rows = _f1(p, 2), _f1(p, 3)[0], np.zeros(1, np.int32)
        _put(_signals(_f2(p, 0), rows, _i1(p, 1), prior, shrinkage, _i1(p, 4)[0]), _f1(p, 5))
    else:
        key, records = _k1(p, 0)[0], _b2(p, 2)
        row = coded_row(key, slot_of(key, _pilots(p, 1), len(records)), records)
        if row >= 0 and op == Op.cell:
            _put(_f2(p, 3)[row], _f1(p, 4))
        elif row >= 0:
            _put(_narrow(p, 3)[row], _f1(p, 4))


@inline
def _add_trees(op: int, p: Any) -> None:
    """A node is [axis, threshold + 256 shift, the next node if the row stays, and if it moves],
    where ~k stands for leaf k. Oblivious trees put each of their nodes to the row."""
    bins, nodes, values, out = _b1(p, 0), _nodes(p, 1), _f3(p, 2), _f1(p, 3)
    leaves = np.zeros(len(nodes), np.int32)
    walking = np.arange(len(nodes))
    n = len(nodes)
    if op == Op.oblivious_trees:
        for t in range(len(nodes)):
            leaf = 0
            for s in range(nodes.shape[1]):
                leaf |= _moves(bins, nodes, np.uint64(t), s) << s
            leaves[t], n = ~leaf, 0
    while n:  # All trees take a step in turn, so that no load waits for the one before.
        count, n = n, 0
        for i in range(count):
            tree = np.uint64(walking[i])
            node = np.uint64(leaves[tree])
            leaves[tree] = nodes[tree, node, np.uint64(2 + _moves(bins, nodes, tree, node))]
            walking[np.uint64(n)] = tree
            n += leaves[tree] >= 0
    for k in range(len(out)):
        total = 0.0
        for t in range(len(nodes)):
            total += values[t, np.uint32(~leaves[t]), k]
        out[k] += total


@inline
def _over_rows(op: int, p: Any) -> None:
    """For each row of a matrix: its product with x, or exp(-|x - row|²)."""
    x, matrix, out = _f1(p, 0), _f2(p, 1), _f1(p, 2)
    for a in range(len(out)):
        total = 0.0
        if op == Op.dot:
            for j in range(len(x)):
                total += x[j] * matrix[a, j]
        else:
            for j in range(len(x)):
                total += (x[j] - matrix[a, j]) ** 2
            total = np.exp(max(-total, -60.0))
        out[a] = total


@inline
def _arithmetic(op: int, a: float, b: float, c: float) -> float:
    """As NumPy's function of the same name, with 1 for true and 0 for false."""
    if op == Op.positive:
        return a
    if op == Op.add:
        return a + b
    if op == Op.subtract:
        return a - b
    if op == Op.multiply:
        return a * b
    if op == Op.divide:
        return a / b
    if op == Op.maximum:
        return a if a > b or a != a else b
    if op == Op.minimum:
        return a if a < b or a != a else b
    if op == Op.less:
        return 1.0 * (a < b)
    if op == Op.less_equal:
        return 1.0 * (a <= b)
    if op == Op.equal:
        return 1.0 * (a == b)
    if op == Op.power:
        return a**b
    if op == Op.log:
        return np.log(a)
    if op == Op.exp:
        return np.exp(a)
    if op == Op.sqrt:
        return np.sqrt(a)
    if op == Op.floor:
        return np.floor(a)
    if op == Op.absolute:
        return abs(a)
    return b if a else c


@reducing_kernel
def run(row: Floats2, program: Ints2, operands: Ints2, start: Floats1) -> Floats1:
    """The registers after the program. They begin as `start`, with the row in the first."""
    r = start.copy()
    _put(row, r[: row.size])
    for i in range(len(program)):
        op, a = program[i, 0], program[i, 1]
        if op <= Op.where:
            b = np.uint64(program[i, 2])
            c = np.uint64(program[i, 3])
            result = program[i, 4]
            r[np.uint64(result)] = _arithmetic(op, r[np.uint64(a)], r[b], r[c])
            continue
        p = np.int64(operands.ctypes.data) + 40 * a, np.int64(r.ctypes.data)
        if op <= Op.keys:
            _encode(op, p)
        elif op <= Op.signals:
            _read_cells(op, p)
        elif op <= Op.oblivious_trees:
            _add_trees(op, p)
        else:
            _over_rows(op, p)
    return r
