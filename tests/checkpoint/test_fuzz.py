"""A short run of the fuzzer: a changed checkpoint with sound checksums opens, or is refused."""

import json
import subprocess
import sys

import numpy as np
import pytest

from dill_learn import CheckpointError
from dill_learn._format.tree import build
from tests.checkpoint.models import ROOT, environment

pytest.importorskip("resource")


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
