"""Cauwenberghs and Poggio's step: add a row to a two-class SVM, and stay optimal on the way.

With f(x) = sum_j sign_j alpha_j K(x_j, x) + b and slack_i = sign_i f(x_i) - 1, a held row is a
CANDIDATE (alpha = 0, slack >= 0), on the MARGIN (slack = 0) or an ERROR (alpha = C, slack <= 0).
The new row's alpha rises from 0, while the margin's alphas and b move so that all of this stays
true. The path is straight until some row changes set.

The paper updates the inverse of the margin's kernel matrix. This updates its Cholesky factor,
which costs the same and does not drift when rows nearly coincide.
"""

from collections import namedtuple

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    OutFloats1,
    OutFloats2,
    OutInts1,
    inline,
    reducing_kernel,
)

CANDIDATE, MARGIN, ERROR, ENTERING = range(4)
N_HELD, N_MARGIN, N_STALLED = range(3)
# On the kernel's diagonal, so that repeated rows can share the margin.
RIDGE = 1e-8
_TOLERANCE = 1e-7
_NO_RATE = 1e-11

# `rows`, `signs`, `alphas`, `slacks` and `sets` have an entry per held row. The s-th margin row is
# held at `margin[s]`, and `gram[slots[s]]` is its kernel with every held row.
Machine = namedtuple(
    "Machine", "rows signs alphas slacks sets margin slots gram factor counts bias"
)


@inline
def rbf(a: Floats1, b: Floats1, gamma: float) -> float:
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) ** 2
    return np.exp(-gamma * total)


@inline
def _fill_kernel(m: Machine, vectors: Floats2, gamma: float, i: int, out: OutFloats1) -> None:
    for j in range(m.counts[N_HELD]):
        out[j] = rbf(vectors[m.rows[i]], vectors[m.rows[j]], gamma)
    out[i] += RIDGE


@inline
def _join_margin(m: Machine, i: int) -> None:
    """Extend the factor by row i, whose kernel is already in the next free slot."""
    size = m.counts[N_MARGIN]
    kernel, new = m.gram[m.slots[size]], m.factor[size]
    rest = kernel[i]
    for s in range(size):
        row, total = m.factor[s], 0.0
        for t in range(s):
            total += row[t] * new[t]
        new[s] = (kernel[m.margin[s]] - total) / row[s]
        rest -= new[s] ** 2
    new[size] = np.sqrt(max(rest, RIDGE))
    m.margin[size], m.sets[i] = i, MARGIN
    m.counts[N_MARGIN] += 1


@inline
def _leave_margin(m: Machine, i: int, cosines: OutFloats1, sines: OutFloats1) -> None:
    """Delete row i from the factor, and make it triangular again with Givens rotations."""
    size = m.counts[N_MARGIN] - 1
    gap = 0
    while m.margin[gap] != i:
        gap += 1
    freed = m.slots[gap]
    for s in range(gap, size):
        m.margin[s], m.slots[s] = m.margin[s + 1], m.slots[s + 1]
        old, new = m.factor[s + 1], m.factor[s]
        for t in range(gap):
            new[t] = old[t]
        carried = old[gap]
        for t in range(gap, s):
            new[t] = cosines[t] * carried + sines[t] * old[t + 1]
            carried = cosines[t] * old[t + 1] - sines[t] * carried
        new[s] = np.sqrt(carried**2 + old[s + 1] ** 2)
        cosines[s], sines[s] = carried / new[s], old[s + 1] / new[s]
    m.slots[size] = freed
    m.counts[N_MARGIN] = size


@inline
def _solve(m: Machine, kernel: Floats1, ones: OutFloats1, beta: OutFloats1) -> float:
    """Solve K beta + b = -kernel and sum(beta) = -1 on the margin, and return b."""
    size = m.counts[N_MARGIN]
    cross, square = 0.0, 0.0
    for s in range(size):
        row, u, v = m.factor[s], 0.0, 0.0
        for t in range(s):
            u += row[t] * ones[t]
            v += row[t] * beta[t]
        ones[s], beta[s] = (1.0 - u) / row[s], (kernel[m.margin[s]] - v) / row[s]
        cross += ones[s] * beta[s]
        square += ones[s] ** 2
    bias = (1.0 - cross) / square
    for s in range(size):
        beta[s] = -beta[s] - bias * ones[s]
    for s in range(size - 1, -1, -1):
        row = m.factor[s]
        value = beta[s] = beta[s] / row[s]
        for t in range(s):
            beta[t] -= value * row[t]
    return bias


