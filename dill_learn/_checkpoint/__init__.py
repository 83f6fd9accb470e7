"""Checkpoints: the trees of `_format` in Zarr, verified and committed. See docs/format.md."""

from dill_learn._checkpoint.folder import Folder, open_folder
from dill_learn._checkpoint.generation import Generation, ShardLoader, kept, latest, open_generation
from dill_learn._checkpoint.record import Record
from dill_learn._checkpoint.retention import check_keep, check_tag
from dill_learn._checkpoint.writer import ShardWriter, Writer
from dill_learn._format.encode import encode
from dill_learn._format.errors import CheckpointError, DamageError, mismatch
from dill_learn._format.names import Trust

__all__ = [
    "CheckpointError",
    "DamageError",
    "Folder",
    "Generation",
    "Record",
    "ShardLoader",
    "ShardWriter",
    "Trust",
    "Writer",
    "check_keep",
    "check_tag",
    "encode",
    "kept",
    "latest",
    "mismatch",
    "open_folder",
    "open_generation",
]
