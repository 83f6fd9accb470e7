"""Damage, kills, full disks and other writers never cost the last whole model."""

import errno
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time

import pytest
import zarr

from dill_learn import CheckpointError, load
from dill_learn._checkpoint import Writer, lock, open_folder
from tests.checkpoint.models import KINDS, assert_same, command, environment, files, new, rows, run


@pytest.fixture(params=KINDS)
def saved(request, tmp_path):
    """A checkpoint of two generations, and the files of the first."""
    path = tmp_path / "model"
    model = new(request.param).partial_fit(*rows(0))
    model.save(path)
    first = files(path)
    model.partial_fit(*rows(1, 900)).save(path)
    return path, model, first


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def test_any_damaged_file_is_named_and_the_previous_generation_opens(saved):
    path, model, first = saved
    latest = {name: data for name, data in files(path).items() if first.get(name) != data}
    assert len(latest) >= 8
    for name, data in latest.items():
        other = next(d for n, d in latest.items() if d != data and n[-4:] == name[-4:])
        harms = [
            (None, "missing"),
            (b"", "truncated"),
            (data[:-1], "truncated"),
            (flipped(data, len(data) // 2), "corrupted"),
            (other, "swapped"),
        ]
        for damaged, cause in harms:
            (path / name).unlink() if damaged is None else (path / name).write_bytes(damaged)
            with pytest.raises(CheckpointError, match=f"{name} is .*{cause}.*generation="):
                load(path)
        for previous in (1, "previous"):
            assert load(path, generation=previous).n_samples_seen_ == 300
        (path / name).write_bytes(data)
    assert_same(load(path), model)


def test_every_byte_of_the_root_is_checked(tmp_path):
    new("pyramid").fit(*rows(0)).save(tmp_path)
    data = (tmp_path / "zarr.json").read_bytes()
    for position in range(len(data)):
        (tmp_path / "zarr.json").write_bytes(flipped(data, position))
        with pytest.raises(CheckpointError, match=r"zarr\.json"):
            load(tmp_path)


def test_a_newer_format_is_neither_read_nor_overwritten(saved):
    path, model, _ = saved
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["dill_learn"]["format"] = 4
    (path / "zarr.json").write_text(json.dumps(root))
    for action in (load, model.save):
        with pytest.raises(CheckpointError, match=r"newer format 4.*Upgrade"):
            action(path)
    assert load(path, generation=1).n_samples_seen_ == 300


@pytest.mark.parametrize("pattern", ["zarr.json", "generation-*/zarr.json", "shard-*/tree/c.0"])
def test_saving_again_repairs_damage(saved, pattern):
    path, model, _ = saved
    for file in path.glob(pattern):
        file.write_bytes(flipped(file.read_bytes(), 3))
    with pytest.raises(CheckpointError, match="damaged"):
        load(path)
    model.save(path)
    assert_same(load(path), model)


@pytest.mark.parametrize("content", ["notes", "zarr", "file", "lookalike"])
def test_what_is_not_a_checkpoint_is_never_overwritten(content, tmp_path):
    path = tmp_path / "target"
    if content == "zarr":
        zarr.create_group(path)
    elif content == "file":
        path.write_text("mine")
    else:
        inner = path / ("notes" if content == "notes" else "generation-000001")
        inner.mkdir(parents=True)
        (inner / "mine.txt").write_text("mine")
    before, model = files(tmp_path), new("pyramid").fit(*rows(0))
    for action in (model.save, lambda path: model.fit(*rows(0), checkpoint=path)):
        with pytest.raises((CheckpointError, NotADirectoryError), match=r"not a dill|is a file"):
            action(path)
    assert files(tmp_path) == before


def test_a_users_file_in_a_checkpoint_is_left_alone(saved):
    path, model, _ = saved
    (path / "README").write_text("mine")
    model.save(path)
    assert (path / "README").read_text() == "mine"


def test_everything_is_synced_before_the_commit(tmp_path, monkeypatch):
    path, synced, fsync = tmp_path / "model", [], os.fsync
    model = new("pyramid").fit(*rows(0))

    def spy(descriptor):
        committed = (path / "zarr.json").exists() and b"number" in (path / "zarr.json").read_bytes()
        synced.append((os.fstat(descriptor).st_ino, committed))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    model.save(path)
    assert {(p.stat().st_ino, False) for p in (tmp_path, path, *path.rglob("*"))} <= set(synced)
    assert synced[-1] == (path.stat().st_ino, True)


KILLED_AT_EACH_STEP = """
    import itertools, os, shutil, signal

    def kill_at(step):
        steps = itertools.count()
        def hook(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            changes = writes or event in ("os.rename", "os.remove")
            if changes and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)

    source, model = sys.argv[1], load(sys.argv[1]).partial_fit(*rows(2))
    model.save(f"{source}-warm")
    for step in itertools.count():
        path = shutil.copytree(source, f"{source}-{step:03}")
        if not os.fork():
            kill_at(step)
            model.save(path)
            os._exit(0)
        if os.wait()[1] != signal.SIGKILL:
            break
"""


@pytest.mark.parametrize("kind", [*KINDS, "estimators"])
def test_a_kill_at_any_step_of_a_save_leaves_the_old_model_or_the_new(kind, tmp_path):
    path, old = tmp_path / "model", new(kind)
    for seed in (0, 1):
        old.partial_fit(*rows(seed)).save(path)
    run(KILLED_AT_EACH_STEP, path)
    newer, outcomes = load(path).partial_fit(*rows(2)), []
    for copy in sorted(tmp_path.glob("model-[0-9]*")):
        model = load(copy)
        outcomes.append(model.n_samples_seen_)
        assert_same(model, old if model.n_samples_seen_ == 600 else newer)
        if len(outcomes) % 4 == 0:
            newer.save(copy)  # The dead writer's lock is no obstacle, and its files are cleared.
            assert len(list(copy.iterdir())) <= 9
    assert outcomes == sorted(outcomes) and min(outcomes.count(600), outcomes.count(900)) > 5


FILLS_THE_DISK = """
    import errno, pathlib

    path, model = pathlib.Path(sys.argv[1], "model"), new("pyramid").partial_fit(*rows(0))
    model.save(path)
    before, filler = files(path), pathlib.Path(sys.argv[1], "filler")
    model.partial_fit(*rows(1))
    for room in range(0, 2**20, 4096):
        filler.unlink(missing_ok=True)
        disk = os.statvfs(path)
        filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize - room))
        try:
            model.save(path)
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC and files(path) == before
    assert room > 8 * 4096
    assert_same(load(path), model)
"""


def test_a_real_full_disk_leaves_the_last_checkpoint_whole(tmp_path):
    # The small disk is mounted in a namespace that ends with the process.
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"']
    mount.append(str(tmp_path))
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("needs `unshare`, and the right to mount a tmpfs")
    subprocess.run([*mount, *command(FILLS_THE_DISK, tmp_path)], env=environment(), check=True)


def test_a_failed_save_does_not_cost_what_was_learned(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = new("pyramid")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        model.partial_fit(*rows(0), checkpoint=tmp_path)
    model.partial_fit(*rows(0), checkpoint=tmp_path)
    assert_same(load(tmp_path), new("pyramid").partial_fit(*rows(0)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_second_writer_is_refused_until_the_first_dies(tmp_path):
    def hold():
        with Writer(folder):
            held.set()
            time.sleep(600)

    model, folder = new("pyramid").fit(*rows(0)), open_folder(tmp_path)
    model.save(tmp_path)
    forks = multiprocessing.get_context("fork")
    held, writer = forks.Event(), forks.Process(target=hold, daemon=True)
    writer.start()
    assert held.wait(60)
    for action in (model.save, lambda path: model.partial_fit(*rows(1), checkpoint=path)):
        with pytest.raises(CheckpointError, match=f"Another writer.*{writer.pid}"):
            action(tmp_path)
    assert load(tmp_path).n_samples_seen_ == model.n_samples_seen_ == 300
    writer.kill()
    writer.join()
    assert model.partial_fit(*rows(1), checkpoint=tmp_path).n_samples_seen_ == 600


@pytest.fixture
def leased(monkeypatch, tmp_path):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.05)
    folder = open_folder(f"memory://{tmp_path.name}/model")
    yield folder
    folder.fs.rm(f"/{tmp_path.name}", recursive=True)


def test_a_lease_that_is_renewed_keeps_others_out(leased):
    model = new("pyramid").fit(*rows(0))
    with Writer(leased), pytest.raises(CheckpointError, match="Another writer"):
        model.save(leased.location)
    model.save(leased.location)
    assert_same(load(leased.location), model)


def test_a_silent_writer_loses_its_lease_and_cannot_commit(leased, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    model = new("pyramid").fit(*rows(0))
    with Writer(leased) as frozen:
        frozen._lock._released.set()
        model.save(leased.location)
        with pytest.raises(CheckpointError, match=r"lock .* was lost"):
            frozen.save(None, lambda write: [])
    assert_same(load(leased.location), model)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no flock")
def test_a_disk_without_locks_falls_back_on_a_lease(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.05)
    with Writer(open_folder(tmp_path)), pytest.raises(CheckpointError, match="Another writer"):
        new("pyramid").fit(*rows(0)).save(tmp_path)
