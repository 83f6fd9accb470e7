"""The file: written in one step, and refused with the cause unless it is whole."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dill_learn import CheckpointError, serving
from dill_learn._cli import main
from dill_learn._export import file
from dill_learn._format.encode import FORMAT, encode
from tests.checkpoint.models import ROOT, environment
from tests.serving.models import answers, fitted, mixed, thirds


@pytest.fixture
def refusal(tmp_path):
    def of(content):
        (tmp_path / "changed").write_bytes(content)
        with pytest.raises(CheckpointError, match="changed") as caught:
            serving.load(tmp_path / "changed")
        return str(caught.value)

    return of


def test_a_truncated_or_lengthened_file_is_refused(exported, refusal):
    content = exported("keyed_and_summed").read_bytes()
    for size in (0, 5, 63, 64, 1000, len(content) - 1):
        assert "is truncated" in refusal(content[:size])
    assert "is damaged" in refusal(content + b"\0")


def test_any_flipped_bit_is_refused(exported, refusal):
    content = exported("keyed_and_summed").read_bytes()
    for at in [*range(70), *np.linspace(70, len(content) - 1, 40, dtype=int)]:
        changed = bytearray(content)
        changed[at] ^= 1 << at % 8
        assert "is damaged" in refusal(changed)


def test_a_newer_format_and_other_files_are_refused(exported, refusal, tmp_path):
    body = exported("counts").read_bytes()[file.HEADER_BYTES :]
    assert "newer format 4" in refusal(file.header(FORMAT + 1, 0, [body]) + body)
    assert "not an export" in refusal(b"a,b\n1,2\n" * 20)
    with pytest.raises(CheckpointError, match="If it is a checkpoint"):
        serving.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        serving.load(tmp_path / "absent")


def test_an_export_may_name_no_code_but_a_grids_own_parts(monkeypatch, tmp_path):
    from sklearn.linear_model import Ridge

    def with_an_estimator(value):
        return encode(value | {"other": Ridge()} if isinstance(value, dict) else value)

    monkeypatch.setattr(file, "encode", with_an_estimator)
    fitted("grid_Vector")[0].export(tmp_path / "model")
    with pytest.raises(CheckpointError, match=r"names the code 'sklearn\.linear_model\.Ridge'"):
        serving.load(tmp_path / "model")


def test_replacing_is_one_step_and_a_loaded_predictor_keeps_its_model(tmp_path, monkeypatch):
    (old, X), new = fitted("counts"), fitted("linear_with_two_targets")[0]
    old.export(path := tmp_path / "new" / "model")
    predictor, content = serving.load(path), path.read_bytes()
    expected = answers(predictor, X)

    def full(_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        new.export(path)
    assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]
    new.export(path)
    np.testing.assert_array_equal(answers(predictor, X), expected)
    assert answers(serving.load(path), X).shape == (len(X), 2)


def test_nothing_else_is_overwritten(tmp_path):
    model = fitted("counts")[0]
    (data := tmp_path / "data.csv").write_text("a,b\n")
    with pytest.raises(FileExistsError, match="not an export"):
        model.export(data)
    with pytest.raises(IsADirectoryError, match="one file"):
        model.export(tmp_path)
    with pytest.raises(ValueError, match="is a URL"):
        model.export("memory://model")
    assert data.read_text() == "a,b\n"


@pytest.mark.parametrize("classify", [True, False])
def test_the_command_exports_and_takes_an_export_as_its_model(classify, tmp_path, capsys):
    def run(line, status=0):
        assert main(line.format(tmp_path).split()) == status
        return capsys.readouterr()

    X, y = mixed(600, 0)
    X.assign(y=thirds(y) if classify else y).to_csv(tmp_path / "rows.csv", index=False)
    run("fit {0}/m.zarr {0}/rows.csv --target y --drop b")
    assert "bytes to" in run("export {0}/m.zarr {0}/m.lattice").out
    assert "inside the checkpoint" in run("export {0}/m.zarr {0}/m.zarr/x", 1).err
    scores, predictions = [], []
    for model in ("m.zarr", "m.lattice"):
        done = run(f"score {{0}}/{model} {{0}}/rows.csv --json")
        scores.append(json.loads(done.out))
        assert "ignored" not in done.err
        run(f"predict {{0}}/{model} {{0}}/rows.csv --out {{0}}/p.csv" + " --proba" * classify)
        predictions.append(pd.read_csv(tmp_path / "p.csv").select_dtypes("number"))
    assert scores[1] == pytest.approx(scores[0], abs=0.01)
    pd.testing.assert_frame_equal(*predictions, atol=0.05)
    assert "is a file" in run("update {0}/m.lattice {0}/rows.csv", 1).err


def test_the_parser_gives_only_clear_errors(exported):
    pytest.importorskip("resource")
    paths = [exported(name) for name in ("keyed_linear", "counts", "words", "grid_RBF")]
    command = [sys.executable, "-m", "benchmarks.fuzz_export", "--cases=300", "--exports", *paths]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout)
    assert counts["cases"] == 300 and counts["opened"] > 10 and counts["refused"] > 100
