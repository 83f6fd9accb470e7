"""Every public class, function and method has a docstring, whose example runs."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import dill_learn


def is_ours(thing):
    return thing.__module__.startswith("dill_learn")


def public():
    """Each public thing once, by the name of its definition."""
    modules = [dill_learn, *(getattr(dill_learn, name) for name in dill_learn._MODULES)]
    things = [getattr(module, name) for module in modules for name in module.__all__]
    for kind in filter(inspect.isclass, things[:]):
        methods = inspect.getmembers(kind, inspect.isfunction)
        things += [method for name, method in methods if name[0] != "_" and is_ours(method)]
    return {f"{thing.__module__}.{thing.__qualname__}": thing for thing in things}


PUBLIC = public()
# What a plug-in overrides is shown in the example of its class.
HOOKS = {"points", "weigh", "targets", "freeze", "learn", "answer"}
# Users get these from a function, and never call them.
RESULTS = {"CheckpointError", "Predictor", "StreamScore"}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_named(name):
    thing = PUBLIC[name]
    text = inspect.getdoc(thing)
    assert text
    if thing.__name__ not in RESULTS:
        listed = " ".join(re.findall(r"^\S.*", text.partition("Parameters\n---")[2], re.M))
        listed = listed.partition("Examples")[0]
        names = set(inspect.signature(thing).parameters) - {"self"}
        assert [name for name in names if not re.search(rf"\b{name}\b", listed)] == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if PUBLIC[name].__name__ not in HOOKS])
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    text = inspect.getdoc(PUBLIC[name])
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "example"}, name, None, 0)
    said = []
    failed, tried = doctest.DocTestRunner(verbose=False).run(example, out=said.append)
    plt.close("all")
    assert tried, "There is no example."
    assert not failed, "".join(said)
