"""The migration from format 1: a function from its tree to format 2.

Checkpoints of format 1 and pickles of release 1 both pass through here. A field that has been
added since needs nothing, if its default gives release 1's behaviour.
"""

import pkgutil
from typing import Any

import numpy as np

from dill_learn._format.tree import StoredRecord

# Kinds that are not listed have kept their names.
_KINDS = {
    "fading.atlas": "forest",
    "fading.planner": "fading-planner",
    "fading.window": "window",
    "pyramid.bins": "bins",
    "pyramid.blend": "mixture",
    "pyramid.category": "category",
    "pyramid.clock": "clock",
    "pyramid.encoding": "encoding",
    "pyramid.features": "features",
    "pyramid.generation": "ensemble",
    "pyramid.geometry": "geometry",
    "pyramid.hosting-planner": "hosting-planner",
    "pyramid.linear": "linear-lattice",
    "pyramid.pairs": "pairs",
    "pyramid.planner": "pyramid-planner",
    "pyramid.pool": "pool",
    "pyramid.pools": "pool-table",
    "pyramid.rbf": "rbf-lattice",
    "pyramid.sample": "sample",
    "pyramid.scores": "scores",
    "pyramid.sharpening": "sharpening",
    "pyramid.signals": "signals",
    "pyramid.spread": "spread",
    "pyramid.territory": "domain",
    "pyramid.vector": "vector-lattice",
}
_FIELDS = {
    "pyramid.blend": {"members": "lattices"},
    "pyramid.generation": {"blend": "mixture", "territory": "domain"},
}
# Public classes, which format 1 stored as kinds, and later formats store by their names.
_PLUGINS = {
    "adaptive-radius": "neighborhoods:AdaptiveRadius",
    "columns": "projections:Columns",
    "direct": "targets:Direct",
    "gaussian": "similarities:Gaussian",
    "k-nearest": "neighborhoods:KNearest",
    "lda-projection": "projections:LDAProjection",
    "least-change": "targets:LeastChange",
    "linear-cell": "cells:Linear",
    "mlp-cell": "cells:MLP",
    "neural-field": "targets:NeuralField",
    "pca-projection": "projections:PCAProjection",
    "radius": "neighborhoods:Radius",
    "random-projection": "projections:RandomProjection",
    "rbf-cell": "cells:RBF",
    "scaled-gaussian": "similarities:ScaledGaussian",
    "sgd-linear-cell": "cells:SGDLinear",
    "transformer-projection": "projections:TransformerProjection",
    "vector-cell": "cells:Vector",
}


def _taken(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: fields.pop(name) for name in names}


def _holds_a_cell(fitted: Any) -> bool:
    """Format 1 kept only the parameters of a built-in cell that was hosted as an estimator."""
    models = fitted.fields["models"] if isinstance(fitted, StoredRecord) else ()
    inner = [
        v for model in models if hasattr(model, "get_params") for v in model.get_params().values()
    ]
    return any(type(one).__module__.startswith("dill_learn.cells.") for one in (*models, *inner))


def _calls(calls: list[dict[str, Any]]) -> StoredRecord:
    """A journal's calls as arrays. Format 1 had a record for each."""
    settings: list[dict[str, str]] = []
    lines = []
    for call in calls:
        settings += [] if call["settings"] in settings else [call["settings"]]
        n_rows, done = int(call["parts"][:, 1].sum()), call["done"]
        line = [*call["before"], call["content"], n_rows, done, len(call["parts"])]
        lines.append([*line, settings.index(call["settings"]), False, done < n_rows])
    parts = np.concatenate([np.zeros((0, 2), np.uint64), *(call["parts"] for call in calls)])
    table = np.array(lines, np.uint64).reshape(-1, 9)
    return StoredRecord("calls", {"lines": table, "parts": parts, "settings": tuple(settings)})


def migrate(kind: str, fields: dict[str, Any]) -> Any:
    """A record of format 1 in format 2, given fields that are in it already."""
    match kind:
        case "head":
            training = _taken(fields, "planner", "seconds", "history")
            return {"predictor": fields, "training": training}
        case "journal":
            fields.pop("doubtful", None)
            fields["calls"] = _calls([call.fields for call in fields["calls"]])
        case "pyramid.plan":
            nested = StoredRecord("nested", {"ensembles": fields.pop("generations")})
            return StoredRecord("pyramid-plan", fields | {"nested": nested})
        case "fading.plan":
            plan = _taken(fields, "classify", "n_outputs")
            fields["forests"] = fields.pop("atlases")
            return StoredRecord("pyramid-plan", plan | {"fading": StoredRecord("fading", fields)})
        case "pyramid.hosting-plan":
            plan = fields.pop("vectors").fields
            return StoredRecord("pyramid-plan", plan | {"hosted": StoredRecord("hosted", fields)})
        case "pyramid.pool" if _holds_a_cell(fields["fitted"]):
            return StoredRecord("pool", {"rows": fields["rows"]})
    if kind in _PLUGINS:
        return pkgutil.resolve_name(f"dill_learn.{_PLUGINS[kind]}")(**fields)
    renamed = _FIELDS.get(kind, {})
    return StoredRecord(_KINDS.get(kind, kind), {renamed.get(k, k): v for k, v in fields.items()})


def records(head: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The records "predictor" and "training", from format 1's one, after `migrate`."""
    parts = head["head"]
    estimator = _taken(head, "estimator", "parameters", "metadata")
    return {
        "predictor": estimator | {"predictor": parts["predictor"]},
        "training": {"training": parts["training"], "journal": head["journal"]},
    }
