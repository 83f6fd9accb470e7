"""A short run of the fuzzer: a changed checkpoint with sound checksums opens, or is refused."""

import json
import subprocess
import sys

import msgpack
import numpy as np
import pytest

from dill_learn import CheckpointError
from dill_learn._format.tree import build
from tests.checkpoint.models import ROOT, environment

pytest.importorskip("resource")

from benchmarks import fuzz_checkpoint


def test_the_parser_gives_only_clear_errors():
    command = [sys.executable, "-m", "benchmarks.fuzz_checkpoint", "--cases=600", "--samples=*-e*"]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = json.loads(done.stdout)
    # Most cases get past the checksums, and not all of those are refused.
    assert counts["cases"] == 600 and counts["checksum"] < 60 and counts["opened"] > 30


@pytest.mark.parametrize("sums", [np.zeros((2, 1)), np.zeros(3), np.zeros((3, 1), np.float32)])
def test_a_table_whose_sums_do_not_fit_its_keys_is_refused(sums):
    with pytest.raises(CheckpointError, match="'sum-table' does not match"):
        build("sum-table", {"keys": np.arange(3, dtype=np.uint64), "sums": sums})


def test_signals_with_billions_of_columns_are_refused():
    with pytest.raises(CheckpointError, match="'signals' does not match"):
        build("signals", {"n_columns": 2**40, "categories": (), "clock": None})


@pytest.mark.parametrize("wrong", [range(2**31), range(2**80), range(0, -(2**31), -1)])
def test_a_long_range_in_place_of_an_array_is_refused(wrong):
    with pytest.raises(CheckpointError, match="it holds a long range"):
        build("coded-table", {"pilots": np.zeros(1), "records": wrong, "sums": np.zeros(1)})


@pytest.mark.parametrize("wrong", [None, 7, "text", ["list", 1]])
@pytest.mark.parametrize(("version", "record"), [(1, "head"), (2, "predictor")])
def test_notes_that_are_no_mapping_stop_the_load_and_not_the_listing(version, record, wrong):
    def changed(packed):
        tree = msgpack.unpackb(packed)
        tree[2][tree[2].index("metadata") + 1] = wrong
        return msgpack.packb(tree)

    files = list(fuzz_checkpoint.samples("grid-linear"))[version - 1]
    (folder,) = {name.split("/")[0] for name in files if name.startswith(record)}
    fuzz_checkpoint.change_tree(files, folder, changed)
    assert fuzz_checkpoint.outcome(files, None) == "refused"
    assert fuzz_checkpoint.outcome(files, "list") == "opened"
