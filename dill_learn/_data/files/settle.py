"""From evidence to decisions: one kind for each column, and its spelling in each file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from dill_learn._data.columns import CATEGORY, NUMBER, TIME
from dill_learn._data.doubts import DECIMALS, has_decimal_places, look_alike
from dill_learn._data.files.base import SourceFile
from dill_learn._data.files.convert import Column
from dill_learn._data.files.options import Options
from dill_learn._data.lists import is_list
from dill_learn._data.notation import Notation, Written
from dill_learn._data.numbers import EXACT
from dill_learn._data.spelling.amounts import BOOLEAN, INTEGER
from dill_learn._data.spelling.evidence import MAX_MISFITS, Evidence, kind_of
from dill_learn._data.spelling.trials import SPELLINGS, usual_mark
from dill_learn._data.words import BAR

Found = list[tuple[SourceFile, Evidence]]

_NOUNS = {NUMBER: "numbers", TIME: "times", BOOLEAN: "true and false"}
_SINGLE = frozenset([pa.float32()])
_MOSTLY = 0.8
_SHORT_SCALE = 12
_DATE_NAME = re.compile(r"date|datum|fecha|day|time|when|_(at|on)$", re.IGNORECASE)


def settle_kind(name: str, found: Found, required: str | None, notes: list[str]) -> str:
    """The column's kind over all files. `required` is the kind that it must have."""
    if any(evidence.nested for _, evidence in found):
        raise ValueError(
            f"Column {name!r} holds maps, or lists of lists. Leave it out with --drop."
        )
    if required == CATEGORY or (required is None and _item_types(found)):
        return CATEGORY
    if required:
        kind = NUMBER if required == INTEGER else required
        if not _fits(found, kind):
            raise ValueError(_misfit(name, found, kind, "must hold") + ".")
        return required
    total = sum(evidence.count for _, evidence in found)
    if not total:
        return CATEGORY if any(evidence.weak_gaps for _, evidence in found) else NUMBER
    for kind in (BOOLEAN, NUMBER, TIME):
        if _fits(found, kind):
            return kind
    mixtures = [_mixture(name, found, kind, total) for kind in (NUMBER, TIME)]
    notes += [note for note in mixtures if note] or _near_miss(name, found, total)
    return CATEGORY


def arrow_type(found: Found, kind: str) -> pa.DataType:
    """The type that holds a column of this kind from all files. Integers stay exact."""
    if kind == TIME:  # An offset stands for UTC, so a zone that a file names says more.
        zones = sorted((e.zone for _, e in found if e.zone), key=lambda zone: zone == "UTC")
        return pa.timestamp("us", zones[0] if zones else None)
    if kind == NUMBER and {frozenset(e.exact) for _, e in found if e.count} == {_SINGLE}:
        return pa.float32()
    if kind not in (NUMBER, INTEGER):
        return pa.bool_() if kind == BOOLEAN else pa.string()
    low = min([0, *(e.low for _, e in found)])
    high = max([0, *(e.high for _, e in found)])
    whole = all(e.whole for _, e in found) and any(e.count for _, e in found)
    if (kind == NUMBER and not whole) or max(-low, high) > 1e38:
        return pa.float64()
    if max(-low, high) < 2**63:
        return pa.int64()
    return pa.uint64() if low == 0 and high < 2**64 else pa.decimal128(38)


def _item_types(found: Found) -> set[pa.DataType]:
    return {type_.value_type for _, e in found for type_ in e.exact if is_list(type_)}


def list_type(found: Found, required: str | None) -> pa.DataType | None:
    """For a column of lists: text if they are surely tags, or else lists of one type of number."""
    items = _item_types(found)
    if not items:
        return None
    items -= {pa.null()}  # Those of lists that are always empty.
    if required or not items or any(kind_of(type_) == CATEGORY for type_ in items):
        return pa.string()
    if len(items) == 1 and not pa.types.is_decimal(*items):
        return pa.large_list(items.pop())
    return pa.large_list(pa.int64() if all(map(pa.types.is_integer, items)) else pa.float64())


def _fits(found: Found, kind: str) -> bool:
    if kind == NUMBER and len(_units(found) - {""}) > 1:
        return False
    return all(evidence.spellings(kind) for _, evidence in found)


def _units(found: Found) -> set[str]:
    units = set().union(*(evidence.units for _, evidence in found))
    # One file's 7.9% is a spreadsheet's 0.079.
    if "%" in units and any(evidence.fractions for _, evidence in found):
        units.add("fractions of 1")
    return units


