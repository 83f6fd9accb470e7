"""A new kind of lattice is a `Part` and a field: the plan looks after its tables."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest

from dill_learn import LatticeRegressor, Pyramid
from dill_learn._core.hashing import hash_coordinates
from dill_learn._engine import messages
from dill_learn._engine.batch import Batch
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.lattices.part import Part, Step

X = np.random.default_rng(0).normal(size=(600, 2))
BATCH = Batch(X, X[:, :1] * X[:, 1:], np.ones(600), np.arange(600, dtype=np.uint64))


@dataclass(frozen=True)
class Counts(Part):
    """Counts the rows at each whole number of the first column."""

    kept: bool = True

    def widths(self, n_outputs):
        return {"counts": 1}

    def nbytes(self, n_outputs):
        return 0

    def keys(self, X):
        yield "counts", hash_coordinates(X[:, :1].round().astype(np.int64))

    def learn(self, table, batch, outputs, threads):
        for name, keys in self.keys(batch.X):
            table(name).add(keys, batch.weight[:, None].copy())

    def result(self, tables, X):
        ((name, keys),) = self.keys(X)
        return tables[name].sums[tables[name].find(keys)]

    def count(self, name, keys):
        return np.array([len(keys)])

    def steps(self, n_outputs):
        return [Step(np.inf, ("counts",), 0)] * self.kept

    def coarsened(self, steps):
        return replace(self, kept=False), "the counts were dropped"

    def keeps(self, name, table):
        return np.full(len(table), self.kept)

    def lattice_counts(self):
        return Counter(counts=1)


@pytest.fixture
def learned():
    model = LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=2)).fit(X, BATCH.y[:, 0])
    plan, shard = model._model.plan.having(Counts()), Shard()
    plan.learn(shard, BATCH, 1, 0)
    return plan, shard


def test_a_new_part_is_learned_and_asked_across_shards(learned):
    plan, whole = learned
    shards, asked = [Shard() for _ in range(3)], plan.ask(X)
    for shard, own in zip(shards, messages.split(plan.updates(BATCH, {}, {})[0], 3), strict=True):
        plan.absorb(shard, own)
    answers = list(map(plan.answer, shards, messages.split(asked, 3)))
    result = plan.combine(X, asked, messages.reassemble(asked, answers), Output())
    np.testing.assert_array_equal(result, plan.query(whole, X, Output(), 1))
    rounded = X[:, 0].round()
    counts = Counts().result(plan.tables.received(messages.reassemble(asked, answers)), X)
    np.testing.assert_array_equal(counts[:, 0], (rounded[:, None] == rounded).sum(axis=1))
    assert plan.additive and not plan.coupling


def test_the_finest_step_of_any_part_goes_first(learned):
    plan, shard = learned
    census = plan.census(shard)
    cost = sum(len(table) * table.bytes_per_cell(table.width) for table in shard.tables.values())
    coarser, loss = plan.within(census, int(cost) - 1)
    assert coarser.nested is plan.nested and loss == "the counts were dropped"
    assert not coarser.same_tables(plan)
    coarser.conform(shard)
    assert not len(shard.tables["counts"])
    assert plan.within(census, int(cost) // 2)[1].startswith("the counts were dropped; ")
