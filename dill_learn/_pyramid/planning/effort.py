"""What each `effort` spends on keyed and summed lattices and on the blend."""

from dataclasses import dataclass

import numpy as np

from dill_learn._pyramid.planning.boosting import Schedule

_SUMMED_DEPTH = 6  # Deeper trees have cells too thin for the sample's Hessian.
_SUMMED_LEAF_ROWS = 100  # So a small sample gets shallower ones, with this many rows to a leaf.
# The Newton step sets the values again, so varied trees matter more than small steps.
_SUMMED_RATE = 0.1
# Over the ratio of signal to noise: the rows that a leaf is held back by, lest it fit noise. A
# long table does as well without, but the step of a small stream that drifts then overshoots.
_SUMMED_LEAF_RIDGE = 15.0
# They cannot be coarsened, so they may have only this part of the memory.
SUMMED_BUDGET_DIVISOR = 8
# As for summed lattices. It is less, since its values are fitted only once.
_BLEND_LEAF_RIDGE = 5.0
_BLEND_LEAVES = 12, 96  # Fewer miss interactions, and more are slow to walk.
_BLEND_FULL_ROWS = 10_000  # Fewer rows get fewer trees, in proportion.
_PAIRS_FULL_ROWS, _FEW_PAIRS = 150_000, 3  # Fewer rows get fewer pairs, down to a few.
_BLEND_PATIENCE = 3.0  # Over the learning rate: how many trees may pass without a gain.
_BLEND_BUDGET_DIVISOR = 16  # Its trees cannot be coarsened either.


@dataclass(frozen=True)
class Effort:
    """most_pairs : of keyed columns, for a long table.
    blend_trees, summed_trees : the most of each, for a full sample.
    rates : the blend's learning rate, with one score and with several, each of which every tree
        moves. A lower one needs more trees, and overfits less.
    linear_cells : whether keyed cells may be ridge regressions.
    """

    most_pairs: int
    blend_trees: int
    summed_trees: int
    rates: tuple[float, float]
    linear_cells: bool = True

    def pairs(self, n_rows: int) -> int:
        """Fewer rows fill the cells of fewer pairs."""
        return min(self.most_pairs, max(_FEW_PAIRS, self.most_pairs * n_rows // _PAIRS_FULL_ROWS))

    def blend(
        self, n_rows: int, n_scores: int, skill: float, clarity: float, budget: int
    ) -> Schedule:
        """Trees grow with the rows, and with the share of the loss that can be removed at all.

        `clarity` is the ratio of signal to noise.
        """
        n_leaves = int(np.clip(np.sqrt(n_rows) * skill, *_BLEND_LEAVES))
        affordable = budget // _BLEND_BUDGET_DIVISOR // (8 * n_leaves * (4 + n_scores))
        n_trees = min(self.blend_trees, self.blend_trees * n_rows // _BLEND_FULL_ROWS, affordable)
        rate = self.rates[n_scores > 1]
        return Schedule(
            n_trees,
            n_leaves,
            rate=rate,
            ridge=max(_BLEND_LEAF_RIDGE / clarity, 20.0),
            axis_share=0.4,
            patience=int(_BLEND_PATIENCE / rate),
        )

    def summed(self, n_rows: int, n_scores: int, clarity: float, budget: int) -> Schedule:
        """Every tree costs every row some time, and more for each score."""
        n_leaves = 2 ** int(np.clip(np.log2(n_rows / _SUMMED_LEAF_ROWS), 3, _SUMMED_DEPTH))
        affordable = budget // SUMMED_BUDGET_DIVISOR // (8 * n_leaves * (1 + n_scores) * 5)
        n_trees = min(int(self.summed_trees / np.sqrt(n_scores)), affordable)
        return Schedule(
            n_trees,
            n_leaves,
            oblivious=True,
            rate=_SUMMED_RATE,
            ridge=_SUMMED_LEAF_RIDGE / clarity,
            axis_share=0.7,
            patience=50,
        )


EFFORTS = {
    "fast": Effort(
        most_pairs=2, blend_trees=60, summed_trees=0, rates=(0.3, 0.3), linear_cells=False
    ),
    "auto": Effort(most_pairs=12, blend_trees=1000, summed_trees=600, rates=(0.14, 0.1)),
    "best": Effort(most_pairs=40, blend_trees=4000, summed_trees=1500, rates=(0.03, 0.03)),
}
PILOT = Schedule(n_trees=50, rate=0.3, patience=4)
