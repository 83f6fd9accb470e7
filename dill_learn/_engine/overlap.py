"""Finding the parts of earlier batches among the rows of a call, by their content alone."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from dill_learn import _data as tables
from dill_learn._engine.journal import BATCH, CHECKSUM, DIGEST, OPENING, ROWS, Journal, digest_of
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._engine.traces import N_MARKS, OPENING_ROWS, terms

# A file in which a few rows were corrected has lost a mark or two. A common row comes just once
# with a chance of at most 1/e, so 18 of 20 marks do so by chance once in a million.
_SHARE_OF_MARKS = 0.9


class Overlap:
    """What a call shares with the lines of a journal that the mask `among` picks.

    matched : a mask of the lines whose rows the call holds, and that are told from its others.
    mixed : a mask of the other lines whose rows it holds: all, nearly all, or the first ones.
    starts : for each part with other rows, the first of them.
    """

    def __init__(self, journal: Journal, among: np.ndarray, source: Source, found: Survey) -> None:
        self._lines, self._among, self._source, self._found = journal.lines, among, source, found
        self._offsets = [0, *accumulate(receipt.n_rows for receipt in found.receipts)]
        self._checksums = [0, *accumulate(receipt.checksum for receipt in found.receipts)]
        self._last_read: tuple[int, np.ndarray] | None = None
        self.matched, self.mixed = np.zeros_like(among), np.zeros_like(among)
        self.starts = dict.fromkeys(range(len(found.receipts)), 0)
        if among.any() and found.n_rows:
            self._match_in_order()
            seen = np.isin(self._lines[:, CHECKSUM], self._lines[self.matched, CHECKSUM])
            self.mixed = among & (_marked(journal, found) | self._cut_short(journal)) & ~seen
            self._match_in_any_order()

    @property
    def n_other_rows(self) -> int:
        return sum(self._found.receipts[i].n_rows - start for i, start in self.starts.items())

    def other_rows(self) -> Source:
        """The source without the matched rows."""
        return self._source.only({i: self._as_given(i, start) for i, start in self.starts.items()})

    def _match_in_order(self) -> None:
        """Follow known parts, one after another, from the start of each of the call's."""
        self.starts, row = {}, 0
        for index, (first, stop) in enumerate(zip(self._offsets, self._offsets[1:], strict=False)):
            row = max(row, first)
            while row < stop and (line := self._line_at(row, index)) is not None:
                self.matched[line] = True
                row += int(self._lines[line, ROWS])
            if row < stop:
                self.starts[index] = row - first

    def _line_at(self, row: int, index: int) -> int | None:
        lines, receipt = self._lines, self._found.receipts[index]
        rows = lines[:, ROWS].astype(np.int64)
        # A small part can be equal to another by chance, so it stands for only one.
        free = self._among & (~self.matched | (rows >= N_MARKS)) & (rows <= self._offsets[-1] - row)
        if row == self._offsets[index]:
            equal = lines[:, CHECKSUM] == np.uint64(receipt.checksum)
            equal |= lines[:, DIGEST] == np.uint64(digest_of(receipt))
            same = np.flatnonzero(free & equal & (rows == receipt.n_rows))
            if len(same):
                return int(same[-1])
        openings = np.array([self._checksum(row, n) for n in range(OPENING_ROWS + 1)], np.uint64)
        alike = free & (lines[:, OPENING] == openings[np.minimum(rows, OPENING_ROWS)])
        for line in sorted(np.flatnonzero(alike).tolist(), key=lambda line: -rows[line]):
            if self._checksum(row, int(rows[line])) == int(lines[line, CHECKSUM]):
                return line
        return None

    def _match_in_any_order(self) -> None:
        """The other rows may add up to the rest of one batch, or to the mixed lines."""
        lines, left = self._lines, self._among & ~self.matched
        if not self.starts or not left.any():
            return
        checksum = sum(
            self._checksum(self._offsets[i] + start, self._found.receipts[i].n_rows - start)
            for i, start in self.starts.items()
        )
        wanted = np.uint64(checksum % 2**64)
        batches, firsts = np.unique(lines[left, BATCH], return_index=True)
        equal = batches[np.add.reduceat(lines[left, CHECKSUM], firsts) == wanted]
        if len(equal):
            rest = left & (lines[:, BATCH] == equal[-1])
        elif self.mixed.any() and lines[self.mixed, CHECKSUM].sum() == wanted:
            rest = self.mixed
        else:
            return
        self.matched, self.mixed, self.starts = self.matched | rest, np.zeros_like(left), {}

    def _cut_short(self, journal: Journal) -> np.ndarray:
        """A mask of the lines that begin as a part does, and whose marks agree with its rows."""
        lines, cut = self._lines, np.zeros(len(self._lines), bool)
        for index in self.starts:
            trace = self._found.receipts[index].trace
            for line in np.flatnonzero(lines[:, OPENING] == trace.opening.sum()):
                for marks in journal.marks[journal.marks[:, 0] == lines[line, CHECKSUM], 1:]:
                    cut[line] |= np.isin(trace.least[trace.least <= marks.max()], marks).all()
        return cut

    def _checksum(self, row: int, n_rows: int) -> int:
        stop = min(row + n_rows, self._offsets[-1])
        return (-self._checksum_before(row) + self._checksum_before(stop)) % 2**64

    def _checksum_before(self, row: int) -> int:
        index = bisect_right(self._offsets, row) - 1
        inside = row - self._offsets[index]
        if not inside:
            return self._checksums[index]
        each = self._found.receipts[index].trace.opening
        if inside > len(each):
            if self._last_read is None or self._last_read[0] != index:
                self._last_read = index, terms(self._source.rows(index, self._found.reader).batch)
            each = self._last_read[1]
        return self._checksums[index] + int(each[:inside].sum())

    def _as_given(self, index: int, row: int) -> int:
        """A row's position in its part, counting those that have no weight or no target."""
        if not row:
            return 0
        part = self._source.part(index)
        weight = tables.read_weights(part.weight, tables.n_rows(part.X))
        numbers = np.where(weight > 0, np.arange(1.0, len(weight) + 1), 0.0)
        return int(self._found.reader.read(part._replace(weight=numbers)).batch.weight[row]) - 1


def sought_keys(journal: Journal, among: np.ndarray) -> np.ndarray:
    """The marks of these lines, for the survey to look out for."""
    marks = journal.marks[np.isin(journal.marks[:, 0], journal.lines[among, CHECKSUM]), 1:]
    return marks[marks != 0]


def _marked(journal: Journal, found: Survey) -> np.ndarray:
    """A mask of the lines whose marks are among the call's rows, each just once."""
    seen = np.concatenate([receipt.trace.found for receipt in found.receipts])
    keys, counts = np.unique(seen, return_counts=True)
    marks = journal.marks[:, 1:]
    hits = np.isin(marks, keys[counts == 1]).sum(axis=1)
    enough = hits >= _SHARE_OF_MARKS * np.count_nonzero(marks, axis=1)
    return np.isin(journal.lines[:, CHECKSUM], journal.marks[enough, 0])
