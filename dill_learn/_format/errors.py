"""What goes wrong with checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager

from dill_learn._core.errors import CheckpointError as CheckpointError


class DamageError(CheckpointError):
    """A file of a checkpoint is not what was written."""


class DeleteRefusedError(CheckpointError, PermissionError):
    """A store lets files be written and not deleted."""


class UnconfirmedError(CheckpointError, OSError):
    """A store has not shown a commit. It may yet, so neither model's files may be removed."""


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """For content whose checksums hold: whatever goes wrong in reading it, it is malformed."""
    try:
        yield
    except (CheckpointError, ImportError, MemoryError, OSError, Warning):  # Not the file's fault.
        raise
    except Exception as error:
        raise DamageError(
            f"{name} is malformed ({type(error).__name__}: {error!s:.200})"
        ) from error


def mismatch(name: str, error: Exception) -> CheckpointError:
    """For a value whose files are whole, but which its class refuses."""
    return CheckpointError(
        f"The checkpoint's {name!r} does not match that class as it is installed here "
        f"({type(error).__name__}: {error}). Upgrade dill_learn, or install the versions that the "
        "checkpoint's manifest lists."
    )