def _mixture(name: str, found: Found, kind: str, total: int) -> str | None:
    """A few stray words must not turn a column of numbers or times into text."""
    share = sum(e.fits[e.best(kind)] for _, e in found) / total
    misfits = {value for _, e in found for value in e.misfits.get(e.best(kind), ())}
    mixed_spellings = sum(e.fits[kind] for _, e in found) == total
    # In a short scale, such as 2, 3, 4, 5more, a word that recurs is one of its levels. So are rare
    # words, where they are most of the levels, as in 0, a, b, c.
    n_levels = len(set().union(*(e.levels or () for _, e in found)))
    are_levels = share < 0.97 or 2 * len(misfits) > n_levels
    is_scale = _has_few_levels(found) and are_levels and (1 - share) * total > 2.5
    if mixed_spellings or (share >= _MOSTLY and 0 < len(misfits) < MAX_MISFITS and not is_scale):
        problem = _misfit(name, found, kind, "holds")
        raise ValueError(f"{problem}, or --text {name!r} to read the column as text.")
    if share < 0.5:
        return None
    share = min(share, 0.99)  # Never rounded to all of them.
    return f"Column {name!r} is read as text: only {share:.0%} of its values are {_NOUNS[kind]}."


def _has_few_levels(found: Found) -> bool:
    levels = [evidence.levels for _, evidence in found]
    return all(levels) and 0 < len(set().union(*levels)) <= _SHORT_SCALE


def _near_miss(name: str, found: Found, total: int) -> list[str]:
    """A note on numbers or times in a spelling that is not known, such as 1.5K."""
    examples = [value for _, e in found for value in e.misfits.get(e.best(NUMBER), ())]
    if _has_few_levels(found) or not examples or sum(e.nearly for _, e in found) < _MOSTLY * total:
        return []
    return [
        f"Column {name!r} is read as text: values such as {examples[0]!r} are not in a known "
        "spelling of numbers or times."
    ]


def _misfit(name: str, found: Found, kind: str, verb: str) -> str:
    start = f"Column {name!r} {verb} {_NOUNS[kind]}, but"
    for source, evidence in found:
        if evidence.spellings(kind):
            continue
        for value, row in evidence.misfits.get(evidence.best(kind), {}).items():
            where = f"{start} row {row:,} of {source.file.name} has {value!r}"
            if evidence.fits[kind] == evidence.count:
                return f"{where}, spelled unlike the others. Give them one spelling"
            if row == 1 and not source.named:
                return f"{where}. Pass --header if that row names the columns"
            best = evidence.best(kind)
            if len(evidence.misfits[best]) == MAX_MISFITS and not evidence.fits[best]:
                return f"{where}, and no row has {_NOUNS[kind]}"
            return f"{where}. Pass --missing={value!r} if that marks a missing value"
        held = next((_NOUNS[k] for k in _NOUNS if evidence.spellings(k)), "other values")
        return f"{start} in {source.file.name} it holds {held}. Mend the file"
    return f"{start} in several units, {sorted(_units(found) - {''})}. Give them one unit"


def describe_reading(name: str, found: Found, column: Column, gaps: Counter[str]) -> list[str]:
    """Notes on what may have been meant otherwise. Adds the marks for missing values to `gaps`."""
    kind = column.kind
    for _, evidence in found:
        gaps.update({mark: n for mark, n in evidence.gaps.items() if mark in column.gaps})
        gaps.update(evidence.weak_gaps if kind != CATEGORY else {})
    if kind == CATEGORY:
        return []
    # Numbers that may be any date need a name like one. A narrow range speaks for itself.
    days = "serial" if _DATE_NAME.search(name) else "recent"
    serials = [evidence.fits[days] == evidence.count for _, evidence in found if evidence.count]
    if kind == NUMBER and serials and all(serials):
        return [
            f"Column {name!r} is read as numbers. If they are a spreadsheet's dates, "
            f"fit with --time {name!r}."
        ]
    if kind == TIME:
        return []
    units = _units(found) - {""}
    notes = [f"Column {name!r} is read as numbers, without the unit {unit!r}." for unit in units]
    large = any(e.whole and max(-e.low, e.high) > EXACT for _, e in found)
    if kind == NUMBER and large and not all(e.whole for _, e in found):
        notes.append(
            f"Column {name!r} has integers beyond 2^53 beside floats, and they are rounded. "
            f"If they are IDs, see --text {name!r}."
        )
    return notes


def describe_guess(name: str, found: Found, type_: pa.DataType) -> list[str]:
    """Notes on a column whose type neither the user nor a model chose."""
    if pa.types.is_integer(type_) and any(e.padded for _, e in found):
        return [
            f"Column {name!r} is read as numbers, without its leading zeros. If they are codes, "
            f"see --text {name!r}."
        ]
    if getattr(type_, "tz", None) == "UTC" and any(e.zone and not s.declared for s, e in found):
        return [f"Column {name!r} has times with an offset, which are read in UTC."]
    return []


def as_written(found: Found, column: Column, mark: str) -> Written:
    """`mark` is the decimal mark or date order that the files showed, or ""."""
    if column.tags:
        return Written(Notation(mark=BAR))
    if column.kind == CATEGORY:
        seen = tuple(sorted({gap for _, e in found for gap in e.gaps if gap in column.gaps}))
        stated = any(source.declared for source, _ in found)  # Their NA is no gap.
        return Written(Notation(missing=(*seen, *column.missing) if stated else column.gaps), seen)
    counted = [evidence for _, evidence in found if evidence.count]
    if column.kind == TIME and any(e.spellings(TIME) == ["serial"] for e in counted):
        mark = "serial"
    elif mark == "." and not any(evidence.spelled for evidence in counted):
        mark = ""
    unit = max(_units(found), default="") if column.kind == NUMBER else ""
    fractions = any(evidence.fractions for evidence in counted)
    return Written(Notation(unit if counted else None, mark, column.missing), (), fractions)


