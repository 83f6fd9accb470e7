"""The trees of an online random forest, as three tables that all its trees share.

`nodes`: a row per node, the roots first. An inner node has a FEATURE, a value in `cuts`, and a
LINK to its left child, which the right child follows. A leaf has FEATURE -1, and its LINK is its
row in `features` and `thresholds`: its random tests.

`tallies`: a row for each class that a leaf has met, chained from the leaf's HEAD. It counts the
rows INHERITED when the leaf was made, those SEEN since, and how many of those each test sent left.

No row of data is kept, and no range of the features is needed. While a test's feature has had
one value in the leaf, the test is open: it stores ~feature, and that value. The first other value
fixes a threshold between the two, and the side of every earlier row is known.
"""

from collections import namedtuple

import numpy as np

from dill_learn._core.hashing import chain
from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    Ints2,
    OutFloats1,
    OutFloats2,
    OutInts1,
    OutInts2,
    OutRows2,
    Rows2,
    inline,
    kernel,
)

FEATURE, LINK, HEAD, WEIGHT, DEPTH = range(5)
NEXT, CODE, INHERITED, SEEN, LEFT = range(5)
N_NODES, N_LEAVES, N_TALLIES, FREE = range(4)
# A leaf that has had this many times the rows for a split, and found none, draws new tests.
_PATIENCE = 16

Forest = namedtuple("Forest", "nodes cuts features thresholds tallies counts")


@inline
def _uniform(key: np.uint64) -> float:
    return (key >> np.uint64(11)) * 2.0**-53


@inline
def _poisson(key: np.uint64) -> int:
    """A draw from Poisson(1): how often a bootstrap sample of endless size holds a row."""
    count, mass = 0, np.exp(-1.0)
    left = _uniform(key) - mass
    while left > 0 and count < 16:
        count += 1
        mass /= count
        left -= mass
    return count


@inline
def _leaf_of(nodes: Ints2, cuts: Floats1, node: int, x: Floats1) -> int:
    while nodes[node, FEATURE] >= 0:
        node = nodes[node, LINK] + (x[nodes[node, FEATURE]] > cuts[node])
    return node


@inline
def _new_tally(f: Forest, leaf: int, code: int, inherited: int) -> int:
    tally = f.counts[FREE]
    if tally >= 0:
        f.counts[FREE] = f.tallies[tally, NEXT]
    else:
        tally = f.counts[N_TALLIES]
        f.counts[N_TALLIES] += 1
    f.tallies[tally] = 0
    f.tallies[tally, NEXT], f.nodes[leaf, HEAD] = f.nodes[leaf, HEAD], tally
    f.tallies[tally, CODE], f.tallies[tally, INHERITED] = code, inherited
    return tally


@inline
def _count(f: Forest, leaf: int, x: Floats1, code: int, weight: int, key: np.uint64) -> None:
    features = f.features[f.nodes[leaf, LINK]]
    thresholds = f.thresholds[f.nodes[leaf, LINK]]
    class_tally = f.nodes[leaf, HEAD]
    while class_tally >= 0 and f.tallies[class_tally, CODE] != code:
        class_tally = f.tallies[class_tally, NEXT]
    if class_tally < 0:
        class_tally = _new_tally(f, leaf, code, 0)
    for test in range(len(features)):
        if f.nodes[leaf, WEIGHT] == 0:
            feature = int(_uniform(chain(key, test)) * len(x))
            features[test], thresholds[test] = ~feature, x[feature]
        elif features[test] < 0 and x[~features[test]] != thresholds[test]:
            features[test] = ~features[test]
            old, new = thresholds[test], x[features[test]]
            cut = old + _uniform(chain(key, test)) * (new - old)
            thresholds[test] = cut if cut < max(old, new) else min(old, new)
            tally = f.nodes[leaf, HEAD] if old < new else -1
            while tally >= 0:
                f.tallies[tally, LEFT + test] = f.tallies[tally, SEEN]
                tally = f.tallies[tally, NEXT]
        if features[test] >= 0:
            f.tallies[class_tally, LEFT + test] += weight * (x[features[test]] <= thresholds[test])
    f.tallies[class_tally, SEEN] += weight
    f.nodes[leaf, WEIGHT] += weight


@inline
def _n_log_n(n: int) -> float:
    return n * np.log2(n) if n > 1 else 0.0


