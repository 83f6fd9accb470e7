"""The table of record kinds: all that ties a stored file to a private class.

To add a kind or a field, add it here and in docs/format.md. To move or rename a class or an
attribute, change only its side of the entry: `"stored_name=attribute"` keeps a field's name.
"""

from dill_learn._format.kind import Kind, few_columns, one_per_key

#: The head of a model is stored as these two, in separate records.
PREDICTOR = Kind(
    "predictor", "_engine.model.Head", "reader plan classes n_outputs flat totals n_rows coarsened"
)
TRAINING = Kind("training", "_engine.model.Head", "planner seconds history tails")

TABLE = (
    # Columns and labels
    Kind(
        "reader",
        "_engine.reader.Reader",
        "schema classify target drop_missing seed owner loss strict",
    ),
    Kind(
        "schema",
        "_data.schema.Schema",
        "names kinds zones declared version wide numbered outputs levels words finds_words sparse "
        "ordinary n_added",
    ),
    Kind("classes", "_engine.classes.Classes", "labels"),
    Kind("tails", "_engine.outliers.Tails", "targets weights"),
    Kind("extremes", "_core.extremes.Extremes", "values counts n_rows"),
    # A pyramid's plan
    Kind(
        "pyramid-plan",
        "_pyramid.plan.PyramidPlan",
        "classify n_outputs nested fading hosted keyed summed blend=blender floor "
        "intervals limits recalibration",
    ),
    Kind("nested", "_pyramid.nested.Nested", "ensembles multiple"),
    Kind(
        "ensemble",
        "_pyramid.ensemble.Ensemble",
        "origin encoding centre scale domain importances mixture dated calendar share missed",
    ),
    Kind("domain", "_pyramid.ensemble.Domain", "low high class_shares strays"),
    Kind("mixture", "_pyramid.ensemble.Mixture", "lattices calibration support_depth"),
    Kind("sharpening", "_pyramid.calibration.Sharpening", "power slope"),
    Kind("recalibration", "_pyramid.calibration.Recalibration", "power shift"),
    Kind(
        "intervals", "_pyramid.intervals.Intervals", "unit knots sizes noise quantiles clock later"
    ),
    Kind("noise-trees", "_pyramid.intervals.NoiseTrees", "axes trees"),
    Kind("spread", "_pyramid.calibration.Spread", "knots errors quantiles"),
    Kind(
        "vector-lattice", "_pyramid.lattices.vector.VectorLattice", "name weight geometry shrinkage"
    ),
    Kind(
        "linear-lattice",
        "_pyramid.lattices.linear.LinearLattice",
        "name weight geometry features shrinkage ridge",
    ),
    Kind(
        "rbf-lattice",
        "_pyramid.lattices.rbf.RbfLattice",
        "name weight geometry features projection landmarks ridge",
    ),
    Kind(
        "geometry",
        "_pyramid.lattices.geometry.Geometry",
        "axes bits steps depths salt newcomer_level dated",
    ),
    Kind(
        "fading",
        "_pyramid.fading.part.Fading",
        "forests half_lives centre scale unit horizon closed",
    ),
    Kind(
        "forest",
        "_pyramid.fading.forest.Forest",
        "encoding geometries low high chance expected_rows",
    ),
    Kind(
        "hosted",
        "_pyramid.hosted.Hosted",
        "cell encoding geometry crowded pool_size cache_ratio seed",
    ),
    Kind("keyed", "_pyramid.keyed.Keyed", "lattices centre scale unit"),
    Kind("keyed-lattice", "_pyramid.lattices.keyed.KeyedLattice", "columns bits"),
    Kind(
        "keyed-linear-lattice",
        "_pyramid.lattices.keyed_linear.KeyedLinearLattice",
        "columns bits output mean factors slopes",
    ),
    Kind("word-lattice", "_pyramid.lattices.words.WordLattice", "columns bits"),
    Kind("factors", "_pyramid.lattices.keyed_linear.Factors", "column keys values"),
    Kind("slopes", "_pyramid.lattices.keyed_linear.Slopes", "columns low high mean unit common"),
    Kind(
        "summed",
        "_pyramid.summed.Summed",
        "name response axes base trees importances reference reference_weight "
        "ridge damping deferring rough",
    ),
    Kind(
        "blend",
        "_pyramid.blend.Blend",
        "response prior intercept terms axes signal_bins trees weights leaf_weights importances "
        "unknown_bias",
    ),
    Kind("terms", "_pyramid.blend.Terms", "shrinkage parents coefficients idle pooling"),
    Kind("trees", "_pyramid.trees.Trees", "splits values"),
    Kind("response", "_pyramid.response.Response", "loss=loss_name outputs centre scale"),
    # A pyramid's encoding of the columns
    Kind("encoding", "_pyramid.encoding.view.Encoding", "signals bins scores score_bins"),
    Kind("column-axes", "_pyramid.encoding.columns.ColumnAxes", "signals bins"),
    Kind(
        "signals",
        "_pyramid.encoding.signals.Signals",
        "n_columns categories clock times extras",
        check=few_columns,
    ),
    Kind("category", "_pyramid.encoding.signals.Category", "column keys codes closed"),
    Kind("clock", "_pyramid.encoding.signals.Clock", "column start span"),
    Kind("bins", "_pyramid.encoding.bins.Bins", "sources edges starts"),
    Kind("scores", "_pyramid.encoding.scores.Scores", "axes terms pairs"),
    Kind("pairs", "_pyramid.encoding.pairs.Pairs", "axes rows terms"),
    Kind("features", "_pyramid.encoding.view.Features", "sources knots levels"),
    # A grid's plan
    Kind("grid-plan", "_grid.plan.GridPlan", "rules space classify n_outputs"),
    Kind(
        "grid-rules",
        "_grid.rules.Rules",
        "spacing neighborhood similarity projection targets cell batch_size max_rounds tolerance "
        "scale fallback seed",
    ),
    Kind("grid-space", "_grid.space.Space", "features columns transformer"),
    Kind("grid-features", "_grid.features.Features", "kinds origin unit fill wide"),
    Kind("linear-map", "projections.base.LinearMap", "origin axes"),
    Kind("adaptor", "cells._adaptor.Adaptor", "estimator refit"),
    # Statistics
    Kind("shard", "_engine.shard.Shard", "tables"),
    Kind("sum-table", "_core.table.SumTable", "keys sums", check=one_per_key),
    Kind("pool-table", "_pyramid.pools.PoolTable", "keys pools", check=one_per_key),
    Kind("pool", "_pyramid.pools.Pool", "rows fitted fitted_bytes"),
    Kind("grid-cells", "_grid.tables.CellTable", "keys sums", check=one_per_key),
    Kind("grid-models", "_grid.tables.ModelTable", "keys sums models", check=one_per_key),
    Kind("adapted", "cells._adaptor.Adapted", "models ends mean mass fill present"),
    Kind("batch", "_engine.batch.Batch", "X y weight keys start"),
    # Exports
    Kind(
        "export",
        "_export.model.Export",
        "reader plan tables n_outputs flat labels order class_weight command",
    ),
    Kind(
        "solved-lattice", "_export.solved.SolvedLattice", "name weight geometry features penalties"
    ),
    Kind(
        "solved-table", "_export.solved.SolvedTable", "root pilots records unsolved_slots unsolved"
    ),
    Kind("solved-keyed-lattice", "_export.coded.SolvedKeyedLattice", "columns bits source"),
    Kind("coded-table", "_export.coded.CodedTable", "pilots records sums"),
    # Training state
    Kind(
        "pyramid-planner",
        "_pyramid.planner.PyramidPlanner",
        "cell n_lattices sample_size replan seed sample n_plans planned_weight planned_kinds news "
        "broken effort blended misled arrival",
    ),
    Kind("sample", "_pyramid.sample.Sample", "size n_targets table limit room bags bag_bytes"),
    Kind("bags", "_core.bags.Bags", "columns codes tokens"),
    Kind("tokens", "_core.bags.Tokens", "starts keys values"),
    Kind("hosting-planner", "_pyramid.hosting.HostingPlanner", "vectors cell"),
    Kind(
        "fading-planner",
        "_pyramid.fading.planner.FadingPlanner",
        "half_lives n_lattices sample_size replan seed window n_plans planned_rows strays",
    ),
    Kind("window", "_pyramid.fading.window.Window", "size rows"),
    Kind("grid-planner", "_grid.planner.GridPlanner", "rules held planned watching"),
    Kind("moment", "_engine.model.Moment", "rows seconds cells nbytes score"),
    Kind(
        "journal",
        "_engine.journal.Journal",
        "content calls unlearned",
        pickled="saves ahead live replayed unsaved abandoned",
    ),
    Kind("calls", "_engine.journal.Calls", "lines parts settings"),
    Kind("save", "_engine.journal.Saved", "location time generation rows sha256"),
)

BY_NAME = {kind.name: kind for kind in TABLE}
BY_PATH = {kind.path: kind for kind in TABLE}
