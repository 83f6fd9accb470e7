"""The disk cache never serves other code, and a cache that fails costs only time."""

import errno
import importlib
import multiprocessing
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import dill_learn
from dill_learn._core import kernel_cache, notice
from dill_learn._pyramid.planning.kernels import FIRST_FIT_KERNELS

KERNEL = """
from dill_learn._core.jit import kernel
from sample import other
from sample.helper import outer

@kernel
def f(x: int) -> int:
    return outer(x) + other.OFFSET
"""
HELPER = """
from dill_learn._core.jit import inline
from sample.other import FACTOR

@inline
def inner(x):
    return FACTOR * x

@inline
def outer(x):
    return inner(x) + 1
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "sample"
    folder.mkdir()
    other = "FACTOR = 2\nOFFSET = 0\nUNUSED = 0\n"
    for name, text in {"__init__": "", "main": KERNEL, "helper": HELPER, "other": other}.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    yield folder
    forget()


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
        del sys.modules[name]


def imported():
    """The kernel, as a new process would have it."""
    forget()
    return importlib.import_module("sample.main").f


def cached(package):
    return {path.name: path.stat().st_mtime_ns for path in package.glob("__pycache__/*.nbc")}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "answer"),
    [
        ("helper", "FACTOR * x", "FACTOR + x", 13),
        ("other", "FACTOR = 2", "FACTOR = 3", 31),
        ("other", "OFFSET = 0", "OFFSET = 5", 26),
    ],
)
def test_an_edit_to_what_a_kernel_uses_is_noticed(package, file, old, new, answer):
    assert imported()(10) == 21
    running = imported()
    edit(package / f"{file}.py", old, new)
    assert running(10) == 21  # A process from before the upgrade does not spoil the cache.
    assert imported()(10) == answer
    assert len(cached(package)) == 1


def test_any_other_edit_compiles_nothing(package):
    imported()(10)
    before = cached(package)
    edit(package / "other.py", "UNUSED = 0", "UNUSED = 1")
    edit(package / "helper.py", "@inline", "# A remark.\n@inline")
    assert imported()(10) == 21 and cached(package) == before != {}


def test_each_cpu_has_files_of_its_own(package):
    script = "from sample.main import f; assert f(10) == 21"
    imported()(10)
    ours = cached(package)
    path = os.pathsep.join([str(package.parent), str(Path(dill_learn.__file__).parents[1])])
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": "", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
    assert ours.items() < cached(package).items()
    assert len(list(package.glob("__pycache__/*.nbi"))) == 2


@pytest.mark.parametrize("step", ["os.replace", "os.makedirs"])
def test_a_cache_that_cannot_be_written_costs_only_time(package, step, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(step, full)
    assert imported()(10) == 21 and not cached(package)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_made_again(package, pattern):
    imported()(10)
    (path,) = package.glob(f"__pycache__/{pattern}")
    path.write_bytes(path.read_bytes()[:40])
    assert [imported()(10), imported()(10)] == [21, 21] and path.stat().st_size > 40


def digests():
    homes = (
        "_core.index",
        "_core.hashing",
        "_pyramid.lattices.nested.linear",
        "_pyramid.lattices.fading.kernels",
    )
    names = [f"dill_learn.{home}" for home in homes]
    functions = [f for name in names for f in vars(importlib.import_module(name)).values()]
    kernels = [
        f for f in functions if getattr(f, "__code__", None) and f.__code__.co_name == "call"
    ]
    return [kernel_cache.content(kernel.__wrapped__) for kernel in kernels]


def test_every_process_finds_the_same_keys():
    script = "from tests.core.test_kernel_cache import digests; print(digests())"
    root, environment = Path(__file__).parents[2], os.environ | {"PYTHONHASHSEED": "1"}
    theirs = subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment)
    assert theirs.decode() == f"{digests()}\n" and len(set(digests())) > 5


def test_processes_that_start_together_compile_a_kernel_once(package):
    script = """
import sys, time
from numba.core import event
from sample.main import f

class Slow(event.Listener):
    def on_start(self, started):
        if started.data["dispatcher"].py_func.__name__ == "f":
            print("compiled", flush=True)
            time.sleep(1)
    def on_end(self, ended): ...

event.register("numba:compile", Slow())
print("ready", flush=True)
sys.stdin.read()
assert f(10) == 21
"""
    path = os.pathsep.join([str(package.parent), str(Path(dill_learn.__file__).parents[1])])
    settings = os.environ | {"NUMBA_CACHE_DIR": "", "PYTHONPATH": path}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": settings}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        process.stdin.close()
    assert sorted(process.stdout.read() for process in processes) == ["", "compiled\n"]
    assert [process.wait() for process in processes] == [0, 0]


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_wait_for_compiling_is_explained_once(package, monkeypatch, capsys, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: None)
    monkeypatch.setattr(notice, "_PATIENCE_SECONDS", 0.0)
    notice._explain_compiling.cache_clear()
    imported()(10)
    edit(package / "other.py", "OFFSET = 0", "OFFSET = 5")
    imported()(10)
    assert capsys.readouterr().err.count("compiling for this machine") == terminal
    notice._explain_compiling.cache_clear()
    imported()(10)  # From the cache.
    assert not capsys.readouterr().err


@pytest.mark.parametrize("threads", [1, 2])
def test_a_spare_core_compiles_what_is_expected(package, threads):
    script = f"""
import threading
from dill_learn._core import precompile
from sample.main import f

precompile.expect(["sample.later:g"], {threads})
assert f(10) == 21
for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
    thread.join()
"""
    (package / "later.py").write_text((package / "main.py").read_text().replace("def f", "def g"))
    path = os.pathsep.join([str(package.parent), str(Path(dill_learn.__file__).parents[1])])
    settings = os.environ | {"NUMBA_CACHE_DIR": "", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], env=settings, check=True)
    assert len(list(package.glob("__pycache__/later.g_*.nbc"))) == threads - 1


def test_the_kernels_of_a_first_fit_exist():
    assert all(callable(pkgutil.resolve_name(name).prepare) for name in FIRST_FIT_KERNELS)
