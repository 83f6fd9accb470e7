"""Pickles of release 1, which name its private classes: the one table of those names.

`pickle` looks each name up and fills an object with the old attributes. Where a name is gone,
`install` has put a stand-in. Whichever it was, the object is then read as a record of format 1,
and migrated like a checkpoint's.
"""

import importlib
import sys
import types
from typing import Any

import numpy as np

from dill_learn._format.tree import Rewriter, StoredRecord
from dill_learn._format.upgrade import Upgrade

# Module and class: its kind in format 1, and then the attributes that were only caches.
# A class without a kind was held by a cache alone.
OLD_NAMES = {
    "_engine.batch.Batch": "batch",
    "_engine.classes.Classes": "classes order _codes",
    "_engine.model.Head": "head",
    "_engine.model.Model": "model",
    "_engine.model.Moment": "moment",
    "_engine.reader.Reader": "reader",
    "_engine.shard.Shard": "shard",
    "_engine.store.LocalStore": "store",
    "_estimators.journal.Call": "call",
    "_estimators.journal.Journal": "journal",
    "_estimators.journal.Saved": "save",
    "_grid.features.Features": "grid-features categories _plain",
    "_grid.plan.GridPlan": "grid-plan _nbytes teacher",
    "_grid.planner.GridPlanner": "grid-planner _awaited",
    "_grid.rules.Rules": "grid-rules",
    "_grid.space.Space": "grid-space",
    "_grid.tables.CellTable": "grid-cells",
    "_grid.tables.CompiledKeeper": "",
    "_grid.tables.ModelKeeper": "",
    "_grid.tables.ModelTable": "grid-models",
    "_grid.teacher.Teacher": "",
    "_lattice.index.Index": "",
    "_lattice.table.SumTable": "sum-table",
    "_pyramid.bins.Bins": "pyramid.bins",
    "_pyramid.calibration.Sharpening": "pyramid.sharpening",
    "_pyramid.calibration.Spread": "pyramid.spread",
    "_pyramid.encoding.Encoding": "pyramid.encoding",
    "_pyramid.encoding.Features": "pyramid.features",
    "_pyramid.fading.atlas.Atlas": "fading.atlas nbytes lattices judged _stacked",
    "_pyramid.fading.atlas._Stacked": "",
    "_pyramid.fading.plan.FadingPlan": "fading.plan _size rates widths _width_of",
    "_pyramid.fading.planner.FadingPlanner": "fading.planner",
    "_pyramid.fading.window.Window": "fading.window",
    "_pyramid.generation.Blend": "pyramid.blend",
    "_pyramid.generation.Generation": "pyramid.generation members nbytes",
    "_pyramid.generation.Territory": "pyramid.territory",
    "_pyramid.geometry.Geometry": "pyramid.geometry",
    "_pyramid.hosting.HostingPlan": "pyramid.hosting-plan",
    "_pyramid.hosting.HostingPlanner": "pyramid.hosting-planner",
    "_pyramid.linear.LinearMember": "pyramid.linear",
    "_pyramid.pairs.Pairs": "pyramid.pairs",
    "_pyramid.plan.PyramidPlan": "pyramid.plan members _widths _size _uses_blas",
    "_pyramid.planner.PyramidPlanner": "pyramid.planner",
    "_pyramid.pools.Pool": "pyramid.pool",
    "_pyramid.pools.PoolTable": "pyramid.pools",
    "_pyramid.rbf.RbfMember": "pyramid.rbf",
    "_pyramid.sample.Sample": "pyramid.sample",
    "_pyramid.scores.Scores": "pyramid.scores",
    "_pyramid.signals.Category": "pyramid.category index",
    "_pyramid.signals.Clock": "pyramid.clock",
    "_pyramid.signals.Signals": "pyramid.signals",
    "_pyramid.vector.VectorMember": "pyramid.vector",
    "_tables.schema.Schema": "schema _all_numbers _empty",
    "cells._adaptor.Adapted": "adapted",
    "cells._adaptor.Adaptor": "adaptor traits _neighbor_counts",
    "cells._adaptor._Traits": "",
    "projections.base.LinearMap": "linear-map",
}
_TUPLES = ("Saved", "_Stacked", "_Traits")
_SAVE = ("location", "time", "generation", "rows", "sha256")
# These were pickled as a call of `from_state`.
_BY_STATE = ("sum-table", "grid-cells", "grid-models", "fading.window")

_ENTRIES: dict[type, list[str]] = {}


class _StandIn:
    """Takes whatever a pickle gives it: arguments, attributes or a state."""

    def __init__(self, *arguments: Any) -> None:
        pass

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "_StandIn":
        self = cls()
        vars(self).update(state)
        return self


class _StandInTuple(tuple):
    def __new__(cls, *items: Any) -> "_StandInTuple":
        return super().__new__(cls, items)


def _module(name: str) -> types.ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return sys.modules.setdefault(name, types.ModuleType(name))


def install() -> None:
    """Make every old name one that `pickle` can look up."""
    for path, entry in OLD_NAMES.items():
        home, name = f"dill_learn.{path}".rsplit(".", 1)
        module = _module(home)
        if not hasattr(module, name):
            base = _StandInTuple if name in _TUPLES else _StandIn
            setattr(module, name, type(name, (base,), {"__module__": home}))
        if entry:
            _ENTRIES[getattr(module, name)] = entry.split()


def _as_node(value: Any) -> StoredRecord | None:
    if type(value) not in _ENTRIES:
        return None
    kind, *caches = _ENTRIES[type(value)]
    if kind == "save":
        return StoredRecord(kind, dict(zip(_SAVE, value, strict=False)))
    if kind in _BY_STATE and not isinstance(value, _StandIn):
        return StoredRecord(kind, value.to_state())
    return StoredRecord(
        kind, {name: item for name, item in vars(value).items() if name not in caches}
    )


def _as_in_a_checkpoint(kind: str, fields: dict[str, Any]) -> Any:
    match kind:
        case "model":
            return {"head": fields["head"], "journal": fields["journal"], "shard": fields["store"]}
        case "store":
            return fields["shard"]
        case "pyramid.pools":
            pools = fields["pools"]
            fields = {"keys": np.fromiter(pools, np.uint64), "pools": list(pools.values())}
    return StoredRecord(kind, fields)


def upgraded(model: Any) -> dict[str, Any]:
    """What `pickling.unpack` gives, from the `_model` of an estimator that release 1 pickled."""
    found = Upgrade(1)(Rewriter(_as_in_a_checkpoint, _as_node)(model))
    return found.pop("head") | found
