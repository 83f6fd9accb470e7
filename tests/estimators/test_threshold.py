import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.metrics import precision_recall_curve, precision_score, recall_score

from dill_learn import LatticeClassifier, Pyramid, evaluate, load, plot, serving
from dill_learn._cli import main


def payments(n, seed):
    """About one in 25 is a fraud."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"amount": random.normal(size=n), "hour": random.normal(size=n)})
    risk = 1 / (1 + np.exp(4.3 - 1.5 * table.amount - 0.7 * table.hour))
    return table.assign(kind=np.where(random.random(n) < risk, "fraud", "fine"))


RECENT, LATER = payments(300_000, 1), payments(300_000, 2)
FEW = RECENT[:10_000]


@pytest.fixture(scope="module")
def learned():
    layout = Pyramid(n_lattices=4, effort="fast")
    return LatticeClassifier(cell="linear", layout=layout).fit(payments(20_000, 0), "kind")


@pytest.fixture
def model(learned):
    return pickle.loads(pickle.dumps(learned))


def test_a_tuned_precision_holds_on_later_rows_from_the_export(model, tmp_path):
    assert model.threshold_ == 0.5
    model.tune_threshold(RECENT, "kind", precision=0.3).export(tmp_path / "m.lattice")
    predictor = serving.load(tmp_path / "m.lattice")
    flagged = predictor.predict(LATER)
    assert 0.27 < precision_score(LATER.kind, flagged, pos_label="fraud") < 0.33
    assert predictor.threshold_ == model.threshold_ < 0.3
    rows = LATER[:2000].drop(columns="kind").to_dict("records")
    assert [predictor.predict_one(row) for row in rows] == flagged[:2000].tolist()


@pytest.mark.parametrize("aim", [{"precision": 0.2}, {"recall": 0.8}, {"recall": 1.0}])
def test_the_threshold_is_the_best_that_meets_the_aim(model, aim):
    weight, truth = np.arange(len(FEW)) % 3, FEW.kind == "fraud"
    model.tune_threshold(FEW, "kind", sample_weight=weight, **aim)
    chance = model.predict_proba(FEW)[:, 1]
    assert ((model.predict(FEW) == "fraud") == (chance >= model.threshold_)).all()
    precision, recall, _ = precision_recall_curve(truth, chance, sample_weight=weight)
    found = evaluate.report(model, FEW, "kind", sample_weight=weight).iloc[0]
    assert found.recall == pytest.approx(
        recall_score(truth, chance >= model.threshold_, sample_weight=weight)
    )
    if "precision" in aim:
        assert found.precision >= 0.2 and found.recall > recall[precision >= 0.2].max() - 0.01
    else:
        assert found.recall >= aim["recall"]
        assert found.precision > precision[recall >= aim["recall"]].max() - 0.01


def test_it_lasts_through_saving_and_updates_and_a_new_class_until_the_next_fit(model, tmp_path):
    threshold = model.tune_threshold(FEW, "kind", recall=0.5).threshold_
    model.save(tmp_path / "m.zarr")
    model = pickle.loads(pickle.dumps(load(tmp_path / "m.zarr")))
    assert model.partial_fit(payments(500, 3), "kind").threshold_ == threshold
    model.partial_fit(payments(5, 4).assign(kind="a typo"), "kind")
    flagged = model.predict(FEW) == "fraud"
    assert flagged.any() and (flagged == (model.predict_proba(FEW)[:, 2] >= threshold)).all()
    assert not hasattr(clone(model), "threshold_")
    assert model.fit(FEW[:500], "kind").threshold_ == 0.5


def test_on_a_cluster_it_is_the_same(model, client):
    expected = model.tune_threshold(FEW, "kind", precision=0.2).threshold_
    lazy = dd.from_pandas(FEW, npartitions=3)
    assert model.tune_threshold(lazy, "kind", precision=0.2).threshold_ == expected
    assert model.predict(lazy).compute().tolist() == model.predict(FEW).tolist()


def test_a_precision_out_of_reach_says_what_can_be_reached(model):
    with pytest.raises(ValueError, match=r"precision of 0\.99 .* The most is") as refusal:
        model.tune_threshold(FEW, "kind", precision=0.99)
    assert model.threshold_ == 0.5
    most = float(str(refusal.value).split("The most is ")[1].split(",")[0])
    model.tune_threshold(FEW, "kind", precision=most)
    assert evaluate.report(model, FEW, "kind").precision.iloc[0] == pytest.approx(most, abs=0.002)


@pytest.mark.parametrize(
    ("rows", "aim", "message"),
    [
        (FEW, {}, "either precision= or recall="),
        (FEW, {"precision": 0.3, "recall": 0.3}, "either precision= or recall="),
        (FEW, {"precision": 30}, "above 0 and at most 1"),
        (FEW.assign(kind="fine"), {"recall": 0.5}, "none of these are 'fraud'"),
        (FEW.assign(kind="fraud"), {"recall": 0.5}, "all of these are 'fraud'"),
        (FEW.assign(kind="Fraud"), {"recall": 0.5}, "the label 'Fraud'"),
    ],
)
def test_refusals(model, rows, aim, message):
    with pytest.raises(ValueError, match=message):
        model.tune_threshold(rows, "kind", **aim)


def test_more_classes_have_no_threshold():
    model = LatticeClassifier(cell="vector").fit([[1], [2], [3]], list("abc"))
    assert not hasattr(model, "threshold_")
    with pytest.raises(ValueError, match="needs two classes"):
        model.tune_threshold([[1], [2]], list("ab"), recall=0.5)


def test_the_plot_passes_through_the_models_own_precision_and_recall(model):
    model.tune_threshold(FEW, "kind", precision=0.2)
    precision, recall, mark = plot.threshold(model, FEW, "kind", ax=Figure().subplots()).lines
    found = evaluate.report(model, FEW, "kind").iloc[0]
    (at,) = np.flatnonzero(precision.get_xdata() == mark.get_xdata()[0])
    assert [precision.get_ydata()[at], recall.get_ydata()[at]] == pytest.approx(
        [found.precision, found.recall]
    )


def test_the_command_tunes_and_its_export_is_scored_by_the_threshold(model, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("m.zarr", "few.parquet", "m.lattice")]
    model.save(paths[0])
    FEW.to_parquet(paths[1])
    assert main(["tune", paths[0], paths[1], "--recall", "0.8"]) == 0
    assert load(paths[0]).threshold_ == model.tune_threshold(FEW, "kind", recall=0.8).threshold_
    assert main(["export", paths[0], paths[2]]) == main(["score", paths[2], paths[1]]) == 0
    recall = capsys.readouterr().out.split("\nrecall ")[1].split()[0]
    assert float(recall) == pytest.approx(0.8, abs=0.03)
