"""Checkpoints of every format open, predict what they did, and go on learning."""

import gzip
import json
import pickle
import shutil

import numpy as np
import pytest

from dill_learn import load
from dill_learn._format.encode import FORMAT
from tests.checkpoint import keep
from tests.checkpoint.keep import KEPT, RELEASED, answers, models, rows


def test_every_released_format_is_kept():
    assert FORMAT - RELEASED in (0, 1)
    for number in range(1, RELEASED + 1):
        assert list(KEPT.glob(f"format-{number}/*.zarr"))
    if kept := {path.stem for path in KEPT.glob(f"format-{FORMAT}/*.zarr")}:
        assert kept == dict(models()).keys()


def test_the_samples_of_a_released_format_are_not_written_again(monkeypatch, tmp_path):
    monkeypatch.setattr(keep, "KEPT", tmp_path)
    monkeypatch.setattr(keep, "RELEASED", FORMAT)
    with pytest.raises(SystemExit, match="released"):
        keep.main()
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore:.*has learned these rows already")
@pytest.mark.parametrize(
    "path", sorted(KEPT.glob("format-*/*.zarr")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_checkpoint_is_whole(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    copy = shutil.copytree(path, tmp_path / "model")
    model = load(copy)
    before = 120 + {"blend": 4000, "dated": 800}.get(path.stem.split("-")[0], 0)
    np.testing.assert_allclose(answers(model), expected, rtol=1e-6, atol=1e-6)
    if path.parent.name != "format-1":  # Its pickles are in release-1.
        pickled = pickle.loads(gzip.decompress(path.with_suffix(".pkl.gz").read_bytes()))
        np.testing.assert_allclose(answers(pickled), expected, rtol=1e-6, atol=1e-6)
        assert pickled.partial_fit(*rows(model, 120, 20)).n_samples_seen_ == before + 20
    assert model.partial_fit(*rows(model, 80, 40), checkpoint=copy).n_samples_seen_ == before
    model.partial_fit(*rows(model, 120, 20), checkpoint=copy)
    assert load(copy).n_samples_seen_ == before + 20 and np.isfinite(answers(model)).all()
