"""Exports."""

from dill_learn._format.kind import Kind

KINDS = (
    Kind(
        "export",
        "_export.model.Export",
        "reader plan tables n_outputs flat labels order class_weight command threshold",
    ),
    Kind(
        "solved-lattice", "_export.solved.SolvedLattice", "name weight geometry features penalties"
    ),
    Kind(
        "solved-table", "_export.solved.SolvedTable", "root pilots records unsolved_slots unsolved"
    ),
    Kind("solved-keyed-lattice", "_export.coded.SolvedKeyedLattice", "columns bits source"),
    Kind("coded-table", "_export.coded.CodedTable", "pilots records sums"),
)
