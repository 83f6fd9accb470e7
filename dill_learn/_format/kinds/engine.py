"""Tables of cells, and the record of a model's calls."""

from typing import Any

from dill_learn._format.kind import Kind, one_per_key


def _journal(fields: dict[str, Any]) -> None:
    for name, width in (("lines", 9), ("marks", 21)):
        if name in fields and (fields[name].dtype, fields[name].shape[1:]) != ("uint64", (width,)):
            raise ValueError(f"its {name} are not rows of {width} whole numbers")


KINDS = (
    Kind("shard", "_engine.shard.Shard", "tables"),
    Kind("sum-table", "_core.table.SumTable", "keys sums", check=one_per_key),
    Kind("batch", "_engine.batch.Batch", "X y weight keys start"),
    Kind("moment", "_engine.model.HistoryEntry", "rows seconds cells nbytes score"),
    Kind(
        "journal",
        "_engine.journal.Journal",
        "content lines marks ids done origins profiles",
        pickled="saves changed",
        check=_journal,
    ),
    Kind(
        "profile",
        "_engine.checking.profile.Profile",
        "checksum columns targets n_classes class_shift error",
    ),
    Kind("save", "_engine.journal.Saved", "location time generation rows version latest"),
)