def _levels(evidence: Evidence) -> set[str]:
    return {unicodedata.normalize("NFC", text) for text in evidence.levels}


def label_aliases(found: Found, known: Sequence[str]) -> dict[str, str]:
    """Labels to read as others, where files spell them differently: "01" and "1", "No" and "no.".

    The model's spelling is kept, or else the first file's. Labels that stand side by side in one
    file or in the model are different classes.
    """
    groups = [set(known), *(_levels(evidence) for _, evidence in found)]
    apart = {key for group in groups for key, n in Counter(map(_bare, group)).items() if n > 1}
    usual: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for label in (label for labels in groups for label in sorted(labels)):
        if _bare(label) not in apart and usual.setdefault(_bare(label), label) != label:
            aliases[label] = usual[_bare(label)]
    return aliases


def _bare(label: str) -> str:
    """Without what a spreadsheet or a typist changes. A single letter keeps its case."""
    label = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
    whole = re.fullmatch(r"0*(\d+)(\.0+)?", label)
    if whole:
        return whole[1]
    return label.casefold() if len(label) > 1 else label


def look_alikes(name: str, found: Found, literal: bool) -> list[str]:
    """A note on categories that may have been meant as one."""
    if any(has_decimal_places(type_) for _, e in found for type_ in e.exact):
        return [f"Column {name!r} {DECIMALS}."]
    pair = None if literal else look_alike([], sorted(set().union(*(_levels(e) for _, e in found))))
    return (
        [f"In column {name!r}, {pair[0]!r} and {pair[1]!r} count as different values."]
        if pair
        else []
    )


@dataclass
class Habits:
    """The decimal marks and date orders that the files show beyond doubt.

    An unclear column follows the flag, or else the other columns of its file, the model's column
    (`learned`), the other files, or the files that the model learned from, in that order.
    """

    options: Options
    remembered: dict[str, str]
    learned: Mapping[str, Notation]
    shown: dict[str, dict[str, set[str]]] = field(default_factory=dict)

    def observe(self, name: str, found: Found, kind: str) -> None:
        for source, evidence in found if kind in (NUMBER, TIME) else []:
            rivals = [s for s in evidence.spellings(kind) if s in SPELLINGS[kind][:2]]
            if len(rivals) == 1 and name not in source.pointed:
                self.shown.setdefault(kind, {}).setdefault(source.file.path, set()).update(rivals)

    def overall(self) -> dict[str, str]:
        """The spellings to remember for later files."""
        habits = dict(self.remembered)
        for kind in (NUMBER, TIME):
            shown = set().union(*self.shown.get(kind, {}).values())
            flag = self._flag(kind)
            if flag:
                habits[kind] = flag
            elif shown:
                habits[kind] = shown.pop() if len(shown) == 1 else ""
        return habits

    def spelling(self, name: str, source: SourceFile, evidence: Evidence, kind: str) -> str:
        kind = NUMBER if kind == INTEGER else kind
        fitting = evidence.spellings(kind) if kind in SPELLINGS else [""]
        if len(fitting) == 1 or kind not in evidence.unclear:
            return fitting[0]
        if kind == NUMBER and name in source.pointed:
            return "."
        value = evidence.unclear[kind]
        in_file = self.shown.get(kind, {}).get(source.file.path, set())
        choice = self._flag(kind) or (next(iter(in_file)) if len(in_file) == 1 else None)
        if name in self.learned and self.learned[name].mark in fitting:
            choice = choice or self.learned[name].mark
        choice = choice or _convention(kind, value, source) or self.overall().get(kind)
        if choice:
            return choice
        where = f"In column {name!r} of {source.file.name}, {value!r}"
        if kind == TIME:
            raise ValueError(
                f"{where} may have the day or the month first. "
                "Pass --date-order dmy or --date-order mdy."
            )
        raise ValueError(
            f"{where} may have a decimal mark or a mark between thousands. "
            "Pass --decimal . or --decimal , to name the decimal mark."
        )

    def mark(self, name: str, found: Found, kind: str, overall: dict[str, str]) -> str:
        """The one that a column is known to have: its own in all files, or else the files'."""
        if kind not in (NUMBER, TIME):
            return ""
        shown = {
            self.spelling(name, source, evidence, kind)
            for source, evidence in found
            if kind in evidence.unclear or len(set(evidence.spellings(kind)) - {"serial"}) == 1
        }
        if len(shown) > 1:
            return ""
        return "".join(shown & set(SPELLINGS[kind][:2])) or overall.get(kind, "")

    def _flag(self, kind: str) -> str | None:
        return self.options.decimal if kind == NUMBER else self.options.date_order


def _convention(kind: str, value: str, source: SourceFile) -> str | None:
    """1.234 is a fraction, except between semicolons, and 01.02.2024 has the day first."""
    between_semicolons = getattr(source, "delimiter", None) == ";"
    return None if kind == NUMBER and between_semicolons else usual_mark(kind, value)
