"""What a column's values could be. Evidence from parts adds up, so no part decides alone."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data.arrays import blanked, cast_all, is_text, to_numpy
from dill_learn._data.columns import CATEGORY, NUMBER, TIME
from dill_learn._data.lists import is_list
from dill_learn._data.numbers import EXACT
from dill_learn._data.spelling.amounts import BOOLEAN, GAPS, exact_type, is_weak_gap
from dill_learn._data.spelling.dates import NAMES, RECENT_SERIALS, SERIALS
from dill_learn._data.spelling.trials import PARSERS, SPELLINGS, resembles_values, trial_of

MAX_MISFITS = 6

_MAX_LEVELS, _MAX_LABELS = 200, 4096
_NO_FRACTION = r"^([^.]*|[-+]?[1-9]\d{0,2}\.\d{3})$"  # The point may stand between thousands.
_NO_WORD = (
    rf"^([^A-Za-z]|(?i:inf|true|false|usd|eur|gbp|pt?\d|{NAMES})|[A-Z]{{1,3}}\p{{Sc}}|.{{0,21}}:)"
)


@dataclass
class Evidence:
    """Counts of a column's values, and examples to put in messages.

    `fits` counts the values that fit each spelling, and under a kind those that fit either
    rival. `misfits` has the first values that do not fit a spelling, with their rows.
    `unclear` has, for a kind, a value whose meaning depends on the spelling. `levels` has
    the distinct texts, while they are few, and `exact` the types that would hold them unharmed.
    `nearly` counts the values that resemble numbers or times, whether or not they fit. `whole`
    says that any numbers are written as integers; `low` and `high` bound them. `spelled` says
    that Arrow cannot read the texts as they are. `parsed` has one part's values, if no other part
    can change what they mean.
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
    whole: bool = True
    low: float = 0.0
    high: float = 0.0
    spelled: bool = False
    parsed: pa.Array | None = None

    def add(self, other: "Evidence", rows_before: int) -> None:
        self.count += other.count
        self.nearly += other.nearly
        self.fits += other.fits
        self.gaps += other.gaps
        self.weak_gaps += other.weak_gaps
        self.units |= other.units
        self.levels |= other.levels if len(self.levels) < _MAX_LABELS else set()
        self.exact |= other.exact
        self.padded, self.whole = self.padded or other.padded, self.whole and other.whole
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.spelled = self.spelled or other.spelled
        self.unclear = other.unclear | self.unclear
        self.zone, self.nested = self.zone or other.zone, self.nested or other.nested
        for spelling, examples in other.misfits.items():
            ours = self.misfits.setdefault(spelling, {})
            for value, row in examples.items():
                if len(ours) < MAX_MISFITS:
                    ours.setdefault(value, rows_before + row)

    @property
    def fractions(self) -> bool:
        """Whether it is of bare numbers within 1, as a spreadsheet holds percentages."""
        return not self.whole and 0 < max(-self.low, self.high) <= 1

    def spellings(self, kind: str) -> list[str]:
        """The spellings of a kind that fit every value."""
        return [s for s in SPELLINGS[kind] if self.fits[s] == self.count]

    def best(self, kind: str) -> str:
        return max(SPELLINGS[kind], key=lambda spelling: self.fits[spelling])


def kind_of(type_: pa.DataType) -> str:
    if pa.types.is_timestamp(type_) or pa.types.is_date(type_):
        return TIME
    if pa.types.is_boolean(type_):
        return BOOLEAN
    return NUMBER if pa.types.is_primitive(type_) or pa.types.is_decimal(type_) else CATEGORY


def of_type(type_: pa.DataType, count: int) -> Evidence:
    """The evidence of values whose type the format states."""
    if not count or pa.types.is_null(type_):
        return Evidence()
    kinds = {BOOLEAN: [BOOLEAN, NUMBER], CATEGORY: []}.get(kind_of(type_), [kind_of(type_)])
    fits = Counter({name: count for kind in kinds for name in (kind, *SPELLINGS[kind])})
    evidence = Evidence(count, fits, exact={type_}, zone=getattr(type_, "tz", None))
    evidence.nested = pa.types.is_nested(type_.value_type if is_list(type_) else type_)
    if pa.types.is_integer(type_):
        bounds = np.iinfo(type_.to_pandas_dtype())
        evidence.low, evidence.high = np.nextafter([float(bounds.min), float(bounds.max)], 0)
    elif pa.types.is_decimal(type_) and type_.scale == 0:
        evidence.low, evidence.high = -(10.0**type_.precision), 10.0**type_.precision
    else:
        evidence.whole = False
    return evidence


def survey(
    column: pa.Array, missing: tuple[str, ...], exact: bool, labels: bool = False
) -> Evidence:
    """The evidence in one part. `exact` also asks which type would hold its texts unharmed, and
    `labels` for its `levels` even if they are numbers."""
    if not is_text(column.type):
        evidence = of_type(column.type, pc.is_null(column, nan_is_null=True).false_count)
        if evidence.count and evidence.whole:
            evidence.low, evidence.high = _bounds(column)
            evidence.levels = _few(column, _MAX_LABELS) if labels else set()
        return evidence
    quick = None if missing else _survey_quickly(column)
    evidence = quick or _survey_texts(column, missing, _MAX_LABELS if labels else _MAX_LEVELS)
    if quick and labels:
        evidence.levels = _few(column, _MAX_LABELS)
    if exact and (evidence.count or evidence.weak_gaps):
        evidence.exact = {exact_type(blanked(column, (*GAPS, *missing)))}
    return evidence