@inline
def _best_test(f: Forest, leaf: int, min_gain: float) -> int:
    """The test that gains most information, if that is over `min_gain` bits a row, or -1."""
    total = f.nodes[leaf, WEIGHT]
    before, tally = _n_log_n(total), f.nodes[leaf, HEAD]
    while tally >= 0:
        before -= _n_log_n(f.tallies[tally, SEEN])
        tally = f.tallies[tally, NEXT]
    best, least = -1, before - (min_gain + 1e-9) * total
    for test in range(f.features.shape[1] if least > 0 else 0):
        after, n_left, tally = 0.0, 0, f.nodes[leaf, HEAD]
        while tally >= 0:
            left = f.tallies[tally, LEFT + test]
            after -= _n_log_n(left) + _n_log_n(f.tallies[tally, SEEN] - left)
            n_left += left
            tally = f.tallies[tally, NEXT]
        after += _n_log_n(n_left) + _n_log_n(total - n_left)
        if after < least:
            best, least = test, after
    return best


@inline
def _split(f: Forest, leaf: int, test: int) -> None:
    """Give the leaf two children, which inherit the test's class counts on their side."""
    child, tests = f.counts[N_NODES], f.nodes[leaf, LINK]
    for node in range(child, child + 2):
        f.nodes[node, FEATURE], f.nodes[node, HEAD], f.nodes[node, WEIGHT] = -1, -1, 0
        f.nodes[node, DEPTH] = f.nodes[leaf, DEPTH] + 1
    f.nodes[child, LINK], f.nodes[child + 1, LINK] = tests, f.counts[N_LEAVES]
    f.counts[N_NODES] += 2
    f.counts[N_LEAVES] += 1
    tally = f.nodes[leaf, HEAD]
    f.nodes[leaf, FEATURE], f.cuts[leaf] = f.features[tests, test], f.thresholds[tests, test]
    f.nodes[leaf, LINK], f.nodes[leaf, HEAD] = child, -1
    while tally >= 0:
        row = f.tallies[tally]
        following = row[NEXT]
        code = row[CODE]
        seen = row[SEEN]
        left = row[LEFT + test]
        row[NEXT], row[INHERITED], row[SEEN] = f.counts[FREE], 0, 0
        f.counts[FREE] = tally
        for side in range(2):
            share = seen - left if side else left
            if share:
                _new_tally(f, child + side, code, share)
        tally = following


@inline
def _restart(f: Forest, leaf: int) -> None:
    tally = f.nodes[leaf, HEAD]
    while tally >= 0:
        row = f.tallies[tally]
        row[INHERITED] = min(row[INHERITED] + row[SEEN], 2**30)
        row[SEEN:] = 0
        tally = row[NEXT]
    f.nodes[leaf, WEIGHT] = 0


@kernel
def grow(
    X: Floats2,
    codes: Ints1,
    start: int,
    n_trees: int,
    n_codes: int,
    seed: int,
    n_before: int,
    min_samples: int,
    min_gain: float,
    max_depth: int,
    nodes: OutInts2,
    cuts: OutFloats1,
    features: OutRows2,
    thresholds: OutFloats2,
    tallies: OutRows2,
    counts: OutInts1,
) -> int:
    """Show each tree each row, from step `start`. Return -1, or the step that lacked room.

    Random draws are hashes of the tree and the row's number, so batching does not change them.
    """
    f = Forest(nodes, cuts, features, thresholds, tallies, counts)
    for step in range(start, n_trees * len(X)):
        tree, i = divmod(step, len(X))
        key = chain(chain(np.uint64(seed), tree), n_before + i)
        weight = _poisson(key)
        if weight == 0:
            continue
        if counts[N_LEAVES] == len(features) or counts[N_TALLIES] + n_codes >= len(tallies):
            return step
        leaf = _leaf_of(nodes, cuts, tree, X[i])
        _count(f, leaf, X[i], codes[i], weight, key)
        if nodes[leaf, WEIGHT] >= min_samples:
            test = _best_test(f, leaf, min_gain) if nodes[leaf, DEPTH] < max_depth else -1
            if test >= 0:
                _split(f, leaf, test)
            elif nodes[leaf, WEIGHT] >= _PATIENCE * min_samples:
                _restart(f, leaf)
    return -1


@kernel
def vote(
    X: Floats2, n_trees: int, n_codes: int, nodes: Ints2, cuts: Floats1, tallies: Rows2
) -> Floats2:
    """The sum over trees of the class shares in each row's leaf, (n, codes)."""
    votes = np.zeros((len(X), n_codes))
    for tree in range(n_trees):
        for i in range(len(X)):
            head = nodes[_leaf_of(nodes, cuts, tree, X[i]), HEAD]
            total, tally = 0, head
            while tally >= 0:
                total += tallies[tally, INHERITED] + tallies[tally, SEEN]
                tally = tallies[tally, NEXT]
            tally = head
            while tally >= 0:
                count = tallies[tally, INHERITED] + tallies[tally, SEEN]
                votes[i, tallies[tally, CODE]] += count / total
                tally = tallies[tally, NEXT]
    return votes
