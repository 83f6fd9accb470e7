"""The kernels that most first fits need, for spare cores to compile in this order.

The fit itself starts with the survey's kernels, and compiles whatever it reaches first. So within
each group they are listed from the last that it needs to the first, and the two meet halfway.
Trees come last, since only a larger table needs them, and its fit leaves more time.
"""

_NESTED = (
    "_pyramid.lattices.nested.linear:_estimate",
    "_pyramid.lattices.nested.linear:_accumulate",
    "_pyramid.encoding.view:_scaled",
    "_pyramid.lattices.nested.vector:_estimate",
    "_pyramid.lattices.nested.vector:accumulate",
    "_pyramid.lattices.nested.geometry:_keys",
    "_pyramid.planning.halving:_halve",
    "_pyramid.planning.halving:_score_cuts",
)
_UPDATES = (
    "_data.levels:_without_known",
    "_pyramid.lattices.nested.ridge:_follow",
    "_pyramid.lattices.nested.linear:add_row",
    "_core.extremes:_add_runs",
    "_pyramid.lattices.nested.rbf:_exponents",
)
_TREES = (
    "_pyramid.planning.growing:_grow_by_leaf",
    "_pyramid.trees:_scores",
    "_pyramid.trees:_add_by_leaf",
    "_pyramid.lattices.keyed.means:_signals",
    "_pyramid.planning.growing:grow_by_level",
    "_pyramid.planning.halving:_propose_cuts",
    "_pyramid.encoding.scores:_sum_terms",
    "_pyramid.encoding.scores:_sweep",
)
FIRST_FIT_KERNELS = tuple(f"dill_learn.{name}" for name in (*_NESTED, *_UPDATES, *_TREES))