def _few(values: pa.Array, most: int) -> set[str]:
    """The short ones among the distinct values, if there are not too many."""
    if len(values[: 2 * most].unique()) > most or len(distinct := values.unique()) > most:
        return set()
    return {text for text in map(str, distinct.drop_null().to_pylist()) if len(text) <= 60}


def _bounds(numbers: pa.Array) -> list[float]:
    return [float(bound) for bound in pc.min_max(numbers).as_py().values()]


def _survey_quickly(texts: pa.Array) -> Evidence | None:
    """The evidence of texts that Arrow reads as they are: plain numbers, or ISO 8601."""
    count = len(texts) - texts.null_count
    if not count:
        return Evidence()
    numbers = cast_all(texts, pa.float64())
    if numbers is None or pc.is_nan(numbers).true_count:
        times = cast_all(texts, pa.timestamp("us"))
        if times is not None:
            return replace(of_type(times.type, count), parsed=times)
        times = cast_all(texts, pa.timestamp("us", "UTC"))
        return None if times is None else of_type(times.type, count)
    evidence = Evidence(count, Counter({NUMBER: count, ".": count, ",": count}), units={""})
    least, most = evidence.low, evidence.high = _bounds(numbers)
    evidence.fits["serial"] = count if SERIALS[0] < least <= most < SERIALS[1] else 0
    evidence.fits["recent"] = count if RECENT_SERIALS[0] < least <= most < RECENT_SERIALS[1] else 0
    evidence.whole = _all_match(texts, lambda t: pc.ascii_is_decimal(pc.ascii_ltrim(t, "+-")))
    if evidence.whole:
        zeros = pc.and_(pc.starts_with(texts, "0"), pc.not_equal(texts, "0"))
        evidence.padded = zeros.true_count > 0
    elif not _all_match(texts, partial(pc.match_substring_regex, pattern=_NO_FRACTION)):
        evidence.fits[","] = 0
    elif len(pointed := texts.filter(pc.match_substring(texts, "."))):
        evidence.unclear[NUMBER] = pointed[0].as_py()
    if not evidence.unclear and max(-least, most) < EXACT:
        evidence.parsed = numbers
    return evidence


def _all_match(texts: pa.Array, test: Callable[[pa.Array], pa.Array]) -> bool:
    return not (test(texts[:32]).false_count or test(texts).false_count)


def _survey_texts(column: pa.Array, missing: tuple[str, ...], most_levels: int) -> Evidence:
    column = blanked(column)
    texts, counts = pc.value_counts(column.drop_null()).flatten()
    gap = pc.is_in(texts, pa.array([*GAPS, *missing], texts.type))
    weak = pc.and_not(is_weak_gap(texts), gap)
    gaps, weak_gaps = (
        Counter(dict(zip(texts.filter(m).to_pylist(), counts.filter(m).to_pylist(), strict=True)))
        for m in (gap, weak)
    )
    present = pc.invert(pc.or_(gap, weak))
    texts, counts = texts.filter(present), counts.filter(present)
    evidence = (len(texts) and _survey_quickly(texts)) or None
    total = pc.sum(counts, min_count=0).as_py()
    if evidence:  # It counted distinct values.
        evidence.parsed = None
        evidence.fits = Counter({s: total for s, n in evidence.fits.items() if n == len(texts)})
    else:
        evidence = _try_spellings(texts, counts, column) if total else Evidence()
    evidence.levels = _few(texts, most_levels)
    evidence.count, evidence.gaps, evidence.weak_gaps = total, gaps, weak_gaps
    return evidence


def _try_spellings(texts: pa.Array, counts: pa.Array, column: pa.Array) -> Evidence:
    words = to_numpy(pc.invert(pc.match_substring_regex(texts, _NO_WORD)))
    tried = ~words | (np.cumsum(words) <= MAX_MISFITS)  # Words fit nothing, and a few show that.
    nearly = int(to_numpy(counts) @ to_numpy(resembles_values(texts)))
    texts, counts = texts.filter(tried), counts.filter(tried)
    trial = trial_of(texts)
    sizes = to_numpy(counts)
    found = dict[int, tuple[str, int]]()
    evidence = Evidence(whole=False, spelled=True, units={trial.unit}, unclear=dict(trial.unclear))
    evidence.zone, evidence.nearly = trial.zone, nearly
    evidence.fits = Counter({name: int(sizes @ fits) for name, fits in trial.fitting.items()})
    for spelling in PARSERS:
        misfits = np.flatnonzero(~trial.fitting[spelling])[:MAX_MISFITS].tolist()
        for k in misfits - found.keys():
            found[k] = texts[k].as_py()[:60], pc.index(column, texts[k]).as_py() + 1
        evidence.misfits[spelling] = dict(found[k] for k in misfits)
    return evidence
