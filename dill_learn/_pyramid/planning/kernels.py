"""The kernels that most first fits need, for spare cores to compile in this order.

The fit itself starts with the survey's kernels, and compiles whatever it reaches first. So within
each group they are listed from the last that it needs to the first, and the two meet halfway.
"""

_SLOWEST = ("planning.growing:_grow_by_leaf",)
_NESTED = (
    "lattices.nested.linear:_estimate",
    "lattices.nested.linear:_accumulate",
    "encoding.view:_scaled",
    "lattices.nested.vector:_estimate",
    "lattices.nested.vector:accumulate",
    "lattices.nested.geometry:_keys",
)
_LATER = (
    "trees:_add_by_leaf",
    "trees:_scores",
    "lattices.nested.ridge:_follow",
    "lattices.nested.linear:add_row",
    "lattices.keyed.means:_signals",
)
FIRST_FIT_KERNELS = tuple(f"dill_learn._pyramid.{name}" for name in (*_SLOWEST, *_NESTED, *_LATER))
