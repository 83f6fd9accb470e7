"""What a pyramid's plans are made from."""

from dill_learn._format.kind import Kind

KINDS = (
    Kind("tails", "_engine.outliers.Tails", "targets weights"),
    Kind("extremes", "_core.extremes.Extremes", "values counts n_rows"),
    Kind(
        "summed",
        "_pyramid.lattices.summed.Summed",
        "name response axes base trees importances reference reference_weight "
        "ridge damping deferring rough",
    ),
    Kind(
        "pyramid-planner",
        "_pyramid.planner.PyramidPlanner",
        "cell n_lattices sample_size replan seed sample n_plans planned_weight planned_kinds news "
        "broken effort blended misled arrival",
    ),
    Kind("sample", "_pyramid.sample.Sample", "size n_targets table limit room bags bag_bytes"),
    Kind("hosting-planner", "_pyramid.hosting.HostingPlanner", "vectors cell"),
    Kind(
        "fading-planner",
        "_pyramid.planning.fading.planner.FadingPlanner",
        "half_lives n_lattices sample_size replan seed window n_plans planned_rows strays",
    ),
    Kind("window", "_pyramid.planning.fading.window.Window", "size rows"),
)