@inline
def _direction(m: Machine, kernel: Floats1, work: OutFloats2) -> float:
    """Put the rates of the alphas in work[0] and of the slacks in work[1]; return that of b."""
    n, size = m.counts[N_HELD], m.counts[N_MARGIN]
    moves, rates, beta = work[0], work[1], work[2]
    sign = m.signs[n - 1]
    # With no row on the margin to balance the new alpha, only b can move.
    bias, candidate_move = (_solve(m, kernel, work[3], beta), 1.0) if size else (1.0, 0.0)
    for i in range(n):
        moves[i], rates[i] = 0.0, bias + candidate_move * kernel[i]
    moves[n - 1] = candidate_move
    for s in range(size):
        row, value = m.gram[m.slots[s]], beta[s]
        moves[m.margin[s]] = value * sign * m.signs[m.margin[s]]
        for i in range(n):
            rates[i] += value * row[i]
    for i in range(n):
        rates[i] *= sign * m.signs[i]
    return sign * bias


@inline
def _next_event(
    m: Machine, C: float, moves: Floats1, rates: Floats1, last: int
) -> tuple[float, int, int]:
    """The longest straight step, the row that ends it, and the set which that row moves to."""
    new = m.counts[N_HELD] - 1
    step = C - m.alphas[new] if moves[new] else np.inf
    who = new
    where = ERROR
    if rates[new] > _NO_RATE and -m.slacks[new] / rates[new] < step:
        step, where = max(-m.slacks[new] / rates[new], 0.0), MARGIN
    for i in range(new):
        if m.sets[i] == MARGIN:
            to = ERROR if moves[i] > 0 else CANDIDATE
            rate = abs(moves[i])
            room = C - m.alphas[i] if to == ERROR else m.alphas[i]
        elif m.sets[i] == ERROR:
            to, rate, room = MARGIN, rates[i], -m.slacks[i]
        else:
            to, rate, room = MARGIN, -rates[i], m.slacks[i]
        # Against cycles, ties go to the first row, and no row turns straight back.
        if rate > _NO_RATE and (room > 0 or i != last) and max(room, 0.0) / rate < step:
            step, who, where = max(room, 0.0) / rate, i, to
    return step, who, where


@inline
def _follow_path(m: Machine, vectors: Floats2, C: float, gamma: float, work: OutFloats2) -> bool:
    """Settle the last held row. Return False, at a point to resume from, if the margin is full."""
    n = m.counts[N_HELD]
    moves, rates, kernel = work[0], work[1], work[4]
    _fill_kernel(m, vectors, gamma, n - 1, kernel)
    who = -1
    for _ in range(1000 + 100 * n):
        if m.counts[N_MARGIN] == len(m.margin):
            return False
        bias = _direction(m, kernel, work)
        step, who, where = _next_event(m, C, moves, rates, who)
        m.bias[0] += step * bias
        for i in range(n):
            m.alphas[i] += step * moves[i]
            m.slacks[i] += step * rates[i]
        if where == MARGIN:
            _fill_kernel(m, vectors, gamma, who, m.gram[m.slots[m.counts[N_MARGIN]]])
            _join_margin(m, who)
        else:
            if m.sets[who] == MARGIN:
                _leave_margin(m, who, work[2], work[3])
            m.sets[who], m.alphas[who] = where, (C if where == ERROR else 0.0)
        if who == n - 1:
            return True
    m.sets[n - 1] = ERROR
    m.counts[N_STALLED] += 1
    return True


@inline
def _hold(
    m: Machine, vectors: Floats2, gamma: float, row: int, sign: float, kernel: OutFloats1
) -> None:
    n = m.counts[N_HELD]
    output = m.bias[0]
    for i in range(n):
        if m.sets[i] != CANDIDATE:
            kernel[i] = rbf(vectors[row], vectors[m.rows[i]], gamma)
            output += m.signs[i] * m.alphas[i] * kernel[i]
    for s in range(m.counts[N_MARGIN]):
        m.gram[m.slots[s], n] = kernel[m.margin[s]]
    m.rows[n], m.signs[n], m.alphas[n], m.slacks[n] = row, sign, 0.0, sign * output - 1.0
    m.sets[n] = ENTERING if m.slacks[n] < -_TOLERANCE else CANDIDATE
    m.counts[N_HELD] += 1


