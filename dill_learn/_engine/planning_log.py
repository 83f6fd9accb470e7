"""The one rule by which a planner keeps or drops a candidate, and the record of its choices."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1

#: The candidate that stands for planning again.
NEW_PLAN = "a new plan"
_ENTRY_BYTES = 100  # Beside its texts.
_MEMORY_SHARE = 1 / 200
_MOST_ENTRIES = 500


class Choice(NamedTuple):
    """n_rows : how many the model had, with those of the call.
    gain, noise, cost : as `Log.weigh` takes them, or NaN where nothing was measured.
    """

    n_rows: int
    candidate: str
    kept: bool
    reason: str
    gain: float = np.nan
    noise: float = np.nan
    cost: float = np.nan

    @property
    def nbytes(self) -> int:
        return _ENTRY_BYTES + len(self.candidate) + len(self.reason)


class Gain(NamedTuple):
    """The loss that a candidate removes on validation rows, and what chance might give."""

    value: float
    noise: float = 0.0

    @classmethod
    def of(cls, differences: Floats1, weight: Floats1, errors: float) -> "Gain":
        """From each row's loss without the candidate less its loss with it. The noise is so many
        standard `errors`."""
        shares = weight / weight.sum()
        value = float(shares @ differences)
        return cls(value, errors * float(np.linalg.norm(shares * (differences - value))))

    def over(self, loss: float) -> "Gain":
        """As a share of a loss."""
        return Gain(self.value / max(loss, 1e-300), self.noise / max(loss, 1e-300))


@dataclass
class Log:
    """The choices of one call."""

    n_rows: int = 0
    choices: list[Choice] = field(default_factory=list)

    def weigh(self, candidate: str, gain: Gain, cost: float, of: str = "the loss") -> bool:
        """Whether a candidate is kept: its gain must pass both its noise and its `cost`, which is
        the least gain that repays its time and memory. All are shares `of` something."""
        kept = bool(gain.value > gain.noise and gain.value > cost)
        if kept:
            reason = f"It removes {gain.value:.2%} of {of} on validation rows."
        elif gain.value <= 0:
            reason = "It removes nothing on validation rows."
        elif gain.value <= cost:
            reason = f"It removes {gain.value:.2%} of {of}, and needs {cost:.2%} to repay its cost."
        else:
            reason = f"It removes {gain.value:.2%} of {of}, and chance could give {gain.noise:.2%}."
        figures = (round(float(figure), 6) for figure in (*gain, cost))
        self.choices.append(Choice(self.n_rows, candidate, kept, reason, *figures))
        return kept

    def note(self, candidate: str, kept: bool, reason: str) -> bool:
        """Record a choice that needs no trial. Returns `kept`."""
        self.choices.append(Choice(self.n_rows, candidate, kept, reason))
        return kept

    def aside(self) -> "Log":
        """A log for choices that count only if what they are part of is kept."""
        return Log(self.n_rows)

    def adopt(self, other: "Log", suffix: str = "") -> None:
        """Record the choices of a log `aside`, with a `suffix` to each candidate's name."""
        self.choices += [one._replace(candidate=one.candidate + suffix) for one in other.choices]


@dataclass(frozen=True)
class PlanningLog:
    """A model's latest choices, oldest first."""

    choices: tuple[Choice, ...] = ()

    @cached_property
    def nbytes(self) -> int:
        return sum(choice.nbytes for choice in self.choices)

    def plus(self, log: Log, max_memory: int) -> "PlanningLog":
        """With a call's choices, and as many earlier ones as there is room for."""
        if not log.choices:
            return self
        latest = (*self.choices, *log.choices)[-_MOST_ENTRIES:]
        sizes = np.cumsum([choice.nbytes for choice in reversed(latest)])
        count = int(np.searchsorted(sizes, _MEMORY_SHARE * max_memory))
        return PlanningLog(latest[len(latest) - count :])

    def summary(self) -> dict[str, list[str]]:
        """The candidates that were kept and dropped since the latest plan was begun."""
        begun = [k for k, one in enumerate(self.choices) if one.candidate == NEW_PLAN and one.kept]
        latest = self.choices[begun[-1] if begun else 0 :]
        outcomes = {one.candidate: one.kept for one in latest if one.candidate != NEW_PLAN}
        return {
            "kept": [candidate for candidate, kept in outcomes.items() if kept],
            "dropped": [candidate for candidate, kept in outcomes.items() if not kept],
        }
