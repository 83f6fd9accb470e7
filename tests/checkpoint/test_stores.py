"""Stores that do not behave like a local disk are coped with, or refused with the cause."""

import functools
import http.server
import json
import shutil
import threading

import fsspec
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem

from dill_learn import CheckpointError, generations, load
from dill_learn._checkpoint import Writer, lock, open_folder
from tests.checkpoint import webhdfs
from tests.checkpoint.models import assert_same, files, new, rows


@pytest.fixture
def memory(tmp_path):
    yield f"memory://{tmp_path.name}"
    fs = fsspec.filesystem("memory")
    for name in fs.find(f"/{tmp_path.name}"):
        fs.rm_file(name)


@pytest.fixture
def model():
    return new("pyramid").partial_fit(*rows(0))


@pytest.mark.parametrize("name", ["m*", "m?", "m[12]", "a*/m1"])
def test_a_pattern_in_a_url_is_refused_before_anything_is_touched(name, model, memory):
    fs = fsspec.filesystem("memory")
    model.save(f"{memory}/m1")
    before = fs.cat(fs.find(memory))
    for save in (model.save, lambda url: model.partial_fit(*rows(1), checkpoint=url)):
        with pytest.raises(CheckpointError, match=r"as a pattern.*without \*, \? or \["):
            save(f"{memory}/{name}")
    assert fs.cat(fs.find(memory)) == before and model.n_samples_seen_ == 300


def test_a_checkpoint_that_is_at_such_a_url_already_still_opens(model, memory, tmp_path):
    model.save(tmp_path)
    for name, data in files(tmp_path).items():
        fsspec.filesystem("memory").pipe_file(f"{memory}/m[1]/{name}", data)
    assert_same(load(f"{memory}/m[1]"), model)


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_folder_on_disk_may_have_any_name(prefix, model, tmp_path):
    model.save(tmp_path / "m1")
    before, path = files(tmp_path / "m1"), f"{prefix}{tmp_path}/m[1]*"
    for seed in range(3):
        model.partial_fit(*rows(seed + 1)).save(path)
    assert_same(load(path), model)
    assert files(tmp_path / "m1") == before


def test_a_store_whose_move_does_not_overwrite_commits_all_the_same(model, tmp_path, monkeypatch):
    pytest.importorskip("requests")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with webhdfs.serving(tmp_path) as server:
        url = f"{server}/model"
        model.save(url)
        fs, seen = type(open_folder(url).fs), []

        def move_and_look(self, source, target, move=fs.mv):
            move(self, source, target)
            seen.append(load(url).n_samples_seen_)  # As a kill at this moment would leave it.

        monkeypatch.setattr(fs, "mv", move_and_look)
        model.partial_fit(*rows(1)).save(url)
        assert seen == [300, 300, 600]
        assert_same(load(url), model)
    assert not list(tmp_path.glob("model/*.old")) and not list(tmp_path.glob("model/draft-*"))


def test_a_save_goes_on_from_one_that_was_killed_between_two_moves(model, memory):
    fs, url = fsspec.filesystem("memory"), f"{memory}/model"
    model.save(url)
    fs.mv(f"{url}/zarr.json", f"{url}/zarr.json.old")
    assert_same(load(url), model)
    model.partial_fit(*rows(1)).save(url)
    assert_same(load(url), model)
    assert load(url, generation="previous").n_samples_seen_ == 300
    assert not fs.exists(f"{url}/zarr.json.old")


@pytest.mark.parametrize("failure", [None, TimeoutError])
def test_a_commit_that_does_not_show_is_an_error_and_removes_nothing(
    failure, model, memory, monkeypatch
):
    fs, url, put_off = fsspec.filesystem("memory"), f"{memory}/model", []
    for seed in (1, 2):
        model.partial_fit(*rows(seed)).save(url)

    def later(self, source, target):
        put_off.append((source, target))
        if failure:
            raise failure

    with monkeypatch.context() as patch, pytest.raises(CheckpointError, match="not be confirmed"):
        patch.setattr(MemoryFileSystem, "mv", later)
        model.partial_fit(*rows(3)).save(url)
    assert [load(url, generation=g).n_samples_seen_ for g in (None, "previous")] == [900, 600]
    fs.mv(*put_off[0])  # The store gets round to it after all.
    assert_same(load(url), model)


