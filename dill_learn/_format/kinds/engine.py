"""Tables of cells, and the record of a model's calls."""

from dill_learn._format.kind import Kind, one_per_key

KINDS = (
    Kind("shard", "_engine.shard.Shard", "tables"),
    Kind("sum-table", "_core.table.SumTable", "keys sums", check=one_per_key),
    Kind("batch", "_engine.batch.Batch", "X y weight keys start"),
    Kind("moment", "_engine.model.Moment", "rows seconds cells nbytes score"),
    Kind(
        "journal",
        "_engine.journal.Journal",
        "content lines marks ids done origins profiles",
        pickled="saves changed",
    ),
    Kind(
        "profile",
        "_engine.checking.profile.Profile",
        "checksum columns targets n_classes class_shift error",
    ),
    Kind("save", "_engine.journal.Saved", "location time generation rows version latest"),
)
