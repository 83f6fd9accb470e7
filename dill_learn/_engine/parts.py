"""Rows in parts, which can be read again and again."""

from abc import ABC, abstractmethod
from typing import Any

from dill_learn._engine.reader import Part, Reader, ReadPart


class Parts(ABC):
    """The side of a `Source` that a feed reads."""

    #: Whether a part could differ from one read to the next, so that it must be checked.
    volatile = True

    @abstractmethod
    def __len__(self) -> int:
        """The number of parts, at least 1."""

    @abstractmethod
    def prototype(self) -> Any:
        """A table in memory with the columns of X, and perhaps no rows."""

    @abstractmethod
    def part(self, index: int) -> Part:
        """One part, in this process."""

    def head(self, index: int, start: int, stop: int) -> Part:
        """A few rows of one part, in this process."""
        return self.part(index).slice(start, stop)

    def close(self) -> None:
        """Let go of whatever was kept for reading parts again. They can still be read."""

    def rows(self, index: int, reader: Reader) -> ReadPart:
        return reader.read(self.part(index))