@inline
def _drop_candidate(m: Machine, max_candidates: int) -> bool:
    """If there are too many candidates, drop the one farthest from the margin."""
    last = m.counts[N_HELD] - 1
    count, far = 0, -1
    for i in range(last + 1):
        if m.sets[i] == CANDIDATE:
            count += 1
            if far < 0 or m.slacks[i] > m.slacks[far]:
                far = i
    if count <= max_candidates:
        return False
    m.rows[far], m.signs[far], m.sets[far] = m.rows[last], m.signs[last], m.sets[last]
    m.alphas[far], m.slacks[far] = m.alphas[last], m.slacks[last]
    for s in range(m.counts[N_MARGIN]):
        m.gram[m.slots[s], far] = m.gram[m.slots[s], last]
        if m.margin[s] == last:
            m.margin[s] = far
    m.counts[N_HELD] = last
    return True


@inline
def _central_bias(m: Machine, C: float) -> float:
    """When every alpha is at a bound, a range of b is optimal. Like LIBSVM, take its middle."""
    low, high = -np.inf, np.inf
    for i in range(m.counts[N_HELD]):
        at_zero, at_c = m.alphas[i] < 1e-9 * C, m.alphas[i] > (1 - 1e-9) * C
        if not (at_zero or at_c):
            return m.bias[0]
        if at_zero == (m.signs[i] > 0):
            low = max(low, -m.signs[i] * m.slacks[i])
        else:
            high = min(high, -m.signs[i] * m.slacks[i])
    return m.bias[0] + ((low + high) / 2 if high - low < np.inf else 0.0)


@reducing_kernel
def add_rows(
    vectors: Floats2,
    new_rows: Ints1,
    new_signs: Floats1,
    C: float,
    gamma: float,
    max_candidates: int,
    rows: OutInts1,
    signs: OutFloats1,
    alphas: OutFloats1,
    slacks: OutFloats1,
    sets: OutInts1,
    margin: OutInts1,
    slots: OutInts1,
    gram: OutFloats2,
    factor: OutFloats2,
    counts: OutInts1,
    bias: OutFloats1,
) -> int:
    """Add `vectors[new_rows]` in turn. Return -1, or how many were taken when room ran out.

    `bias` holds b on the path, then the b to predict with.
    """
    m = Machine(rows, signs, alphas, slacks, sets, margin, slots, gram, factor, counts, bias)
    work = np.empty((5, len(rows)))
    for taken in range(len(new_rows) + 1):
        unsettled = counts[N_HELD] > 0 and sets[counts[N_HELD] - 1] == ENTERING
        if unsettled and not _follow_path(m, vectors, C, gamma, work):
            return taken
        while _drop_candidate(m, max_candidates):
            pass
        if taken < len(new_rows):
            if counts[N_HELD] == len(rows):
                return taken
            _hold(m, vectors, gamma, new_rows[taken], new_signs[taken], work[0])
    bias[1] = _central_bias(m, C)
    return -1


@reducing_kernel
def pair_outputs(
    X: Floats2,
    vectors: Floats2,
    gamma: float,
    ends: Ints1,
    support: Ints1,
    coefficients: Floats1,
    biases: Floats1,
) -> Floats2:
    """Each machine's f(x), (n, machines). Machine p has the terms from ends[p - 1] to ends[p]."""
    outputs = np.empty((len(X), len(ends)))
    kernel = np.empty(len(vectors))
    for i in range(len(X)):
        kernel[:] = -1.0
        for p in range(len(ends)):
            total = biases[p]
            for term in range(ends[p - 1] if p else 0, ends[p]):
                j = support[term]
                if kernel[j] < 0:
                    kernel[j] = rbf(X[i], vectors[j], gamma)
                total += coefficients[term] * kernel[j]
            outputs[i, p] = total
    return outputs
