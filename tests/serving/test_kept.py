"""Exports of every format open, and answer what they did."""

import json

import numpy as np
import pytest

from dill_learn import serving
from tests.checkpoint.keep import KEPT, RELEASED
from tests.serving import keep


def assert_as_kept(path):
    kept = json.loads(path.with_suffix(".json").read_text())
    found = keep.results(serving.load(path), kept["rows"])
    for name, expected in kept["results"].items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-6, atol=1e-6, err_msg=name)


def test_every_released_format_that_has_exports_keeps_some():
    assert all(list(KEPT.glob(f"format-{n}/exports/*.lattice")) for n in range(2, RELEASED + 1))


@pytest.mark.parametrize(
    "path",
    sorted(KEPT.glob("format-*/exports/*.lattice")),
    ids=lambda path: f"{path.parents[1].name}-{path.stem}",
)
def test_a_kept_export_is_whole(path):
    assert_as_kept(path)


def test_samples_can_be_written_and_another_export_would_fail_them(tmp_path):
    keep.write(folder := tmp_path / "exports")
    for path in folder.glob("*.lattice"):
        assert_as_kept(path)
    (folder / "forgetting.lattice").replace(folder / "counts.lattice")
    with pytest.raises(AssertionError):
        assert_as_kept(folder / "counts.lattice")
