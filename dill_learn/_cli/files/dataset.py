"""Many files as one table: their columns matched by name, surveyed, and given types."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from dill_learn._cli.files import evidence
from dill_learn._cli.files.base import NUMBER, TEXT, TIME, Options, Source, Span, key_of, tidy
from dill_learn._cli.files.convert import VERBATIM, Column
from dill_learn._cli.files.evidence import Evidence
from dill_learn._cli.files.formats import naming, open_source
from dill_learn._cli.files.paths import find_files
from dill_learn._cli.files.settle import (
    Found,
    Habits,
    describe_reading,
    label_aliases,
    look_alikes,
    settle_kind,
)
from dill_learn._cli.files.table import Part, Table
from dill_learn._data.frames import listed, no_such_column

Mapper = Callable[[Callable[[Any], Any], Sequence[Any], str], Iterable[Any]]


@dataclass
class _Entry:
    source: Source
    spans: list[Span]
    own: dict[str, str] = field(default_factory=dict)
    evidence: dict[str, Evidence] = field(default_factory=dict)


def _in_order(function: Callable[[Any], Any], items: Sequence[Any], label: str) -> Iterable[Any]:
    return map(function, items)


class Dataset:
    """The files that `specs` name. `notes` collects what the user should be told.

    `layouts` are lists of column names that a model knows. A header is matched to them
    whatever its case and spacing, and a file without one takes the list of its own width.
    `hints` are further names that would show a line to be the header.
    """

    def __init__(
        self,
        specs: list[str],
        options: Options,
        layouts: Sequence[Sequence[str]] = (),
        hints: Sequence[str] = (),
        run: Mapper = _in_order,
    ) -> None:
        self.options, self._run = options, run
        self.files, self.notes = find_files(specs)
        known = list(dict.fromkeys(name for layout in layouts for name in layout))
        expected = frozenset(map(key_of, [*known, *hints]))
        opened = run(
            partial(open_source, options=options, expected=expected), self.files, "finding rows"
        )
        entries = [_Entry(*source_and_spans) for source_and_spans in opened]
        self._note_files((e.source, note) for e in entries for note in e.source.notes)
        self._entries = [entry for entry in entries if entry.source.names]
        if not self._entries:
            raise ValueError(f"{self._subject} empty.")
        self._note_files(
            (e.source, "Empty files are skipped") for e in entries if not e.source.names
        )
        self.names: list[str] = []
        for entry in sorted(self._entries, key=lambda entry: not entry.source.named):
            self._match(entry, known, layouts)
        self.usual_target = self._entries[0].source.usual_target
        self.named = any(entry.source.named for entry in self._entries)

    @property
    def _subject(self) -> str:
        return f"{self.files[0].name} is" if len(self.files) == 1 else "All the files are"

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
        entry.own = dict(zip(matched, names, strict=True))
        seen = set(self.names)
        self.names += [name for name in matched if name not in seen]

    def find(self, spec: str) -> str:
        """The column with this name, in any case and spacing, or at this position."""
        if spec in self.names:
            return spec
        if name := next((n for n in self.names if key_of(n) == key_of(spec)), None):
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

    def require(self, name: str) -> None:
        for entry in self._entries:
            if name not in entry.own and entry.spans:
                raise ValueError(f"{entry.source.file.name} lacks the target column {name!r}.")

    def survey(self, required: dict[str, str | None], exact: Sequence[str] = ()) -> None:
        """Read the columns whose kind the files do not state, or on which they disagree."""
        stated = {name: {kind} if kind else set() for name, kind in required.items()}
        for entry in self._entries:
            for name in stated.keys() & entry.own.keys():
                stated[name].add(entry.source.declared.get(entry.own[name], ""))
        tasks, owners = [], []
        for entry in self._entries:
            names = []
            for name in [name for name in required if name in entry.own]:
                declared = entry.source.declared.get(entry.own[name])
                if declared not in (None, TIME) and len(stated[name]) == 1 and name not in exact:
                    entry.evidence[name] = evidence.of_kind(str(declared), 1)
                else:
                    names.append(name)
            parts = [Part(entry.source, span, entry.own) for span in entry.spans if names]
            tasks += [(part, names, frozenset(exact)) for part in parts]
            owners += [entry] * len(parts)
        notes, rows = [], Counter[str]()
        for entry, result in zip(owners, self._run(_survey, tasks, "finding types"), strict=True):
            found, n_rows, part_notes = result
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
        if not types or any(
            e.source.declared.get(e.own.get(name, "")) == TEXT for e in self._entries
        ):
            return pa.string()
        try:
            schemas = [pa.schema([(name, type_)]) for type_ in types]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            return pa.string()

    def holds_numbers(self, name: str) -> bool:
        return all(found.spellings(NUMBER) for _, found in self.found(name))

    def reads_as_words(self, name: str) -> bool:
        """Whether a surveyed column's numbers would lose a unit, leading zeros or a clock face."""
        return any(
            found.units - {""} or found.padded or found.spellings(NUMBER) == ["clock"]
            for _, found in self.found(name)
        )

    def is_nominal(self, name: str) -> bool:
        """Whether a file lists the column's possible values."""
        return any(entry.own.get(name) in entry.source.nominal for entry in self._entries)

    def settle(
        self,
        required: dict[str, str | None],
        literal: Sequence[str],
        habits: dict[str, str],
        target: str | None = None,
        classes: Sequence[str] = (),
    ) -> Table:
        """The surveyed columns, of the kinds required or found.

        In the `literal` columns, only what the user named marks a missing value. `classes` are
        the labels that a model knows for the `target`.
        """
        settled, gaps = Habits(self.options, habits), Counter[str]()
        columns = {}
        for name, wanted in required.items():
            found = self.found(name)
            kind = settle_kind(name, found, wanted, self.notes)
            settled.observe(found, kind)
            zone = next((e.zone for _, e in found if e.zone), None) if kind == TIME else None
            known = classes if name == target else ()
            aliases = label_aliases(found, known) if (name, kind) == (target, TEXT) else {}
            is_literal = kind == TEXT and name in literal
            columns[name] = Column(
                name, kind, zone, self.options.missing, is_literal, tuple(aliases.items())
            )
            if kind == TEXT and (name == target or not is_literal):
                self.notes += look_alikes(name, found, known, aliases)
            if name not in literal:
                self.notes += describe_reading(name, found, kind, gaps)
        if gaps:
            marks_seen = ", ".join(f"{mark!r} ({count:,})" for mark, count in gaps.most_common(5))
            self.notes.append(f"Read as missing values: {marks_seen}.")
        parts = [part for e in self._entries for part in self._parts(e, columns, settled)]
        return Table(parts, columns, settled.overall())

    def _parts(self, entry: _Entry, columns: dict[str, Column], habits: Habits) -> list[Part]:
        source, spellings = entry.source, {}
        absent = [name for name in columns if name not in entry.own]
        if entry.spans and len(absent) == len(columns):
            raise ValueError(f"{source.file.name} has none of the columns {listed(absent)}.")
        if absent and source.absent_value() is None:
            self._note_files([(source, f"Absent columns are missing values: {listed(absent)}")])
        for name in columns.keys() & entry.evidence.keys():
            kind = columns[name].kind
            spellings[name] = habits.spelling(name, source, entry.evidence[name], kind)
            if kind == TEXT and source.declared.get(entry.own[name]) == TEXT:
                spellings[name] = VERBATIM
        return [Part(source, span, entry.own, spellings) for span in entry.spans]

    def _note_files(self, notes: Iterable[tuple[Source, str]]) -> None:
        files: dict[str, dict[str, None]] = {}
        for source, note in notes:
            files.setdefault(note, {})[source.file.name] = None
        for note, names in files.items():
            more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            self.notes.append(f"{next(iter(names))}{more}: {note}.")


def _of_width(layouts: list[Sequence[str]], width: int, source: Source) -> Sequence[str]:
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


def _survey(
    task: tuple[Part, list[str], frozenset[str]],
) -> tuple[dict[str, Evidence], int, list[str]]:
    part, names, exact = task
    notes: list[str] = []
    with naming(part.source.file):
        columns, n_rows = part.raw(names, notes)
        missing = part.source.options.missing
        return (
            {n: evidence.survey(c, missing, n in exact) for n, c in columns.items()},
            n_rows,
            notes,
        )
