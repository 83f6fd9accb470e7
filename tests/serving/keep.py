"""The kept exports of a format, which `python -m tests.checkpoint.keep` writes with its samples.

Beside each are some rows, as JSON, and what it answered. So it does not need `models` to stay.
"""

import json

from scipy import sparse

from dill_learn import serving
from tests.serving.models import MAKERS, answers, as_json, fitted


def table_of(rows):
    if isinstance(rows, dict):
        return sparse.csr_matrix(tuple(rows["arrays"]), tuple(rows["shape"]))
    return rows


def results(predictor, rows):
    """All that a predictor says of these rows, by name."""
    X = table_of(rows)
    found = {"batch": answers(predictor, X).tolist()}
    if hasattr(predictor, "classes_"):
        return found | {"one": [list(predictor.predict_proba_one(row).values()) for row in X]}
    if predictor._export.plan.describe()["layout"] == "Pyramid":
        found["interval"] = predictor.predict_interval(X).tolist()
    return found | {"one": [predictor.predict_one(row) for row in X]}


def write(folder, names=MAKERS):
    folder.mkdir(parents=True)
    for name in names:
        model, X = fitted(name)
        model.export(path := folder / f"{name}.lattice")
        if sparse.issparse(X := X[:12]):
            rows = {"shape": X.shape, "arrays": [a.tolist() for a in (X.data, X.indices, X.indptr)]}
        else:
            rows = as_json(X)
        expected = {"rows": rows, "results": results(serving.load(path), rows)}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")
