"""A new kind of node or lattice is one file: tables, batches, exports and contributions follow."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit, softmax

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, serving
from dill_learn._engine import messages
from dill_learn._engine.batch import Batch
from dill_learn._engine.requests import Output
from dill_learn._engine.shard import Shard
from dill_learn._format import kinds
from dill_learn._format.kind import Kind
from dill_learn._pyramid.encoding.bins import Bins
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.encoding.signals import Signals
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.losses.response import Response
from tests.pyramid import toy_lattice, toy_node
from tests.pyramid.toy_lattice import Counts, Popularity
from tests.pyramid.toy_node import Wavy

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=(600, 2)), RANDOM.poisson(3, 600)])
Y = 5 * X[:, 0] + RANDOM.normal(size=600)
BATCH = Batch(X, Y[:, None], np.ones(600), np.arange(600, dtype=np.uint64))
POPULARITY = np.log1p((X[:, 2:] == X[:, 2]).sum(axis=1))
NO_AXES = ColumnAxes(Signals(3), Bins.of(np.empty(0), []))


@pytest.fixture(autouse=True)
def stored_kinds(monkeypatch):
    for cls, fields in (toy_node.KINDS | toy_lattice.KINDS).items():
        kind = Kind(cls.__name__, "", fields)
        kind.cls, kind.path = cls, f"{cls.__module__}.{cls.__name__}"
        monkeypatch.setitem(kinds.BY_NAME, kind.name, kind)
        monkeypatch.setitem(kinds.BY_PATH, kind.path, kind)


def fitted(kind=LatticeRegressor, y=Y):
    return kind(cell="vector", layout=Pyramid(n_lattices=2)).fit(X, y)


def extend(model, *members):
    plan, shard = model._model.plan.having(*members), model._model.store.shard
    plan.only(plan.get(Counts)).learn(shard, BATCH, 1, 0)
    model._model.state = replace(model._model.state, plan=plan)
    return plan


def popularity(loss="squared", n_outputs=1):
    return Popularity(Response(loss, np.arange(n_outputs), np.zeros(1), np.ones(1)), NO_AXES)


def exported(model, tmp_path):
    model.export(tmp_path / "model")
    return serving.load(tmp_path / "model")


def test_a_new_node_predicts_exports_and_is_credited(tmp_path):
    model = fitted()
    before, parts, wave = model.predict(X), model.contributions(X), 2 * np.sin(X[:, 1])
    extend(model, Wavy(1, 2.0))
    parts[1] += wave
    np.testing.assert_allclose(model.predict(X), before + wave)
    np.testing.assert_allclose(model.contributions(X), parts, atol=1e-6)
    why = model.explain(X[0])
    assert why["weight"] @ why["output"] == pytest.approx(before[0] + wave[0])
    predictor = exported(model, tmp_path)
    np.testing.assert_allclose(predictor.predict(X), before + wave, atol=0.1)
    np.testing.assert_allclose(list(map(predictor.predict_one, X)), predictor.predict(X))
    np.testing.assert_allclose(predictor.contributions(X), parts, atol=0.1)


def test_a_new_lattice_predicts_exports_and_is_credited(tmp_path):
    model = fitted()
    before, parts = model.predict(X), model.contributions(X)
    extend(model, Counts(2), popularity())
    expected = before + (POPULARITY + (before > 0)) / 2
    np.testing.assert_allclose(model.predict(X), expected)
    gained = model.contributions(X) - parts
    assert np.abs(gained[2] - POPULARITY / 2).mean() < 0.03
    assert np.abs(gained[0] - np.sign(before) / 4).mean() < 0.03
    predictor = exported(model, tmp_path)
    assert np.abs(predictor.predict(X) - expected).mean() < 0.02
    assert not predictor._twin.fed
    np.testing.assert_allclose(list(map(predictor.predict_one, X)), predictor.predict(X))
    np.testing.assert_allclose(predictor.contributions(X).sum(axis=1), predictor.predict(X))


@pytest.mark.parametrize("edges", [[0], [-2, 2]])
def test_a_new_lattice_serves_classes_too(edges, tmp_path):
    model = fitted(LatticeClassifier, np.digitize(Y, edges))
    before = model.contributions(X, output=0)
    extend(model, Counts(2), popularity("log", len(edges) + 1))
    gained = (model.contributions(X, output=0) - before)[2]
    assert np.abs(gained.abs() - POPULARITY / 2).mean() < 0.1
    predictor = exported(model, tmp_path)
    shares = predictor.predict_proba(X)
    np.testing.assert_allclose([[*predictor.predict_proba_one(x).values()] for x in X], shares)
    totals = np.array([predictor.contributions(X, output=k).sum(axis=1) for k in model.classes_])
    if len(edges) == 1:
        np.testing.assert_allclose(totals.T, logit(shares), atol=1e-6)
    else:
        np.testing.assert_allclose(softmax(totals.T, axis=1), shares)


def test_a_new_part_is_learned_and_asked_across_shards():
    model = fitted()
    plan = extend(model, Counts(2), popularity())
    shards, asked = [Shard() for _ in range(3)], plan.ask(X)
    for shard, sent in zip(shards, messages.split(plan.updates(BATCH, {}, {})[0], 3), strict=True):
        plan.add_updates(shard, sent)
    answers = list(map(plan.answer, shards, messages.split(asked, 3)))
    result = plan.combine(X, asked, messages.reassemble(asked, answers), Output())
    np.testing.assert_allclose(result[:, 0], model.predict(X))
    assert plan.additive and not plan.coupling


def test_the_finest_step_of_any_part_goes_first():
    model = fitted()
    plan, shard = extend(model, Counts(2)), model._model.store.shard
    census = plan.census(shard)
    cost = sum(len(table) * table.bytes_per_cell(table.width) for table in shard.tables.values())
    coarser, loss = plan.within(census, int(cost) - 1)
    assert coarser.nested is plan.nested and loss == "the counts were dropped"
    assert not coarser.same_tables(plan)
    coarser.conform(shard)
    assert not len(shard.tables["counts"])
    assert plan.within(census, int(cost) // 2)[1].startswith("the counts were dropped; ")


def test_a_plan_answers_without_nested_lattices(tmp_path):
    ids = np.random.default_rng(0).integers(200, size=4000)
    rows = {"id": ids.astype(str), "x": np.random.default_rng(1).normal(size=4000)}
    y = np.sin(ids) + rows["x"] + np.random.default_rng(2).normal(0, 0.3, 4000)
    model = LatticeRegressor().fit(rows, y)
    plan = model._model.plan.without(Nested)
    plan.conform(model._model.store.shard)
    model._model.state = replace(model._model.state, plan=plan)
    predicted, row = model.predict(rows), {name: values[0] for name, values in rows.items()}
    assert model.score(rows, y) > 0.9 and model.support(rows).min() > 0
    np.testing.assert_allclose(model.contributions(rows).sum(axis=1), predicted)
    why = model.explain(row)
    assert why["weight"] @ why["output"] == pytest.approx(predicted[0])
    assert exported(model, tmp_path).predict_one(row) == pytest.approx(predicted[0], abs=0.01)
