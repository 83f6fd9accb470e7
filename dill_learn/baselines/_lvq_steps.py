"""Stochastic descent on the GLVQ loss, sigmoid(steepness * (near - far) / (near + far)).

`near` and `far` are the squared distances from a row to the closest prototype of its own class,
and of any other. They are measured between images under the matrix `metric`, if there is one.
Steps follow the gradient, with a length that makes the rates free of the data's units.
"""

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    OutFloats2,
    OutInts1,
    inline,
    reducing_kernel,
)


@inline
def _distance(a: Floats1, b: Floats1) -> float:
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) ** 2
    return total


@inline
def _dot(a: Floats1, b: Floats1) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inline
def _rivals(
    image: Floats1, code: int, images: Floats2, codes: Ints1
) -> tuple[int, float, int, float]:
    same, near, other, far = -1, np.inf, -1, np.inf
    for p in range(len(images)):
        distance = _distance(image, images[p])
        if codes[p] == code:
            if distance < near:
                same, near = p, distance
        elif distance < far:
            other, far = p, distance
    return same, near, other, far


@inline
def _bend_metric(
    metric: OutFloats2, images: OutFloats2, prototypes: Floats2, gaps: Floats2, a: float, b: float
) -> None:
    """metric += metric (a u u' + b v v') / (u'u + v'v), for gaps u and v; the images follow.

    The matrix is then scaled to keep its norm, which the loss does not depend on.
    """
    u, v = gaps[0], gaps[1]
    size = _dot(u, u) + _dot(v, v)
    along_u, along_v = np.empty(len(u)), np.empty(len(u))
    norm = 0.0
    for r in range(len(metric)):
        row = metric[r]
        du, dv = a * _dot(row, u) / size, b * _dot(row, v) / size
        along_u[r], along_v[r] = du, dv
        for j in range(len(row)):
            row[j] += du * u[j] + dv * v[j]
        norm += _dot(row, row)
    scale = np.sqrt(len(metric) / norm)
    for r in range(len(metric)):
        for j in range(len(metric)):
            metric[r, j] *= scale
    for p in range(len(images)):
        image, pu, pv = images[p], _dot(prototypes[p], u), _dot(prototypes[p], v)
        for r in range(len(image)):
            image[r] = scale * (image[r] + along_u[r] * pu + along_v[r] * pv)


@reducing_kernel
def descend(
    X: Floats2,
    codes: Ints1,
    max_errors: int,
    rate: float,
    metric_rate: float,
    steepness: float,
    prototypes: OutFloats2,
    images: OutFloats2,
    prototype_codes: Ints1,
    merits: OutInts1,
    metric: OutFloats2,
) -> tuple[int, int]:
    """Learn rows until `max_errors` were misclassified. Return the rows used, and the errors.

    With no metric, `metric` is empty and `images` is `prototypes` itself.
    """
    errors = 0
    image, gaps = np.empty(X.shape[1]), np.empty((2, X.shape[1]))
    for i in range(len(X)):
        x = X[i]
        for j in range(len(x)):
            image[j] = _dot(metric[j], x) if len(metric) else x[j]
        same, near, other, far = _rivals(image, codes[i], images, prototype_codes)
        if near < far:
            merits[same] += 1
        elif other >= 0:
            merits[other] -= 1
            errors += 1
        if same >= 0 and other >= 0 and near + far > 1e-300:
            loss = 1 / (1 + np.exp(-steepness * (near - far) / (near + far)))
            slope = 4 * loss * (1 - loss) / (near + far)
            pull, push = slope * far, -slope * near
            for side, (p, force) in enumerate(((same, pull), (other, push))):
                for j in range(len(x)):
                    gaps[side, j] = x[j] - prototypes[p, j]
                    prototypes[p, j] += rate * force * gaps[side, j]
                for j in range(len(metric)):
                    images[p, j] += rate * force * (image[j] - images[p, j])
            if len(metric) and _dot(gaps[0], gaps[0]) + _dot(gaps[1], gaps[1]) > 1e-300:
                a, b = -metric_rate * pull, -metric_rate * push
                _bend_metric(metric, images, prototypes, gaps, a, b)
        if errors >= max_errors:
            return i + 1, errors
    return len(X), errors


@reducing_kernel
def class_distances(X: Floats2, images: Floats2, codes: Ints1, n_codes: int) -> Floats2:
    """The squared distance from each row to the closest prototype of each class, (n, codes)."""
    distances = np.full((len(X), n_codes), np.inf)
    for i in range(len(X)):
        for p in range(len(images)):
            distances[i, codes[p]] = min(distances[i, codes[p]], _distance(X[i], images[p]))
    return distances


@inline
def _loss(near: float, far: float, steepness: float) -> float:
    return 1 / (1 + np.exp(-steepness * (near - far) / max(near + far, 1e-300)))


@reducing_kernel
def savings(
    to_prototypes: Floats2,
    prototype_codes: Ints1,
    to_candidates: Floats2,
    candidates: Ints1,
    codes: Ints1,
    steepness: float,
) -> tuple[Floats1, Ints1]:
    """For each candidate as a new prototype: the fall in the window's loss, and its merit.

    The distances are from the window's rows, which `candidates` indexes. A candidate gets no
    credit for its own row, or any outlier would look worth a prototype.
    """
    saved = np.zeros(len(candidates))
    merits = np.zeros(len(candidates), np.int64)
    for i in range(len(codes)):
        near, far = np.inf, np.inf
        for p in range(len(prototype_codes)):
            if prototype_codes[p] == codes[i]:
                near = min(near, to_prototypes[i, p])
            else:
                far = min(far, to_prototypes[i, p])
        before = _loss(near, far, steepness)
        for c in range(len(candidates)):
            distance, same = to_candidates[i, c], codes[candidates[c]] == codes[i]
            if candidates[c] != i and distance < (near if same else far):
                after = _loss(distance if same else near, far if same else distance, steepness)
                saved[c] += before - after
            if distance < min(near, far):
                merits[c] += 1 if same else -1
    return saved, merits
