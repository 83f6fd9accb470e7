"""Choosing the columns, and pairs of columns, that get keyed lattices.

A lattice pays if rows that share a key share their errors too: the errors of trees on the ordinary
columns. Each row is compared with the other rows of its key, so the gain is a held-out one.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from dill_learn._core.index import numbered
from dill_learn._core.jit import Floats1, Floats2, OutFloats2, Rows1, kernel
from dill_learn._data.columns import CATEGORY, NUMBER
from dill_learn._engine.planning_log import Choice, Gain, Log
from dill_learn._pyramid.encoding.columns import FEW_VALUES
from dill_learn._pyramid.lattices.keyed.means import value_keys

# A number is a code if its values tell this many times as much as so many ranges of it.
_CODE_RATIO = 3.0
_RANGES = 8
_MOST_TRIED = 200  # Each column that is tried costs a pass over the sample.
MOST_KEYED_COLUMNS = 48  # Each lattice costs every row a trip to memory.
PAIRED_COLUMNS = 10  # Pairs grow as the square of this.
# With fewer other rows to a row's value, a column is a row number in all but name.
_LEAST_COMPANY = 0.05
_SIGNIFICANCE = 3.5  # Standard errors. Hundreds of candidates are tried, and chance must pass none.
_LEAST_GAIN = 0.001  # Of the squared error. Less does not repay a lattice.
# Beyond this many rows, a value's further rows say little more of how values differ.
_LARGE_GROUP = 20.0

Key = tuple[int, ...]


def _group_sums(groups: Rows1, n_groups: int, weight: Floats1, values: Floats2) -> Floats2:
    """[sum of w, sum of w v] for each group."""
    sums = np.zeros((n_groups, 1 + values.shape[1]))
    _add_by_group(groups, weight, values, sums)
    return sums


@kernel
def _add_by_group(groups: Rows1, weight: Floats1, values: Floats2, sums: OutFloats2) -> None:
    for i in range(len(groups)):
        sums[groups[i], 0] += weight[i]
        for k in range(values.shape[1]):
            sums[groups[i], 1 + k] += weight[i] * values[i, k]


class ColumnKinds(Protocol):
    """As much of a schema as choosing keys needs."""

    @property
    def kinds(self) -> tuple[str, ...]: ...

    @property
    def declared(self) -> tuple[int, ...]: ...


class KeyEvidence(NamedTuple):
    """What the rows of one key have in common.

    variance : of the keys' true means.
    significance : by how many standard errors that is above 0.
    company : how many other rows, of all, share a row's key.
    gain : the share of the squared error that the keys' cells should remove.
    """

    variance: float
    significance: float
    company: float
    n_values: int
    gain: float


@dataclass(frozen=True)
class Errors:
    """Rows, and the errors that are left on them, (n, scores).

    weight : in units of an ordinary row's.
    single : the part of each weight that is one draw. The rest counts as other rows.
    rate : the chance of a row being in the sample.
    growth : how many times these rows the cells are expected to learn.
    """

    X: Floats2
    errors: Floats2
    weight: Floats1
    single: Floats1
    rate: float
    growth: float

    def groups(self, columns: Key) -> tuple[Rows1, int]:
        groups, distinct = numbered(value_keys(self.X, np.array(columns)))
        return groups, len(distinct)

    @property
    def noise(self) -> float:
        return float(
            np.einsum("ik,ik,i->", self.errors, self.errors, self.weight) / self.weight.sum()
        )

    def evidence(self, groups: tuple[Rows1, int], values: Floats2 | None = None) -> KeyEvidence:
        """From the mean product of `values`, by default the errors, over pairs of rows of a key.

        A pair counts for less in a large group, whose pairs are far from independent.
        """
        values = self.errors if values is None else values
        w = self.weight
        squares = np.einsum("ik,ik->i", values, values)
        alone = w * (w - self.rate * (w - self.single))  # Of a row's pairs with itself.
        sums = _group_sums(*groups, w, values)
        selves = _group_sums(*groups, alone, squares[:, None])
        products = np.einsum("gk,gk->g", sums[:, 1:], sums[:, 1:]) - selves[:, 1]
        pairs = (sums[:, 0] ** 2 - selves[:, 0]).clip(0)
        say = 1 / (1 + sums[:, 0] / _LARGE_GROUP)
        noise, n_pairs = squares @ w / w.sum() + 1e-300, pairs @ say
        if n_pairs < 1:
            return KeyEvidence(0.0, 0.0, 0.0, groups[1], 0.0)
        variance = float(np.clip(products @ say / n_pairs, 0.0, 0.99 * noise))
        # Under chance, a group's products have this variance. Rare large errors raise it.
        fourths = _group_sums(*groups, w * w * squares, (w * w * squares)[:, None])
        chance = (
            2 * (fourths[:, 0] ** 2 - fourths[:, 1]).clip(0) + 2 * noise**2 * (w * w - alone).mean()
        )
        significance = products @ say / np.sqrt(chance @ say**2 / values.shape[1] + 1e-300)
        # Rows that seem alone in the sample have company among all rows, as often as pairs do.
        seen = pairs / sums[:, 0].clip(1e-300)
        company = np.maximum(seen, np.mean(seen > 0)) * self.growth
        trust = sums[:, 0] @ (company / (company + noise / max(variance, 1e-300) - 1)) / w.sum()
        typical = float(np.minimum(seen, 1.0) @ sums[:, 0] / w.sum() * self.growth)
        return KeyEvidence(
            variance, float(significance), typical, groups[1], trust * variance / noise
        )

    def less(self, groups: tuple[Rows1, int], found: KeyEvidence) -> "Errors":
        """With each row's error less the shrunk mean of the others of its key."""
        if found.variance <= 0:
            return self
        sums = _group_sums(*groups, self.weight, self.errors)[groups[0]]
        others = sums[:, 1:] - self.weight[:, None] * self.errors
        shrinkage = max(self.noise / found.variance - 1, 0.1)
        errors = self.errors - others / (sums[:, 0] - self.weight + shrinkage)[:, None]
        return replace(self, errors=errors)


