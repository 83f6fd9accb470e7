"""Checkpoints in a real object store: a MinIO server on loopback, started here."""

import subprocess

import dask.dataframe as dd
import fsspec
import pytest

from dill_learn import Checkpoint, CheckpointError, load
from dill_learn._checkpoint import Writer, open_folder
from tests.checkpoint.models import KINDS, assert_same, command, environment, frame, new, rows


@pytest.fixture
def options(s3):
    return s3


@pytest.fixture
def url(tmp_path):
    return f"s3://data/{tmp_path.name}/model.zarr"


@pytest.mark.parametrize("kind", KINDS)
def test_generations_are_saved_verified_and_cleaned_up(kind, url, options):
    model, s3 = new(kind), fsspec.filesystem("s3", **options)
    for seed in range(3):
        model.partial_fit(*rows(seed)).save(url, storage_options=options)
    assert_same(load(url, storage_options=options), model)
    assert len(open_folder(url, options).names()) == 9
    assert not any(options["secret"].encode() in data for data in s3.cat(s3.find(url)).values())
    for name in s3.glob(f"{url}/generation-000003/*"):
        s3.rm(name)
    with pytest.raises(CheckpointError, match="is missing"):
        load(url, storage_options=options)
    assert load(url, storage_options=options, generation="previous").n_samples_seen_ == 600


def test_workers_write_to_the_bucket_and_a_call_is_known_again(url, options, client):
    data, checkpoint = dd.from_pandas(frame(0), 3), Checkpoint(url, storage_options=options)
    for _ in range(2):
        model = new("pyramid").partial_fit(data, "label", checkpoint=checkpoint)
    assert_same(model, new("pyramid").partial_fit(frame(0), "label"), 1e-9)
    assert options["secret"] not in repr(checkpoint)


def test_other_objects_are_not_overwritten(url, options):
    fsspec.filesystem("s3", **options).pipe_file(f"{url}/data.csv", b"mine")
    model = new("pyramid").fit(*rows(0))
    with pytest.raises(CheckpointError, match="not a dill_learn checkpoint"):
        model.save(url, storage_options=options)
    with pytest.raises(NotADirectoryError):
        model.save(f"{url}/data.csv", storage_options=options)
    with pytest.raises(FileNotFoundError):
        load(f"{url}-2", storage_options=options)


HOLDS_THE_LEASE = """
    import ast
    from dill_learn._checkpoint import Writer, open_folder
    with Writer(open_folder(sys.argv[1], ast.literal_eval(sys.argv[2]))):
        print("held", flush=True)
        input()
"""


def test_a_second_writer_is_refused_until_the_first_dies(url, options):
    model, pipe = new("pyramid").fit(*rows(0)), subprocess.PIPE
    script = command(HOLDS_THE_LEASE, url, options)
    with subprocess.Popen(script, env=environment(), stdin=pipe, stdout=pipe) as writer:
        assert writer.stdout.readline() == b"held\n"
        with pytest.raises(CheckpointError, match=f"Another writer.*{writer.pid}"):
            Writer(open_folder(url, options)).__enter__()
        writer.kill()
    model.save(url, storage_options=options)
    assert_same(load(url, storage_options=options), model)
