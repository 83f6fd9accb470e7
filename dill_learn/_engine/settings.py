"""What a call takes from its estimator's parameters and its own arguments."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Settings:
    max_memory: int
    threads: int
    streaming: bool = True
    declared: np.ndarray | None = None  # Labels named ahead of their rows.
    n_targets: int = 1  # As far as it is known before the rows are read.
