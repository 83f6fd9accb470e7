"""A pyramid's plan."""

from dill_learn._format.kind import Kind, few_columns, one_per_key

KINDS = (
    Kind(
        "pyramid-plan",
        "_pyramid.plan.PyramidPlan",
        "classify n_outputs parts stages hosted floor intervals limits calibration window",
    ),
    Kind("nested", "_pyramid.lattices.nested.part.Nested", "ensembles multiple"),
    Kind(
        "ensemble",
        "_pyramid.lattices.nested.ensemble.Ensemble",
        "origin encoding centre scale domain importances mixture dated calendar share missed",
    ),
    Kind("domain", "_pyramid.lattices.nested.ensemble.Domain", "low high class_shares closed"),
    Kind(
        "mixture",
        "_pyramid.lattices.nested.ensemble.Mixture",
        "lattices calibration support_depth intervals",
    ),
    Kind("sharpening", "_pyramid.calibration.PowerCalibrator", "power slope floor"),
    Kind("recalibration", "_pyramid.calibration.Calibration", "power shift"),
    Kind(
        "intervals",
        "_pyramid.intervals.Intervals",
        "unit knots sizes noise quantiles clock later shares shapes whole",
    ),
    Kind("noise-trees", "_pyramid.intervals.NoiseTrees", "axes trees"),
    Kind(
        "vector-lattice",
        "_pyramid.lattices.nested.vector.VectorLattice",
        "name weight geometry shrinkage",
    ),
    Kind(
        "linear-lattice",
        "_pyramid.lattices.nested.linear.LinearLattice",
        "name weight geometry features shrinkage ridge",
    ),
    Kind(
        "rbf-lattice",
        "_pyramid.lattices.nested.rbf.RbfLattice",
        "name weight geometry features projection landmarks ridge on_rows",
    ),
    Kind(
        "geometry",
        "_pyramid.lattices.nested.geometry.Geometry",
        "axes bits steps depths salt newcomer_level dated",
    ),
    Kind(
        "fading",
        "_pyramid.lattices.fading.part.Fading",
        "forests half_lives centre scale unit horizon closed",
    ),
    Kind(
        "forest",
        "_pyramid.lattices.fading.forest.Forest",
        "encoding geometries low high chance expected_rows",
    ),
    Kind(
        "hosted",
        "_pyramid.lattices.hosted.Hosted",
        "cell encoding geometry crowded pool_size cache_ratio seed",
    ),
    Kind("keyed", "_pyramid.lattices.keyed.part.Keyed", "lattices centre scale unit"),
    Kind("keyed-lattice", "_pyramid.lattices.keyed.means.KeyedLattice", "columns bits"),
    Kind(
        "keyed-linear-lattice",
        "_pyramid.lattices.keyed.linear.KeyedLinearLattice",
        "columns bits output mean factors slopes",
    ),
    Kind("word-lattice", "_pyramid.lattices.keyed.words.WordLattice", "columns bits"),
    Kind("factors", "_pyramid.lattices.keyed.linear.Factors", "column keys values"),
    Kind("slopes", "_pyramid.lattices.keyed.linear.Slopes", "columns low high mean unit common"),
    Kind(
        "blend",
        "_pyramid.blend.Blend",
        "response prior intercept terms axes signal_bins trees weights leaf_weights importances "
        "unknown_bias monotone handover",
    ),
    Kind("terms", "_pyramid.graph.keyed.Terms", "shrinkage parents coefficients idle pooling"),
    Kind("trees", "_pyramid.trees.Trees", "splits values"),
    Kind("response", "_pyramid.losses.response.Response", "loss=loss_name outputs centre scale"),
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
    Kind("pool-table", "_pyramid.lattices.pools.PoolTable", "keys pools", check=one_per_key),
    Kind("pool", "_pyramid.lattices.pools.Pool", "rows fitted fitted_bytes"),
)