def test_a_store_that_fails_is_not_taken_for_damage(model, memory, monkeypatch):
    def flaky(self, path, read=MemoryFileSystem.cat_file):
        if "shard" in path:
            raise RuntimeError("the name node is restarting")
        return read(self, path)

    model.save(memory)
    monkeypatch.setattr(MemoryFileSystem, "cat_file", flaky)
    with pytest.raises(OSError, match=r"Reading shard.*restarting"):
        load(memory)


@pytest.mark.parametrize("cache", ["simplecache", "filecache", "blockcache"])
@pytest.mark.parametrize("store", ["memory", "file"])
def test_a_caching_url_gives_the_latest_generation(cache, store, model, memory, tmp_path):
    url = f"{memory}/model" if store == "memory" else f"file://{tmp_path}/model"
    options = {cache: {"cache_storage": str(tmp_path / "cache")}}
    for seed, place in enumerate([url, url, f"{cache}::{url}"]):
        model.partial_fit(*rows(seed + 1))
        model.save(place, storage_options=None if place == url else options)
        assert_same(load(f"{cache}::{url}", storage_options=options), model)
    assert open_folder(f"{cache}::{url}", options).location == open_folder(url).location


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_consolidating_the_metadata_does_no_harm(model, tmp_path):
    model.save(tmp_path)
    zarr.consolidate_metadata(tmp_path)
    assert_same(load(tmp_path), model)
    root = json.loads((tmp_path / "zarr.json").read_text())
    assert root["consolidated_metadata"]
    damaged = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-damaged"))
    root["attributes"]["dill_learn"]["generations"][0]["size"] += 1
    (damaged / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(CheckpointError, match=r"zarr\.json is corrupted"):
        load(damaged)
    model.partial_fit(*rows(1)).save(tmp_path)
    assert load(tmp_path, generation="previous").n_samples_seen_ == 300
    assert len(list(zarr.open_group(tmp_path, mode="r").group_keys())) == 8  # Not a stale list.


@pytest.fixture
def on_host(monkeypatch):
    """Makes the next writer another host's, on a disk where each host has locks of its own."""

    def move_to(host):
        monkeypatch.setattr(lock, "_boot", lambda: host)
        monkeypatch.setattr(lock.socket, "gethostname", lambda: host)

    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.05)
    monkeypatch.setattr(lock.filelock, "lock_descriptor", lambda *_, **__: True)
    return move_to


def test_two_hosts_cannot_both_write_where_locks_are_local(on_host, model, tmp_path):
    on_host("first")
    with Writer(open_folder(tmp_path)) as first:
        on_host("second")
        with pytest.raises(CheckpointError, match=r"Another writer \(process \d+ on first\)"):
            model.save(tmp_path)
        assert first._lock.held()
    model.save(tmp_path)
    assert_same(load(tmp_path), model)


def test_a_dead_host_loses_its_lease_on_a_shared_disk(on_host, model, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    on_host("first")
    with Writer(open_folder(tmp_path)) as frozen:
        frozen._lock._released.set()
        on_host("second")
        model.save(tmp_path)
        assert not frozen._lock.held()
    assert_same(load(tmp_path), model)


def test_a_static_web_server_can_be_loaded_from(model, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    model.save(tmp_path / "m", tag="first")
    load(tmp_path / "m").partial_fit(*rows(1)).save(tmp_path / "m")

    class Static(http.server.SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(403)

    handler = functools.partial(Static, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/m"
        try:
            found = [
                load(url, generation=g).n_samples_seen_ for g in (None, "first", "previous", 2)
            ]
            assert found == [600, 300, 300, 600]
            assert generations(url)["tag"].tolist() == ["first", None]
            with pytest.raises(FileNotFoundError, match="no checkpoint"):
                load(f"{url}issing")
            with pytest.raises(CheckpointError, match="can only be read"):
                model.save(url)
        finally:
            server.shutdown()


def test_a_refused_delete_is_named(model, memory, monkeypatch):
    with monkeypatch.context() as patch:
        # As with S3, where the refusal is in the body of a successful answer.
        patch.setattr(MemoryFileSystem, "async_impl", True)
        patch.setattr(MemoryFileSystem, "rm", lambda *_, **__: None)
        with pytest.warns(UserWarning, match="refused to delete lock-"):
            model.save(memory)
        with pytest.raises(CheckpointError, match="right to delete"):
            model.save(memory)
    model.partial_fit(*rows(1)).save(memory)
    assert_same(load(memory), model)
