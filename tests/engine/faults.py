"""Makes one step of a call fail, in this process or on a worker."""

import itertools
import pkgutil

#: For each step, the functions that do it. The fault comes after the function has had its effect.
STEPS = {
    "reading": ["_engine.reader:Reader.read"],
    "planning": [
        "_pyramid.planner:PyramidPlanner.revise",
        "_pyramid.planning.fading.planner:FadingPlanner.revise",
        "_grid.planner:GridPlanner.revise",
    ],
    "summing": ["_core.table:SumTable.insert"],
    "absorbing": [
        "_pyramid.plan:PyramidPlan.learn",
        "_pyramid.plan:PyramidPlan.add_updates",
        "_grid.plan:GridPlan.learn",
        "_grid.plan:GridPlan.add_updates",
    ],
    "bounding": ["_engine.learning.memory:keep_within"],
    "finishing": ["_engine.learning.finishing:finish"],
    "saving": ["_checkpoint.writer:Writer._write_manifest"],
}

_PATCHED = []


def arm(step, nth, error):
    """Raise `error` once, when the step has run `nth` times already."""
    count = itertools.count()

    def failing(function):
        def call(*arguments):
            result = function(*arguments)
            if next(count) == nth:
                raise error("injected")
            return result

        return call

    for path in STEPS[step]:
        home, _, name = f"dill_learn.{path}".replace(":", ".").rpartition(".")
        owner = pkgutil.resolve_name(home)
        _PATCHED.append((owner, name, getattr(owner, name)))
        setattr(owner, name, failing(getattr(owner, name)))


def disarm():
    while _PATCHED:
        setattr(*_PATCHED.pop())