class KeyChoice(NamedTuple):
    """columns : those that were chosen, and then the pairs; the best first.
    evidence : for each column that was tried.
    left : the errors that their cells leave.
    choices : why each candidate was kept or dropped, the best first. They have no names yet.
    """

    columns: list[Key]
    evidence: dict[Key, KeyEvidence]
    left: Errors
    choices: dict[Key, Choice]


def _weighed(found: KeyEvidence) -> Choice:
    noise = found.gain * _SIGNIFICANCE / max(found.significance, 1e-3)
    log = Log()
    log.weigh("", Gain(found.gain, noise), _LEAST_GAIN, "the errors that trees leave")
    return log.choices[0]


def _noted(kept: bool, reason: str) -> Choice:
    return Choice(0, "", kept, reason)


def _undeclared_numbers(schema: ColumnKinds) -> list[int]:
    return [j for j, kind in enumerate(schema.kinds) if kind == NUMBER and j not in schema.declared]


def code_columns(rows: Errors, schema: ColumnKinds) -> list[int]:
    """Columns of numbers whose values matter, and whose order does not: a few ranges of them tell
    far less than the values do."""
    codes = []
    for j in _undeclared_numbers(schema)[:_MOST_TRIED]:
        groups = rows.groups((j,))
        if not FEW_VALUES < groups[1] < len(rows.X):
            continue
        by_value = rows.evidence(groups)
        if _weighed(by_value).kept:
            cuts = np.nanquantile(rows.X[:4096, j], np.linspace(0, 1, _RANGES + 1)[1:-1])
            ranges = np.searchsorted(cuts, rows.X[:, j]).astype(np.int32)
            if by_value.variance > _CODE_RATIO * rows.evidence((ranges, _RANGES)).variance:
                codes.append(j)
    return codes


