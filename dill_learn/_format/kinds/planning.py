"""What a pyramid's plans are made from."""

from dill_learn._format.kind import Kind

KINDS = (
    Kind("tails", "_engine.outliers.Tails", "targets weights"),
    Kind("extremes", "_core.extremes.Extremes", "values inner counts n_rows"),
    Kind(
        "summed",
        "_pyramid.lattices.summed.Summed",
        "name response axes base trees importances leaf_weights ridge step",
    ),
    Kind("newton-step", "_pyramid.lattices.summed.NewtonStep", "values residuals curvature"),
    Kind("planning-log", "_engine.planning_log.PlanningLog", "choices"),
    Kind("choice", "_engine.planning_log.Choice", "n_rows candidate kept reason gain noise cost"),
    Kind(
        "pyramid-planner",
        "_pyramid.planner.PyramidPlanner",
        "cell n_lattices sample_size replan seed effort sample n_plans planned_weight "
        "planned_events settles_at reviewed blended fitted passed_over gone due erased broken "
        "paused misled timeline idle_words",
    ),
    Kind(
        "sample",
        "_pyramid.sample.Sample",
        "size n_targets table limit room bags bag_bytes priority",
    ),
    Kind(
        "timeline",
        "_pyramid.planning.time.timeline.Timeline",
        "codes latest previous past waiting scored n_unpooled margin counts tuned_weight "
        "fitted_until fitted_weight untried spoiled due rolls_back",
    ),
    Kind("past-cells", "_pyramid.planning.time.history.PastCells", "keys cutoffs cells"),
    Kind("scored", "_pyramid.planning.time.history.Scored", "rows so_far forecast"),
    Kind("tree-counts", "_pyramid.planning.time.forecasting.TreeCounts", "first second"),
    Kind("marks", "_pyramid.sample.Marks", "halves"),
    Kind(
        "priority",
        "_pyramid.priority.Priority",
        "size classify labels class_chances certain_target times starts",
    ),
    Kind("hosting-planner", "_pyramid.hosting.HostingPlanner", "vectors cell"),
    Kind(
        "fading-planner",
        "_pyramid.planning.fading.planner.FadingPlanner",
        "half_lives n_lattices sample_size replan seed window n_plans planned_rows "
        "strays=novel_rows",
    ),
    Kind("window", "_pyramid.planning.fading.window.Window", "size rows"),
)
