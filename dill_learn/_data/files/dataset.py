"""Many files as one table: their columns matched by name, surveyed, and given types."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from dill_learn._data.columns import CATEGORY, NUMBER
from dill_learn._data.files.base import SourceFile, Span, key_of, naming, tidy
from dill_learn._data.files.convert import VERBATIM, Column
from dill_learn._data.files.finding import find_files
from dill_learn._data.files.formats import open_source
from dill_learn._data.files.lakehouse import Lakehouse
from dill_learn._data.files.libsvm import Libsvm
from dill_learn._data.files.options import Options
from dill_learn._data.files.settle import (
    Found,
    Habits,
    arrow_type,
    as_written,
    describe_guess,
    describe_reading,
    label_aliases,
    list_type,
    look_alikes,
    settle_kind,
)
from dill_learn._data.files.table import Cache, Columns, FilePart, FileTable
from dill_learn._data.frames import listed, no_such_column
from dill_learn._data.matrix import MAX_SPARSE_COLUMNS
from dill_learn._data.notation import PLAIN, Notation
from dill_learn._data.sparse import ENTRIES, SPARSE
from dill_learn._data.spelling.evidence import Evidence, kind_of, of_type, survey

Mapper = Callable[[Callable[[Any], Any], Sequence[Any], str], Iterable[Any]]


class EmptyFilesError(ValueError):
    """No file has so much as a header."""


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read, each with the kind that it must have, or None to have that found.

    literal : the columns in which only what the user named marks a missing value.
    exact : the columns for which `exact_type` will be asked.
    The rest comes from a model: its labels, the spellings of its earlier files, the zone of each
    time column, the notation of each column, and its rule for the text of a category.
    """

    kinds: dict[str, str | None]
    target: str | None = None
    literal: Sequence[str] = ()
    exact: Sequence[str] = ()
    classes: Sequence[str] = ()
    habits: dict[str, str] = field(default_factory=dict)
    zones: dict[str, str | None] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)
    category_rule: str = "tidy"

    @property
    def labels(self) -> str | None:
        """The target, unless it is known not to hold text."""
        return self.target if self.kinds.get(self.target or "") in (None, CATEGORY) else None


@dataclass
class _Entry:
    source: SourceFile
    spans: list[Span]
    stored_names: dict[str, str] = field(default_factory=dict)
    evidence: dict[str, Evidence] = field(default_factory=dict)

    def stated(self, name: str) -> str | None:
        """The column's kind, if the file's format states it."""
        type_ = self.source.declared.get(self.stored_names.get(name, ""))
        return None if type_ is None or pa.types.is_null(type_) else kind_of(type_)


def _in_order(function: Callable[[Any], Any], items: Sequence[Any], label: str) -> Iterable[Any]:
    return map(function, items)


