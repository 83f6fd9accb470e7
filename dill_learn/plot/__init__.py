"""Pictures of a model. Each function draws on `ax`, or on a new figure, and returns the Axes.

They need matplotlib, from the `plot` extra. A sharded model stays on its cluster.
"""

from dill_learn.plot._backtest import backtest
from dill_learn.plot._calibration import calibration
from dill_learn.plot._charts import learning_curve, score_by_size, shard_load
from dill_learn.plot._contributions import contributions
from dill_learn.plot._fan import fan
from dill_learn.plot._groups import score_by_group
from dill_learn.plot._map import cell_map
from dill_learn.plot._neighborhood import neighborhood
from dill_learn.plot._threshold import threshold

__all__ = [
    "backtest",
    "calibration",
    "cell_map",
    "contributions",
    "fan",
    "learning_curve",
    "neighborhood",
    "score_by_group",
    "score_by_size",
    "shard_load",
    "threshold",
]
