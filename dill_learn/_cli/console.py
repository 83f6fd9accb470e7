"""Messages and progress. Both go to stderr, which leaves stdout to results."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

#: The exit status of a command that worked, and whose verdict on the rows is no.
REJECTED = 3

# The library's advice, in the command's terms.
_FLAGS = {
    'missing_target="drop"': "--drop-missing-target",
    "it by regression": "it with --task regress",
    "use LatticeRegressor": "use --task regress",
    "batch_id": "--batch-id",
    'data_changes="warn"': "--data-changes warn",
    "load(path, generation='previous').save(path)": "rollback MODEL previous",
    "load(path).partial_fit(...).": "update.",
    "max_memory": "--max-memory",
}


def say(message: str) -> None:
    for library, command in _FLAGS.items():
        message = message.replace(library, command)
    line = "".join(c if c.isprintable() else " " for c in message.strip())
    print(f"dill-learn: {line}", file=sys.stderr)


def tell_notes(notes: list[str]) -> None:
    """Say each note once, and empty the list."""
    for note in dict.fromkeys(notes):
        say(f"note: {note}")
    notes.clear()


def watched(items: Iterable[T], total: int, label: str) -> Iterable[T]:
    """The items, with a progress bar if they take a while and stderr is a terminal."""
    from tqdm import tqdm

    return tqdm(items, label, total, leave=False, disable=None, delay=1, unit=" parts")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
