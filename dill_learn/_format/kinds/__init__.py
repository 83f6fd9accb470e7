"""The table of record kinds: all that ties a stored file to a private class.

To add a kind or a field, add it to its file in this folder and to docs/format.md. To move or
rename a class or an attribute, change only its side of the entry: `"stored_name=attribute"` keeps
a field's name.
"""

from dill_learn._format.kind import Kind
from dill_learn._format.kinds import data, engine, export, grid, planning, pyramid, time

#: The state of a model is stored as these two, in separate records.
PREDICTOR = Kind(
    "predictor",
    "_engine.model.ModelState",
    "reader plan classes n_outputs flat totals n_rows threshold coarsened timing log",
)
TRAINING = Kind("training", "_engine.model.ModelState", "planner seconds history tails")

TABLE = (
    *data.KINDS,
    *pyramid.KINDS,
    *time.KINDS,
    *planning.KINDS,
    *grid.KINDS,
    *engine.KINDS,
    *export.KINDS,
)

BY_NAME = {kind.name: kind for kind in TABLE}
BY_PATH = {kind.path: kind for kind in TABLE}
