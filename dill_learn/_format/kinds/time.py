"""Time: windows, recent lattices and the forecast."""

from dill_learn._format.kind import Kind

KINDS = (
    Kind(
        "timing",
        "_engine.timing.Timing",
        "time length length_is_duration column earliest latest counts witnesses ahead",
    ),
    Kind("periods", "_engine.periods.Window", "column period first last ahead"),
    Kind("period-counts", "_engine.periods.PeriodCounts", "table"),
    Kind("span-clock", "_pyramid.lattices.recent.SpanClock", "column start span longest"),
    Kind(
        "recent",
        "_pyramid.lattices.recent.Recent",
        "lattices centre scale unit clock rates now peak strays stray_peaks",
    ),
    Kind(
        "recent-lattice",
        "_pyramid.lattices.recent.RecentLattice",
        "columns bits time cycles classify epoch",
    ),
    Kind("as-of", "_pyramid.lattices.as_of.AsOf", "recent codes"),
    Kind(
        "forecast",
        "_pyramid.forecast.Forecast",
        "response prior clock since intercept terms first second between weights shift intervals "
        "correction",
    ),
    Kind("correction", "_pyramid.forecast.Correction", "start until intercept booster"),
    Kind("forecast-term", "_pyramid.forecast.Term", "label columns shrinkage coefficients"),
    Kind("booster", "_pyramid.forecast.Booster", "axes feature_bins trees leaf_weights"),
)
