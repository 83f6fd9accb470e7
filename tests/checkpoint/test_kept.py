"""Checkpoints of every format open, predict what they did, and go on learning."""

import json
import shutil

import numpy as np
import pytest

from dill_learn import load
from dill_learn._checkpoint.documents import FORMAT
from tests.checkpoint.keep import KEPT, answers, models, rows


def test_every_format_and_every_kind_is_kept():
    assert {path.name for path in KEPT.glob("format-*")} == {
        f"format-{n + 1}" for n in range(FORMAT)
    }
    assert {path.stem for path in KEPT.glob(f"format-{FORMAT}/*.zarr")} == dict(models()).keys()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(KEPT.glob("format-*/*.zarr")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_checkpoint_is_whole(path, tmp_path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    copy = shutil.copytree(path, tmp_path / "model")
    model = load(copy)
    np.testing.assert_allclose(answers(model), expected, rtol=1e-6, atol=1e-6)
    assert model.partial_fit(*rows(model, 80, 40), checkpoint=copy).n_samples_seen_ == 120
    model.partial_fit(*rows(model, 120, 20), checkpoint=copy)
    assert load(copy).n_samples_seen_ == 140 and np.isfinite(answers(model)).all()
