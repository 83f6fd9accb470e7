"""What each `effort` spends on keyed and summed lattices and on the blend."""

from dataclasses import dataclass

import numpy as np

from dill_learn._pyramid.planning.boosting import Schedule
from dill_learn._pyramid.planning.constants import BLEND, SUMMED


@dataclass(frozen=True)
class Effort:
    """most_pairs : of keyed columns.
    blend_trees, summed_trees : the most of each, for a full sample.
    rate : the blend's learning rate. A lower one needs more trees, and overfits less.
    linear_cells : whether keyed cells may be ridge regressions.
    """

    most_pairs: int
    blend_trees: int
    summed_trees: int
    rate: float
    linear_cells: bool = True

    def blend(
        self, n_rows: int, n_scores: int, skill: float, clarity: float, budget: int
    ) -> Schedule:
        """Trees grow with the rows, and with the share of the loss that can be removed at all.

        `clarity` is the ratio of signal to noise.
        """
        n_leaves = int(np.clip(np.sqrt(n_rows) * skill * BLEND.leaf_factor, *BLEND.leaves))
        affordable = budget // BLEND.budget_divisor // (8 * n_leaves * (4 + n_scores))
        n_trees = min(self.blend_trees, self.blend_trees * n_rows // BLEND.full_rows, affordable)
        patience = int(BLEND.patience / self.rate)
        return Schedule(
            n_trees,
            n_leaves,
            rate=self.rate,
            ridge=max(BLEND.leaf_ridge / clarity, 20.0),
            axis_share=0.4,
            patience=patience,
        )

    def summed(self, n_rows: int, n_scores: int, clarity: float, budget: int) -> Schedule:
        """Every tree costs every row some time, and more for each score."""
        n_leaves = 2 ** int(np.clip(np.log2(n_rows / SUMMED.leaf_rows), 3, SUMMED.depth))
        affordable = budget // SUMMED.budget_divisor // (8 * n_leaves * (1 + n_scores) * 5)
        n_trees = min(int(self.summed_trees / np.sqrt(n_scores)), affordable)
        return Schedule(
            n_trees,
            n_leaves,
            oblivious=True,
            rate=SUMMED.rate,
            ridge=SUMMED.leaf_ridge / clarity,
            axis_share=0.7,
            patience=50,
        )


EFFORTS = {
    "fast": Effort(most_pairs=2, blend_trees=60, summed_trees=0, rate=0.3, linear_cells=False),
    "auto": Effort(most_pairs=12, blend_trees=1000, summed_trees=600, rate=0.1),
    "best": Effort(most_pairs=40, blend_trees=4000, summed_trees=1500, rate=0.03),
}
PILOT = Schedule(n_trees=50, rate=0.3, patience=10)
