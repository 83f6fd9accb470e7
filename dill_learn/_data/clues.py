"""Whether a new column of text or lists holds more than categories. Only all its rows can tell.

Each part of a call gives its clues, which add up. `deciding.py` then draws the conclusion.
"""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dill_learn._data import lists
from dill_learn._data.arrays import blanked, is_text
from dill_learn._data.columns import NUMBER, TIME
from dill_learn._data.precision import float_bits
from dill_learn._data.spelling.amounts import GAPS
from dill_learn._data.spelling.evidence import Evidence, survey
from dill_learn._data.words import BAR, texts_of

SHORT_SCALE = 12  # Up to so many distinct values do as well as categories.

_GLANCE, _COUNTED_TAGS = 64, 1000
_BARRED = r"^[^|]{0,39}[^|\s](\|[^|\s][^|]{0,39})+$"


@dataclass(frozen=True)
class Clues:
    """count, n_lists, n_barred : the values; those that are lists; and those like "a|b".
    lengths, items : the lengths of the lists that are not empty, and the types of their items.
    tags : the commonest items of lists or barred texts, as `lists.tag_counts` gives them.
    evidence : of the texts as numbers or times, or None if some are neither.
    examples : a few more distinct texts than a short scale has, if there are so many.
    padded : whether a number has leading zeros, as codes do.
    digits : the lengths of the texts that are all digits, and 0 for any other value.
    unread : whether a part's values had to be left out until the column is decided.
    """

    count: int = 0
    n_lists: int = 0
    n_barred: int = 0
    lengths: frozenset[int] = frozenset()
    items: frozenset[pa.DataType] = frozenset()
    tags: Counter[str] = field(default_factory=Counter)
    evidence: Evidence | None = field(default_factory=Evidence)
    examples: frozenset[str] = frozenset()
    padded: bool = False
    digits: frozenset[int] = frozenset()
    unread: bool = False

    def __add__(self, other: "Clues") -> "Clues":
        evidence = None
        if self.evidence and other.evidence:
            evidence = copy.deepcopy(self.evidence)
            evidence.add(other.evidence, 0)
        return Clues(
            self.count + other.count,
            self.n_lists + other.n_lists,
            self.n_barred + other.n_barred,
            self.lengths | other.lengths,
            self.items | other.items,
            Counter(dict((self.tags + other.tags).most_common(2 * _COUNTED_TAGS))),
            evidence,
            frozenset(sorted(self.examples | other.examples)[: SHORT_SCALE + 1]),
            self.padded or other.padded,
            self.digits | other.digits,
            self.unread or other.unread,
        )

    @property
    def bits(self) -> int:
        return max(map(float_bits, self.items), default=64)

    @property
    def width(self) -> int:
        """Of codes that all have the same number of digits, or else 0."""
        return max(self.digits) if len(self.digits) == 1 else 0

    @property
    def lead_somewhere(self) -> bool:
        return bool(self.n_lists or self.n_barred or (self.count and self.evidence) or self.width)


def clues_of(column: Any, joined: bool = False) -> Clues:
    """Of a plain column, or one of lists. A glance spares ordinary text the whole search.

    joined : whether text is known to be tags.
    """
    type_ = getattr(column, "type", pa.null())
    if lists.is_list(type_):
        return _of_lists(column)
    if joined and (is_text(type_) or pa.types.is_dictionary(type_)):
        return _of_lists(pc.split_pattern(lists.tag_texts(texts_of(column)), BAR))
    is_categorical = pa.types.is_dictionary(type_)
    if not is_text(type_.value_type if is_categorical else type_):
        return Clues(evidence=None, digits=frozenset([0]))
    texts = (column.unique().dictionary_decode() if is_categorical else column).drop_null()
    clues = Clues(evidence=None) if is_categorical else _of_texts(texts)
    if pc.ascii_is_decimal(blanked(texts[:_GLANCE])).false_count:
        return replace(clues, digits=frozenset([0]))
    texts = blanked(texts).drop_null()
    digits = pc.if_else(pc.ascii_is_decimal(texts), pc.binary_length(texts), 0).unique()
    padded = clues.padded or pc.starts_with(texts, "0").true_count > pc.equal(texts, "0").true_count
    return replace(clues, digits=frozenset(digits.to_pylist()), padded=padded)


def _of_texts(texts: pa.Array) -> Clues:
    glance = blanked(texts[:_GLANCE], GAPS).drop_null()
    if len(glance) and not lists.are_written_lists(glance).false_count:
        texts = blanked(texts, GAPS).drop_null()
        if not lists.are_written_lists(texts).false_count:
            return _of_lists(lists.parsed_lists(texts))
    if pc.match_substring(glance, "|").true_count:
        n_barred = pc.match_substring_regex(texts, _BARRED).true_count
        tags = lists.tag_counts(texts, _COUNTED_TAGS) if n_barred else Counter()
        return Clues(len(texts), n_barred=n_barred, tags=tags, evidence=None)
    numerals = pc.match_substring_regex(glance, r"^\D{0,24}\d.{0,48}$").true_count
    if 2 * numerals < len(glance) or not _evidence(glance):
        return Clues(len(texts), evidence=None)
    examples = frozenset(texts.unique()[: SHORT_SCALE + 1].to_pylist())
    padded = pc.match_substring_regex(texts, r"^0\d+(\.\d+)?$").true_count > 0
    return Clues(len(texts), evidence=_evidence(texts), examples=examples, padded=padded)


def _evidence(texts: pa.Array) -> Evidence | None:
    evidence = survey(texts.cast(pa.string()), (), False)
    evidence.parsed, evidence.levels = None, set()
    return evidence if evidence.spellings(NUMBER) or evidence.spellings(TIME) else None


def _of_lists(column: pa.Array) -> Clues:
    count = len(column) - column.null_count
    lengths = np.unique(lists.lengths(column))
    lengths = lengths[lengths > 0][:2]
    items = [column.type.value_type] if len(lengths) else []
    tags: Counter[str] = Counter()
    # Long lists of one length are vectors, in all likelihood, and costly to count.
    is_long = len(lengths) == 1 and lengths[0] > _GLANCE and not lists.holds_texts(column)
    if not (is_long or pa.types.is_floating(column.type.value_type)):
        tags = lists.tag_counts(lists.tag_texts(column), _COUNTED_TAGS)
    return Clues(count, count, 0, frozenset(lengths.tolist()), frozenset(items), tags, None)