class Dataset:
    """The files that `specs` name. `notes` collects what the user should be told.

    `layouts` are lists of column names that a model knows. A header is matched to them
    whatever its case and spacing, and a file without one takes the list of its own width.
    `hints` are further names that would show a line to be the header.
    `learned` and `versions` are those of `Lakehouse`: of a table that a model has learned, only
    the rows appended since are read.
    """

    def __init__(
        self,
        specs: list[str],
        options: Options,
        layouts: Sequence[Sequence[str]] = (),
        hints: Sequence[str] = (),
        run: Mapper = _in_order,
        storage_options: Mapping[str, Any] | None = None,
        learned: Mapping[str, int] | None = None,
    ) -> None:
        self.options, self._run, self._cache = options, run, Cache(options.cache_bytes)
        known = list(dict.fromkeys(name for layout in layouts for name in layout))
        self.notes: list[str] = []
        lakehouse = Lakehouse(options, learned or {})
        self.files = find_files(specs, known, storage_options or {}, lakehouse, self.notes)
        self.versions = lakehouse.versions
        expected = frozenset(map(key_of, [*known, *hints]))

        def opened(expected: frozenset[str]) -> list[_Entry]:
            opening = partial(open_source, options=options, expected=expected)
            return [_Entry(*found) for found in run(opening, self.files, "finding rows")]

        entries = opened(expected)
        if len({SPARSE in e.source.names for e in entries if isinstance(e.source, Libsvm)}) > 1:
            entries = opened(expected | {SPARSE})  # If one file is wide, all are read so.
        self._note_files((e.source, note) for e in entries for note in e.source.notes)
        self._entries = [entry for entry in entries if entry.source.names]
        if not self._entries:
            subject = f"{self.files[0].name} is" if len(self.files) == 1 else "All the files are"
            raise EmptyFilesError(f"{subject} empty.")
        self._note_files(
            (e.source, "Empty files are skipped") for e in entries if not e.source.names
        )
        self.names: list[str] = []
        for entry in sorted(self._entries, key=lambda entry: not entry.source.named):
            self._match(entry, known, layouts)
        self.usual_target = self._entries[0].source.usual_target
        self.named = any(entry.source.named for entry in self._entries)

    def _match(self, entry: _Entry, known: list[str], layouts: Sequence[Sequence[str]]) -> None:
        source = entry.source
        names = [*source.names, *(k for k, _ in source.file.constants if k not in source.names)]
        by_key = {key_of(name): name for name in reversed([*known, *self.names])}
        exact = {*known, *self.names}
        matched = [n if n in exact else by_key.get(key_of(n), tidy(n)) for n in names]
        if len(set(matched)) < len(matched):  # Two names differ in case alone.
            matched = names
        choices = [layout for layout in (*layouts, self.names) if layout]
        numbered = bool(known) and all(name.startswith("column_") for name in known)
        if choices and (not source.named or (numbered and not exact & set(matched))):
            matched = list(_of_width(choices, len(names), source))
        entry.stored_names = dict(zip(matched, names, strict=True))
        seen = set(self.names)
        self.names += [name for name in matched if name not in seen]

    def find(self, spec: str) -> str:
        """The column with this name, in any case and spacing, or at this position."""
        if spec in self.names:
            return spec
        name = next((n for n in self.names if key_of(n) == key_of(spec)), None)
        if name:
            return name
        if spec.removeprefix("-").isdecimal():
            width = len(self.names)
            if -width <= int(spec) < width:
                return self.names[int(spec)]
            why = f"the positions are 0 to {width - 1}"
            why = why if width > 1 else "only one column was found. See --delimiter"
            raise ValueError(f"There is no column {spec}: {why}.")
        if not self.named:
            raise ValueError(
                f"There is no column {spec!r}: the data has no header. Give a position (0 is the "
                "first column, -1 the last), or pass --header."
            )
        raise ValueError(no_such_column(spec, self.names))

    def find_all(self, specs: Sequence[str]) -> list[str]:
        """The columns that several specs name. Commas separate names, unless a name holds them."""
        pieces = [p for spec in specs for p in ([spec] if spec in self.names else spec.split(","))]
        return list(dict.fromkeys(self.find(piece.strip()) for piece in pieces))

    def align_indices(self, width: int) -> None:
        """Match the indices of LIBSVM files to a model's sparse columns, which count from 0."""
        sources = [e.source for e in self._entries if isinstance(e.source, Libsvm)]
        if width == MAX_SPARSE_COLUMNS or not all(source.first for source in sources):
            return
        if any(source.width > width for source in sources):
            for source in sources:
                source.shift = 1
        elif sources:
            self.notes.append(
                "Index 0 of the LIBSVM data is taken to be the model's first column. If the "
                "indices count from 1, the answers are wrong: write them from 0."
            )

    def require(self, name: str) -> None:
        for entry in self._entries:
            if name not in entry.stored_names and entry.spans:
                raise ValueError(f"{entry.source.file.name} lacks the target column {name!r}.")

    def _survey(self, request: ColumnRequest) -> None:
        """Read the columns whose kind the files do not state, or on which they disagree."""
        required = dict.fromkeys(request.exact) | request.kinds
        exact = frozenset(request.exact)
        stated = {name: {kind} if kind else set() for name, kind in required.items()}
        types: dict[str, set[Any]] = {name: set() for name in required}
        for entry in self._entries:
            for name in stated.keys() & entry.stored_names.keys():
                stated[name].add(entry.stated(name) or "")
                types[name].add(entry.source.declared.get(entry.stored_names[name]))
        for name in required:  # Whether integers fit in another file's type depends on their size.
            if len(types[name]) > 1 and types[name] & {pa.int64(), pa.uint64()}:
                stated[name].add("")
        tasks, owners = [], []
        for entry in self._entries:
            names = []
            for name in [name for name in required if name in entry.stored_names]:
                looked_at = name in exact or (name == request.target and not request.classes)
                if entry.stated(name) and len(stated[name]) == 1 and not looked_at:
                    entry.evidence[name] = of_type(
                        entry.source.declared[entry.stored_names[name]], 1
                    )
                else:
                    names.append(name)
            parts = [
                FilePart(entry.source, span, entry.stored_names) for span in entry.spans if names
            ]
            tasks += [(part, names, exact, request.labels) for part in parts]
            owners += [entry] * len(parts)
        notes, rows = [], Counter[str]()
        results = self._run(_survey_part, tasks, "finding types")
        for entry, task, result in zip(owners, tasks, results, strict=True):
            found, n_rows, part_notes, columns = result
            self._cache.offer(task[0], columns, sum(c.nbytes for c in columns.values()))
            for name, more in found.items():
                entry.evidence.setdefault(name, Evidence()).add(more, rows[entry.source.file.path])
            rows[entry.source.file.path] += n_rows
            notes += [(entry.source, note) for note in part_notes]
        self._note_files(notes)

    def found(self, name: str) -> Found:
        return [(e.source, e.evidence[name]) for e in self._entries if name in e.evidence]

    def exact_type(self, name: str) -> pa.DataType:
        """A type that holds a column from every file without loss. Survey it as `exact` first."""
        types = {type_ for _, found in self.found(name) for type_ in found.exact}
        if not types or any(entry.stated(name) == CATEGORY for entry in self._entries):
            return pa.string()
        try:
            schemas = [pa.schema([(name, type_)]) for type_ in types]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            return pa.string()

    def holds_numbers(self, name: str) -> bool:
        return all(found.spellings(NUMBER) for _, found in self.found(name))

    def is_nominal(self, name: str) -> bool:
        """Whether a file lists the column's possible values."""
        return any(entry.stored_names.get(name) in entry.source.nominal for entry in self._entries)

    def table(self, request: ColumnRequest) -> FileTable:
        """The columns that are asked for, surveyed and given their types."""
        self._survey(request)
        settled = Habits(self.options, request.habits, request.notations)
        gaps = Counter[str]()
        columns = {}
        for name in request.kinds:
            column = columns[name] = self._column(name, request)
            settled.observe(name, self.found(name), column.kind)
            if name not in request.literal:
                self.notes += describe_reading(name, self.found(name), column, gaps)
        if gaps:
            marks_seen = ", ".join(f"{mark!r} ({count:,})" for mark, count in gaps.most_common(5))
            self.notes.append(f"Read as missing values: {marks_seen}.")
        parts = [part for e in self._entries for part in self._parts(e, columns, settled)]
        habits = settled.overall()
        for name, column in columns.items():
            mark = settled.mark(name, self.found(name), column.kind, habits)
            columns[name] = replace(column, written=as_written(self.found(name), column, mark))
        return FileTable(parts, columns, habits, self._cache)

    def _column(self, name: str, request: ColumnRequest) -> Column:
        found, aliases = self.found(name), {}
        if found and all(evidence.exact == {ENTRIES} for _, evidence in found):
            return Column(name, CATEGORY, ENTRIES)
        kind = settle_kind(name, found, request.kinds[name], self.notes)
        type_ = arrow_type(found, kind)
        literal = kind == CATEGORY and name in request.literal
        lists = list_type(found, request.kinds[name])
        if lists is not None:
            type_ = lists
        elif name in request.zones:
            type_ = pa.timestamp("us", request.zones[name])
        elif request.kinds[name] is None and name != request.target:
            self.notes += describe_guess(name, found, type_)
        if (name, kind) == (request.target, CATEGORY):
            aliases = label_aliases(found, request.classes)
            self.notes += [
                f"In column {name!r}, {a!r} is read as {b!r}." for a, b in aliases.items()
            ][:3]
        elif kind == CATEGORY:
            self.notes += look_alikes(name, found, literal)
        missing, pairs = self.options.missing, tuple(aliases.items())
        values = request.notations.get(name, PLAIN).literal
        rule, tags = request.category_rule, lists == pa.string()
        return Column(name, kind, type_, missing, literal, pairs, values, rule, tags)

    def _parts(self, entry: _Entry, columns: dict[str, Column], habits: Habits) -> list[FilePart]:
        source, spellings = entry.source, {}
        absent = [name for name in columns if name not in entry.stored_names]
        if entry.spans and len(absent) == len(columns):
            raise ValueError(f"{source.file.name} has none of the columns {listed(absent)}.")
        if absent and source.absent is None:
            self._note_files([(source, f"Absent columns are missing values: {listed(absent)}")])
        for name in columns.keys() & entry.evidence.keys():
            kind = columns[name].kind
            spellings[name] = habits.spelling(name, source, entry.evidence[name], kind)
            if kind == entry.stated(name) == CATEGORY:
                spellings[name] = VERBATIM
        return [FilePart(source, span, entry.stored_names, spellings) for span in entry.spans]

    def _note_files(self, notes: Iterable[tuple[SourceFile, str]]) -> None:
        files: dict[str, dict[str, None]] = {}
        for source, note in notes:
            files.setdefault(note, {})[source.file.name] = None
        for note, names in files.items():
            more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            self.notes.append(f"{next(iter(names))}{more}: {note}.")


def _of_width(layouts: list[Sequence[str]], width: int, source: SourceFile) -> Sequence[str]:
    for layout in layouts:
        if len(layout) == width:
            return layout
    for layout in layouts:  # The last columns may be blank in every row.
        if width < len(layout) <= width + getattr(source, "padding", 0):
            return layout[:width]
    widths = " or ".join(map(str, sorted({len(layout) for layout in layouts})))
    raise ValueError(
        f"{source.file.name} has {width} columns and no header to match them by; expected {widths}."
    )


def _survey_part(
    task: tuple[FilePart, list[str], frozenset[str], str | None],
) -> tuple[dict[str, Evidence], int, list[str], Columns]:
    part, names, exact, labels = task
    notes: list[str] = []
    with naming(part.source.file):
        columns, n_rows = part.raw(names, notes)
        missing = part.source.options.missing
        found = {
            n: survey(values, missing, n in exact, n == labels) for n, values in columns.items()
        }
    for name, evidence in found.items():
        if evidence.parsed is not None:
            columns[name], evidence.parsed = evidence.parsed, None
    return found, n_rows, notes, columns if part.source.options.cache_bytes else {}
