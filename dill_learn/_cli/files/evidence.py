"""What a column's values could be. Evidence from parts adds up, so no part decides alone."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._cli.files import dates, values
from dill_learn._cli.files.base import BOOLEAN, NUMBER, TEXT, TIME

PARSERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(values.parse_numbers, decimal="."),
    ",": partial(values.parse_numbers, decimal=","),
    "clock": dates.parse_clocks,
    "dmy": partial(dates.parse_times, order="dmy"),
    "mdy": partial(dates.parse_times, order="mdy"),
    "serial": dates.parse_serials,
    BOOLEAN: values.parse_booleans,
}
# The first two spellings of a kind are rivals: some texts fit both, with different meanings.
SPELLINGS = {NUMBER: (".", ",", "clock"), TIME: ("dmy", "mdy", "serial"), BOOLEAN: (BOOLEAN,)}
MAX_MISFITS = 6

_MAX_LEVELS = 200
_SHAPES = {
    NUMBER: r"^[-+.,]*\d|^[-+]?(?i:inf|true|false)",
    TIME: r"\d.*[-/. ].*\d|^\d\d\w{3}|[- ]\d{4}$",
}
# A number with a short affix, or a month or a time of day in any spelling.
_NEARLY = (
    r"^[-+(<>~\p{Sc} ]*\d[\d.,]*([dD][-+]\d+|\D{0,8})$"
    r"|^\d{4}[-/]\d\d$|^.{0,20}\d:[0-5]\d.{0,20}$"
)


@dataclass
class Evidence:
    """Counts of a column's values, and examples to put in messages.

    `fits` counts the values that fit each spelling, and under a kind those that fit either
    rival. `misfits` has the first values that do not fit a spelling, with their rows.
    `unclear` has, for a kind, a value whose meaning depends on the spelling. `levels` has
    the distinct texts, while they are few, and `exact` the types that would hold them unharmed.
    `nearly` counts the values that resemble numbers or times, whether or not they fit.
    """

    count: int = 0
    fits: Counter[str] = field(default_factory=Counter)
    misfits: dict[str, dict[str, int]] = field(default_factory=dict)
    unclear: dict[str, str] = field(default_factory=dict)
    gaps: Counter[str] = field(default_factory=Counter)
    weak_gaps: Counter[str] = field(default_factory=Counter)
    levels: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    exact: set[pa.DataType] = field(default_factory=set)
    zone: str | None = None
    nested: bool = False
    padded: bool = False
    nearly: int = 0

    def add(self, other: "Evidence", rows_before: int) -> None:
        self.count += other.count
        self.nearly += other.nearly
        self.fits += other.fits
        self.gaps += other.gaps
        self.weak_gaps += other.weak_gaps
        self.units |= other.units
        self.levels |= other.levels if len(self.levels) < _MAX_LEVELS else set()
        self.exact |= other.exact
        self.padded |= other.padded
        self.unclear = other.unclear | self.unclear
        self.zone, self.nested = self.zone or other.zone, self.nested or other.nested
        for spelling, examples in other.misfits.items():
            ours = self.misfits.setdefault(spelling, {})
            for value, row in examples.items():
                if len(ours) < MAX_MISFITS:
                    ours.setdefault(value, rows_before + row)

    def spellings(self, kind: str) -> list[str]:
        """The spellings of a kind that fit every value."""
        return [s for s in SPELLINGS[kind] if self.fits[s] == self.count]

    def best(self, kind: str) -> str:
        return max(SPELLINGS[kind], key=lambda spelling: self.fits[spelling])


def of_kind(kind: str, count: int) -> Evidence:
    """The evidence of values whose kind the format states."""
    kinds = [k for k in {kind, NUMBER if kind == BOOLEAN else kind} if k in SPELLINGS]
    fits = Counter({name: count for k in kinds for name in (k, *SPELLINGS[k])})
    return Evidence(count, fits, nested=kind == values.NESTED)


def survey(column: pa.Array, missing: tuple[str, ...], exact: bool) -> Evidence:
    """The evidence in one part. `exact` also asks which type would hold its texts unharmed."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if not values.is_text(column.type):
        count = pc.is_null(column, nan_is_null=True).false_count
        evidence = of_kind(values.kind_of(column.type) or TEXT, count)
        evidence.zone = getattr(column.type, "tz", None)
        evidence.exact = {column.type} if count else set()
        return evidence
    quick = None if missing else _survey_quickly(column)
    evidence = quick or _survey_texts(column, missing)
    if exact and (evidence.count or evidence.weak_gaps):
        evidence.exact = {values.exact_type(values.blanked(column, (*values.GAPS, *missing)))}
        evidence.padded = pc.match_substring_regex(column, r"^\s*0\d+\s*$").true_count > 0
    return evidence


