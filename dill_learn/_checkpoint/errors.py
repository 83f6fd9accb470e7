"""What goes wrong with checkpoints."""


class CheckpointError(ValueError):
    """A checkpoint cannot be read, written or resumed. The message says why, and what to try."""

    __module__ = "dill_learn"


class DamageError(CheckpointError):
    """A file of a checkpoint is not what was written."""
