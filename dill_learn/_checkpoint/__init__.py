"""The checkpoint format: trees of values in Zarr, without pickle. See docs/checkpoints.md."""

from dill_learn._checkpoint.encode import encode
from dill_learn._checkpoint.errors import CheckpointError, DamageError, mismatch
from dill_learn._checkpoint.folder import Folder, open_folder
from dill_learn._checkpoint.generation import Generation, ShardLoader, latest, open_generation
from dill_learn._checkpoint.names import Trust
from dill_learn._checkpoint.record import Record
from dill_learn._checkpoint.writer import ShardWriter, Writer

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
    "encode",
    "latest",
    "mismatch",
    "open_folder",
    "open_generation",
]