def choose_keys(
    rows: Errors, schema: ColumnKinds, codes: list[int], relevance: Floats1, most_pairs: int
) -> KeyChoice:
    """relevance : each column's share of what trees gained."""
    numbers = sorted(_undeclared_numbers(schema), key=lambda j: (j not in codes, -relevance[j]))
    categories = [j for j, kind in enumerate(schema.kinds) if kind == CATEGORY]
    found: dict[Key, KeyEvidence] = {
        (j,): _column_evidence(rows, j, j in categories)
        for j in [*categories, *numbers][:_MOST_TRIED]
    }
    choices: dict[Key, Choice] = {}
    chosen: list[Key] = []
    for key in sorted(found, key=lambda key: -found[key].gain):
        is_category = key[0] in categories
        if not is_category and found[key].n_values <= FEW_VALUES:
            continue  # Trees read it as well as cells could.
        choices[key] = _column_choice(found[key], is_category, len(chosen))
        if choices[key].kept:
            chosen.append(key)
            groups = rows.groups(key)
            rows = rows.less(groups, rows.evidence(groups))

    pairs = _pair_evidence(rows, found, chosen, relevance) if most_pairs else {}
    kept: list[Key] = []
    for pair in sorted(pairs, key=lambda pair: -pairs[pair].gain):
        choices[pair] = _weighed(pairs[pair])
        if not choices[pair].kept:
            continue
        if len(kept) == most_pairs:
            choices[pair] = _noted(False, f"The effort allows only {most_pairs} pairs.")
            continue
        groups = rows.groups(pair)
        now = rows.evidence(groups)
        if now.gain <= _LEAST_GAIN / 4:
            choices[pair] = _noted(False, "Better pairs already tell what it does.")
            continue
        kept.append(pair)
        rows = rows.less(groups, now)
    for member in dict.fromkeys((j,) for pair in kept for j in pair):
        if member not in chosen:
            chosen.append(member)
            choices[member] = _noted(True, "The cells of a pair lean on it.")
    return KeyChoice([*chosen, *kept], found, rows, choices)


def _column_evidence(rows: Errors, column: int, is_category: bool) -> KeyEvidence:
    """A number with a few common values is keyed only within a pair, so it is not measured."""
    groups = rows.groups((column,))
    if not is_category and groups[1] <= min(FEW_VALUES, len(rows.X) / 2):
        return KeyEvidence(0.0, 0.0, rows.growth, groups[1], 0.0)
    return rows.evidence(groups)


def _repeats(found: KeyEvidence) -> bool:
    return found.company > _LEAST_COMPANY and found.n_values > 1


def _column_choice(found: KeyEvidence, is_category: bool, n_chosen: int) -> Choice:
    if not _repeats(found):
        return _noted(False, "Its values hardly ever repeat, or it has only one.")
    if n_chosen == MOST_KEYED_COLUMNS:
        return _noted(False, f"Only the best {MOST_KEYED_COLUMNS} columns are keyed.")
    choice = _weighed(found)
    if is_category and not choice.kept:
        return choice._replace(kept=True, reason="It is a category, and may bring new values.")
    return choice


def _pair_evidence(
    rows: Errors, found: dict[Key, KeyEvidence], chosen: list[Key], relevance: Floats1
) -> dict[Key, KeyEvidence]:
    """For the pairs that are worth trying, among the columns that tell the most."""

    def merit(key: Key) -> float:
        return float(found[key].gain * (key in chosen) * 4 + relevance[key[0]] / 100)

    ranked = sorted((key for key in found if _repeats(found[key])), key=merit, reverse=True)
    # Trees already cross columns that have few values, so a pair needs one that has many.
    many = {key[0] for key in chosen if found[key].n_values > FEW_VALUES}
    pairs: dict[Key, KeyEvidence] = {}
    for pair in combinations(sorted(key[0] for key in ranked[:PAIRED_COLUMNS]), 2):
        if many.intersection(pair):
            groups = rows.groups(pair)
            # A column that the other one fixes makes no new cells.
            if groups[1] > 1.05 * max(found[(j,)].n_values for j in pair):
                pairs[pair] = rows.evidence(groups)
    return pairs
