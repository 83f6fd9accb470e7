"""One contract for the parts of a Grid: those of the docs, and the built-in ones."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from dill_learn import (
    Grid,
    LatticeRegressor,
    cells,
    load,
    neighborhoods,
    projections,
    similarities,
    targets,
)
from dill_learn._engine import messages
from dill_learn._engine.batch import Batch
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard

SETTINGS = {
    neighborhoods.Neighborhood: "layout__neighborhood",
    similarities.Similarity: "layout__similarity",
    targets.TargetRule: "layout__targets",
    projections.Projection: "layout__projection",
}
PAGE = (Path(__file__).parents[2] / "docs" / "grid.md").read_text()
OWN = {"__name__": "page"}
exec(re.findall(r"```python\n(.*?)```", PAGE.split("## Writing your own parts")[1], re.S)[0], OWN)
CLASSES = [value for value in OWN.values() if getattr(value, "__module__", "") == "page"]
PARTS = [cls() for cls in CLASSES] + [
    neighborhoods.Radius(0.7),
    neighborhoods.AdaptiveRadius(),
    neighborhoods.KNearest(3, truncate=False),
    similarities.Gaussian(0.1),
    targets.NeuralField(),
    targets.Direct(),
    projections.Columns([1, 0]),
    cells.Linear(),
]
X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
y = X[:, 0] - X[:, 1] ** 2


def sharded(plan, batch, n_shards):
    """The cells that routed rounds make."""
    shards = [Shard() for _ in range(n_shards)]
    for chunk in batch.chunks(plan.batch_size):
        asked = plan.ask(chunk.X)
        answers = list(map(plan.answer, shards, messages.split(asked, n_shards)))
        updates, _ = plan.updates(chunk, asked, messages.reassemble(asked, answers))
        for shard, sent in zip(shards, messages.split(updates, n_shards), strict=True):
            plan.add_updates(shard, sent)
    return Shard.join(shards)


def test_the_page_shows_every_family():
    assert {cls.__base__ for cls in CLASSES} == {*SETTINGS, cells.Cell}


@pytest.mark.parametrize("part", PARTS, ids=repr)
def test_contract(part, tmp_path):
    setting = next((name for cls, name in SETTINGS.items() if isinstance(part, cls)), "cell")
    model = LatticeRegressor(layout=Grid(0.5, batch_size=20)).set_params(**{setting: part})
    model = clone(model).fit(X, y)
    expected = model.predict(2 * X)
    assert model.score(X, y) > 0.75
    assert np.isfinite(expected).all()
    plan, batch = model._model.plan, Batch(X, y[:, None], np.ones(200), np.zeros(200, np.uint64))
    routed = plan.query(sharded(plan, batch, 3), 2 * X, Output(), 1)
    np.testing.assert_array_equal(routed[:, 0], expected)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(load(tmp_path / "m", trusted=CLASSES).predict(2 * X), expected)