def _survey_quickly(texts: pa.Array) -> Evidence | None:
    numbers = values.cast_all(texts, pa.float64())
    if numbers is None or pc.is_nan(numbers).true_count:
        times = dates.iso_times(texts)
        if times is None:
            return None
        evidence = of_kind(TIME, len(times) - times.null_count)
        evidence.zone = "UTC" if dates.has_zone(texts.drop_null()[:1]) else None
        return evidence
    count = len(texts) - texts.null_count
    evidence = Evidence(count, Counter({NUMBER: count, ".": count, ",": count}), units={""})
    if not count:
        return Evidence()
    least, most = pc.min_max(numbers).as_py().values()
    evidence.fits["serial"] = count if dates.SERIALS[0] < least <= most < dates.SERIALS[1] else 0
    pointed = texts.filter(pc.match_substring(texts, "."))
    if len(pointed):
        thousands = partial(pc.match_substring_regex, pattern=r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        if thousands(pointed[:32]).false_count or thousands(pointed).false_count:
            evidence.fits[","] -= len(pointed)
        else:
            evidence.unclear[NUMBER] = pointed[0].as_py()
    return evidence


def _survey_texts(column: pa.Array, missing: tuple[str, ...]) -> Evidence:
    column = values.blanked(column, ())
    texts, counts = pc.value_counts(column.drop_null()).flatten()
    gap = pc.is_in(texts, pa.array([*values.GAPS, *missing], texts.type))
    weak = pc.and_not(values.is_weak_gap(texts), gap)
    gaps, weak_gaps = (
        Counter(dict(zip(texts.filter(m).to_pylist(), counts.filter(m).to_pylist(), strict=True)))
        for m in (gap, weak)
    )
    present = pc.invert(pc.or_(gap, weak))
    texts, counts = texts.filter(present), counts.filter(present)
    evidence = (len(texts) and _survey_quickly(texts)) or None
    total = pc.sum(counts, min_count=0).as_py()
    if evidence:  # It counted distinct values.
        evidence.fits = Counter({s: total for s, n in evidence.fits.items() if n == len(texts)})
    else:
        evidence = _try_spellings(texts, counts, column) if total else Evidence()
    if len(texts) <= _MAX_LEVELS:
        evidence.levels = {text for text in texts.to_pylist() if len(text) <= 60}
    evidence.count, evidence.gaps, evidence.weak_gaps = total, gaps, weak_gaps
    return evidence


def _try_spellings(texts: pa.Array, counts: pa.Array, column: pa.Array) -> Evidence:
    evidence = Evidence()
    bare, unit = values.without_unit(texts)
    evidence.units = {unit}

    def count(fitting: pa.Array) -> int:
        return pc.sum(counts.filter(fitting), min_count=0).as_py()

    evidence.nearly = count(pc.match_substring_regex(texts, _NEARLY))
    for kind, spellings in SPELLINGS.items():
        parsed = []
        for spelling in spellings:
            given = bare if spelling in ".," else texts
            given = values.only_matching(given, _SHAPES[kind]) if kind in _SHAPES else given
            parsed.append(PARSERS[spelling](given) if given.null_count < len(given) else given)
            evidence.fits[spelling] = count(parsed[-1].is_valid())
            misfits = texts.filter(parsed[-1].is_null())[:MAX_MISFITS].to_pylist()
            evidence.misfits[spelling] = {t[:60]: pc.index(column, t).as_py() + 1 for t in misfits}
        if kind != BOOLEAN and parsed[0].type == parsed[1].type:
            evidence.fits[kind] = count(pc.or_(parsed[0].is_valid(), parsed[1].is_valid()))
            if len(differing := texts.filter(pc.not_equal(parsed[0], parsed[1]))):
                evidence.unclear[kind] = differing[0].as_py()
    if evidence.fits[TIME] and dates.has_zone(texts):
        evidence.zone = "UTC"
    return evidence
