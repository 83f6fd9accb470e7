"""Grids and estimator cells."""

from dill_learn._format.kind import Kind, one_per_key

KINDS = (
    Kind("grid-plan", "_grid.plan.GridPlan", "rules space classify n_outputs"),
    Kind(
        "grid-rules",
        "_grid.rules.Rules",
        "spacing neighborhood similarity projection targets cell batch_size max_rounds tolerance "
        "scale fallback seed",
    ),
    Kind("grid-space", "_grid.space.Space", "features columns transformer"),
    Kind("grid-features", "_grid.features.GridFeatures", "kinds origin unit fill wide"),
    Kind("linear-map", "projections.base.LinearMap", "origin axes"),
    Kind("adaptor", "cells._adaptor.Adaptor", "estimator refit"),
    Kind("grid-cells", "_grid.tables.CellTable", "keys sums", check=one_per_key),
    Kind("grid-models", "_grid.tables.ModelTable", "keys sums models", check=one_per_key),
    Kind("adapted", "cells._adaptor.Adapted", "models ends mean mass fill present"),
    Kind("grid-planner", "_grid.planner.GridPlanner", "rules held planned watching"),
)
